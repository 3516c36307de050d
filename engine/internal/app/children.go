package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/spec"
	"github.com/reckon-cd/reckon/store/model"
)

// Child is an Application that another has rendered and synced.
type Child struct {
	Name, UID string
	Object    json.RawMessage
	Lineage   spec.Lineage
	// Leaving is set from its prune until its objects have been deleted.
	Leaving *Departure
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

	mu  sync.Mutex
	all map[string]Child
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
		if data, err = key.Open(data); err == nil && json.Unmarshal(data, &child) == nil && child.Name == entry.Name() {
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

// Ancestors lists an application's parent, and that one's, and so on.
func (c *Children) Ancestors(name string) (names []string) {
	for child, ok := c.Get(name); ok && !slices.Contains(names, child.Lineage.Parent); child, ok = c.Get(child.Lineage.Parent) {
		names = append(names, child.Lineage.Parent)
	}
	return names
}

// Put stores a child.
func (c *Children) Put(child Child) error {
	data, err := json.Marshal(child)
	if err == nil {
		err = durable.WriteFile(filepath.Join(c.dir, child.Name), c.key.Seal(data), 0o600)
	}
	return c.change(err, func() { c.all[child.Name] = child })
}

// Remove forgets a child.
func (c *Children) Remove(name string) error {
	err := errors.Join(os.RemoveAll(filepath.Join(c.dir, name)), durable.SyncDir(c.dir))
	return c.change(err, func() { delete(c.all, name) })
}

func (c *Children) change(err error, do func()) error {
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
	schedule.Signal(c.changed)
	return nil
}

const (
	deepestChild = 10
	mostChildren = 2000
)

// barred says why an application may not have a child of some name, or returns "".
func (a *App) barred(name string) string {
	line := append([]string{a.name}, a.Children.Ancestors(a.name)...)
	slices.Reverse(line)
	_, exists := a.Children.Get(name)
	switch other := a.Roster.Get(name); {
	case slices.Contains(line, name):
		return "it would be a cycle: " + strings.Join(append(line[slices.Index(line, name):], name), " renders ")
	case other != nil && other.Config().Parent == "":
		return fmt.Sprintf("its name clashes with the one at %s:%d; rename or remove one", other.Config().File, other.Config().Line)
	case len(line) > deepestChild:
		return fmt.Sprintf("it would be nested over %d deep; look for a cycle", deepestChild)
	case !exists && a.Roster.size() > mostChildren:
		return fmt.Sprintf("the node has over %d applications; look for a loop", mostChildren)
	}
	return ""
}

// standing is what a parent sees of a child.
type standing struct {
	// origin is that of the definition which it speaks of.
	origin  string
	sync    model.SyncStatus
	health  model.Health
	message string
	// size is how many objects it has, its children's included.
	size int
	// stuck is why it cannot be deleted.
	stuck string
}

// tellParent publishes the application's standing. The comparing gate must be held.
func (a *App) tellParent() {
	config := a.Config()
	if config.Parent == "" || a.recorded == nil {
		return
	}
	o := a.recorded.Outcome
	now := standing{origin: a.comparedFor, sync: o.Sync, health: o.Health, message: o.Error}
	for key, line := range a.inventory.owned {
		if !line.Hook {
			now.size += a.weight(key)
		}
	}
	if i := slices.IndexFunc(o.Conditions, func(c model.Condition) bool { return c.Type == model.DeletionError }); i >= 0 {
		now.stuck = o.Conditions[i].Message
	}
	behind := config.Spec.SyncPolicy.Automated.On() && !a.state.Pinned && (a.state.Head.ID != a.state.Taken.ID || !a.state.Complete)
	if (a.running != nil && a.running.Whole || behind && o.Error == "") && o.Health != model.Degraded {
		now.health, now.message = model.Progressing, "not yet synced"
	}
	if old := a.standing.Swap(&now); old == nil || *old != now {
		a.Roster.Wake(config.Parent)
	}
}

// weight is what an object counts for in a prune: a child counts with its objects.
func (a *App) weight(key model.ResourceKey) int {
	if child := a.Roster.Get(key.Name); isChild(key) && child != nil {
		if s := child.standing.Load(); s != nil {
			return 1 + s.size
		}
		owned, _ := a.Store.Inventory(context.Background(), key.Name, a.Target.Name())
		return 1 + len(owned)
	}
	return 1
}

// refreshChildren compares the descendants, deepest first, where no daemon does.
func (a *App) refreshChildren(ctx context.Context) {
	for _, child := range slices.Backward(a.Children.All()) {
		if other := a.Roster.Get(child.Name); other != nil && !other.served.Load() && slices.Contains(a.Children.Ancestors(child.Name), a.name) {
			// A failure shows in the child's standing.
			_, _ = other.Compare(ctx, schedule.Now(model.Recent), false)
		}
	}
}
