package cluster

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// watchTimeout is about how long the server is asked to keep one watch request open.
const watchTimeout = 30 * time.Minute

// Follow calls changed with each new state of a scope's objects after a resource version,
// until the watch ends. left is set if the object was deleted or has stopped fitting the scope.
func (c *Conn) Follow(ctx context.Context, s Scope, from string, changed func(o *manifest.Object, left bool)) error {
	ctx, cancel := c.untilClosed(ctx)
	defer cancel()

	_, err := streamEvents(ctx, c.dynamic.Resource(s.Resource).Namespace(s.Namespace), s.Selector, from, changed)
	return err
}

// watchable is a dynamic or a metadata client for one resource.
type watchable interface {
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// streamEvents makes one watch request. It passes on the changes after
// a resource version, and returns the last resource version that it saw.
func streamEvents[T metav1.Object](
	ctx context.Context, resource watchable, selector, from string, changed func(o T, left bool),
) (last string, err error) {
	timeout := backoff.Jitter(watchTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout+callTimeout)
	defer cancel()

	events, err := resource.Watch(ctx, metav1.ListOptions{
		LabelSelector:       selector,
		ResourceVersion:     from,
		AllowWatchBookmarks: true,
		TimeoutSeconds:      new(int64(timeout.Seconds())),
	})
	if err != nil {
		return from, err
	}
	defer events.Stop()

	last = from
	for event := range events.ResultChan() {
		o, ok := event.Object.(T)
		if !ok || event.Type == watch.Error {
			return last, apierrors.FromObject(event.Object)
		}
		last = o.GetResourceVersion()
		if event.Type != watch.Bookmark {
			changed(o, event.Type == watch.Deleted)
		}
	}
	return last, ctx.Err()
}
