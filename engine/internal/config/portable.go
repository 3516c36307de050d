package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
)

// credentialsInURL matches the part of an address that must not leave the node.
var credentialsInURL = regexp.MustCompile(`(https?|oci)://[^/@"\s]+@`)

// WritePortable writes, as YAML, the objects that another node may take over from a bundle.
func (o *Objects) WritePortable(w io.Writer) error {
	for _, name := range slices.Sorted(maps.Keys(o.Good)) {
		docs, problem := documents(name, o.Good[name])
		if problem != nil {
			return errors.New(problem.String())
		}
		for _, doc := range docs {
			if !isPortable(doc) {
				continue
			}
			text, err := portableText(doc)
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintf(w, "---\n%s", text); err != nil {
				return err
			}
		}
	}
	return nil
}

func portableText(doc decode.Document) ([]byte, error) {
	text, err := yaml.Marshal(portableCopy(doc.Node))
	return credentialsInURL.ReplaceAll(text, []byte("$1://")), err
}

// firstNotPortable returns the kind and name of the first object in a file that WritePortable would leave out. It
// returns "" if there is none. A file that does not parse defines nothing, and so has none.
func firstNotPortable(name string, data []byte) string {
	docs, _ := documents(name, data)
	for _, doc := range docs {
		if !isPortable(doc) {
			return doc.Kind + " " + doc.Metadata.Name
		}
	}
	return ""
}

// isPortable reports whether an object may travel. A bundle may not carry credentials, name a command as a plugin
// does, or choose a kubeconfig as a target does.
func isPortable(doc decode.Document) bool {
	switch kindOf(doc) {
	case "Secret", "ConfigManagementPlugin", targetKind:
		return false
	case "ConfigMap":
		return doc.Metadata.Name == argocd.MainConfigMap
	}
	return true
}

// portableCopy copies a tree without its comments and its list of plugins, and replaces each alias with its value.
func portableCopy(node *yaml.Node) *yaml.Node {
	node = decode.Resolve(node)
	copied := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value}
	if node.Kind != yaml.MappingNode {
		for _, item := range node.Content {
			copied.Content = append(copied.Content, portableCopy(item))
		}
		return copied
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := portableCopy(pair[0]), portableCopy(pair[1])
		if key.Value != argocd.LegacyPluginsKey {
			copied.Content = append(copied.Content, key, value)
		}
	}
	return copied
}
