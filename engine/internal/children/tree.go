package children

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	deepestChild = 10
	mostChildren = 2000
)

// Inventories says which objects an application owns.
type Inventories interface {
	Inventory(ctx context.Context, app, target string) ([]model.InventoryEntry, error)
}

// Tree is the definitions and the statuses together, for the questions that need both.
type Tree struct {
	Store       *Store
	Board       *Board
	Inventories Inventories
}

// WhyRefused says why a parent may not have a child with some id, or returns "".
func (t Tree) WhyRefused(parent, id string) string {
	line := append([]string{parent}, t.Store.Ancestors(parent)...)
	slices.Reverse(line)
	_, exists := t.Store.Get(id)
	other, managed := t.Board.Member(id)
	inConfig := managed && other.Parent == ""

	switch {
	case slices.Contains(line, id):
		return "it would be a cycle: " + strings.Join(append(line[slices.Index(line, id):], id), " renders ")
	case inConfig && strings.HasPrefix(id, api.SetPrefix):
		return "its name clashes with a set in conf.d; rename or remove one"
	case inConfig:
		return fmt.Sprintf("its name clashes with the one at %s; rename or remove one", other.DefinedAt)
	case len(line) > deepestChild:
		return fmt.Sprintf("it would be nested over %d deep; look for a cycle", deepestChild)
	case !exists && t.Board.size() > mostChildren:
		return fmt.Sprintf("the node has over %d applications; look for a loop", mostChildren)
	}
	return ""
}

func (b *Board) size() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.members)
}

// Weight is what a child counts for in a prune: itself, and all objects below it.
// After an error nothing is known of how large a prune would be.
func (t Tree) Weight(ctx context.Context, id string) (int, error) {
	contents, err := t.Contents(ctx, id)
	return contents.Weight(), err
}

// Contents holds the weight of each of a child's own objects.
type Contents map[model.ResourceKey]int

// Weight is that of the child which has the contents.
func (c Contents) Weight() int {
	total := 1
	for _, weight := range c {
		total += weight
	}
	return total
}

// Contents weighs the objects of a child.
func (t Tree) Contents(ctx context.Context, id string) (Contents, error) {
	return t.contents(ctx, id, 0)
}

func (t Tree) contents(ctx context.Context, id string, depth int) (Contents, error) {
	if depth > deepestChild {
		return nil, nil
	}
	keys, err := t.objectsOf(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("count the objects of %s: %w", id, err)
	}
	contents := Contents{}
	for _, key := range keys {
		var below Contents
		if key.IsChild() {
			if below, err = t.contents(ctx, api.ChildID(key, ""), depth+1); err != nil {
				return nil, err
			}
		}
		contents[key] = below.Weight()
	}
	return contents, nil
}

// objectsOf lists the objects of an application but for its hooks, or the applications of a set.
func (t Tree) objectsOf(ctx context.Context, id string) (keys []model.ResourceKey, err error) {
	if strings.HasPrefix(id, api.SetPrefix) {
		for _, name := range IDs(t.Store.Of(id)) {
			keys = append(keys, model.ResourceKey{Group: "argoproj.io", Kind: "Application", Name: name})
		}
		return keys, nil
	}
	member, _ := t.Board.Member(id)
	inventory, err := t.Inventories.Inventory(ctx, id, member.Target)
	for _, entry := range inventory {
		if !entry.Hook {
			keys = append(keys, entry.Key)
		}
	}
	return keys, err
}
