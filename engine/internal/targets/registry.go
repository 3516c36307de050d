// Package targets holds the clusters that a node manages, takes their heartbeats, and places applications on them.
//
// Each target has its own client, limits and goroutine, so a dead or slow one delays no other.
package targets

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/targets/placement"
	"github.com/reckon-cd/reckon/store"
)

// Options is what a Registry needs.
type Options struct {
	Store *store.Store
	Log   *slog.Logger
	// KubeconfigRequest is the file by which the service asks root for a copy of the kubeconfig.
	KubeconfigRequest string
	// Changed is called when a target has changed in a way that may move an application. It must not block.
	Changed func()
	// Transport, if set, takes the place of the network.
	Transport http.RoundTripper
}

// Registry holds the targets. It is safe for concurrent use.
type Registry struct {
	options Options
	home    *cluster.Target

	mu      sync.Mutex
	targets map[string]*Target
}

// Open returns the targets as the store remembers them. None connects until it has been configured.
func Open(ctx context.Context, options Options) (*Registry, error) {
	stored, err := options.Store.Targets(ctx)
	if err != nil {
		return nil, err
	}
	r := &Registry{options: options, targets: map[string]*Target{}}
	r.home = r.getOrAdd(api.DefaultTarget).Cluster
	for _, t := range stored {
		r.getOrAdd(t.Name).state = t.TargetState
	}
	return r, nil
}

func (r *Registry) getOrAdd(name string) *Target {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.targets[name] == nil {
		r.targets[name] = newTarget(name, r.options)
	}
	return r.targets[name]
}

// Home is the cluster of the default target.
func (r *Registry) Home() *cluster.Target { return r.home }

// Get returns the target with an ID, or nil.
func (r *Registry) Get(name string) *Target {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.targets[name]
}

// Cluster returns the cluster of the target with an ID, or nil.
func (r *Registry) Cluster(name string) *cluster.Target {
	if t := r.Get(name); t != nil {
		return t.Cluster
	}
	return nil
}

// Answers reports whether the target with an ID answered its last heartbeat.
func (r *Registry) Answers(name string) bool {
	t := r.Get(name)
	return t != nil && t.facts().Readiness == placement.Ready
}

// All returns the targets in the order of their names.
func (r *Registry) All() []*Target {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.targets), func(a, b *Target) int { return cmp.Compare(a.Name(), b.Name()) })
}

// Changes is what a new configuration has done to the targets.
type Changes struct {
	// NewCredentials lists those that are now reached another way, and Undefined those that are to be removed.
	NewCredentials, Undefined []*Target
}

// Configure adds and changes targets. kubeconfig is the node's own.
func (r *Registry) Configure(definitions api.Targets, kubeconfig string) (changes Changes, err error) {
	for _, definition := range definitions {
		t := r.getOrAdd(definition.ID)
		changed, problem := t.configure(definition, kubeconfig)
		if changed {
			changes.NewCredentials = append(changes.NewCredentials, t)
		}
		err = errors.Join(err, problem)
	}
	for _, t := range r.All() {
		if !slices.ContainsFunc(definitions, func(d *api.Target) bool { return d.ID == t.Name() }) {
			changes.Undefined = append(changes.Undefined, t)
		}
	}
	return changes, err
}

// Remove forgets a target and its current mirrors. Its cluster is left as it is.
func (r *Registry) Remove(t *Target) error {
	if err := t.remove(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.targets, t.Name())
	return nil
}

// Probe takes the heartbeats of some targets at once.
func Probe(ctx context.Context, targets []*Target, asked time.Time) error {
	var all errgroup.Group
	for _, t := range targets {
		all.Go(func() error { return t.Probe(ctx, schedule.After(asked)) })
	}
	return all.Wait()
}

// Close ends the connections.
func (r *Registry) Close() {
	for _, t := range r.All() {
		t.Cluster.Close()
	}
}
