package cluster

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// Scope is the objects of a resource that fit a label selector, in one namespace or in all.
type Scope struct {
	Resource            schema.GroupVersionResource
	Namespace, Selector string
}

// Versions lists a scope's metadata. It returns the version of the list too.
func (c *Conn) Versions(ctx context.Context, s Scope) (map[types.NamespacedName]model.LiveVersion, string, error) {
	l, err := c.list(ctx, s)
	return l.versions, l.resourceVersion, err
}

// wholePage is small, since a page of whole objects is in memory at once.
const wholePage = 100

// Each lists a scope's objects in full, and calls visit with each page.
func (c *Conn) Each(ctx context.Context, s Scope, visit func([]manifest.Object) error) error {
	for options := (metav1.ListOptions{LabelSelector: s.Selector, Limit: wholePage}); ; {
		page, err := call(ctx, c, func(ctx context.Context) (*unstructured.UnstructuredList, error) {
			return c.dynamic.Resource(s.Resource).Namespace(s.Namespace).List(ctx, options)
		})
		if err == nil {
			err = visit(page.Items)
		}
		if err != nil || page.GetContinue() == "" {
			return err
		}
		options.Continue = page.GetContinue()
	}
}

// Follow calls changed with each new state of a scope's objects after a version, until the watch ends.
func (c *Conn) Follow(ctx context.Context, s Scope, from string, changed func(o *manifest.Object, left bool)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.open, cancel)()
	_, err := stream(ctx, c.dynamic.Resource(s.Resource).Namespace(s.Namespace).Watch, s, from, changed)
	return err
}

// stream passes on the changes after a resource version, and returns the last that it saw.
func stream[T metav1.Object](
	ctx context.Context, open func(context.Context, metav1.ListOptions) (watch.Interface, error), s Scope, from string, changed func(o T, left bool),
) (string, error) {
	life := backoff.Jitter(watchLife)
	ctx, cancel := context.WithTimeout(ctx, life+callTimeout)
	defer cancel()
	events, err := open(ctx, metav1.ListOptions{LabelSelector: s.Selector, ResourceVersion: from, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(life.Seconds()))})
	if err != nil {
		return from, err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		o, ok := event.Object.(T)
		if !ok || event.Type == watch.Error {
			return from, apierrors.FromObject(event.Object)
		}
		if from = o.GetResourceVersion(); event.Type != watch.Bookmark {
			changed(o, event.Type == watch.Deleted)
		}
	}
	return from, ctx.Err()
}
