// Package compare finds the fields in which two states of an object differ, and who wrote them. It is pure.
//
// The API server supplies the desired state through a dry run, so a default or another spelling of the same value is
// never a difference.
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
	// maxFields and maxValue limit how much one object's diff puts in the database.
	maxFields = 200
	maxValue  = 64 << 10
)

// serverMetadata lists the fields of an object's metadata that the API server sets.
var serverMetadata = []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"}

// bookkeeping lists the labels and annotations that tools and controllers write for their own use. They are never a
// difference.
var bookkeeping = map[string][]string{
	"labels": {manifest.InstanceLabel},
	"annotations": {
		manifest.AppAnnotation,
		manifest.LastApplied,
		manifest.ArgoPrefix + "tracking-id",
		manifest.ArgoPrefix + "installation-id",
		"deployment.kubernetes.io/revision",
		"deprecated.daemonset.template.generation",
		"autoscaling.alpha.kubernetes.io/conditions",
		"autoscaling.alpha.kubernetes.io/current-metrics",
		"control-plane.alpha.kubernetes.io/leader",
		"endpoints.kubernetes.io/last-change-trigger-time",
	},
}

// Content returns the part of an object that is compared, which leaves out its status and bookkeeping. Unless mask is
// nil, each secret value is replaced by what mask returns for it. The result shares its other maps with o.
func Content(o *manifest.Object, mask func(string) string) map[string]any {
	content := maps.Clone(o.Object)
	delete(content, "status")

	metadata := cloneChild(content, "metadata")
	for field, names := range bookkeeping {
		entries := cloneChild(metadata, field)
		for _, name := range names {
			delete(entries, name)
		}
	}

	if mask != nil {
		secrets.MaskObject(&manifest.Object{Object: content}, mask)
	}
	// The managed fields and this annotation go last, because they say which values to mask.
	metadata = cloneChild(content, "metadata")
	for _, field := range serverMetadata {
		delete(metadata, field)
	}
	annotations := cloneChild(metadata, "annotations")
	delete(annotations, manifest.SecretFieldsAnnotation)
	return content
}

// cloneChild replaces a map inside parent by a copy, and returns the copy. If the map is absent, it adds an empty one.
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

	desiredMap, desiredIsMap := desired.(map[string]any)
	liveMap, liveIsMap := live.(map[string]any)
	desiredList, desiredIsList := desired.([]any)
	liveList, liveIsList := live.([]any)
	// A map on one side only is listed key by key. An empty one is listed as a value, since it can have a meaning, as
	// emptyDir: {} does.
	oneSidedMap := len(desiredMap) > 0 && live == nil || len(liveMap) > 0 && desired == nil
	switch {
	case desiredIsMap && liveIsMap, oneSidedMap:
		d.walkMaps(path, desiredMap, liveMap)
	case desiredIsList && liveIsList:
		d.walkLists(path, desiredList, liveList)
	default:
		d.add(path, desired, live)
	}
}

func (d *differ) add(path string, desired, live any) {
	d.fields = append(d.fields, model.FieldDiff{Path: path, Desired: encodeValue(desired), Live: encodeValue(live)})
}

func (d *differ) walkMaps(path string, desired, live map[string]any) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(desired)), maps.Keys(live))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		d.walk(childPath(path, key), desired[key], live[key])
	}
}

// orderSuffix ends the path of a difference in the order of a list's items.
const orderSuffix = "[*].name"

// walkLists matches items by name where they have one, so that an insertion is one difference.
func (d *differ) walkLists(path string, desired, live []any) {
	desiredNames, desiredItems := byName(desired)
	liveNames, liveItems := byName(live)
	if desiredItems == nil || liveItems == nil {
		d.walkByPosition(path, desired, live)
		return
	}

	before := len(d.fields)
	for _, name := range desiredNames {
		if liveItems[name] == nil {
			d.add(itemPath(path, name), desiredItems[name], nil)
		} else {
			d.walk(itemPath(path, name), desiredItems[name], liveItems[name])
		}
	}
	for _, name := range liveNames {
		if desiredItems[name] == nil {
			d.add(itemPath(path, name), nil, liveItems[name])
		}
	}

	if len(d.fields) == before && !slices.Equal(desiredNames, liveNames) {
		d.add(path+orderSuffix, desiredNames, liveNames)
	}
}

func (d *differ) walkByPosition(path string, desired, live []any) {
	if len(desired) != len(live) {
		d.add(path, desired, live)
		return
	}
	for i := range desired {
		d.walk(indexPath(path, i), desired[i], live[i])
	}
}

// byName indexes a list by the names of its items. It returns nil unless every item has a unique name.
func byName(list []any) (names []string, items map[string]any) {
	items = map[string]any{}
	for _, item := range list {
		fields, _ := item.(map[string]any)
		name, _ := fields["name"].(string)
		if name == "" || items[name] != nil {
			return nil, nil
		}
		names = append(names, name)
		items[name] = item
	}
	return names, items
}

var plainKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// childPath returns the path of a key in the map at path.
func childPath(path, key string) string {
	if !plainKey.MatchString(key) {
		return path + "[" + strconv.Quote(key) + "]"
	}
	return strings.TrimPrefix(path+"."+key, ".")
}

// itemPath returns the path of a named item in the list at path.
func itemPath(path, name string) string { return path + "[name=" + name + "]" }

func indexPath(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }

// overlap reports whether two paths are the same, or one lies within the other.
func overlap(a, b string) bool {
	a = strings.TrimSuffix(a, orderSuffix)
	b = strings.TrimSuffix(b, orderSuffix)
	// A prefix of a string sorts before it.
	rest, within := strings.CutPrefix(max(a, b), min(a, b))
	return within && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// encodeValue returns a field's value as JSON. It returns nil for an absent value, and a checksum for a large one.
func encodeValue(value any) json.RawMessage {
	if value == nil {
		return nil
	}
	data, err := json.Marshal(value)
	if err != nil || len(data) > maxValue {
		return json.RawMessage(fmt.Sprintf(`"(%d bytes, CRC %08x)"`, len(data), crc32.ChecksumIEEE(data)))
	}
	return data
}
