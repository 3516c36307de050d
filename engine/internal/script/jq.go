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
	// Repeating a string takes all its memory in one step, which no limit can stop.
	if text := quoted.ReplaceAllString(query.String(), ""); strings.Contains(text, " *") || strings.Contains(text, "_multiply") {
		return nil, fmt.Errorf("%q multiplies, which a path has no need of", expression)
	}
	// An expression that does not fit an object selects nothing in it.
	if query, err = gojq.Parse("try path(" + query.String() + ")"); err != nil {
		return nil, fmt.Errorf("%q is not a path: %w", expression, err)
	}
	return gojq.Compile(query)
}

// quoted matches a string that interpolates nothing.
var quoted = regexp.MustCompile(`"(?:[^"\\]|\\[^(])*"`)

// Paths returns where an expression leads in an object. A step is a key or an int.
func Paths(expression string, object map[string]any) (paths [][]any, err error) {
	code, err := CompilePaths(expression)
	if err != nil {
		return nil, err
	}
	ctx, stop := limited()
	defer stop()
	for results := code.RunWithContext(ctx, withInts(object)); ; {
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

// withInts copies a value into the types that gojq takes.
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
