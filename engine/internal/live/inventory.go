package live

import (
	"context"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// Inventory is a copy of an application's entries in the store. It is never changed, only replaced.
type Inventory struct {
	// TakingOver is the list of that name in the application's state.
	TakingOver []model.ResourceKey

	// entries is in the order of the keys, and nil until it has been read. A map would take three times the memory.
	entries []model.InventoryEntry
	version int64
}

// Has reports whether the application owns an object.
func (i Inventory) Has(key model.ResourceKey) bool {
	_, owned := i.search(key)
	return owned
}

// Entry returns the entry of an object. It is zero if the application does not own that.
func (i Inventory) Entry(key model.ResourceKey) model.InventoryEntry {
	if position, owned := i.search(key); owned {
		return i.entries[position]
	}
	return model.InventoryEntry{}
}

func (i Inventory) search(key model.ResourceKey) (position int, found bool) {
	byKey := func(e model.InventoryEntry, key model.ResourceKey) int { return e.Key.Compare(key) }
	return slices.BinarySearchFunc(i.entries, key, byKey)
}

// readInventory brings the known inventory up to date, if the store's has changed.
func (obs *Observation) readInventory(ctx context.Context) error {
	store, known := obs.observer.Store, &obs.Known.Inventory
	version := store.InventoryVersionOf(obs.client.app())
	if known.entries != nil && version == known.version {
		return nil
	}
	entries, err := store.Inventory(ctx, obs.client.app(), obs.client.target)
	if err != nil {
		return err
	}
	slices.SortFunc(entries, func(a, b model.InventoryEntry) int { return a.Key.Compare(b.Key) })
	// The copy has no spare capacity, and is not nil even if it is empty.
	known.entries, known.version = append([]model.InventoryEntry{}, entries...), version
	return nil
}
