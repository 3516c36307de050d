package decode

import (
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	kyaml "sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// Resolve returns the node that an alias stands for, or any other node itself.
func Resolve(node *yaml.Node) *yaml.Node {
	for node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return node
}

var shapes = map[yaml.Kind]string{
	yaml.ScalarNode:   "a single value",
	yaml.SequenceNode: "a list",
	yaml.MappingNode:  "keys with values",
}

// Expect reports whether a node is of a kind, and notes an error if it is not.
func (d *Decoder) Expect(node *yaml.Node, kind yaml.Kind, field string) bool {
	if node.Kind != kind {
		const format = "holds %s where %s should be; check its indentation and dashes"
		d.Errorf(field, format, shapes[node.Kind], shapes[kind])
	}
	return node.Kind == kind
}

// value fills v from a node. A null leaves v as it is.
func (d *Decoder) value(node *yaml.Node, v reflect.Value, field string) {
	node = Resolve(node)
	if node.Tag == "!!null" {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case *yaml.Node:
		*target = *node
	case *api.JSON:
		d.freeForm(node, target, field)
	case *Unsupported:
		if isSet(node) {
			d.Errorf(field, UnsupportedMessage)
		}
	case *Ignored:
		if isSet(node) {
			d.Warnf(field, "has no effect in reckon; remove it")
		}
	case encoding.TextUnmarshaler:
		d.text(node, target, field)
	default:
		d.valueByKind(node, v, field)
	}
}

func isSet(node *yaml.Node) bool {
	return len(node.Content) > 0 || node.Value != "" && node.Value != "false"
}

func (d *Decoder) valueByKind(node *yaml.Node, v reflect.Value, field string) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(node, v.Elem(), field)
	case reflect.Struct:
		d.structure(node, v, field)
	case reflect.Map:
		d.mapping(node, v, field)
	case reflect.Slice:
		d.list(node, v, field)
	case reflect.String:
		d.plainText(node, v, field)
	default:
		d.boolOrInteger(node, v, field)
	}
}

// plainText reads a string as it was typed, so that the revision 1.10 does not become 1.1.
func (d *Decoder) plainText(node *yaml.Node, v reflect.Value, field string) {
	if !d.Expect(node, yaml.ScalarNode, field) {
		return
	}
	v.SetString(node.Value)
	if d.RefusesUnquoted && node.ShortTag() != "!!str" {
		d.Errorf(field, "is not text; put it in quotes")
	}
}

func (d *Decoder) text(node *yaml.Node, into encoding.TextUnmarshaler, field string) {
	if !d.Expect(node, yaml.ScalarNode, field) {
		return
	}
	if err := into.UnmarshalText([]byte(node.Value)); err != nil {
		d.Errorf(field, "%v", err)
	}
}

// boolOrInteger reads a boolean or a whole number, quoted or not.
func (d *Decoder) boolOrInteger(node *yaml.Node, v reflect.Value, field string) {
	if !d.Expect(node, yaml.ScalarNode, field) {
		return
	}
	unquoted := yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}
	err := unquoted.Decode(v.Addr().Interface())
	switch {
	case err == nil && unquoted.ShortTag() != "!!float":
	case v.Kind() == reflect.Bool:
		d.Errorf(field, "%q is neither true nor false; write one of those", node.Value)
	default:
		d.Errorf(field, "%q is not a whole number; write one, such as 3", node.Value)
	}
}

func (d *Decoder) list(node *yaml.Node, v reflect.Value, field string) {
	if !d.Expect(node, yaml.SequenceNode, field) {
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		d.lines[Item(field, i)] = item.Line
		d.value(item, v.Index(i), Item(field, i))
	}
}

func (d *Decoder) mapping(node *yaml.Node, v reflect.Value, field string) {
	v.Set(reflect.MakeMap(v.Type()))
	d.eachEntry(node, field, func(key string, value *yaml.Node, field string) {
		item := reflect.New(v.Type().Elem()).Elem()
		d.value(value, item, field)
		v.SetMapIndex(reflect.ValueOf(key), item)
	})
}

func (d *Decoder) structure(node *yaml.Node, v reflect.Value, field string) {
	accepted := keysOf(v.Type())
	d.eachEntry(node, field, func(key string, value *yaml.Node, field string) {
		if index, known := accepted.fields[key]; known {
			d.value(value, v.FieldByIndex(index), field)
			return
		}
		keys := slices.Collect(maps.Keys(accepted.fields))
		// Metadata has many keys that reckon does not read, but a mistyped "annotations" must not pass for one.
		if !accepted.open || v.Type() == reflect.TypeFor[Metadata]() && isTypo(key, keys) {
			d.unknownKey(field, "unknown key; "+suggest.Hint(key, keys))
		}
	})
}

func (d *Decoder) unknownKey(field, message string) {
	if d.OnUnknownKey != nil {
		d.OnUnknownKey(field, message)
		return
	}
	d.Report(api.Error, field, message)
}

// isTypo reports whether a key is close to a known one. A short key, such as uid, is close to too many.
func isTypo(key string, known []string) bool {
	_, near := suggest.Nearest(key, known)
	return near && len(key) > 3
}

// structKeys is what a struct type accepts.
type structKeys struct {
	// fields holds the index of each field by its key.
	fields map[string][]int
	// open is set if the struct embeds Open.
	open bool
}

// keysByType maps a reflect.Type to its structKeys, since a configuration may hold hundreds of objects of one type.
var keysByType sync.Map

func keysOf(t reflect.Type) structKeys {
	cached, _ := keysByType.Load(t)
	if keys, found := cached.(structKeys); found {
		return keys
	}

	keys := structKeys{fields: map[string][]int{}}
	for _, f := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case key != "" && key != "-":
			keys.fields[key] = f.Index
		case f.Type == reflect.TypeFor[Open]():
			keys.open = true
		}
	}
	keysByType.Store(t, keys)
	return keys
}

// eachEntry visits the keys of a mapping: its own first, then those that it merges in with <<.
func (d *Decoder) eachEntry(node *yaml.Node, field string, visit func(key string, value *yaml.Node, field string)) {
	foundIn := map[string]*yaml.Node{}
	for pending := []*yaml.Node{node}; len(pending) > 0; pending = pending[1:] {
		mapping := Resolve(pending[0])
		if !d.Expect(mapping, yaml.MappingNode, field) {
			return
		}
		for pair := range slices.Chunk(mapping.Content, 2) {
			key, value := pair[0], Resolve(pair[1])
			path := Join(field, key.Value)
			switch {
			case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
				pending = append(pending, value.Content...)
			case key.Tag == "!!merge":
				pending = append(pending, value)
			case foundIn[key.Value] == mapping:
				first := d.lines[path]
				d.lines[path] = key.Line
				d.Errorf(path, "is set twice, first on line %d; remove one, or put --- between two objects", first)
			case foundIn[key.Value] == nil:
				foundIn[key.Value] = mapping
				d.lines[path] = key.Line
				visit(key.Value, value, path)
			}
		}
	}
}

func (d *Decoder) freeForm(node *yaml.Node, into *api.JSON, field string) {
	if !d.Expect(node, yaml.MappingNode, field) {
		return
	}
	data, err := json.Marshal(d.plainValue(node, field))
	if err != nil {
		d.Errorf(field, "cannot be written as JSON: %v; quote its values", err)
	}
	*into = api.JSON(data)
}

// plainValue reads a value of any shape as Kubernetes would, for which yes and no are booleans.
func (d *Decoder) plainValue(node *yaml.Node, field string) any {
	node = Resolve(node)
	switch node.Kind {
	case yaml.MappingNode:
		entries := map[string]any{}
		d.eachEntry(node, field, func(key string, value *yaml.Node, field string) {
			entries[key] = d.plainValue(value, field)
		})
		return entries
	case yaml.SequenceNode:
		items := []any{}
		for _, item := range node.Content {
			items = append(items, d.plainValue(item, field))
		}
		return items
	}
	return plainScalar(node)
}

// plainScalar returns a number, a boolean or null as JSON, and anything else as text.
func plainScalar(node *yaml.Node) any {
	if node.Style != 0 {
		// The value is quoted, or tagged, or a block.
		return node.Value
	}
	data, err := kyaml.YAMLToJSON([]byte(node.Value))
	if err != nil || strings.ContainsAny(string(data[:1]), `"[{`) {
		return node.Value
	}
	return json.RawMessage(data)
}
