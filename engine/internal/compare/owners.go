package compare

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// Owners says who last wrote each field of a live object.
type Owners struct {
	// entries is sorted by time, with the latest first.
	entries []ownerEntry
	live    map[string]any
	// lastApplied is what kubectl apply was last given.
	lastApplied map[string]any
}

// ownerEntry is one entry of an object's managedFields.
type ownerEntry struct {
	metav1.ManagedFieldsEntry
	// leaves are the entry's fields that the object has, and paths are the same fields as Fields would name them.
	leaves []fieldpath.Path
	paths  []string
}

// writer is a field manager, and the time of its last write.
type writer struct {
	manager string
	at      model.Time
}

func (e ownerEntry) writer() writer {
	if e.Time == nil {
		return writer{manager: e.Manager}
	}
	return writer{manager: e.Manager, at: model.TimeOf(e.Time.Time)}
}

// OwnersOf reads an object's managedFields. mask is as for Content.
func OwnersOf(live *manifest.Object, mask func(string) string) *Owners {
	o := &Owners{live: Content(live, mask)}
	// An annotation that is absent or does not parse lists no field.
	_ = json.Unmarshal([]byte(manifest.Annotation(live, manifest.LastApplied)), &o.lastApplied)

	for _, entry := range live.GetManagedFields() {
		if entry.Subresource == "status" {
			continue
		}
		e := ownerEntry{ManagedFieldsEntry: entry}
		for leaf := range manifest.FieldSet(entry).Leaves().All() {
			if path, value := locate(o.live, leaf); value != nil {
				e.leaves = append(e.leaves, leaf.Copy())
				e.paths = append(e.paths, path)
			}
		}
		o.entries = append(o.entries, e)
	}
	slices.SortStableFunc(o.entries, func(a, b ownerEntry) int { return cmp.Compare(b.writer().at, a.writer().at) })
	return o
}

// locate follows a managed field through an object. It returns the field's path as Fields would name it, and its
// value, which is nil if the object lacks the field.
func locate(object map[string]any, field fieldpath.Path) (path string, value any) {
	value = object
	for _, step := range field {
		if step.FieldName != nil {
			parent, _ := value.(map[string]any)
			path = childPath(path, *step.FieldName)
			value = parent[*step.FieldName]
			continue
		}

		list, _ := value.([]any)
		i := slices.IndexFunc(list, func(item any) bool { return isItem(item, step) })
		if i < 0 {
			return path, nil
		}
		value = list[i]
		if names, items := byName(list); items != nil {
			path = itemPath(path, names[i])
		} else {
			path = indexPath(path, i)
		}
	}
	return path, value
}

func hasField(object map[string]any, field fieldpath.Path) bool {
	_, value := locate(object, field)
	return value != nil
}

// isItem reports whether a list item is the one that a step of a managed field names.
func isItem(item any, step fieldpath.PathElement) bool {
	same := func(a, b any) bool { return fmt.Sprint(a) == fmt.Sprint(b) }
	if step.Key == nil {
		return step.Value != nil && same(item, (*step.Value).Unstructured())
	}

	fields, _ := item.(map[string]any)
	matched := false
	for _, key := range *step.Key {
		value, isSet := fields[key.Name]
		if !isSet {
			// A manifest may leave part of a key to its default, such as a port's protocol.
			continue
		}
		if !same(value, key.Value.Unstructured()) {
			return false
		}
		matched = true
	}
	return matched
}

// lastWriter returns the last manager other than reckon to write at a path. ours is set if there is none, and the
// value is still the one that reckon applied.
func (o *Owners) lastWriter(path string) (w writer, ours bool) {
	writtenByOther := func(owned string) bool { return overlap(owned, path) && !o.reckonOwns(owned) }
	for _, e := range o.entries {
		if slices.ContainsFunc(e.paths, writtenByOther) {
			return e.writer(), false
		}
	}
	return writer{}, o.reckonOwns(path)
}

func (o *Owners) reckonOwns(path string) bool {
	return slices.ContainsFunc(o.entries, func(e ownerEntry) bool {
		return e.Manager == manifest.Manager && slices.Contains(e.paths, path)
	})
}

// foreignField is a field that another manager has set, and that git lacks.
type foreignField struct {
	model.FieldDiff
	writer
	field fieldpath.Path
}

// neverDrift matches the paths that are set in the normal course of things, whatever the manager's name is.
var neverDrift = regexp.MustCompile(`^metadata\.(finalizers|ownerReferences|labels$|annotations$)|` +
	`\["kubectl\.kubernetes\.io/restartedAt"\]$`)

// foreignFields lists the fields that people and their tools own, and that desired lacks.
func (o *Owners) foreignFields(desired map[string]any) []foreignField {
	var fields []foreignField
	for _, e := range o.entries {
		if e.Subresource != "" || !manifest.IsManualManager(e.Manager) {
			continue
		}
		// A client-side apply also owns the server's defaults. Only the fields in its annotation were really written.
		clientSide := e.Operation == metav1.ManagedFieldsOperationUpdate && manifest.AppliesLikeKubectl(e.Manager)
		for _, leaf := range e.leaves {
			if hasField(desired, leaf) || clientSide && !hasField(o.lastApplied, leaf) {
				continue
			}
			field := wholeItem(desired, leaf)
			path, value := locate(o.live, field)
			if neverDrift.MatchString(path) || hasPath(fields, path) {
				continue
			}
			diff := model.FieldDiff{Path: path, Live: encodeValue(value)}
			fields = append(fields, foreignField{FieldDiff: diff, writer: e.writer(), field: field})
		}
	}

	slices.SortFunc(fields, func(a, b foreignField) int { return cmp.Compare(a.Path, b.Path) })
	return fields[:min(len(fields), maxFields)]
}

func hasPath(fields []foreignField, path string) bool {
	return slices.ContainsFunc(fields, func(f foreignField) bool { return f.Path == path })
}

// wholeItem cuts a field at the first list item that desired lacks, so that a new item counts as one addition.
func wholeItem(desired map[string]any, field fieldpath.Path) fieldpath.Path {
	for i, step := range field {
		if step.FieldName == nil && !hasField(desired, field[:i+1]) {
			return field[:i+1]
		}
	}
	return field
}

// Declared compares only the fields that both desired and the live object have, as they are spelled. It is the
// fallback for when the server rejects a dry run.
func (o *Owners) Declared(desired map[string]any) []model.FieldDiff {
	oneSided := func(f model.FieldDiff) bool { return f.Desired == nil || f.Live == nil }
	return slices.DeleteFunc(Fields(desired, o.live), oneSided)
}

// Latest keeps the fields that the object's last writer owns. It is the fallback for when the revision to compare
// with is not available.
func (o *Owners) Latest(fields []model.FieldDiff) []model.FieldDiff {
	return slices.DeleteFunc(slices.Clone(fields), func(f model.FieldDiff) bool {
		w, _ := o.lastWriter(f.Path)
		return w.manager == "" || w.at < o.entries[0].writer().at
	})
}
