package script

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/itchyny/gojq"
)

// CompilePaths compiles a jq expression that selects fields.
func CompilePaths(expression string) (*gojq.Code, error) {
	query, err := gojq.Parse(expression)
	if err != nil {
		return nil, fmt.Errorf("%q is not a jq expression: %w", expression, err)
	}

	// Multiplying a string repeats it. That takes all its memory in one step, which no limit can stop.
	withoutStrings := plainString.ReplaceAllString(query.String(), "")
	if strings.Contains(withoutStrings, " *") || strings.Contains(withoutStrings, "_multiply") {
		return nil, fmt.Errorf("%q multiplies, which a path has no need of", expression)
	}

	// With try, an expression that does not fit an object selects nothing in it.
	query, err = gojq.Parse("try path(" + query.String() + ")")
	if err != nil {
		return nil, fmt.Errorf("%q is not a path: %w", expression, err)
	}
	return gojq.Compile(query)
}

// plainString matches a jq string with no interpolation in it.
var plainString = regexp.MustCompile(`"(?:[^"\\]|\\[^(])*"`)

// Paths returns the paths that an expression selects in an object. Each step of a path is a key or an int.
func Paths(expression string, object map[string]any) ([][]any, error) {
	code, err := CompilePaths(expression)
	if err != nil {
		return nil, err
	}
	ctx, stop := withLimits()
	defer stop()

	var paths [][]any
	results := code.RunWithContext(ctx, withInts(object))
	for {
		result, more := results.Next()
		if ctx.Err() != nil {
			return nil, fmt.Errorf("the jq expression %q: %w; simplify it", expression, context.Cause(ctx))
		}
		if !more {
			return paths, nil
		}
		if path, ok := result.([]any); ok && len(path) > 0 {
			paths = append(paths, path)
		}
	}
}

// withInts copies a value, and turns each int64 into the int that gojq expects.
func withInts(value any) any {
	switch value := value.(type) {
	case int64:
		return int(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = withInts(item)
		}
		return items
	case map[string]any:
		entries := make(map[string]any, len(value))
		for key, entry := range value {
			entries[key] = withInts(entry)
		}
		return entries
	}
	return value
}
