package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// storedManifest is the row of the table manifests that holds for an object at some sequence number.
type storedManifest struct {
	key                     model.ResourceKey
	resource, since, digest int64
	// base is the since of the whole manifest that this one is a delta from, or its own if it is whole.
	base int64
}

// manifestsAt lists the objects that an application had deployed at a sequence number.
func (s *session) manifestsAt(app, seq int64) ([]storedManifest, error) {
	return collect(s, `
		SELECT r.api_group, r.kind, r.namespace, r.name, r.id, m.since, m.digest, coalesce(m.base, m.since)
		FROM resources r CROSS JOIN manifests m ON m.resource = r.id
			AND m.since = (SELECT max(since) FROM manifests WHERE resource = r.id AND since <= ?2)
		WHERE r.app = ?1 AND m.body IS NOT NULL`, args{app, seq},
		func(m *storedManifest) []any {
			return append(keyColumns(&m.key), &m.resource, &m.since, &m.digest, &m.base)
		})
}

func (t *tx) recordDeployments(app int64, change model.AppChange) error {
	if change.FormerTarget {
		return nil
	}
	for _, deployment := range change.Deployed {
		if err := t.recordDeployment(app, deployment); err != nil {
			return err
		}
	}
	return nil
}

// recordDeployment stores the manifests that differ from the stored ones. They hold from the next comparison on.
func (t *tx) recordDeployment(app int64, d model.Deployment) error {
	last, err := t.lastCheck()
	if err != nil {
		return err
	}
	stored, err := t.manifestsAt(app, newest)
	if err != nil {
		return err
	}

	since := last + 1
	before := make(map[model.ResourceKey]storedManifest, len(stored))
	for _, m := range stored {
		before[m.key] = m
		if text, listed := d.Objects[m.key]; text == nil && (listed || d.Whole) {
			err := t.exec(`INSERT OR REPLACE INTO manifests VALUES (?, ?, 0, NULL, NULL)`, m.resource, since)
			if err != nil {
				return err
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(d.Objects), model.ResourceKey.Compare) {
		if text := d.Objects[key]; text != nil {
			if err := t.addManifest(app, since, key, text, before[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

// addManifest stores an object's manifest unless it is the same as the one before, which may be zero.
func (t *tx) addManifest(app, since int64, key model.ResourceKey, text []byte, before storedManifest) error {
	sum := sha256.Sum256(text)
	digest := int64(binary.BigEndian.Uint64(sum[:])) //nolint:gosec // Any 64 bits will do.
	if before.resource != 0 && before.digest == digest {
		return nil
	}
	resource, err := t.resourceID(app, key)
	if err != nil {
		return err
	}
	put := func(base int64, body []byte) error {
		return t.exec(`INSERT OR REPLACE INTO manifests VALUES (?, ?, ?, ?, ?)`,
			resource, since, digest, nullable(base), body)
	}

	whole, err := makeDelta(nil, text)
	if err != nil {
		return err
	}
	// A row cannot be a delta from the one that it replaces.
	if before.resource == 0 || before.base == since {
		return put(0, whole)
	}
	base, err := t.manifestText(resource, before.base, nil)
	if err != nil {
		return err
	}
	delta, err := makeDelta(base, text)
	if err != nil {
		return err
	}
	// Once an object has grown far from its base, the later ones do better with a new one.
	if len(delta) > len(whole)/2 {
		return put(0, whole)
	}
	return put(before.base, delta)
}

// manifestText reads one row, given the text of its base.
func (s *session) manifestText(resource, since int64, base []byte) ([]byte, error) {
	var body []byte
	err := s.scan(`SELECT body FROM manifests WHERE (resource, since) = (?, ?)`, args{resource, since}, &body)
	if err != nil {
		return nil, err
	}
	return applyDelta(base, body)
}

// ErrNothingDeployed means that the history has no objects of an application at some time.
var ErrNothingDeployed = errors.New("the history has no deployed objects")

// DeployedAt returns an application's objects as its syncs had left them at a time, with secret values masked.
func (r *Reader) DeployedAt(ctx context.Context, name string, at model.Time) ([]json.RawMessage, error) {
	return read(ctx, r, "what was deployed", func(s *session) (objects []json.RawMessage, err error) {
		app, err := s.appID(name)
		if err != nil {
			return nil, err
		}
		p, err := s.past(at)
		if err != nil {
			return nil, err
		}
		if s.schema < causesSchema || p.dropped {
			return nil, ErrNothingDeployed
		}
		stored, err := s.manifestsAt(app, p.seq)
		if err != nil {
			return nil, err
		}
		if len(stored) == 0 {
			return nil, ErrNothingDeployed
		}

		slices.SortFunc(stored, func(a, b storedManifest) int { return a.key.Compare(b.key) })
		for _, m := range stored {
			text, err := s.manifestText(m.resource, m.base, nil)
			if err == nil && m.base != m.since {
				text, err = s.manifestText(m.resource, m.since, text)
			}
			if err != nil {
				return nil, err
			}
			objects = append(objects, text)
		}
		return objects, nil
	})
}
