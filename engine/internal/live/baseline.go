package live

import (
	"context"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

// Baseline is the state of the cluster and the inventory that one comparison has seen. It is never changed.
type Baseline struct {
	app              string
	cluster          string
	inventoryVersion int64
	// entries holds what was seen of each of the interests.
	interests []cluster.Interest
	entries   []*Entry
}

// Baseline returns the present state of some of an application's objects, each of which must be in the cache.
// The caller must not change interests afterwards.
func (k Known) Baseline(app string, interests []cluster.Interest) *Baseline {
	entries := make([]*Entry, len(interests))
	for i, interest := range interests {
		entries[i] = k.Cache.Get(interest.Key)
	}
	return &Baseline{
		app: app, cluster: k.Cluster, inventoryVersion: k.Inventory.version, interests: interests, entries: entries,
	}
}

// Confirms reports whether the shared lists show the cluster just as a baseline has it.
// It returns false if they cannot be read: an observation then meets the same error, and reports it.
func (o Observer) Confirms(ctx context.Context, b *Baseline, target *cluster.Target, since schedule.Since) bool {
	conn, err := target.Connect(ctx, since)
	if err != nil || target.UID() != b.cluster {
		return false
	}
	for i, interest := range b.interests {
		listed, listedAt, err := conn.Listed(ctx, interest, since)
		if err != nil || !b.entries[i].standsAgainst(listed, listedAt) {
			return false
		}
	}
	return o.Store.InventoryVersionOf(b.app) == b.inventoryVersion
}
