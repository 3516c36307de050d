package live

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/store/model"
)

// Comparison is the cluster as it compares with one render.
type Comparison struct {
	Client Client
	// Render is the render's id, and Reader hands out its objects.
	Render string
	Reader desired.Reader
	// Images are those that the render names.
	Images []string
	// Dropped is set for a removal. It holds the objects that the render had.
	Dropped []desired.Object

	Wanted, Hooks []*Item
	// Extras are the application's own objects that the render lacks.
	Extras []*Item
	// Released are the inventory entries that no longer mean a live object of the application's.
	Released   []model.ResourceKey
	Conditions []model.Condition
}

// Item is one object in one comparison: desired, or left over in the inventory.
type Item struct {
	// Object has only a key for one that is left over.
	desired.Object
	// Resource is zero if the cluster does not serve the kind.
	// Undefined is set if the render does not define it either.
	Resource  schema.GroupVersionResource
	Undefined bool
	// Live is nil when Err says why it is not known.
	Live *Entry
	Err  error
	// Owner is another application that has the object in its inventory.
	Owner string
	// Weight is what it counts for in a prune. For a child, that includes its Contents.
	Weight   int
	Contents children.Contents
}

// forbiddenError is why the project does not allow an object.
type forbiddenError string

func (e forbiddenError) Error() string { return string(e) }

// Forbidden reports whether Err says that the project does not allow the object.
func (it *Item) Forbidden() bool {
	_, is := errors.AsType[forbiddenError](it.Err)
	return is
}

// Ref locates the object.
func (it *Item) Ref() cluster.Ref { return cluster.Ref{Key: it.Key, Resource: it.Resource} }

// Served reports whether the cluster serves the object's kind.
func (it *Item) Served() bool { return it.Resource.Resource != "" }

// IsExtra reports whether the object is left over, and not desired.
func (it *Item) IsExtra() bool { return it.Hash == "" }

// Exists reports whether the object is known to be there.
func (it *Item) Exists() bool { return it.Live != nil && it.Live.Exists() }

// Absent reports whether the object is known not to be there.
func (it *Item) Absent() bool { return it.Live != nil && !it.Live.Exists() }

// Verdict is how the live object differs from the desired one. It must be known.
func (it *Item) Verdict() model.Verdict {
	verdict, _ := it.Live.Verdicts.For(it.Hash)
	return verdict
}

// NotServed is the error for an object whose kind the cluster lacks.
func (it *Item) NotServed() error {
	return fmt.Errorf(
		"the cluster does not serve %s in %s; install its CustomResourceDefinition, or correct the apiVersion",
		it.Key.Kind, it.Kind().GroupVersion())
}

// Items lists the wanted objects and then the extras.
func (c *Comparison) Items() []*Item { return slices.Concat(c.Wanted, c.Extras) }

// Err is the first reason why part of the cluster is unknown.
func (c *Comparison) Err() error {
	for _, it := range c.Items() {
		if it.Forbidden() {
			return it.Err
		}
		if it.Err != nil {
			return fmt.Errorf("%s; check the cluster, and reckon's permissions in it", model.Clip(it.Err.Error()))
		}
	}
	return nil
}

// Forbidden says why the project does not allow the render, or returns "".
func (c *Comparison) Forbidden() string {
	for _, it := range slices.Concat(c.Wanted, c.Hooks) {
		if it.Forbidden() {
			return it.Err.Error()
		}
	}
	return ""
}

// Owners names the other applications that have a wanted object in their inventories.
func (c *Comparison) Owners() (names []string) {
	for _, it := range c.Wanted {
		if it.Owner != "" && !slices.Contains(names, it.Owner) {
			names = append(names, it.Owner)
		}
	}
	return names
}

// Canaries lists the ids of the canaries that the application renders, or whose workloads it does.
func (c *Comparison) Canaries() (ids []string) {
	for _, it := range c.Items() {
		if written := c.Client.children.Store.CanaryFields(c.Client.target, it.Key); written.Canary != "" {
			ids = append(ids, written.Canary)
		} else if it.Key.Kind == "Canary" && IsInternal(it.Ref()) {
			ids = append(ids, c.ChildID(it))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// IsOfCanary reports whether an object is a Canary, or one that a Canary has the last word on.
func (c *Comparison) IsOfCanary(it *Item) bool {
	return api.IsCanaryKind(it.Key) || c.Client.children.Store.CanaryFields(c.Client.target, it.Key).Canary != ""
}

// ChildID is the id of an object that reckon keeps itself.
func (c *Comparison) ChildID(it *Item) string { return api.ChildID(it.Key, c.Client.target) }

// SecretValues returns the secret values in the render.
func (c *Comparison) SecretValues() ([]string, error) { return c.Reader.SecretValues() }
