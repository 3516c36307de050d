package compare

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// Owners says who last wrote each field of a live object.
type Owners struct {
	entries []ownerEntry
	live    map[string]any
	// lastApplied is what kubectl apply was last given.
	lastApplied map[string]any
}

type ownerEntry struct {
	metav1.ManagedFieldsEntry
	leaves []fieldpath.Path
	// paths are those of the leaves that the object has.
	paths []string
}

func (e ownerEntry) writer() writer {
	if e.Time == nil {
		return writer{manager: e.Manager}
	}
	return writer{e.Manager, model.TimeOf(e.Time.Time)}
}

type writer struct {
	manager string
	at      model.Time
}

// OwnersOf reads an object's managedFields.
func OwnersOf(live *manifest.Object, mask func(string) string) *Owners {
	o := &Owners{live: Content(live, mask)}
	// One that does not parse lists no field.
	_ = json.Unmarshal([]byte(manifest.Annotation(live, manifest.LastApplied)), &o.lastApplied)
	for _, entry := range live.GetManagedFields() {
		if entry.Subresource == "status" {
			continue
		}
		e := ownerEntry{ManagedFieldsEntry: entry}
		for leaf := range manifest.FieldSet(entry).Leaves().All() {
			if path, value := locate(o.live, leaf); value != nil {
				e.leaves, e.paths = append(e.leaves, leaf.Copy()), append(e.paths, path)
			}
		}
		o.entries = append(o.entries, e)
	}
	slices.SortStableFunc(o.entries, func(a, b ownerEntry) int { return cmp.Compare(b.writer().at, a.writer().at) })
	return o
}

// locate follows a managed field through an object, and words its path as Fields does.
func locate(object map[string]any, field fieldpath.Path) (path string, value any) {
	value = object
	for _, step := range field {
		if step.FieldName != nil {
			parent, _ := value.(map[string]any)
			path, value = Child(path, *step.FieldName), parent[*step.FieldName]
			continue
		}
		list, _ := value.([]any)
		i := slices.IndexFunc(list, func(item any) bool { return isItem(item, step) })
		if i < 0 {
			return path, nil
		}
		if names, items := byName(list); items != nil {
			path, value = Item(path, names[i]), list[i]
		} else {
			path, value = fmt.Sprintf("%s[%d]", path, i), list[i]
		}
	}
	return path, value
}

func isItem(item any, step fieldpath.PathElement) (found bool) {
	same := func(a, b any) bool { return fmt.Sprint(a) == fmt.Sprint(b) }
	if step.Key == nil {
		return step.Value != nil && same(item, (*step.Value).Unstructured())
	}
	fields, _ := item.(map[string]any)
	for _, key := range *step.Key {
		// A manifest may leave part of a key to its default, as with a port's protocol.
		if value, set := fields[key.Name]; set && !same(value, key.Value.Unstructured()) {
			return false
		} else if set {
			found = true
		}
	}
	return found
}

// overlap reports whether one path is the other, or lies within it.
func overlap(a, b string) bool {
	a, b = strings.TrimSuffix(a, orderSuffix), strings.TrimSuffix(b, orderSuffix)
	rest, within := strings.CutPrefix(max(a, b), min(a, b))
	return within && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// of returns the last to write at a path, other than reckon. ours is set if the value is still the one that reckon applied.
func (o *Owners) of(path string) (w writer, ours bool) {
	for _, e := range o.entries {
		if slices.ContainsFunc(e.paths, func(owned string) bool { return overlap(owned, path) && !o.reckonOwns(owned) }) {
			return e.writer(), false
		}
	}
	return writer{}, o.reckonOwns(path)
}

func (o *Owners) reckonOwns(path string) bool {
	return slices.ContainsFunc(o.entries, func(e ownerEntry) bool { return e.Manager == manifest.Manager && slices.Contains(e.paths, path) })
}

// foreign is a field that another manager has set, and that git lacks.
type foreign struct {
	model.FieldDiff
	writer
	field fieldpath.Path
}

// notByHand matches what controllers set, whatever name they go by.
var notByHand = regexp.MustCompile(`^metadata\.(finalizers|ownerReferences|labels$|annotations$)|\["kubectl\.kubernetes\.io/restartedAt"\]$`)

// foreign lists the fields that people and their tools own, and that desired lacks.
func (o *Owners) foreign(desired map[string]any) (fields []foreign) {
	for _, e := range o.entries {
		if e.Manager == manifest.Manager || e.Subresource != "" || manifest.IsController(e.Manager) {
			continue
		}
		// A client-side apply owns the server's defaults too, which nobody wrote.
		clientSide := e.Operation == metav1.ManagedFieldsOperationUpdate && slices.Contains(manifest.Predecessors, e.Manager)
		for _, leaf := range e.leaves {
			_, wanted := locate(desired, leaf)
			if _, written := locate(o.lastApplied, leaf); wanted != nil || clientSide && written == nil {
				continue
			}
			field := wholeItem(desired, leaf)
			path, value := locate(o.live, field)
			if !notByHand.MatchString(path) && !slices.ContainsFunc(fields, func(f foreign) bool { return f.Path == path }) {
				fields = append(fields, foreign{model.FieldDiff{Path: path, Live: Value(value)}, e.writer(), field})
			}
		}
	}
	slices.SortFunc(fields, func(a, b foreign) int { return cmp.Compare(a.Path, b.Path) })
	return fields[:min(len(fields), maxFields)]
}

// wholeItem cuts a field at the first list item that desired lacks, so that a new item is one addition.
func wholeItem(desired map[string]any, field fieldpath.Path) fieldpath.Path {
	for i, step := range field {
		if _, wanted := locate(desired, field[:i+1]); step.FieldName == nil && wanted == nil {
			return field[:i+1]
		}
	}
	return field
}

// Leftovers lists the fields that kubectl or Argo CD applied and git lacks. An
// adoption removes them, which a dry run does not show.
func (o *Owners) Leftovers(desired map[string]any, clientSide bool) (fields []model.FieldDiff) {
	const argoTrackingLabel = `metadata.labels["app.kubernetes.io/instance"]`
	for _, f := range o.foreign(desired) {
		if slices.Contains(manifest.Predecessors, f.manager) && f.Path != argoTrackingLabel && (clientSide || f.manager != manifest.ClientSideApply) {
			fields = append(fields, f.FieldDiff)
		}
	}
	return fields
}
