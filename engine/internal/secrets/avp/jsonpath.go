package avp

import (
	"errors"
	"fmt"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/jsonpath"
)

// selectPath is the modifier jsonPath.
func selectPath(value any, expression string) (string, error) {
	selector := jsonpath.New("")
	parsed, err := jsonpath.Parse("", expression)
	if errors.Join(err, selector.Parse(expression)) != nil || expression == "" {
		return "", fmt.Errorf("%q is not a JSON path; write it like {.user}", expression)
	}
	if pathDepth(parsed.Root) > maxPathDepth {
		const format = "%q has over %d ranges and '..' within each other; name the keys instead"
		return "", fmt.Errorf(format, expression, maxPathDepth)
	}
	if text, isText := value.(string); isText {
		if err := kjson.Unmarshal([]byte(text), &value); err != nil {
			return "", errors.New("jsonPath needs JSON, which it is not; correct the secret")
		}
	}

	var out boundedText
	switch err := selector.Execute(&out, value); {
	case errors.Is(err, errTooLarge):
		return "", err
	case err != nil:
		return "", fmt.Errorf("it has nothing at %s; correct the path", expression)
	}
	return out.String(), nil
}

// pathDepth returns the most ranges and recursive descents that apply to any one {expression} of a path.
func pathDepth(root *jsonpath.ListNode) int {
	deepest := 0
	// open has the depth within each range that has not ended, after the depth outside all of them.
	open := []int{0}
	for _, node := range root.Nodes {
		expression, isExpression := node.(*jsonpath.ListNode)
		if !isExpression {
			continue
		}

		depth := open[len(open)-1]
		keyword := ""
		for _, step := range expression.Nodes {
			switch step := step.(type) {
			case *jsonpath.RecursiveNode:
				depth++
			case *jsonpath.IdentifierNode:
				keyword = step.Name
			}
		}

		switch {
		case keyword == "range":
			depth++
			open = append(open, depth)
		case keyword == "end" && len(open) > 1:
			open = open[:len(open)-1]
		}
		deepest = max(deepest, depth)
	}
	return deepest
}

// boundedText is a writer that refuses to grow past maxValueSize.
type boundedText struct{ strings.Builder }

func (b *boundedText) Write(data []byte) (int, error) {
	if b.Len()+len(data) > maxValueSize {
		return 0, errTooLarge
	}
	return b.Builder.Write(data)
}
