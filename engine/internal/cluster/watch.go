package cluster

import (
	"context"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// stableWatch is how long a watch must last for its end not to count as another failure in a row.
const stableWatch = 30 * time.Second

// watchBackoff is the pause before a broken watch starts again. With its jitter it stays below stableWatch.
var watchBackoff = backoff.Policy{First: 375 * time.Millisecond, Longest: 22500 * time.Millisecond}

// Notify is told a watched object's version, which is zero once the object has left the
// watch. It may be told a version that it already knows, and it must not block.
type Notify func(model.ResourceKey, model.LiveVersion)

// Watch replaces the objects that an application is notified of. A watch only
// reports changes sooner: the polls remain the source of truth.
func (t *Target) Watch(app string, interests []Interest, notify Notify) {
	t.watches.set(app, interests, notify)
}

// watches runs one metadata watch for each selection that any application is interested in.
type watches struct {
	target  *Target
	running sync.WaitGroup

	// mu also guards the fields of each watcher.
	mu       sync.Mutex
	watchers map[selection]*watcher
}

// watcher is the state of one selection's watch.
type watcher struct {
	stop context.CancelFunc
	// versions is nil until the first list.
	versions map[types.NamespacedName]model.LiveVersion
	// subscribers is keyed by application.
	subscribers map[string]subscriber
}

type subscriber struct {
	keys   map[types.NamespacedName]model.ResourceKey
	notify Notify
}

func newWatches(t *Target) *watches { return &watches{target: t, watchers: map[selection]*watcher{}} }

func (w *watches) set(app string, interests []Interest, notify Notify) {
	wanted := map[selection]subscriber{}
	for _, i := range interests {
		s := i.selection()
		if _, ok := wanted[s]; !ok {
			wanted[s] = subscriber{keys: map[types.NamespacedName]model.ResourceKey{}, notify: notify}
		}
		wanted[s].keys[i.name()] = i.Key
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	for s, sub := range wanted {
		if w.watchers[s] == nil {
			w.watchers[s] = w.start(s)
		}
		w.watchers[s].subscribers[app] = sub
		// An object may have changed since the application last read it.
		w.watchers[s].notifyOfAll(sub)
	}

	for s, watcher := range w.watchers {
		if _, stillWanted := wanted[s]; !stillWanted {
			delete(watcher.subscribers, app)
		}
		if len(watcher.subscribers) == 0 {
			watcher.stop()
			delete(w.watchers, s)
		}
	}
}

func (w *watches) close() {
	w.mu.Lock()
	for _, watcher := range w.watchers {
		watcher.stop()
	}
	clear(w.watchers)
	w.mu.Unlock()

	w.running.Wait()
}

func (w *watcher) notifyOfAll(sub subscriber) {
	if w.versions == nil {
		return
	}
	for name, key := range sub.keys {
		sub.notify(key, w.versions[name])
	}
}

func (w *watches) start(s selection) *watcher {
	ctx, stop := context.WithCancel(context.Background())
	started := &watcher{stop: stop, subscribers: map[string]subscriber{}}
	w.running.Go(func() { w.run(ctx, s, started) })
	return started
}

// run keeps a selection watched until ctx ends.
func (w *watches) run(ctx context.Context, s selection, watcher *watcher) {
	// The first list can be that of a recent poll, since the watch replays what came after it.
	since := schedule.Within(time.Minute)
	failures := 0
	for {
		began := time.Now()
		_ = w.listAndWatch(ctx, s, watcher, since) // The polls meet the same error, and report it.
		if time.Since(began) > stableWatch {
			failures = 0
		}
		failures++

		if err := backoff.Sleep(ctx, backoff.Jitter(watchBackoff.After(failures))); err != nil {
			return
		}
		since = schedule.After(time.Now())
	}
}

// listAndWatch lists a selection, and then passes on each change until the watch breaks.
func (w *watches) listAndWatch(ctx context.Context, s selection, watcher *watcher, since schedule.Since) error {
	// Watches that restart together share the outcome of one heartbeat, even a failure.
	conn, err := w.target.Connect(ctx, schedule.Since{Asked: time.Now().Add(-time.Second)})
	if err != nil {
		return err
	}
	ctx, cancel := conn.untilClosed(ctx)
	defer cancel()

	l, _, err := conn.listShared(ctx, s, since)
	if err != nil {
		return err
	}
	w.replaceVersions(watcher, l)

	scope := conn.scope(s)
	resource := conn.metadata.Resource(scope.Resource).Namespace(scope.Namespace)
	changed := func(o *metav1.PartialObjectMetadata, left bool) { w.updateVersion(watcher, o, left) }
	from := l.resourceVersion
	for {
		began := time.Now()
		from, err = streamEvents(ctx, resource, scope.Selector, from, changed)
		// A request that the server ended after its timeout is continued at once, with no new list.
		if err != nil || time.Since(began) < stableWatch {
			return err
		}
	}
}

func (w *watches) replaceVersions(watcher *watcher, l listing) {
	w.mu.Lock()
	defer w.mu.Unlock()

	watcher.versions = maps.Clone(l.versions)
	for _, sub := range watcher.subscribers {
		watcher.notifyOfAll(sub)
	}
}

func (w *watches) updateVersion(watcher *watcher, o metav1.Object, left bool) {
	w.mu.Lock()
	defer w.mu.Unlock()

	name := nameOf(o)
	if left {
		delete(watcher.versions, name)
	} else {
		watcher.versions[name] = versionOf(o)
	}
	for _, sub := range watcher.subscribers {
		if key, ok := sub.keys[name]; ok {
			sub.notify(key, watcher.versions[name])
		}
	}
}
