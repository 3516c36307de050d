// Package compare finds the fields in which two states of an object differ. It
// is pure. The API server supplies the desired state, through a dry run, so
// defaults and spellings are never a difference.
package compare

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// maxFields and maxValue bound what one object's diff puts in the database.
	maxFields = 200
	maxValue  = 64 << 10
)

// bookkeeping is what tools and controllers write in an object's metadata for
// their own use. It is never a difference.
var bookkeeping = map[string][]string{
	"labels": {manifest.InstanceLabel},
	"annotations": {
		manifest.AppAnnotation, manifest.LastApplied, manifest.ArgoPrefix + "tracking-id", manifest.ArgoPrefix + "installation-id",
		"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation",
		"autoscaling.alpha.kubernetes.io/conditions", "autoscaling.alpha.kubernetes.io/current-metrics",
		"control-plane.alpha.kubernetes.io/leader", "endpoints.kubernetes.io/last-change-trigger-time",
	},
}

// Content returns what matters of an object: no status, no bookkeeping, and
// secret values replaced by mask's results, unless that is nil. It shares the rest with o.
func Content(o *manifest.Object, mask func(string) string) map[string]any {
	content := maps.Clone(o.Object)
	delete(content, "status")
	metadata := cloneChild(content, "metadata")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		delete(metadata, field)
	}
	for field, names := range bookkeeping {
		entries := cloneChild(metadata, field)
		for _, name := range names {
			delete(entries, name)
		}
	}
	if mask != nil {
		secrets.MaskObject(&manifest.Object{Object: content}, mask)
	}
	delete(cloneChild(cloneChild(content, "metadata"), "annotations"), manifest.SecretFieldsAnnotation)
	return content
}

// cloneChild replaces a map inside parent, there or not, by a copy, and returns it.
func cloneChild(parent map[string]any, name string) map[string]any {
	child := map[string]any{}
	if original, ok := parent[name].(map[string]any); ok {
		maps.Copy(child, original)
	}
	parent[name] = child
	return child
}

// Fields lists the differences between two Contents, in the order of their paths.
func Fields(desired, live map[string]any) []model.FieldDiff {
	var d differ
	d.walk("", desired, live)
	if extra := len(d.fields) - maxFields; extra > 0 {
		d.fields = append(d.fields[:maxFields], model.FieldDiff{Path: fmt.Sprintf("(and %d more)", extra)})
	}
	return d.fields
}

type differ struct{ fields []model.FieldDiff }

func (d *differ) walk(path string, desired, live any) {
	if reflect.DeepEqual(desired, live) {
		return
	}
	desiredMap, isMap := desired.(map[string]any)
	liveMap, alsoMap := live.(map[string]any)
	desiredList, isList := desired.([]any)
	liveList, alsoList := live.([]any)
	// An empty map can mean something, as emptyDir: {} does, so it stays a value.
	switch {
	case isMap && alsoMap, len(desiredMap) > 0 && live == nil, len(liveMap) > 0 && desired == nil:
		d.maps(path, desiredMap, liveMap)
	case isList && alsoList:
		d.lists(path, desiredList, liveList)
	default:
		d.add(path, desired, live)
	}
}

func (d *differ) add(path string, desired, live any) {
	d.fields = append(d.fields, model.FieldDiff{Path: path, Desired: Value(desired), Live: Value(live)})
}

func (d *differ) maps(path string, desired, live map[string]any) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(desired)), maps.Keys(live))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		d.walk(Child(path, key), desired[key], live[key])
	}
}

// orderSuffix ends the path of a difference in the order of a list's items.
const orderSuffix = "[*].name"

// lists matches items by name where they have one, so that an insertion is one difference.
func (d *differ) lists(path string, desired, live []any) {
	desiredNames, desiredItems := byName(desired)
	liveNames, liveItems := byName(live)
	if desiredItems == nil || liveItems == nil {
		if len(desired) != len(live) {
			d.add(path, desired, live)
			return
		}
		for i := range desired {
			d.walk(fmt.Sprintf("%s[%d]", path, i), desired[i], live[i])
		}
		return
	}
	before := len(d.fields)
	for _, name := range desiredNames {
		if liveItems[name] == nil {
			d.add(Item(path, name), desiredItems[name], nil)
		} else {
			d.walk(Item(path, name), desiredItems[name], liveItems[name])
		}
	}
	for _, name := range liveNames {
		if desiredItems[name] == nil {
			d.add(Item(path, name), nil, liveItems[name])
		}
	}
	if len(d.fields) == before && !slices.Equal(desiredNames, liveNames) {
		d.add(path+orderSuffix, desiredNames, liveNames)
	}
}

// byName indexes a list whose items each have a name of their own, else returns nil.
func byName(list []any) (names []string, items map[string]any) {
	items = map[string]any{}
	for _, item := range list {
		fields, _ := item.(map[string]any)
		name, _ := fields["name"].(string)
		if name == "" || items[name] != nil {
			return nil, nil
		}
		names, items[name] = append(names, name), item
	}
	return names, items
}

var plainKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// Child is the path of a key in the map at path.
func Child(path, key string) string {
	if !plainKey.MatchString(key) {
		return path + "[" + strconv.Quote(key) + "]"
	}
	return strings.TrimPrefix(path+"."+key, ".")
}

// Item is the path of a named item in the list at path.
func Item(path, name string) string { return path + "[name=" + name + "]" }

// Value encodes a field's value for a diff. It is nil for an absent one.
func Value(value any) json.RawMessage {
	if value == nil {
		return nil
	}
	data, err := json.Marshal(value)
	if err != nil || len(data) > maxValue {
		return json.RawMessage(fmt.Sprintf(`"(%d bytes, CRC %08x)"`, len(data), crc32.ChecksumIEEE(data)))
	}
	return data
}
