package hosts

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// planRancher is for k3s and RKE2. At each start they generate the files hosts.toml from their registries.yaml.
func (n node) planRancher(name, folder, restart string) (Plan, error) {
	file := n.path("/etc/rancher/" + folder + "/registries.yaml")
	old, err := readIfPresent(file)
	if err != nil {
		return Plan{}, err
	}
	r := registries{endpoint: n.endpoint}
	edited, err := r.edit(old)
	if err != nil {
		return Plan{}, fmt.Errorf("%s: %w; correct that file", file, err)
	}

	plan := Plan{Runtime: name, Restart: restart}
	for _, registry := range r.rewritten {
		const format = "%s renames the images of %s, which reckon holds under their real names; take out that rewrite"
		plan.Warnings = append(plan.Warnings, fmt.Sprintf(format, file, registry))
	}
	if r.changed {
		plan.Edits = []Edit{{File: file, Content: edited, Mode: 0o600}}
		return plan, nil
	}

	generatedDir := "/var/lib/rancher/" + folder + "/agent/etc/containerd"
	generated, err := readIfPresent(n.path(generatedDir + "/certs.d/" + defaultFolder + "/" + hostsFile))
	if err == nil && n.has(generatedDir) && !bytes.Contains(generated, []byte(n.endpoint)) {
		const format = `%s has not read %s since it changed, or is older than 1.29.3 and ignores "*"; run '%s'`
		plan.Warnings = append(plan.Warnings, fmt.Sprintf(format, name, file, restart))
	}
	return plan, err
}

// registries edits a registries.yaml as a tree, which keeps its comments.
type registries struct {
	endpoint string
	changed  bool
	// rewritten lists the registries whose images the runtime asks every mirror for under other names.
	rewritten []string
}

// edit puts the endpoint first for "*", and for each registry that is listed and so does not fall under that.
func (r *registries) edit(text []byte) ([]byte, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	var comments []byte
	if len(document.Content) == 0 {
		// The parser keeps nothing of a file that has only comments.
		comments = append(bytes.TrimSpace(text), '\n')
		document = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	mirrors, err := child(document.Content[0], "mirrors", yaml.MappingNode)
	if err != nil {
		return nil, err
	}
	if _, err := child(mirrors, "*", yaml.MappingNode); err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(mirrors.Content, 2) {
		if err := r.editMirror(pair[0].Value, pair[1]); err != nil {
			return nil, fmt.Errorf("mirrors.%s: %w", pair[0].Value, err)
		}
	}

	edited := bytes.NewBuffer(bytes.TrimLeft(comments, "\n"))
	encoder := yaml.NewEncoder(edited)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(&document), encoder.Close())
	return edited.Bytes(), err
}

func (r *registries) editMirror(registry string, mirror *yaml.Node) error {
	endpoints, err := child(mirror, "endpoint", yaml.SequenceNode)
	if err != nil {
		return err
	}
	if valueOf(mirror, "rewrite") != nil {
		r.rewritten = append(r.rewritten, registry)
	}
	if len(endpoints.Content) > 0 && endpoints.Content[0].Value == r.endpoint {
		return nil
	}

	others := slices.DeleteFunc(endpoints.Content, func(entry *yaml.Node) bool {
		return entry.Value == r.endpoint || strings.Contains(entry.LineComment, mark)
	})
	own := &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: r.endpoint, LineComment: mark}
	endpoints.Content, endpoints.Style = slices.Insert(others, 0, own), 0
	r.changed = true
	return nil
}

// valueOf returns the value of a key in a mapping, or nil.
func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(dealias(mapping).Content, 2) {
		if pair[0].Value == key {
			return dealias(pair[1])
		}
	}
	return nil
}

func dealias(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

// child returns the value of a key in a mapping, and adds an empty one of some kind if there is none.
func child(mapping *yaml.Node, key string, kind yaml.Kind) (*yaml.Node, error) {
	mapping = dealias(mapping)
	if err := expect(mapping, yaml.MappingNode); err != nil {
		return nil, err
	}
	// The comment that marks reckon's entry has no place within braces.
	mapping.Style = 0
	if value := valueOf(mapping, key); value != nil {
		return value, expect(value, kind)
	}
	value := &yaml.Node{Kind: kind}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	return value, nil
}

// expect checks a node's kind. It turns one that was left blank into an empty one of that kind.
func expect(node *yaml.Node, kind yaml.Kind) error {
	if node.Tag == "!!null" {
		node.Kind, node.Tag, node.Value = kind, "", ""
	}
	switch {
	case node.Kind == kind:
		return nil
	case kind == yaml.SequenceNode:
		return fmt.Errorf("line %d should have a list", node.Line)
	default:
		return fmt.Errorf("line %d should have keys with values", node.Line)
	}
}
