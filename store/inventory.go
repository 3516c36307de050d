package store

import (
	"context"
	"errors"
	"sync"

	"github.com/reckon-cd/reckon/store/model"
)

// InventoryVersion changes whenever any application's inventory does, so that a
// copy of them can be kept until then.
func (s *Store) InventoryVersion() int64 { return s.inventoryVersions.newest() }

// InventoryVersionOf is like InventoryVersion for one application. It stays the same while others change only theirs.
func (s *Store) InventoryVersionOf(app string) int64 { return s.inventoryVersions.of(app) }

// inventoryVersions numbers the changes of the inventory.
type inventoryVersions struct {
	mu sync.Mutex
	// last is the number of the last change, and lastOfAll that of the last which may have touched any application.
	last, lastOfAll int64
	lastOf          map[string]int64
}

func (v *inventoryVersions) newest() int64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.last
}

func (v *inventoryVersions) of(app string) int64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return max(v.lastOfAll, v.lastOf[app])
}

func (v *inventoryVersions) changedFor(app string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.lastOf == nil {
		v.lastOf = map[string]int64{}
	}
	v.last++
	v.lastOf[app] = v.last
}

func (v *inventoryVersions) changedForAll() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.last++
	v.lastOfAll = v.last
	clear(v.lastOf)
}

// Inventory lists the objects that an application owns in a target.
func (s *Store) Inventory(ctx context.Context, app, target string) ([]model.InventoryEntry, error) {
	return read(ctx, s.Reader, "the inventory of "+app, func(s *session) ([]model.InventoryEntry, error) {
		return collect(s, `
			SELECT i.api_group, i.kind, i.namespace, i.name, i.version, i.uid, i.hook
			FROM inventory i INDEXED BY inventory_by_app
			WHERE i.app = (SELECT id FROM apps WHERE name = ?) AND i.target IN (?, '')`, args{app, target},
			func(o *model.InventoryEntry) []any { return append(keyColumns(&o.Key), &o.Version, &o.UID, &o.Hook) })
	})
}

// Owner names the application that owns an object, or returns "".
func (s *Store) Owner(ctx context.Context, target string, k model.ResourceKey) (string, error) {
	owners, err := s.Owners(ctx, target, []model.ResourceKey{k})
	return owners[k], err
}

// Owners is Owner for many objects. It leaves out those that have none.
func (s *Store) Owners(
	ctx context.Context, target string, keys []model.ResourceKey,
) (map[model.ResourceKey]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	what := "the owner of " + keys[0].String()
	return read(ctx, s.Reader, what, func(s *session) (map[model.ResourceKey]string, error) {
		owners := map[model.ResourceKey]string{}
		for _, k := range keys {
			var name string
			err := s.scan(`
				SELECT a.name FROM inventory i JOIN apps a ON a.id = i.app
				WHERE (i.target, i.api_group, i.kind, i.namespace, i.name) = (?, ?, ?, ?, ?)`,
				keyArgs(inventoryTarget(target, k), k), &name)
			if errors.Is(err, ErrNotFound) {
				continue
			}
			if err != nil {
				return nil, err
			}
			owners[k] = name
		}
		return owners, nil
	})
}

// Managed lists the objects of a feed's kind that a managed application owns in the feed's cluster,
// through any target that leads there.
func (s *Store) Managed(ctx context.Context, f model.Feed) ([]model.MirrorName, error) {
	return read(ctx, s.Reader, "the inventory", func(s *session) ([]model.MirrorName, error) {
		return collect(s, `
			SELECT i.namespace, i.name FROM inventory i JOIN apps a ON a.id = i.app
			WHERE i.target IN (SELECT target FROM clusters WHERE uid = (SELECT uid FROM clusters WHERE target = ?))
				AND (i.api_group, i.kind) = (?, ?) AND a.managed`, feedArgs(f),
			func(n *model.MirrorName) []any { return []any{&n.Namespace, &n.Name} })
	})
}

// inventoryTarget is the target under which the inventory lists an object. A child application is in no cluster.
func inventoryTarget(target string, k model.ResourceKey) string {
	if k.IsChild() {
		return ""
	}
	return target
}

// changeInventory reports whether it took an object from another application.
func (t *tx) changeInventory(app int64, change model.AppChange) (tookOver bool, err error) {
	for _, entry := range change.Own {
		taken, err := t.own(app, change.Target, entry)
		if err != nil {
			return false, err
		}
		tookOver = tookOver || taken
	}
	for _, k := range change.Release {
		key := keyArgs(inventoryTarget(change.Target, k), k)
		err := t.exec(`
			DELETE FROM inventory WHERE (target, api_group, kind, namespace, name, app) = (?, ?, ?, ?, ?, ?)`,
			append(key, app)...)
		if err != nil {
			return false, err
		}
	}
	return tookOver, nil
}

// own puts an entry in an application's inventory, and reports whether the object was another application's.
func (t *tx) own(app int64, target string, entry model.InventoryEntry) (tookOver bool, err error) {
	values := append(keyArgs(inventoryTarget(target, entry.Key), entry.Key), app, entry.Version, entry.UID, entry.Hook)
	result, err := t.run(`
		INSERT INTO inventory VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
		ON CONFLICT DO UPDATE SET version = ?7, uid = ?8, hook = ?9 WHERE app = ?6`, values)
	if err != nil {
		return false, err
	}
	if written, err := result.RowsAffected(); err != nil || written > 0 {
		return false, err
	}
	return true, t.exec(`INSERT OR REPLACE INTO inventory VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`, values...)
}

// ClusterUID returns the cluster that a target is known to lead to, or "".
func (r *Reader) ClusterUID(ctx context.Context, target string) (string, error) {
	return read(ctx, r, "target "+target, func(s *session) (uid string, err error) {
		err = s.scan(`SELECT coalesce(max(uid), '') FROM clusters WHERE target = ? AND bound`, args{target}, &uid)
		return uid, err
	})
}

// SetClusterUID binds a target to a cluster. What was owned in another cluster
// is forgotten, since nothing in this one is the same object.
func (s *Store) SetClusterUID(target, uid string) error {
	defer s.inventoryVersions.changedForAll()
	return s.writer.commit(func(t *tx) error {
		return t.execAll([]string{
			`DELETE FROM inventory WHERE target IN (SELECT target FROM clusters WHERE target = ?1 AND uid <> ?2)`,
			`INSERT OR REPLACE INTO clusters VALUES (?1, ?2, 1)`,
		}, target, uid)
	})
}
