package compare

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// fieldFilter picks the fields of other managers that a takeover is for.
type fieldFilter struct {
	Takeover
	live *manifest.Object
	// own holds the fields of reckon's applies. appliedAt is when the last of those changed the object, or nil.
	own       *fieldpath.Set
	appliedAt *metav1.Time
	// lastSynced may be nil.
	desired, lastSynced map[string]any
	// droppedItems holds the list items that git once had, and no longer has.
	droppedItems *fieldpath.Set
}

func newFieldFilter(t Takeover, own metav1.ManagedFieldsEntry, live, desired *manifest.Object) fieldFilter {
	t.Derived = cmp.Or(t.Derived, &fieldpath.Set{})
	f := fieldFilter{
		Takeover: t, live: live, own: fieldsOf(own, live), appliedAt: own.Time,
		desired: asStored(desired), droppedItems: &fieldpath.Set{},
	}
	// Reading an earlier render is slow, and tells nothing unless someone else has written the object.
	writtenByOthers := slices.ContainsFunc(live.GetManagedFields(), f.mayLoseFields) || isScaledToZero(live)
	if t.LastSynced != nil && writtenByOthers {
		if synced := t.LastSynced(); synced != nil {
			f.lastSynced = asStored(synced)
		}
	}
	for field := range unionOf(live.GetManagedFields(), live).All() {
		isListItem := field[len(field)-1].FieldName == nil
		if isListItem && !hasField(f.desired, field) && (f.wasInGit(field) || f.wasSyncedByName(field)) {
			f.droppedItems.Insert(field.Copy())
		}
	}
	return f
}

func (f fieldFilter) wasInGit(field fieldpath.Path) bool {
	return f.own.Has(field) || hasField(f.lastSynced, field)
}

// wasSyncedByName reports whether git had a list item of the same name at the last sync.
// The server knows a port by its number, so to it a port that someone has renumbered is another item.
func (f fieldFilter) wasSyncedByName(item fieldpath.Path) bool {
	nameOf := func(value any) string {
		fields, _ := value.(map[string]any)
		name, _ := fields["name"].(string)
		return name
	}
	_, liveItem := locate(f.live.Object, item)
	_, list := locate(f.lastSynced, item[:len(item)-1])
	items, _ := list.([]any)
	name := nameOf(liveItem)
	return name != "" && slices.ContainsFunc(items, func(synced any) bool { return nameOf(synced) == name })
}

// originalOf returns the field that another is an alias of, or else the field itself. The server keeps
// a pod's serviceAccount equal to its serviceAccountName, so whoever has edited the one owns both.
func originalOf(field fieldpath.Path) fieldpath.Path {
	if !strings.HasSuffix(dotted(field), "spec.serviceAccount.") {
		return field
	}
	return append(field[:len(field)-1].Copy(), fieldpath.FieldNameElement("serviceAccountName"))
}

// mayLoseFields reports whether a takeover can take anything from an entry.
func (f fieldFilter) mayLoseFields(entry metav1.ManagedFieldsEntry) bool {
	isRespected := entry.Manager == manifest.CanaryManager || slices.Contains(f.IgnoredManagers, entry.Manager)
	return entry.Subresource != "status" && !isApplyOf(manifest.Manager, entry) && !isRespected
}

// unowned returns the fields to take that no manager owns.
func (f fieldFilter) unowned() *fieldpath.Set {
	if isScaledToZero(f.live) && f.gitHasDropped(replicasField) {
		return f.Derived.Union(fieldpath.NewSet(replicasField))
	}
	return f.Derived
}

// taken returns the fields to take from an entry.
func (f fieldFilter) taken(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	taken := &fieldpath.Set{}
	if !f.mayLoseFields(entry) {
		return taken
	}
	takes := f.ruleForEditor(entry)
	if entry.Subresource != "" || manifest.IsController(entry.Manager) {
		takes = f.ruleForController(entry)
	}
	for field := range fieldsOf(entry, f.live).All() {
		if takes(field) || takes(originalOf(field)) {
			taken.Insert(field.Copy())
		}
	}
	return taken
}

// ruleForEditor says which fields to take from a person, a script or a deploy tool.
func (f fieldFilter) ruleForEditor(entry metav1.ManagedFieldsEntry) func(fieldpath.Path) bool {
	inherits := f.Adopting && manifest.IsPredecessor(entry.Manager) || f.wasLeftAtAdoption(entry)
	takesShared := f.Adopting || isDeployTool(entry)
	return func(field fieldpath.Path) bool {
		switch {
		case f.AllManualFields || f.isNearRejected(field):
			return true
		case f.KeepClientSide && entry.Manager == manifest.ClientSideApply:
			return false
		case f.own.Has(field) || isWithin(f.droppedItems, field) || isWithin(f.Derived, field):
			return true
		case hasField(f.desired, field):
			return takesShared
		case hasField(f.lastSynced, field):
			return true
		}
		// Flux's and k3s's controllers deploy objects, but also put their finalizers on those that they act on.
		return inherits && (manifest.AppliesLikeKubectl(entry.Manager) || !isLifecycle(field))
	}
}

func isLifecycle(field fieldpath.Path) bool {
	names := dotted(field)
	return strings.HasPrefix(names, "metadata.finalizers.") || strings.HasPrefix(names, "metadata.ownerReferences.")
}

// ruleForController says which fields to take from a controller, or from a write to a subresource.
// A name is weak evidence: Rancher's editor and many deploy scripts go by a controller's.
func (f fieldFilter) ruleForController(entry metav1.ManagedFieldsEntry) func(fieldpath.Path) bool {
	// Whoever created the object owns the server's defaults, which may not fit what git has now.
	mayOwnDefaults := len(f.RejectedPaths) > 0 && f.hasWrittenManifest(entry)
	return func(field fieldpath.Path) bool {
		if field.Equals(replicasField) && isAutoscaler(entry) {
			return false
		}
		return f.gitHasDropped(field) || mayOwnDefaults && f.isNearRejected(field)
	}
}

// gitHasDropped reports whether git gave a field a value, and no longer does.
// A field that git leaves empty, and that someone has filled in, has no value from git.
func (f fieldFilter) gitHasDropped(field fieldpath.Path) bool {
	switch {
	case isWithin(f.droppedItems, field):
		return true
	case hasField(f.desired, field) && !isFilledIn(f.desired, f.live, field):
		return false
	}
	return f.wasInGit(field) && !isFilledIn(f.lastSynced, f.live, field)
}

// hasWrittenManifest reports whether an entry owns a value that git sets too, as that of the object's creator does.
func (f fieldFilter) hasWrittenManifest(entry metav1.ManagedFieldsEntry) bool {
	return anyField(manifest.FieldSet(entry).Leaves(), func(field fieldpath.Path) bool {
		_, wanted := locate(f.desired, field)
		_, actual := locate(f.live.Object, field)
		return !isEmpty(wanted) && !isKeyOfItem(field) && reflect.DeepEqual(wanted, actual)
	})
}

// isDeployTool reports whether an entry is that of a deploy tool other than kubectl and Argo CD.
func isDeployTool(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && manifest.IsPredecessor(entry.Manager) &&
		!manifest.AppliesLikeKubectl(entry.Manager)
}

// wasLeftAtAdoption reports whether an entry is that of a deploy tool whose fields reckon should have inherited.
// The first release inherited only from kubectl and Argo CD, so the objects that it adopted still have such entries.
//
// The time of an adoption is not recorded. But an apply now takes from a deploy tool all that git sets,
// so an entry that is no newer than reckon's last apply, and still shares a value with it, dates from then.
func (f fieldFilter) wasLeftAtAdoption(entry metav1.ManagedFieldsEntry) bool {
	if !isDeployTool(entry) || f.appliedAt == nil || f.appliedAt.Before(entry.Time) {
		return false
	}
	return anyField(fieldsOf(entry, f.live).Intersection(f.own), func(field fieldpath.Path) bool {
		_, value := locate(f.live.Object, field)
		_, isMap := value.(map[string]any)
		return !isMap
	})
}

// SharesWithDeployTool reports whether a deploy tool owns a field of the live object that git sets.
// A takeover must then come before the apply, or the tool's entry would pass for one left at adoption.
func SharesWithDeployTool(live, desired *manifest.Object) bool {
	wanted := asStored(desired)
	isWanted := func(field fieldpath.Path) bool { return hasField(wanted, field) }
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return isDeployTool(entry) && anyField(fieldsOf(entry, live), isWanted)
	})
}

func (f fieldFilter) isNearRejected(field fieldpath.Path) bool {
	return slices.ContainsFunc(f.RejectedPaths, func(rejected string) bool {
		return strings.HasPrefix(dotted(field), enclosingField(rejected)+".")
	})
}

// dotted returns a path without its list items, and with a dot after each name.
func dotted(field fieldpath.Path) string { return strings.Join(manifest.FieldNames(field), ".") + "." }

var subscript = regexp.MustCompile(`\[[^\]]*\]`)

// enclosingField returns the list or block that holds a rejected field, which is where the field that it
// conflicts with can be. A whole spec is too wide, so a field that is directly in one stands for itself.
func enclosingField(field string) string {
	if i := strings.LastIndex(field, "["); i >= 0 {
		return subscript.ReplaceAllString(field[:i], "")
	}
	if strings.Count(field, ".") <= 1 {
		return field
	}
	parent := field[:strings.LastIndex(field, ".")]
	if strings.HasSuffix(parent, "spec") {
		return field
	}
	return parent
}
