package spec

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// credentialsInURL matches the part of an address that must not travel.
var credentialsInURL = regexp.MustCompile(`(https?|oci)://[^/@"\s]+@`)

// WritePortable writes, as YAML, the objects that another node can take over: all but credentials.
func (o *Objects) WritePortable(w io.Writer) error {
	for _, name := range slices.Sorted(maps.Keys(o.Good)) {
		nodes, _ := parseNodes(name, o.Good[name])
		docs, _ := identify(name, nodes)
		for _, doc := range docs {
			// A plugin is a command and a target chooses a kubeconfig, neither of which a bundle may do.
			if kind := doc.head.Kind; kind == "Secret" || kind == "SyncTarget" || kind == "ConfigManagementPlugin" || kind == "ConfigMap" && doc.head.Metadata.Name != "argocd-cm" {
				continue
			}
			text, err := yaml.Marshal(expanded(doc.node))
			if err == nil {
				_, err = fmt.Fprintf(w, "---\n%s", credentialsInURL.ReplaceAll(text, []byte("$1://")))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// expanded copies a tree without its comments and plugins, and with what its aliases stand for.
func expanded(node *yaml.Node) *yaml.Node {
	node = resolve(node)
	whole := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value}
	for _, child := range node.Content {
		whole.Content = append(whole.Content, expanded(child))
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(whole.Content); i += 2 {
		if whole.Content[i].Value == olderPlugins {
			whole.Content = slices.Delete(whole.Content, i, i+2)
			break
		}
	}
	return whole
}
