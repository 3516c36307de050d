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

var dotenvMAC = regexp.MustCompile(`(?m)^sops_mac=`)

// file is an encrypted file of any format, as YAML trees.
type file struct {
	metadata
	documents []*yaml.Node
	encode    encoder
}

// encoder writes decrypted documents in the format that they had before SOPS encrypted them.
// It leaves out a library's error, which may quote a value.
type encoder func(documents []*yaml.Node) ([]byte, error)

// parse tells a file's format, and reads it. An error starts with its line number.
func parse(name string, data []byte) (file, error) {
	text, err := manifest.Text(data)
	if err != nil {
		return file{}, err
	}

	isJSON := bytes.HasPrefix(bytes.TrimSpace(text), []byte("{"))
	switch {
	case isJSON && path.Ext(name) == ".json":
		return parseDocuments("file.json", text, encodeJSON)
	case isJSON:
		return parseDocuments("file.json", text, encodeBinary)
	case dotenvMAC.Match(text):
		return parseDotenv(string(text)), nil
	case path.Ext(name) == ".ini":
		const message = "SOPS's INI format is not supported; encrypt it with --input-type binary"
		return file{}, &manifest.Error{Line: 1, Message: message}
	default:
		return parseDocuments("file.yaml", text, encodeYAML)
	}
}

// parseDocuments reads YAML or JSON, according to the extension of name.
func parseDocuments(name string, text []byte, encode encoder) (file, error) {
	docs, err := manifest.Split(name, text)
	if err != nil {
		return file{}, err
	}

	f := file{encode: encode}
	for _, doc := range docs {
		node, err := doc.Node()
		if err != nil {
			return file{}, err
		}
		cutMetadata(node, &f.metadata)
		f.documents = append(f.documents, node)
	}
	return f, nil
}

// cutMetadata moves the key sops out of a document.
func cutMetadata(document *yaml.Node, into *metadata) {
	if document.Kind != yaml.MappingNode {
		return
	}
	for i := 0; i < len(document.Content); i += 2 {
		if document.Content[i].Value != "sops" {
			continue
		}
		if err := document.Content[i+1].Decode(into); err == nil {
			document.Content = slices.Delete(document.Content, i, i+2)
			return
		}
	}
}

func encodeYAML(documents []*yaml.Node) ([]byte, error) {
	var out []byte
	for _, document := range documents {
		text, err := yaml.Marshal(document)
		if err != nil {
			return nil, errAltered
		}
		out = append(out, "---\n"...)
		out = append(out, text...)
	}
	return out, nil
}

func encodeJSON(documents []*yaml.Node) ([]byte, error) {
	if len(documents) != 1 {
		return nil, errAltered
	}
	var value any
	if err := documents[0].Decode(&value); err != nil {
		return nil, errAltered
	}
	return json.Marshal(value)
}

// encodeBinary unwraps a file that SOPS has stored as JSON with the one key data. Any other JSON stays JSON.
func encodeBinary(documents []*yaml.Node) ([]byte, error) {
	if len(documents) == 1 {
		if pair := documents[0].Content; len(pair) == 2 && pair[0].Value == "data" {
			return []byte(pair[1].Value), nil
		}
	}
	return encodeJSON(documents)
}

func parseDotenv(text string) file {
	tree := &yaml.Node{Kind: yaml.MappingNode}
	f := file{documents: []*yaml.Node{tree}, encode: encodeDotenv}
	for line := range strings.Lines(text) {
		key, value, isPair := strings.Cut(strings.TrimRight(line, "\r\n"), "=")
		if !isPair || strings.HasPrefix(key, "#") {
			continue
		}

		value = strings.ReplaceAll(value, `\n`, "\n")
		if strings.HasPrefix(key, "sops_") {
			f.setDotenvKey(key, value)
			continue
		}
		tree.Content = append(tree.Content,
			&yaml.Node{Kind: yaml.ScalarNode, Value: key},
			&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value})
	}
	return f
}

// setDotenvKey takes one of the variables into which SOPS flattens its metadata.
func (m *metadata) setDotenvKey(key, value string) {
	switch {
	case key == "sops_mac":
		m.MAC = value
	case key == "sops_lastmodified":
		m.Modified = value
	case key == "sops_mac_only_encrypted":
		m.OnlyEncrypted = value == "true"
	case strings.Contains(key, "age__list_") && strings.HasSuffix(key, "__map_enc"):
		m.Age = append(m.Age, recipient{Recipient: "an age key", Enc: value})
	}
}

func encodeDotenv(documents []*yaml.Node) ([]byte, error) {
	var out []byte
	for pair := range slices.Chunk(documents[0].Content, 2) {
		out = fmt.Appendf(out, "%s=%s\n", pair[0].Value, strings.ReplaceAll(pair[1].Value, "\n", `\n`))
	}
	return out, nil
}
