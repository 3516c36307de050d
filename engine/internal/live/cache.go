// Package live knows what was last seen of an application's objects in the cluster,
// and brings that up to date for a comparison.
//
// It keeps a summary of each object, never the object. One is read in full only when a
// shared list shows that it has moved, and dry-run only when its content or its desired state has.
package live

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// Entry is what was last seen of one live object. Once in a Cache it is never changed, only replaced.
type Entry struct {
	model.Observed
	// ReadAt is when the read or write that showed it began. It is zero for one from the store.
	ReadAt time.Time
}

// standsAgainst reports whether a list has nothing newer to say of the object.
func (e *Entry) standsAgainst(listed model.LiveVersion, listedAt time.Time) bool {
	return listed == e.LiveVersion || listedAt.Before(e.ReadAt)
}

// Lag says how far the stored copy of an entry is behind.
type Lag int

// The lags, from least to most worth a write.
const (
	saved Lag = iota
	// VersionMoved means that only the resource version differs, which can wait until shutdown.
	VersionMoved
	// DriftRepeated means that a drift which is on record has only got new values.
	DriftRepeated
	// Changed is any other difference.
	Changed
)

// Cache holds the entries of one application. It is not safe for concurrent use:
// work that runs beside the application's goroutine gets a Clone.
type Cache struct {
	entries map[model.ResourceKey]*Entry
	// lags has the keys that the store is behind on. One with no entry has been forgotten.
	lags map[model.ResourceKey]Lag
}

// NewCache returns a cache of what the store has.
func NewCache(stored map[model.ResourceKey]*model.Observed) *Cache {
	c := &Cache{entries: make(map[model.ResourceKey]*Entry, len(stored)), lags: map[model.ResourceKey]Lag{}}
	for key, observed := range stored {
		c.entries[key] = &Entry{Observed: *observed}
	}
	return c
}

// Clone returns a copy that can be changed by itself.
func (c *Cache) Clone() *Cache {
	return &Cache{entries: maps.Clone(c.entries), lags: maps.Clone(c.lags)}
}

// Get returns an object's entry, or nil.
func (c *Cache) Get(key model.ResourceKey) *Entry { return c.entries[key] }

// Keys lists the objects that have an entry, in order.
func (c *Cache) Keys() []model.ResourceKey {
	return slices.SortedFunc(maps.Keys(c.entries), model.ResourceKey.Compare)
}

// Put replaces an object's entry.
func (c *Cache) Put(key model.ResourceKey, now *Entry) {
	old := c.entries[key]
	if now == old {
		return
	}
	lag := lagBetween(old, now)
	if old != nil && c.lags[key] >= DriftRepeated {
		// The store counts the value that it is given, and Repeats is for those that it never sees.
		counted := *now
		counted.Repeats = old.Repeats
		counted.Replaced = now.Replaced || old.Replaced
		if lag == DriftRepeated {
			counted.Repeats++
		}
		now = &counted
	}
	c.entries[key] = now
	c.lags[key] = max(c.lags[key], lag)
}

func lagBetween(old, now *Entry) Lag {
	if old == nil {
		return Changed
	}
	moved := old.Observed
	moved.ResourceVersion, moved.Repeats = now.ResourceVersion, now.Repeats
	switch {
	case reflect.DeepEqual(moved, now.Observed):
		return VersionMoved
	case old.UID == now.UID && old.Health == now.Health && onlyValuesDiffer(old.Open, now.Open):
		return DriftRepeated
	}
	return Changed
}

// Retain forgets every object but some.
func (c *Cache) Retain(keep func(model.ResourceKey) bool) {
	for key := range c.entries {
		if !keep(key) {
			delete(c.entries, key)
			c.lags[key] = Changed
		}
	}
}

// invalidate has each object read and judged again.
func (c *Cache) invalidate() {
	for key, entry := range c.entries {
		if entry.Exists() {
			again := &Entry{Observed: entry.Observed}
			again.ResourceVersion, again.Verdicts = "", nil
			c.entries[key] = again
			c.lags[key] = Changed
		}
	}
}

// Lag is the greatest lag of any entry.
func (c *Cache) Lag() (greatest Lag) {
	for _, lag := range c.lags {
		greatest = max(greatest, lag)
	}
	return greatest
}

// Unsaved returns the entries that lag at least so far, in the store's form.
func (c *Cache) Unsaved(atLeast Lag) (changes map[model.ResourceKey]*model.Observed) {
	for key, lag := range c.lags {
		if lag < atLeast {
			continue
		}
		if changes == nil {
			changes = map[model.ResourceKey]*model.Observed{}
		}
		changes[key] = nil
		if entry := c.entries[key]; entry != nil {
			changes[key] = &entry.Observed
		}
	}
	return changes
}

// MarkSaved notes that the store has taken what Unsaved returned.
func (c *Cache) MarkSaved(changes map[model.ResourceKey]*model.Observed) {
	for key := range changes {
		delete(c.lags, key)
		if entry := c.entries[key]; entry != nil && (entry.Replaced || entry.Repeats > 0) {
			stored := *entry
			stored.Replaced, stored.Repeats = false, 0
			c.entries[key] = &stored
		}
	}
	if len(c.lags) == 0 {
		// A map keeps the memory of the most that it has held.
		c.lags = map[model.ResourceKey]Lag{}
	}
}
