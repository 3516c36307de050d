package spec

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	kyaml "sigs.k8s.io/yaml"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// decoder fills a struct from a YAML tree by its json tags. Unlike the library's
// own, it goes on after a mistake, and names the field and the nearest known key.
// A struct that embeds open lets unknown keys pass.
type decoder struct {
	file     string
	lines    map[string]int
	problems Problems
}

func newDecoder(file string) *decoder { return &decoder{file: file, lines: map[string]int{}} }

// open marks a struct whose other keys are none of reckon's business.
type open struct{}

// Unsupported is a field that reckon knows of and refuses, when it is set.
type Unsupported struct{}

// JSON is free-form keys with values, encoded.
type JSON string

// MarshalJSON writes it as it is.
func (j JSON) MarshalJSON() ([]byte, error) { return []byte(j), nil }

// UnmarshalJSON keeps it as it is.
func (j *JSON) UnmarshalJSON(data []byte) error {
	*j = JSON(data)
	return nil
}

// plain reads a value as Kubernetes would, for which yes and no are booleans.
func (d *decoder) plain(node *yaml.Node, field string) any {
	switch node = resolve(node); node.Kind {
	case yaml.MappingNode:
		entries := map[string]any{}
		d.entries(node, field, func(key string, value *yaml.Node, field string) { entries[key] = d.plain(value, field) })
		return entries
	case yaml.SequenceNode:
		items := []any{}
		for _, item := range node.Content {
			items = append(items, d.plain(item, field))
		}
		return items
	}
	if data, err := kyaml.YAMLToJSON([]byte(node.Value)); node.Style == 0 && err == nil && !strings.ContainsAny(string(data[:1]), `"[{`) {
		return json.RawMessage(data)
	}
	return node.Value
}

func (d *decoder) report(severity Severity, field, format string, values ...any) {
	line, place := 0, field
	for {
		var known bool
		if line, known = d.lines[place]; known || place == "" {
			break
		}
		place = place[:max(0, strings.LastIndexAny(place, ".["))]
	}
	d.problems = append(d.problems, Problem{severity, d.file, line, field, fmt.Sprintf(format, values...)})
}

func (d *decoder) errorf(field, format string, values ...any) {
	d.report(Error, field, format, values...)
}

func (d *decoder) warnf(field, format string, values ...any) {
	d.report(Warning, field, format, values...)
}

// has reports whether the document holds a field, even as null.
func (d *decoder) has(field string) bool {
	_, ok := d.lines[field]
	return ok
}

func (d *decoder) decode(node *yaml.Node, into any) {
	d.lines[""] = node.Line
	d.value(node, reflect.ValueOf(into).Elem(), "")
}

func resolve(node *yaml.Node) *yaml.Node {
	for node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return node
}

func (d *decoder) value(node *yaml.Node, v reflect.Value, field string) {
	if node = resolve(node); node.Tag == "!!null" {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case *yaml.Node:
		*target = *node
	case *JSON:
		if d.expect(node, yaml.MappingNode, field) {
			data, _ := json.Marshal(d.plain(node, field)) // It is made of JSON.
			*target = JSON(data)
		}
	case *Unsupported:
		if len(node.Content) > 0 || node.Value != "" && node.Value != "false" {
			d.errorf(field, "is not supported, and ignoring it would change what is deployed; remove it")
		}
	case encoding.TextUnmarshaler:
		if d.expect(node, yaml.ScalarNode, field) {
			if err := target.UnmarshalText([]byte(node.Value)); err != nil {
				d.errorf(field, "%v", err)
			}
		}
	default:
		d.byKind(node, v, field)
	}
}

func (d *decoder) byKind(node *yaml.Node, v reflect.Value, field string) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(node, v.Elem(), field)
	case reflect.Struct:
		d.structure(node, v, field)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		d.entries(node, field, func(key string, value *yaml.Node, field string) {
			item := reflect.New(v.Type().Elem()).Elem()
			d.value(value, item, field)
			v.SetMapIndex(reflect.ValueOf(key), item)
		})
	case reflect.Slice:
		if d.expect(node, yaml.SequenceNode, field) {
			v.Set(reflect.MakeSlice(v.Type(), len(node.Content), len(node.Content)))
			for i, item := range node.Content {
				place := fmt.Sprintf("%s[%d]", field, i)
				d.lines[place] = item.Line
				d.value(item, v.Index(i), place)
			}
		}
	case reflect.String:
		// The text as typed, so that the revision 1.10 does not become 1.1.
		if d.expect(node, yaml.ScalarNode, field) {
			v.SetString(node.Value)
		}
	default:
		d.scalar(node, v, field)
	}
}

// scalar reads a boolean or a number, quoted or not.
func (d *decoder) scalar(node *yaml.Node, v reflect.Value, field string) {
	if !d.expect(node, yaml.ScalarNode, field) {
		return
	}
	plain := yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}
	if plain.Decode(v.Addr().Interface()) == nil && plain.ShortTag() != "!!float" {
		return
	}
	if v.Kind() == reflect.Bool {
		d.errorf(field, "%q is neither true nor false; write one of those", node.Value)
	} else {
		d.errorf(field, "%q is not a whole number; write one, such as 3", node.Value)
	}
}

var shapes = map[yaml.Kind]string{
	yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "keys with values",
}

func (d *decoder) expect(node *yaml.Node, kind yaml.Kind, field string) bool {
	if node.Kind != kind {
		d.errorf(field, "holds %s where %s should be; check its indentation and dashes", shapes[node.Kind], shapes[kind])
	}
	return node.Kind == kind
}

func (d *decoder) structure(node *yaml.Node, v reflect.Value, field string) {
	fields := map[string][]int{}
	for _, f := range reflect.VisibleFields(v.Type()) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = f.Index
		} else if f.Type == reflect.TypeFor[open]() {
			fields["*"] = nil
		}
	}
	_, lenient := fields["*"]
	d.entries(node, field, func(key string, value *yaml.Node, field string) {
		if index := fields[key]; index != nil {
			d.value(value, v.FieldByIndex(index), field)
		} else if _, mistyped := suggest.Nearest(key, slices.Collect(maps.Keys(fields))); !lenient || mistyped && len(key) > 3 && v.Type() == reflect.TypeFor[Metadata]() {
			d.errorf(field, "unknown key; %s", suggest.Hint(key, slices.Collect(maps.Keys(fields))))
		}
	})
}

// entries visits a mapping's keys: its own first, then those that it merges in.
func (d *decoder) entries(node *yaml.Node, field string, visit func(key string, value *yaml.Node, field string)) {
	seen := map[string]*yaml.Node{}
	for pending := []*yaml.Node{node}; len(pending) > 0; pending = pending[1:] {
		mapping := resolve(pending[0])
		if !d.expect(mapping, yaml.MappingNode, field) {
			return
		}
		for pair := range slices.Chunk(mapping.Content, 2) {
			key, value := pair[0], resolve(pair[1])
			place := strings.TrimPrefix(field+"."+key.Value, ".")
			switch {
			case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
				pending = append(pending, value.Content...)
			case key.Tag == "!!merge":
				pending = append(pending, value)
			case seen[key.Value] == mapping:
				first := d.lines[place]
				d.lines[place] = key.Line
				d.errorf(place, "is set twice, first on line %d; remove one, or put --- between two objects", first)
			case seen[key.Value] == nil:
				seen[key.Value], d.lines[place] = mapping, key.Line
				visit(key.Value, value, place)
			}
		}
	}
}
