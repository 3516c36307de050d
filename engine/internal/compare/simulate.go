package compare

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Simulate returns the object that an apply after the takeover would hand to the server's validation.
// The server cannot dry-run the two writes together, so this merges as it would, going by managedFields.
func (t Takeover) Simulate(live, desired *manifest.Object) (*manifest.Object, error) {
	entries, _, err := t.ManagedFields(live, desired)
	if err != nil {
		return nil, err
	}
	last := len(entries) - 1
	kept, wanted, removed := unionOf(entries[:last], live), asStored(desired), &fieldpath.Set{}
	for field := range manifest.FieldSet(entries[last]).All() {
		// A block goes as a whole once nobody wants a field in it.
		for i := range field {
			if outer := field[:i+1]; !hasField(wanted, outer) && !reaches(kept, outer) {
				removed.Insert(outer.Copy())
				break
			}
		}
	}

	result := desired.DeepCopy()
	merge(result.Object, Without(live, removed).Object, unionOf(live.GetManagedFields(), live))
	return result, nil
}

// merge adds to a desired value what only the live one has, and returns it. owned holds the fields below it.
func merge(desired, live any, owned *fieldpath.Set) any {
	switch desired := desired.(type) {
	case nil:
		return live
	case map[string]any:
		liveFields, _ := live.(map[string]any)
		for name, value := range liveFields {
			step := fieldpath.FieldNameElement(name)
			below := owned.WithPrefix(step)
			isAtomic := owned.Members.Has(step) && below.Empty()
			if desired[name] == nil || !isAtomic {
				desired[name] = merge(desired[name], value, below)
			}
		}
	case []any:
		liveItems, _ := live.([]any)
		return mergeItems(desired, liveItems, owned)
	}
	return desired
}

// mergeItems leaves out a live item that nobody owns, since only the schema has its key.
func mergeItems(desired, live []any, owned *fieldpath.Set) []any {
	steps := slices.AppendSeq(slices.Collect(owned.Members.All()), owned.Children.All())
	for _, liveItem := range live {
		i := slices.IndexFunc(steps, func(step fieldpath.PathElement) bool { return isItem(liveItem, step) })
		if i < 0 {
			continue
		}
		if j := slices.IndexFunc(desired, func(item any) bool { return isItem(item, steps[i]) }); j >= 0 {
			desired[j] = merge(desired[j], liveItem, owned.WithPrefix(steps[i]))
		} else {
			desired = append(desired, liveItem)
		}
	}
	return desired
}
