package compare

import (
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// A server-side apply removes a field only if reckon alone owned it before. So to make a field go
// away that someone else owns too, or that nobody owns, reckon first edits the object's managedFields.

// Takeover selects the fields that reckon takes from other managers before an apply. The zero value selects
// those that git has dropped, and those of reckon's own that a person or a tool shares.
type Takeover struct {
	// Adopting adds all that git sets, and all fields of the tools that deployed the object before.
	// Later on, a write by one of those tools is an edit by hand like any other.
	Adopting bool
	// KeepClientSide leaves out the fields of a client-side kubectl apply.
	KeepClientSide bool
	// IgnoredManagers lose no field. ignoreDifferences finds the values to keep by their entries.
	IgnoredManagers []string
	// LastSynced returns the object as git had it at the last sync, or nil. That shows the fields that git has
	// dropped since, even if an edit has taken them from reckon. It may be nil itself.
	LastSynced func() *manifest.Object
	// RejectedPaths adds what was set by hand near these fields, with which the server has found fault.
	RejectedPaths []string
	// AllManualFields adds all that was set by hand.
	AllManualFields bool
	// Derived adds these fields, which the server has set. It may be nil.
	Derived *fieldpath.Set
	// RewriteAPIVersions declares all entries to be of the live object's API version. The server
	// cannot apply an object that does not fit the schema of a version that an entry names.
	RewriteAPIVersions bool
}

// ManagedFields returns the live object's entries after the takeover, and whether they differ from those that it has.
func (t Takeover) ManagedFields(live, desired *manifest.Object) ([]metav1.ManagedFieldsEntry, bool, error) {
	ownEntry, others := splitEntries(live)
	filter := newFieldFilter(t, ownEntry, live, desired)
	own := filter.own.Union(filter.unowned())
	changed := false

	var entries []metav1.ManagedFieldsEntry
	for _, entry := range others {
		if taken := filter.taken(entry); !taken.Empty() {
			own, changed = own.Union(taken), true
			left := manifest.FieldSet(entry).Difference(taken)
			if left.Empty() {
				continue
			}
			if err := setFields(&entry, left); err != nil {
				return nil, false, err
			}
		}
		if t.RewriteAPIVersions && entry.APIVersion != live.GetAPIVersion() {
			entry.APIVersion, changed = live.GetAPIVersion(), true
		}
		entries = append(entries, entry)
	}

	changed = changed || !own.Equals(manifest.FieldSet(ownEntry))
	changed = changed || t.RewriteAPIVersions && ownEntry.APIVersion != live.GetAPIVersion()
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
		if isApplyOf(manifest.Manager, entry) {
			own = entry
		} else {
			others = append(others, entry)
		}
	}
	return own, others
}

func isApplyOf(manager string, entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

func setFields(entry *metav1.ManagedFieldsEntry, fields *fieldpath.Set) error {
	data, err := fields.ToJSON()
	entry.FieldsV1 = metav1.NewFieldsV1(string(data))
	return err
}

// toolMark matches the labels and annotations by which other deploy tools know their objects.
// Flux's "prune" is not one of them, since losing it changes what may be deleted.
var toolMark = regexp.MustCompile(`^metadata\.(labels|annotations)\.(app\.kubernetes\.io/(instance|managed-by)\.$|` +
	`(helm|kustomize)\.toolkit\.fluxcd\.io/(name|namespace|checksum)\.$|` +
	`(meta\.helm\.sh|(objectset\.rio|fleet)\.cattle\.io|kapp\.k14s\.io)/)`)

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
