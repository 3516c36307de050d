package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/config/flux"
)

// The objects that a bundle brings are in one of two files. 'reckon bundle import' writes them to conf.d. The daemon
// may not write there, so it keeps those of a dropped bundle in the state folder. That file stands in for the one in
// conf.d, and gives way to every other: what someone has written on the node is never overruled by a stick.

const bundleFileName = "bundle.yaml"

// BundleFile returns the file in conf.d for the objects of a bundle.
func BundleFile(dir string) string { return filepath.Join(Folder(dir), bundleFileName) }

// readDroppedFile returns the file of a dropped bundle's objects, if there is one.
func (o *Objects) readDroppedFile() (Files, api.Problems) {
	data, err := os.ReadFile(o.DroppedFile)
	switch {
	case o.DroppedFile == "" || errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, api.Problems{unreadable(o.DroppedFile, err)}
	}
	return Files{o.DroppedFile: data}, nil
}

// inOrder lists the names of some files, with the one that gives way to the others last.
func (o *Objects) inOrder(files Files) []string {
	names := slices.Sorted(maps.Keys(files))
	if i := slices.Index(names, o.DroppedFile); i >= 0 {
		names = append(slices.Delete(names, i, i+1), o.DroppedFile)
	}
	return names
}

// Difference is an object that a bundle defines otherwise than the node does.
type Difference struct {
	Kind, Name string
	// File is where the node defines it. It is empty if the node does not.
	File string
	// Gone is set if an earlier bundle brought it, and this one no longer has it.
	Gone bool
}

func (d Difference) String() string {
	switch object := d.Kind + " " + d.Name; {
	case d.File == "":
		return "adds the " + object
	case d.Gone:
		return "removes the " + object
	default:
		return "changes the " + object
	}
}

// portableObject is an object as it would travel in a bundle, in a form that can be compared.
type portableObject struct {
	file    string
	content any
}

// Differences lists how the objects of a bundle differ from those of the configuration in dir.
func (o *Objects) Differences(dir string, bundled []byte) (all []Difference, err error) {
	incoming, current := map[objectID]portableObject{}, map[objectID]portableObject{}
	if err := addPortable(incoming, BundleFile(dir), bundled); err != nil {
		return nil, err
	}
	for _, name := range o.inOrder(o.Good) {
		if err := addPortable(current, name, o.Good[name]); err != nil {
			return nil, err
		}
	}

	for id, object := range incoming {
		if !reflect.DeepEqual(object.content, current[id].content) {
			all = append(all, Difference{Kind: id.kind, Name: id.name, File: current[id].file})
		}
	}
	for id, object := range current {
		_, stays := incoming[id]
		if !stays && (object.file == BundleFile(dir) || object.file == o.DroppedFile) {
			all = append(all, Difference{Kind: id.kind, Name: id.name, File: object.file, Gone: true})
		}
	}
	slices.SortFunc(all, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return all, nil
}

// addPortable adds those objects of a file that may travel, and that no earlier file has defined.
func addPortable(objects map[objectID]portableObject, file string, data []byte) error {
	// A file that does not parse defines nothing.
	docs, _ := documents(file, data)
	for _, doc := range docs {
		if _, taken := objects[idOf(doc)]; taken || !isPortable(doc) {
			continue
		}
		text, err := portableText(doc)
		object := portableObject{file: file}
		if err == nil {
			err = yaml.Unmarshal(text, &object.content)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		objects[idOf(doc)] = object
	}
	return nil
}

func idOf(doc decode.Document) objectID {
	id := objectID{kind: kindOf(doc), name: doc.Metadata.Name}
	if slices.Contains(flux.Kinds(), id.kind) {
		// Only Flux's objects are told apart by their namespaces.
		id.name = flux.KeyOf(id.kind, doc.Metadata).Namespace + "/" + id.name
	}
	return id
}

// CheckBundled refuses the objects of a bundle if any of them could not have been packed by reckon.
func CheckBundled(dir string, objects []byte) error {
	file := BundleFile(dir)
	if incoming := Check(file, objects); len(incoming.Plugins) > 0 || len(incoming.Secrets) > 0 {
		return errors.New("it defines plugins or Secrets, which 'reckon bundle create' never packs; do not use it")
	}
	if object := firstNotPortable(file, objects); object != "" {
		return fmt.Errorf("it defines the %s, which 'reckon bundle create' never packs; do not use it", object)
	}
	return nil
}
