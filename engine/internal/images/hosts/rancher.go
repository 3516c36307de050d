package hosts

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// planRancher is for k3s and RKE2. At each start they generate the files hosts.toml from their registries.yaml.
func (n node) planRancher(name, folder, restart string) (Plan, error) {
	file, err := n.findRegistriesFile("/etc/rancher/" + folder)
	if err != nil {
		return Plan{}, err
	}
	old, err := readIfPresent(file)
	if err != nil {
		return Plan{}, err
	}
	var current registriesFile
	if err := yaml.Unmarshal(old, &current); err != nil {
		return Plan{}, fmt.Errorf("%s: %w; correct that file", file, err)
	}

	plan := Plan{Runtime: name, Restart: restart}
	for _, registry := range current.rewritten() {
		const format = "%s renames the images of %s, which reckon holds under their real names; take out that rewrite"
		plan.Warnings = append(plan.Warnings, fmt.Sprintf(format, file, registry))
	}
	if !current.triesFirst(n.endpoint) {
		edited, err := withEndpoint(old, n.endpoint)
		if err != nil {
			const format = `%s: %w; put %s first among the endpoints of "*" and of every other mirror yourself`
			return Plan{}, fmt.Errorf(format, file, err, n.endpoint)
		}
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

// findRegistriesFile returns the usual file in a distribution's folder, unless its config.yaml names another.
func (n node) findRegistriesFile(dir string) (string, error) {
	configFile := n.path(dir + "/config.yaml")
	text, err := readIfPresent(configFile)
	if err != nil {
		return "", err
	}
	var config struct {
		PrivateRegistry string `yaml:"private-registry"`
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return "", fmt.Errorf("%s: %w; correct that file", configFile, err)
	}
	return n.path(cmp.Or(config.PrivateRegistry, dir+"/registries.yaml")), nil
}

// registriesFile is what a registries.yaml says of mirrors.
type registriesFile struct {
	Mirrors map[string]struct {
		Endpoint []string          `yaml:"endpoint"`
		Rewrite  map[string]string `yaml:"rewrite"`
	} `yaml:"mirrors"`
}

// triesFirst reports whether an endpoint is the first for "*", and for each registry that does not fall under that.
func (f registriesFile) triesFirst(endpoint string) bool {
	for _, mirror := range f.Mirrors {
		if len(mirror.Endpoint) == 0 || mirror.Endpoint[0] != endpoint {
			return false
		}
	}
	_, hasDefault := f.Mirrors["*"]
	return hasDefault
}

// rewritten lists the registries whose images the runtime asks every mirror for under other names.
func (f registriesFile) rewritten() []string {
	keepsNames := func(registry string) bool { return len(f.Mirrors[registry].Rewrite) == 0 }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.Mirrors)), keepsNames)
}

// withEndpoint makes triesFirst true of a registries.yaml. It edits that as a tree, which keeps its comments.
func withEndpoint(text []byte, endpoint string) ([]byte, error) {
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := decoder.Decode(&yaml.Node{}); !errors.Is(err, io.EOF) {
		return nil, errors.New("it has a second document, which an edit would lose")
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
		if err := putFirst(pair[1], endpoint); err != nil {
			return nil, fmt.Errorf("mirrors.%s: %w", pair[0].Value, err)
		}
	}

	edited := bytes.NewBuffer(bytes.TrimLeft(comments, "\n"))
	encoder := yaml.NewEncoder(edited)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(&document), encoder.Close())
	return edited.Bytes(), err
}

func putFirst(mirror *yaml.Node, endpoint string) error {
	endpoints, err := child(mirror, "endpoint", yaml.SequenceNode)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(endpoints.Content, func(entry *yaml.Node) bool {
		return entry.Value == endpoint || strings.Contains(entry.LineComment, mark)
	})
	own := &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: endpoint, LineComment: mark}
	endpoints.Content, endpoints.Style = slices.Insert(others, 0, own), 0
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
	if valueOf(mapping, "<<") != nil {
		return nil, fmt.Errorf("line %d merges other keys in with <<, which an edit would hide", mapping.Line)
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
