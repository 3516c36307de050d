package app

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// Child is an object that reckon runs itself, and that an application or a set has made.
type Child struct {
	// Name is its ChildID.
	Name, UID string
	Object    json.RawMessage
	// Proven is the last Object under which a Canary has run. It stands in while Object has a mistake.
	Proven  json.RawMessage `json:",omitempty"`
	Lineage api.Lineage
	// Leaving is set from its prune until its objects have been deleted.
	Leaving *Departure
	// Staged is set for a child of a RollingSync, and Orphan for one that its set has left behind.
	Staged, Orphan bool
}

// IsSet reports whether the child is an ApplicationSet.
func (c Child) IsSet() bool { return strings.HasPrefix(c.Name, api.SetPrefix) }

// Cascades reports whether it takes what it has made with it. An Application needs Argo CD's finalizer for that.
func (c Child) Cascades() bool {
	return c.IsSet() || strings.HasPrefix(c.Name, "Canary/") || argocd.Cascades(c.Object)
}

// Names lists the names of children.
func Names(children []Child) (names []string) {
	for _, child := range children {
		names = append(names, child.Name)
	}
	return names
}

// Departure is the prune of a child that takes its objects with it.
type Departure struct {
	// Commit is the parent's, and Confirmed is set if an operator asked for the prune.
	Commit    model.Commit
	Confirmed bool
}

// Children holds the children where a cluster would: durably, and apart from git.
// They are sealed, since values may be written into them. It is safe for concurrent use.
type Children struct {
	dir     string
	key     *secrets.Key
	changed chan struct{}

	// writing keeps the file of a child and its entry in step.
	writing sync.Mutex
	mu      sync.Mutex
	all     map[string]Child
	// holds is worked out from all when it is needed.
	holds map[heldObject]hold
}

// OpenChildren reads the children in dir. One that is unreadable is left for its parent to make again.
func OpenChildren(dir string, key *secrets.Key) (*Children, error) {
	c := &Children{dir: dir, key: key, changed: make(chan struct{}, 1), all: map[string]Child{}}
	if err := durable.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		var child Child
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		if data, err = key.Open(data); err == nil && json.Unmarshal(data, &child) == nil && url.PathEscape(child.Name) == entry.Name() {
			c.all[child.Name] = child
		}
	}
	return c, err
}

// Changed is signalled after each change.
func (c *Children) Changed() <-chan struct{} { return c.changed }

// Get returns the named child.
func (c *Children) Get(name string) (Child, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	child, ok := c.all[name]
	return child, ok
}

// All returns the children, each after its parent.
func (c *Children) All() []Child {
	c.mu.Lock()
	all := slices.Collect(maps.Values(c.all))
	c.mu.Unlock()
	slices.SortFunc(all, func(a, b Child) int {
		return cmp.Or(len(c.Ancestors(a.Name))-len(c.Ancestors(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// Of returns a parent's children in the order of their names.
func (c *Children) Of(parent string) (children []Child) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, child := range c.all {
		if child.Lineage.Parent == parent {
			children = append(children, child)
		}
	}
	slices.SortFunc(children, func(a, b Child) int { return cmp.Compare(a.Name, b.Name) })
	return children
}

// Dismiss prunes a child.
func (c *Children) Dismiss(name string, d Departure) error {
	child, ok := c.Get(name)
	if !ok || !child.Cascades() {
		return c.Remove(name)
	}
	child.Leaving = &d
	return c.Put(child)
}

// Forget removes a child that has been dismissed, unless it has been brought back since.
func (c *Children) Forget(name string) error {
	if child, _ := c.Get(name); child.Leaving == nil {
		return nil
	}
	return c.Remove(name)
}

// Ancestors lists an application's parent, and that one's, and so on.
func (c *Children) Ancestors(name string) (names []string) {
	for child, ok := c.Get(name); ok && !slices.Contains(names, child.Lineage.Parent); child, ok = c.Get(child.Lineage.Parent) {
		names = append(names, child.Lineage.Parent)
	}
	return names
}

// Put stores a child.
func (c *Children) Put(child Child) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	stored, _ := c.Get(child.Name)
	child.Proven = stored.Proven
	return c.put(child)
}

// Prove notes that a Canary has run under its definition, unless that has been replaced since.
func (c *Children) Prove(name, origin string) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	child, ok := c.Get(name)
	if !ok || bytes.Equal(child.Proven, child.Object) || c.key.Hash(child.Object) != origin {
		return nil
	}
	child.Proven = child.Object
	return c.put(child)
}

func (c *Children) put(child Child) error {
	data, err := json.Marshal(child)
	if err == nil {
		err = durable.WriteFile(filepath.Join(c.dir, url.PathEscape(child.Name)), c.key.Seal(data), 0o600)
	}
	return c.change(err, func() { c.all[child.Name] = child })
}

// Remove forgets a child.
func (c *Children) Remove(name string) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	err := errors.Join(os.RemoveAll(filepath.Join(c.dir, url.PathEscape(name))), durable.SyncDir(c.dir))
	return c.change(err, func() { delete(c.all, name) })
}

func (c *Children) change(err error, do func()) error {
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
	c.holds = nil
	schedule.Signal(c.changed)
	return nil
}

const (
	deepestChild = 10
	mostChildren = 2000
)

// Barred says why a parent may not have a child of some name, or returns "".
func (n *Node) Barred(parent, name string) string {
	line := append([]string{parent}, n.Children.Ancestors(parent)...)
	slices.Reverse(line)
	_, exists := n.Children.Get(name)
	switch other := n.Roster.Get(name); {
	case slices.Contains(line, name):
		return "it would be a cycle: " + strings.Join(append(line[slices.Index(line, name):], name), " renders ")
	case other != nil && other.Config().Parent == "":
		return fmt.Sprintf("its name clashes with the one at %s:%d; rename or remove one", other.Config().File, other.Config().Line)
	case other == nil && !exists && n.Roster.ownSet(name):
		return "its name clashes with a set in conf.d; rename or remove one"
	case len(line) > deepestChild:
		return fmt.Sprintf("it would be nested over %d deep; look for a cycle", deepestChild)
	case !exists && n.Roster.size() > mostChildren:
		return fmt.Sprintf("the node has over %d applications; look for a loop", mostChildren)
	}
	return ""
}
