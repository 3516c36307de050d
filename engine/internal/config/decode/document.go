package decode

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// TypeMeta says what an object is.
type TypeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// Metadata is the part of an object's metadata that reckon reads.
type Metadata struct {
	Open
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	Finalizers  []string          `json:"finalizers"`
}

// Document is an object whose kind and name are known, and whose other fields are still to be read.
type Document struct {
	TypeMeta
	Metadata Metadata
	Node     *yaml.Node
}

// Parse returns the documents of a file, less those that are empty. A name that ends in .json means JSON.
func Parse(file string, data []byte) ([]*yaml.Node, error) {
	docs, err := manifest.Split(file, data)
	if err != nil {
		return nil, err
	}
	var nodes []*yaml.Node
	for _, doc := range docs {
		node, err := doc.Node()
		if err != nil {
			return nil, err
		}
		if node.Tag != "!!null" {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

// ParseRendered parses the JSON of one object that a render has given.
func ParseRendered(data []byte) (*yaml.Node, error) {
	nodes, err := Parse("rendered.json", data)
	if err != nil {
		return nil, err
	}
	if len(nodes) != 1 {
		return nil, fmt.Errorf("found %d objects where one should be", len(nodes))
	}
	return nodes[0], nil
}

// Identify finds each document's kind and name, and replaces a List with its items. Without a kind and a name,
// nothing says which object a mistake belongs to, so the problem that it returns is the whole file's.
func Identify(file string, nodes []*yaml.Node) ([]Document, *api.Problem) {
	var docs []Document
	for _, node := range nodes {
		var head struct {
			Open
			TypeMeta
			Metadata Metadata    `json:"metadata"`
			Items    []yaml.Node `json:"items"`
		}
		d := New(file)
		d.Decode(node, &head)
		isList := strings.HasSuffix(head.Kind, "List")
		switch {
		case head.Kind == "":
			d.Errorf("kind", "is missing; each document in conf.d is an object with apiVersion, kind and metadata")
		case head.Metadata.Name == "" && !isList:
			d.Errorf("metadata.name", "is missing; give the %s a name", head.Kind)
		}
		if len(d.Problems) > 0 {
			return nil, &d.Problems[0]
		}
		if !isList {
			docs = append(docs, Document{TypeMeta: head.TypeMeta, Metadata: head.Metadata, Node: node})
		}
		for i := range head.Items {
			items, problem := Identify(file, []*yaml.Node{&head.Items[i]})
			if problem != nil {
				return nil, problem
			}
			docs = append(docs, items...)
		}
	}
	return docs, nil
}

// NewFor returns a decoder that knows the lines of a document's kind and metadata, for problems with those.
func NewFor(file string, doc Document) *Decoder {
	var head struct {
		Open
		TypeMeta
		Metadata Metadata `json:"metadata"`
	}
	d := New(file)
	d.Decode(doc.Node, &head)
	return d
}

// FileProblem turns an error of Parse into a problem of the file.
func FileProblem(file string, err error) api.Problem {
	if at, ok := errors.AsType[*manifest.Error](err); ok {
		return api.Problem{Severity: api.Error, File: file, Line: at.Line, Message: at.Message}
	}
	return api.Problem{Severity: api.Error, File: file, Message: err.Error()}
}
