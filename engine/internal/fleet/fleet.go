// Package fleet holds the node's targets, and keeps their heartbeats.
//
// Each target has its own client, limits and goroutine, so a dead or slow one delays no other.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/placement"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store"
)

// Fleet is the targets. It is safe for concurrent use.
type Fleet struct {
	store    *store.Store
	log      *slog.Logger
	doorbell string
	home     *cluster.Target
	changed  chan struct{}

	mu      sync.Mutex
	members map[string]*Member
}

// Open returns the targets as the store remembers them. None connects until it has been configured.
func Open(ctx context.Context, db *store.Store, log *slog.Logger, doorbell string) (*Fleet, error) {
	f := &Fleet{store: db, log: log, doorbell: doorbell, changed: make(chan struct{}, 1), members: map[string]*Member{}}
	stored, err := db.Targets(ctx)
	f.home = f.member(api.DefaultTarget).Target
	for _, t := range stored {
		f.member(t.Name).state = t.TargetState
	}
	return f, err
}

// member finds or adds one. The lock must be held.
func (f *Fleet) member(name string) *Member {
	if f.members[name] == nil {
		m := &Member{Target: cluster.NewTarget(name, f.store.Instance(), f.store), fleet: f, queue: schedule.NewQueue(), pulse: placement.Unasked}
		m.SetDoorbell(f.doorbell)
		f.members[name] = m
	}
	return f.members[name]
}

// Home is the default target.
func (f *Fleet) Home() *cluster.Target { return f.home }

// Changed is signalled when a target has changed in a way that may move an application.
func (f *Fleet) Changed() <-chan struct{} { return f.changed }

// Get returns the target with an ID, or nil.
func (f *Fleet) Get(name string) *Member {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.members[name]
}

// All returns the targets in the order of their names.
func (f *Fleet) All() []*Member {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.SortedFunc(maps.Values(f.members), func(a, b *Member) int { return cmp.Compare(a.Name(), b.Name()) })
}

// Configure adds and changes targets. It returns those whose definition has changed, and those that have none.
func (f *Fleet) Configure(targets api.Targets, kubeconfig string) (changed, undefined []*Member, err error) {
	for _, t := range targets {
		f.mu.Lock()
		m := f.member(t.ID)
		f.mu.Unlock()
		differs, problem := m.configure(t, kubeconfig)
		if err = errors.Join(err, problem); differs {
			changed = append(changed, m)
		}
	}
	return changed, slices.DeleteFunc(f.All(), func(m *Member) bool {
		return slices.ContainsFunc(targets, func(t *api.Target) bool { return t.ID == m.Name() })
	}), err
}

// Remove forgets a target and its current mirrors. Its cluster is left as it is.
func (f *Fleet) Remove(m *Member) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := f.store.RemoveTarget(m.Name(), m.event("has been removed; what reckon deployed there stays")); err != nil {
		return err
	}
	f.log.Info("no longer managed", "target", m.Name())
	m.definition = nil
	m.Close()
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.members, m.Name())
	return nil
}

// Probe takes the heartbeats of some targets at once.
func Probe(ctx context.Context, members []*Member, asked time.Time) error {
	var all errgroup.Group
	for _, m := range members {
		all.Go(func() error { return m.Probe(ctx, schedule.After(asked)) })
	}
	return all.Wait()
}

// Close ends the connections.
func (f *Fleet) Close() {
	for _, m := range f.All() {
		m.Close()
	}
}
