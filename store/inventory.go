package store

import (
	"context"
	"errors"

	"github.com/reckon-cd/reckon/store/model"
)

// InventoryVersion moves whenever any application's inventory does, so that a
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
func (s *Store) Owners(ctx context.Context, target string, keys []model.ResourceKey) (map[model.ResourceKey]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	return read(ctx, s.Reader, "the owner of "+keys[0].String(), func(s *session) (owners map[model.ResourceKey]string, err error) {
		owners = map[model.ResourceKey]string{}
		for _, k := range keys {
			var name string
			err = errors.Join(err, s.each(`
				SELECT a.name FROM inventory i JOIN apps a ON a.id = i.app WHERE (i.target, i.api_group, i.kind, i.namespace, i.name) = (?, ?, ?, ?, ?)`,
				args{home(target, k), k.Group, k.Kind, k.Namespace, k.Name}, []any{&name}, func() error {
					owners[k] = name
					return nil
				}))
		}
		return owners, err
	})
}

// Managed lists the objects of a feed's kind that a managed application owns in its cluster, under any name of that.
func (s *Store) Managed(ctx context.Context, f model.Feed) ([]model.MirrorName, error) {
	return read(ctx, s.Reader, "the inventory", func(s *session) ([]model.MirrorName, error) {
		return collect(s, `
			SELECT i.namespace, i.name FROM inventory i JOIN apps a ON a.id = i.app
			WHERE i.target IN (SELECT target FROM clusters WHERE uid = (SELECT uid FROM clusters WHERE target = ?))
				AND (i.api_group, i.kind) = (?, ?) AND a.managed`, feedArgs(f),
			func(n *model.MirrorName) []any { return []any{&n.Namespace, &n.Name} })
	})
}

// home is the target under which an object is listed.
func home(target string, k model.ResourceKey) string {
	if k.IsChild() {
		return ""
	}
	return target
}

func (t *tx) changeInventory(app int64, m model.AppChange) error {
	for _, o := range m.Own {
		k := o.Key
		err := t.exec(`INSERT OR REPLACE INTO inventory VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			home(m.Target, k), k.Group, k.Kind, k.Namespace, k.Name, app, o.Version, o.UID, o.Hook)
		if err != nil {
			return err
		}
	}
	for _, k := range m.Release {
		err := t.exec(`DELETE FROM inventory WHERE (target, api_group, kind, namespace, name, app) = (?, ?, ?, ?, ?, ?)`,
			home(m.Target, k), k.Group, k.Kind, k.Namespace, k.Name, app)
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
		return errors.Join(
			t.exec(`DELETE FROM inventory WHERE target IN (SELECT target FROM clusters WHERE target = ? AND uid <> ?)`, target, uid),
			t.exec(`INSERT OR REPLACE INTO clusters VALUES (?, ?, 1)`, target, uid))
	})
}
