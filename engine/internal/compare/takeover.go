package compare

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// A server-side apply removes a field only if reckon alone owned it before. So to make a field go
// away that someone else owns too, or that nobody owns, reckon first edits the object's managedFields.

// Takeover says which fields of a live object reckon is to own alone before it applies the object. Whatever
// it says, that includes those of reckon's own that a person or a tool shares, and those of deploy tools other
// than kubectl. A running controller's fields always stay its own.
type Takeover struct {
	// Adopting adds all that git sets, and the fields of kubectl apply and Argo CD.
	// Later on, a kubectl apply is an edit by hand like any other.
	Adopting bool
	// KeepClientSide leaves out those of a client-side kubectl apply.
	KeepClientSide bool
	// LastSynced returns the object as git had it at the last sync, or nil. That adds the fields that git has
	// dropped since, which an edit by hand may have taken from reckon. It may be nil itself.
	LastSynced func() *manifest.Object
	// Rejected adds what was set by hand near these fields, with which the server has found fault.
	Rejected []string
	// Everything adds all that was set by hand.
	Everything bool
	// Derived adds these fields, which have no owner. It may be nil.
	Derived *fieldpath.Set
	// OneVersion declares all entries to be of the live object's API version. The server
	// cannot apply an object that does not fit the schema of a version that an entry names.
	OneVersion bool
}

// ManagedFields returns the live object's entries after the takeover, and whether they differ from those that it has.
func (t Takeover) ManagedFields(live, desired *manifest.Object) ([]metav1.ManagedFieldsEntry, bool, error) {
	ownEntry, others := splitEntries(live)
	filter := newFieldFilter(t, fieldsOf(ownEntry, live), live, desired)
	own := filter.own.Union(cmp.Or(t.Derived, &fieldpath.Set{}))
	changed := false

	var entries []metav1.ManagedFieldsEntry
	for _, entry := range others {
		if taken := filter.taken(entry, live); !taken.Empty() {
			own, changed = own.Union(taken), true
			left := manifest.FieldSet(entry).Difference(taken)
			if left.Empty() {
				continue
			}
			if err := setFields(&entry, left); err != nil {
				return nil, false, err
			}
		}
		if t.OneVersion && entry.APIVersion != live.GetAPIVersion() {
			entry.APIVersion, changed = live.GetAPIVersion(), true
		}
		entries = append(entries, entry)
	}

	changed = changed || !own.Equals(manifest.FieldSet(ownEntry))
	changed = changed || t.OneVersion && ownEntry.APIVersion != live.GetAPIVersion()
	ownEntry.APIVersion = live.GetAPIVersion()
	err := setFields(&ownEntry, own)
	return append(entries, ownEntry), changed, err
}

// splitEntries returns the entry of reckon's applies, which is empty if there has been none, and all others.
func splitEntries(live *manifest.Object) (own metav1.ManagedFieldsEntry, others []metav1.ManagedFieldsEntry) {
	own = metav1.ManagedFieldsEntry{
		Manager: manifest.Manager, Operation: metav1.ManagedFieldsOperationApply,
		APIVersion: live.GetAPIVersion(), FieldsType: "FieldsV1",
	}
	for _, entry := range live.GetManagedFields() {
		if entry.Manager == own.Manager && entry.Operation == own.Operation && entry.Subresource == "" {
			own = entry
		} else {
			others = append(others, entry)
		}
	}
	return own, others
}

func setFields(entry *metav1.ManagedFieldsEntry, fields *fieldpath.Set) error {
	data, err := fields.ToJSON()
	entry.FieldsV1 = metav1.NewFieldsV1(string(data))
	return err
}

// fieldFilter picks the fields of other managers that a takeover is for.
type fieldFilter struct {
	Takeover
	own *fieldpath.Set
	// lastSynced may be nil.
	desired, lastSynced map[string]any
	// droppedItems holds the list items that git once had, and no longer has.
	droppedItems *fieldpath.Set
}

func newFieldFilter(t Takeover, own *fieldpath.Set, live, desired *manifest.Object) fieldFilter {
	f := fieldFilter{Takeover: t, own: own, desired: asStored(desired), droppedItems: &fieldpath.Set{}}
	// Reading an earlier render is slow, and tells nothing unless someone else has written the object.
	if t.LastSynced != nil && slices.ContainsFunc(live.GetManagedFields(), mayLoseFields) {
		if synced := t.LastSynced(); synced != nil {
			f.lastSynced = asStored(synced)
		}
	}
	for field := range unionOf(live.GetManagedFields(), live).All() {
		isListItem := field[len(field)-1].FieldName == nil
		if isListItem && !hasField(f.desired, field) && (own.Has(field) || f.wasSyncedByName(field, live)) {
			f.droppedItems.Insert(field.Copy())
		}
	}
	return f
}

// wasSyncedByName reports whether git had a list item of the same name at the last sync.
// The server knows a port by its number, so to it a port that someone has renumbered is another item.
func (f fieldFilter) wasSyncedByName(item fieldpath.Path, live *manifest.Object) bool {
	nameOf := func(value any) string {
		fields, _ := value.(map[string]any)
		name, _ := fields["name"].(string)
		return name
	}
	_, liveItem := locate(live.Object, item)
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

// mayLoseFields reports whether an entry is a person's or a tool's, and not reckon's own or a controller's.
func mayLoseFields(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && entry.Manager != manifest.Manager && !manifest.IsController(entry.Manager)
}

func (f fieldFilter) taken(entry metav1.ManagedFieldsEntry, live *manifest.Object) *fieldpath.Set {
	taken := &fieldpath.Set{}
	if !mayLoseFields(entry) {
		return taken
	}
	for field := range fieldsOf(entry, live).All() {
		if f.takes(entry.Manager, field) || f.takes(entry.Manager, originalOf(field)) {
			taken.Insert(field.Copy())
		}
	}
	return taken
}

func (f fieldFilter) takes(manager string, field fieldpath.Path) bool {
	switch {
	case f.Everything || f.isNearRejected(field):
		return true
	case f.KeepClientSide && manager == manifest.ClientSideApply:
		return false
	case f.own.Has(field) || isWithin(f.droppedItems, field) || f.Adopting && hasField(f.desired, field):
		return true
	case hasField(f.lastSynced, field) && !hasField(f.desired, field):
		return true
	case manifest.AppliesLikeKubectl(manager):
		return f.Adopting
	}
	// Flux's and k3s's controllers deploy objects, but also put their finalizers on those that they act on.
	names := dotted(field)
	isLifecycle := strings.HasPrefix(names, "metadata.finalizers.") ||
		strings.HasPrefix(names, "metadata.ownerReferences.")
	return manifest.IsPredecessor(manager) && !isLifecycle
}

func (f fieldFilter) isNearRejected(field fieldpath.Path) bool {
	return slices.ContainsFunc(f.Rejected, func(rejected string) bool {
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

// toolMark matches the labels and annotations by which other deploy tools know their objects.
var toolMark = regexp.MustCompile(`^metadata\.(labels|annotations)\.(app\.kubernetes\.io/(instance|managed-by)\.$|` +
	`(meta\.helm\.sh|(helm|kustomize)\.toolkit\.fluxcd\.io|(objectset\.rio|fleet)\.cattle\.io|kapp\.k14s\.io)/)`)

// Dropped returns the fields that an apply after the takeover would remove. It leaves out
// the marks of other tools, so that a cluster which one of them has set up compares as Synced.
func (t Takeover) Dropped(live, desired *manifest.Object) (*fieldpath.Set, error) {
	entries, _, err := t.ManagedFields(live, desired)
	if err != nil {
		return nil, err
	}
	last := len(entries) - 1
	kept, wanted, dropped := unionOf(entries[:last], live), asStored(desired), &fieldpath.Set{}
	for field := range manifest.FieldSet(entries[last]).All() {
		stays := hasField(wanted, field) || reaches(kept, field)
		if !stays && hasField(live.Object, field) && !toolMark.MatchString(dotted(field)) {
			dropped.Insert(field.Copy())
		}
	}
	return dropped, nil
}
