package simulation

import (
	"fmt"
	"reflect"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// availability is how far the model's API server is up.
type availability int

const (
	up availability = iota
	down
	// booting answers requests, but is not ready, and its discovery lacks the custom API group.
	booting
)

// objectID names an object in the model's only namespace.
type objectID struct{ resource, name string }

func configMap(name string) objectID { return objectID{resource: "configmaps", name: name} }

// change is one write. The position of the first in the log is the resource version 1.
type change struct {
	kind   watch.EventType
	id     objectID
	object *manifest.Object
}

// clusterModel holds ConfigMaps and Secrets. A stored object is never changed, only replaced.
type clusterModel struct {
	// onWrite is told of each change that reckon makes. before is nil for a new object, and after for a deleted one.
	onWrite func(id objectID, before, after *manifest.Object)

	mu           sync.Mutex
	availability availability
	// unreachable is the name of an object for which every request fails, though lists have it.
	unreachable string
	objects     map[objectID]*manifest.Object
	log         []change
	// changed is closed, and replaced, with each entry in the log and each change of availability.
	changed chan struct{}
}

func newClusterModel(onWrite func(id objectID, before, after *manifest.Object)) *clusterModel {
	return &clusterModel{onWrite: onWrite, objects: map[objectID]*manifest.Object{}, changed: make(chan struct{})}
}

func (c *clusterModel) setUnreachable(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unreachable = name
}

// announce wakes the watches. The lock must be held.
func (c *clusterModel) announce() {
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *clusterModel) setAvailability(a availability) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.availability = a
	c.announce()
}

// record makes a change. The lock must be held.
func (c *clusterModel) record(kind watch.EventType, id objectID, o *manifest.Object) {
	o.SetResourceVersion(strconv.Itoa(len(c.log) + 1))
	c.log = append(c.log, change{kind: kind, id: id, object: o})
	if kind == watch.Deleted {
		delete(c.objects, id)
	} else {
		c.objects[id] = o
	}
	c.announce()
}

// apply replaces an object whole, since reckon owns all fields of the model's. The lock must be held.
func (c *clusterModel) apply(id objectID, o *manifest.Object, dryRun bool) *manifest.Object {
	before, kind := c.objects[id], watch.Added
	o.SetUID(types.UID(fmt.Sprint("uid-", len(c.log))))
	if before != nil {
		kind = watch.Modified
		o.SetUID(before.GetUID())
		o.SetResourceVersion(before.GetResourceVersion())
	}
	if !dryRun && !reflect.DeepEqual(o, before) {
		c.record(kind, id, o)
		c.onWrite(id, before, o)
	}
	return o
}

// editByHand changes a ConfigMap's value, if it exists.
func (c *clusterModel) editByHand(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if o := c.objects[configMap(name)]; o != nil {
		o = o.DeepCopy()
		o.Object["data"] = map[string]any{"value": "by hand"}
		c.record(watch.Modified, configMap(name), o)
	}
}

func (c *clusterModel) deleteByHand(id objectID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if o := c.objects[id]; o != nil {
		c.record(watch.Deleted, id, o.DeepCopy())
	}
}

// configMaps returns the application and the value of each, by name.
func (c *clusterModel) configMaps() map[string]placed {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := map[string]placed{}
	for id, o := range c.objects {
		if id.resource == "configmaps" {
			all[id.name] = placed{App: o.GetAnnotations()[manifest.AppAnnotation], Value: valueOf(o)}
		}
	}
	return all
}

func valueOf(o *manifest.Object) string {
	data, _ := o.Object["data"].(map[string]any)
	return fmt.Sprint(data["value"])
}

func (c *clusterModel) writes() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.log)
}
