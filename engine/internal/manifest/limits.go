package manifest

import (
	"fmt"
	"slices"

	yamlv3 "go.yaml.in/yaml/v3"
)

const (
	// maxDepth is three times the depth of the deepest CustomResourceDefinitions in common use.
	maxDepth = 200
	// maxExpansion is how many bytes aliases may add to one document.
	maxExpansion = 16 << 20
)

// CheckDepth refuses a value that is nested deeper than any real object is.
func CheckDepth(value any) error {
	if deeperThan(value, maxDepth) {
		return fmt.Errorf("it is nested over %d levels deep; flatten it", maxDepth)
	}
	return nil
}

func deeperThan(value any, levels int) bool {
	deeper := func(child any) bool { return levels == 0 || deeperThan(child, levels-1) }
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, deeper)
	case map[string]any:
		for _, child := range value {
			if deeper(child) {
				return true
			}
		}
	}
	return false
}

// checkAliases refuses a document whose aliases would expand to a huge size. The parser's own guard is not enough,
// because it counts nodes and ignores how long each one is.
func (d Document) checkAliases() error {
	if !d.contains("&") || !d.contains("*") {
		return nil
	}
	var root yamlv3.Node
	if err := yamlv3.Unmarshal(d.text, &root); err != nil {
		return nil //nolint:nilerr // The caller parses the document next, and reports the mistake.
	}

	e := expansion{anchorSizes: map[*yamlv3.Node]int{}}
	e.measure(&root)
	if e.added > maxExpansion {
		return errorAt(d.Line, "its aliases expand to over %d MiB; write out what it needs", maxExpansion>>20)
	}
	return nil
}

// expansion adds up the sizes of a document's aliases without expanding them. Its sums stop just above maxExpansion,
// so that they cannot overflow.
type expansion struct {
	anchorSizes map[*yamlv3.Node]int
	added       int
}

// measure returns the size that a node would have with its aliases expanded.
func (e *expansion) measure(node *yamlv3.Node) int {
	const nodeOverhead = 16
	size := nodeOverhead + len(node.Value)
	if node.Kind == yamlv3.AliasNode {
		size = e.anchorSizes[node.Alias]
		e.added = min(e.added+size, maxExpansion+1)
	}
	for _, child := range node.Content {
		size = min(size+e.measure(child), maxExpansion+1)
	}
	if node.Anchor != "" {
		e.anchorSizes[node] = size
	}
	return size
}
