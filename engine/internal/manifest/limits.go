package manifest

import (
	"bytes"
	"fmt"
	"slices"

	yamlv3 "go.yaml.in/yaml/v3"
)

const (
	// maxDepth is three times that of the deepest CustomResourceDefinitions in common use.
	maxDepth = 200
	// maxExpansion bounds what aliases may add to one document.
	maxExpansion = 16 << 20
)

// CheckDepth refuses a value that is nested beyond all use.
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

// checkAliases measures a document without expanding it. The parser's own guard counts nodes, however long each is.
func (d Document) checkAliases() error {
	var root yamlv3.Node
	if !bytes.ContainsRune(d.text, '&') || !bytes.ContainsRune(d.text, '*') || yamlv3.Unmarshal(d.text, &root) != nil {
		return nil //nolint:nilerr // Reading it says what is wrong.
	}
	const overhead = 16
	sizes, added := map[*yamlv3.Node]int{}, 0
	var measure func(*yamlv3.Node) int
	measure = func(node *yamlv3.Node) int {
		size := overhead + len(node.Value)
		if node.Kind == yamlv3.AliasNode {
			size = sizes[node.Alias]
			added = min(added+size, maxExpansion+1)
		}
		for _, child := range node.Content {
			size = min(size+measure(child), maxExpansion+1)
		}
		if node.Anchor != "" {
			sizes[node] = size
		}
		return size
	}
	if measure(&root); added > maxExpansion {
		return &Error{d.Line, fmt.Sprintf("its aliases expand to over %d MiB; write out what it needs", maxExpansion>>20)}
	}
	return nil
}
