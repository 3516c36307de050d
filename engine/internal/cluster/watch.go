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

const (
	watchLife    = 30 * time.Minute
	longestPause = 30 * time.Second
)

// Notify is told a watched object's version, which is zero once it has left the
// watch. It may be told one that is no news, and it must not block.
type Notify func(model.ResourceKey, model.LiveVersion)

// Watch replaces the objects that an application is told about. A watch only
// brings news early: the polls remain the source of truth.
func (t *Target) Watch(app string, interests []Interest, notify Notify) {
	t.watches.set(app, interests, notify)
}

// watches runs one metadata watch for each selection that anyone is interested in.
type watches struct {
	target  *Target
	running sync.WaitGroup

	mu       sync.Mutex
	watchers map[selection]*watcher
}

type watcher struct {
	stop context.CancelFunc
	// versions is nil until the first list.
	versions    map[types.NamespacedName]model.LiveVersion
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
		if wanted[i.selection()].keys == nil {
			wanted[i.selection()] = subscriber{map[types.NamespacedName]model.ResourceKey{}, notify}
		}
		wanted[i.selection()].keys[i.name()] = i.Key
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for s, sub := range wanted {
		if w.watchers[s] == nil {
			w.watchers[s] = w.start(s)
		}
		w.watchers[s].subscribers[app] = sub
		// An object may have changed between the application's look and now.
		w.watchers[s].tellAll(sub)
	}
	for s, watcher := range w.watchers {
		if _, kept := wanted[s]; !kept {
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

func (w *watcher) tellAll(sub subscriber) {
	for name, key := range sub.keys {
		if w.versions != nil {
			sub.notify(key, w.versions[name])
		}
	}
}

func (w *watches) start(s selection) *watcher {
	ctx, stop := context.WithCancel(context.Background())
	started := &watcher{stop: stop, subscribers: map[string]subscriber{}}
	w.running.Go(func() {
		// The first list can be a poll's: the watch replays what came after it.
		since := schedule.Since{Asked: time.Now(), Oldest: time.Now().Add(-time.Minute)}
		for pause := time.Second / 4; ; since = schedule.After(time.Now()) {
			began := time.Now()
			// A failure is the polls' to report.
			_ = w.follow(ctx, s, started, since)
			if pause = min(2*pause, longestPause); time.Since(began) > longestPause {
				pause = time.Second / 2
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(backoff.Jitter(pause * 3 / 4)):
			}
		}
	})
	return started
}

// follow lists, and then passes on each change until the watch breaks.
func (w *watches) follow(ctx context.Context, s selection, watcher *watcher, since schedule.Since) error {
	conn, err := w.target.Connect(ctx, schedule.Since{Asked: time.Now().Add(-time.Second)})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(conn.open, cancel)()
	l, _, err := conn.listing(ctx, s, since)
	if err != nil {
		return err
	}
	w.mu.Lock()
	watcher.versions = maps.Clone(l.versions)
	for _, sub := range watcher.subscribers {
		watcher.tellAll(sub)
	}
	w.mu.Unlock()

	for from := l.resourceVersion; ; {
		began := time.Now()
		from, err = stream(ctx, conn.metadata.Resource(s.resource).Namespace(s.namespace).Watch, conn.scope(s), from, func(o *metav1.PartialObjectMetadata, left bool) {
			w.changed(watcher, nameOf(o), map[bool]model.LiveVersion{false: versionOf(o)}[left])
		})
		if err != nil || time.Since(began) < longestPause {
			return err
		}
	}
}

func (w *watches) changed(watcher *watcher, name types.NamespacedName, version model.LiveVersion) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if watcher.versions[name] = version; version.UID == "" {
		delete(watcher.versions, name)
	}
	for _, sub := range watcher.subscribers {
		if key, ok := sub.keys[name]; ok {
			sub.notify(key, version)
		}
	}
}
