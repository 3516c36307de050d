package sops

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// file is an encrypted file of any format, as trees.
type file struct {
	metadata
	documents []*yaml.Node
	encode    func([]*yaml.Node) ([]byte, error)
}

func parse(name string, data []byte) (f file, err error) {
	if data, err = manifest.Text(data); err != nil {
		return f, err
	}
	extension, parseAs := path.Ext(name), "file.yaml"
	switch isJSON := bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")); {
	case isJSON && extension == ".json":
		f.encode, parseAs = encodeJSON, "file.json"
	case isJSON:
		f.encode, parseAs = encodeBinary, "file.json"
	case regexp.MustCompile(`(?m)^sops_mac=`).Match(data):
		return parseDotenv(string(data)), nil
	case extension == ".ini":
		return f, &manifest.Error{Line: 1, Message: "SOPS's INI format is not supported; encrypt it with --input-type binary"}
	default:
		f.encode = encodeYAML
	}
	docs, err := manifest.Split(parseAs, data)
	for _, doc := range docs {
		node, err := doc.Node()
		if err != nil {
			return f, err
		}
		for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
			if node.Content[i].Value == "sops" && node.Content[i+1].Decode(&f.metadata) == nil {
				node.Content = slices.Delete(node.Content, i, i+2)
				break
			}
		}
		f.documents = append(f.documents, node)
	}
	return f, err
}

func encodeYAML(documents []*yaml.Node) (out []byte, err error) {
	for _, document := range documents {
		text, err := yaml.Marshal(document)
		if err != nil {
			return nil, errAltered
		}
		out = slices.Concat(out, []byte("---\n"), text)
	}
	return out, nil
}

func encodeJSON(documents []*yaml.Node) ([]byte, error) {
	var value any
	if len(documents) != 1 || documents[0].Decode(&value) != nil {
		return nil, errAltered
	}
	return json.Marshal(value)
}

func encodeBinary(documents []*yaml.Node) ([]byte, error) {
	if len(documents) == 1 && len(documents[0].Content) == 2 && documents[0].Content[0].Value == "data" {
		return []byte(documents[0].Content[1].Value), nil
	}
	return encodeJSON(documents)
}

func parseDotenv(text string) (f file) {
	tree := &yaml.Node{Kind: yaml.MappingNode}
	for line := range strings.Lines(text) {
		key, value, isPair := strings.Cut(strings.TrimRight(line, "\r\n"), "=")
		switch value = strings.ReplaceAll(value, `\n`, "\n"); {
		case !isPair || strings.HasPrefix(key, "#"):
		case !strings.HasPrefix(key, "sops_"):
			tree.Content = append(tree.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value})
		case key == "sops_mac":
			f.MAC = value
		case key == "sops_lastmodified":
			f.Modified = value
		case key == "sops_mac_only_encrypted":
			f.OnlyEncrypted = value == "true"
		case strings.Contains(key, "age__list_") && strings.HasSuffix(key, "__map_enc"):
			f.Age = append(f.Age, recipient{Recipient: "an age key", Enc: value})
		}
	}
	f.documents, f.encode = []*yaml.Node{tree}, func([]*yaml.Node) (out []byte, _ error) {
		for pair := range slices.Chunk(tree.Content, 2) {
			out = fmt.Appendf(out, "%s=%s\n", pair[0].Value, strings.ReplaceAll(pair[1].Value, "\n", `\n`))
		}
		return out, nil
	}
	return f
}
