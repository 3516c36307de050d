package store

import (
	"context"
	"errors"

	"github.com/reckon-cd/reckon/store/model"
)

// InventoryVersion changes whenever any application's inventory does, so that a
// copy of one can be kept until then.
func (s *Store) InventoryVersion() int64 { return s.inventoryVersion.Load() }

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

func (t *tx) changeInventory(app int64, change model.AppChange) error {
	for _, entry := range change.Own {
		key := keyArgs(inventoryTarget(change.Target, entry.Key), entry.Key)
		err := t.exec(`INSERT OR REPLACE INTO inventory VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			append(key, app, entry.Version, entry.UID, entry.Hook)...)
		if err != nil {
			return err
		}
	}
	for _, k := range change.Release {
		key := keyArgs(inventoryTarget(change.Target, k), k)
		err := t.exec(`
			DELETE FROM inventory WHERE (target, api_group, kind, namespace, name, app) = (?, ?, ?, ?, ?, ?)`,
			append(key, app)...)
		if err != nil {
			return err
		}
	}
	return nil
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
	defer s.inventoryVersion.Add(1)
	return s.writer.commit(func(t *tx) error {
		return t.execAll([]string{
			`DELETE FROM inventory WHERE target IN (SELECT target FROM clusters WHERE target = ?1 AND uid <> ?2)`,
			`INSERT OR REPLACE INTO clusters VALUES (?1, ?2, 1)`,
		}, target, uid)
	})
}
