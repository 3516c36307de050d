package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	metadataPageSize = 500
	// objectPageSize is small, since a page of whole objects is in memory at once.
	objectPageSize = 100
	// listingLife is how long a listing that nobody asks for is kept.
	listingLife = 10 * time.Minute
)

// ErrUnlistable means that objects of a kind can only be read one by one.
var ErrUnlistable = errors.New("the kind may not be listed")

// Scope is the objects of a resource that fit a label selector, in one namespace or in all.
type Scope struct {
	Resource            schema.GroupVersionResource
	Namespace, Selector string
}

// Interest is an object, and whether it is known to carry reckon's label.
type Interest struct {
	Ref
	Labelled bool
}

// selection is what one shared list or watch covers: a kind's labelled objects
// in all namespaces, or all of its objects in one namespace.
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

// listing is the version of each object in a scope, and of the list itself.
type listing struct {
	versions        map[types.NamespacedName]model.LiveVersion
	resourceVersion string
}

type sharedListing struct {
	schedule.Shared[listing]
	lastUsed time.Time
	// size is how many objects the last list had. It needs no lock, since lists of one selection never overlap.
	size int
}

// Listed returns an object's version from a list that all applications share,
// and when that list was begun. The version is zero if the list lacks the object.
func (c *Conn) Listed(ctx context.Context, i Interest, since schedule.Since) (model.LiveVersion, time.Time, error) {
	l, began, err := c.listShared(ctx, i.selection(), since)
	switch {
	case err == nil:
		return l.versions[i.name()], began, nil
	case apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err):
		return model.LiveVersion{}, began, ErrUnlistable
	default:
		return model.LiveVersion{}, began, fmt.Errorf("list %s: %w", i.Resource.GroupResource(), err)
	}
}

func (c *Conn) listShared(ctx context.Context, s selection, since schedule.Since) (listing, time.Time, error) {
	c.mu.Lock()
	shared := c.listings[s]
	if shared == nil {
		shared = &sharedListing{}
		c.listings[s] = shared
	}
	shared.lastUsed = time.Now()
	c.mu.Unlock()

	if l, began, has := shared.Peek(since); has {
		// This is so for nearly every object, and spares it the allocation of the function below.
		return l, began, nil
	}
	return shared.Get(ctx, since, func(ctx context.Context) (listing, error) {
		l, err := c.list(ctx, c.scope(s), shared.size)
		shared.size = len(l.versions)
		return l, err
	})
}

func (c *Conn) dropIdleListings() {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.listings, func(_ selection, l *sharedListing) bool {
		return time.Since(l.lastUsed) > listingLife
	})
}

func (c *Conn) scope(s selection) Scope {
	scope := Scope{Resource: s.resource, Namespace: s.namespace}
	if s.labelled {
		scope.Selector = manifest.InstanceLabel + "=" + c.instance
	}
	return scope
}

// Versions lists a scope's metadata. It returns the resource version of the list too.
func (c *Conn) Versions(ctx context.Context, s Scope) (map[types.NamespacedName]model.LiveVersion, string, error) {
	l, err := c.list(ctx, s, 0)
	return l.versions, l.resourceVersion, err
}

// list makes room for the expected number of objects at once, since a map that has to grow leaves much garbage.
func (c *Conn) list(ctx context.Context, s Scope, expected int) (listing, error) {
	l, err := c.listPages(ctx, s, expected)
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		// The server has compacted the state that the earlier pages came from.
		l, err = c.listPages(ctx, s, expected)
	}
	c.forgetDiscoveryIfGone(s.Resource, err)
	return l, err
}

func (c *Conn) listPages(ctx context.Context, s Scope, expected int) (listing, error) {
	l := listing{versions: make(map[types.NamespacedName]model.LiveVersion, expected)}
	token := ""
	for {
		next, err := call(ctx, c, func(ctx context.Context) (string, error) { return c.readPage(ctx, s, token, &l) })
		if err != nil {
			return listing{}, err
		}
		if next == "" {
			return l, nil
		}
		token = next
	}
}

// Each lists a scope's objects in full, and calls visit with each page.
func (c *Conn) Each(ctx context.Context, s Scope, visit func([]manifest.Object) error) error {
	options := metav1.ListOptions{LabelSelector: s.Selector, Limit: objectPageSize}
	for {
		page, err := call(ctx, c, func(ctx context.Context) (*unstructured.UnstructuredList, error) {
			return c.dynamic.Resource(s.Resource).Namespace(s.Namespace).List(ctx, options)
		})
		if err != nil {
			return err
		}
		if err := visit(page.Items); err != nil {
			return err
		}

		if page.GetContinue() == "" {
			return nil
		}
		options.Continue = page.GetContinue()
	}
}
