package cluster

import (
	"context"
	"maps"
	"slices"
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
// reports changes sooner: the polls remain the source of truth. The caller must not change interests afterwards.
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
	// subscribers is keyed by application.
	subscribers map[string]*subscriber
}

// watcher is the state of one selection's watch.
type watcher struct {
	stop context.CancelFunc
	// versions is nil until the first list.
	versions map[types.NamespacedName]model.LiveVersion
	// subscriptions says whom to tell of each object, so that an event costs the same however many applications run.
	subscriptions map[types.NamespacedName][]subscription
}

// subscriber is one application. Its interests are never changed.
type subscriber struct {
	interests []Interest
	notify    Notify
}

// subscription is one of a subscriber's interests.
type subscription struct {
	subscriber *subscriber
	interest   *Interest
}

func newWatches(t *Target) *watches {
	return &watches{target: t, watchers: map[selection]*watcher{}, subscribers: map[string]*subscriber{}}
}

func (w *watches) set(app string, interests []Interest, notify Notify) {
	w.mu.Lock()
	defer w.mu.Unlock()

	former := w.subscribers[app]
	delete(w.subscribers, app)
	if len(interests) > 0 {
		w.subscribers[app] = &subscriber{interests: interests, notify: notify}
		w.subscribe(w.subscribers[app])
	}
	// This comes last, so that a watch which is still wanted is not stopped and started again.
	if former != nil {
		w.unsubscribe(former)
	}
}

func (w *watches) subscribe(sub *subscriber) {
	for i := range sub.interests {
		interest := &sub.interests[i]
		s, name := interest.selection(), interest.name()
		if w.watchers[s] == nil {
			w.watchers[s] = w.start(s)
		}
		watcher := w.watchers[s]
		watcher.subscriptions[name] = append(watcher.subscriptions[name], subscription{sub, interest})
		if watcher.versions != nil {
			// The object may have changed since the application last read it.
			sub.notify(interest.Key, watcher.versions[name])
		}
	}
}

func (w *watches) unsubscribe(sub *subscriber) {
	isOwn := func(s subscription) bool { return s.subscriber == sub }
	for _, interest := range sub.interests {
		s, name := interest.selection(), interest.name()
		watcher := w.watchers[s]
		if watcher == nil {
			continue
		}
		watcher.subscriptions[name] = slices.DeleteFunc(watcher.subscriptions[name], isOwn)
		if len(watcher.subscriptions[name]) == 0 {
			delete(watcher.subscriptions, name)
		}
		if len(watcher.subscriptions) == 0 {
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

// notifyOf tells the version of an object to those who are interested in it.
func (w *watcher) notifyOf(name types.NamespacedName) {
	for _, s := range w.subscriptions[name] {
		s.subscriber.notify(s.interest.Key, w.versions[name])
	}
}

func (w *watches) start(s selection) *watcher {
	ctx, stop := context.WithCancel(context.Background())
	started := &watcher{stop: stop, subscriptions: map[types.NamespacedName][]subscription{}}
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
	for name := range watcher.subscriptions {
		watcher.notifyOf(name)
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
	watcher.notifyOf(name)
}
