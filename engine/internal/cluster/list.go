package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	pageSize = 500
	// listingLife is how long a listing that nobody asks for is kept.
	listingLife = 10 * time.Minute
)

// ErrUnlistable means that objects of a kind can only be read one by one.
var ErrUnlistable = errors.New("the kind may not be listed")

// Interest is an object, and whether it is known to carry reckon's label.
type Interest struct {
	Ref
	Labelled bool
}

// selection is what one list or watch covers: a kind's labelled objects in all
// namespaces, or all of its objects in one.
type selection struct {
	resource  schema.GroupVersionResource
	namespace string
	labelled  bool
}

func (i Interest) selection() selection {
	if i.Labelled {
		return selection{resource: i.Resource, labelled: true}
	}
	return selection{resource: i.Resource, namespace: i.Key.Namespace}
}

func (i Interest) name() types.NamespacedName {
	return types.NamespacedName{Namespace: i.Key.Namespace, Name: i.Key.Name}
}

func nameOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

type listing struct {
	versions        map[types.NamespacedName]model.LiveVersion
	resourceVersion string
}

type sharedListing struct {
	schedule.Shared[listing]
	used time.Time
}

// Listed returns an object's version from a list that all applications share,
// and when that list was begun. The version is zero if the list lacks the object.
func (c *Conn) Listed(ctx context.Context, i Interest, since schedule.Since) (model.LiveVersion, time.Time, error) {
	l, at, err := c.listing(ctx, i.selection(), since)
	if apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) {
		err = ErrUnlistable
	} else if err != nil {
		err = fmt.Errorf("list %s: %w", i.Resource.GroupResource(), err)
	}
	return l.versions[i.name()], at, err
}

func (c *Conn) listing(ctx context.Context, s selection, since schedule.Since) (listing, time.Time, error) {
	c.mu.Lock()
	shared := c.listings[s]
	if shared == nil {
		shared = &sharedListing{}
		c.listings[s] = shared
	}
	shared.used = time.Now()
	c.mu.Unlock()
	return shared.Get(ctx, since, func(ctx context.Context) (listing, error) {
		return c.list(ctx, c.scope(s))
	})
}

func (c *Conn) dropIdleListings() {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.listings, func(_ selection, l *sharedListing) bool { return time.Since(l.used) > listingLife })
}

func (c *Conn) scope(s selection) Scope {
	scope := Scope{Resource: s.resource, Namespace: s.namespace}
	if s.labelled {
		scope.Selector = manifest.InstanceLabel + "=" + c.instance
	}
	return scope
}

func (c *Conn) list(ctx context.Context, s Scope) (listing, error) {
	l, err := c.pages(ctx, s)
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		// The pages so far belong to a state that has gone.
		l, err = c.pages(ctx, s)
	}
	c.doubtDiscovery(s.Resource, err)
	return l, err
}

func (c *Conn) pages(ctx context.Context, s Scope) (listing, error) {
	l := listing{versions: map[types.NamespacedName]model.LiveVersion{}}
	options := metav1.ListOptions{LabelSelector: s.Selector}
	for options.Limit = pageSize; ; {
		page, err := call(ctx, c, func(ctx context.Context) (*metav1.PartialObjectMetadataList, error) {
			return c.metadata.Resource(s.Resource).Namespace(s.Namespace).List(ctx, options)
		})
		if err != nil {
			return listing{}, err
		}
		for i := range page.Items {
			l.versions[nameOf(&page.Items[i])] = versionOf(&page.Items[i])
		}
		if l.resourceVersion, options.Continue = page.ResourceVersion, page.Continue; page.Continue == "" {
			return l, nil
		}
	}
}
