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

// Barred says why a parent may not have a child with some id, or returns "".
func (t Tree) Barred(parent, id string) string {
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
func (t Tree) Weight(ctx context.Context, id string) (int, error) { return t.weight(ctx, id, 0) }

func (t Tree) weight(ctx context.Context, id string, depth int) (int, error) {
	if depth > deepestChild {
		return 1, nil
	}
	objects, below, err := t.contents(ctx, id)
	if err != nil {
		return 0, fmt.Errorf("count the objects of %s: %w", id, err)
	}
	total := 1 + objects
	for _, child := range below {
		weight, err := t.weight(ctx, child, depth+1)
		if err != nil {
			return 0, err
		}
		total += weight
	}
	return total, nil
}

// contents counts a child's ordinary objects, and lists its own children.
func (t Tree) contents(ctx context.Context, id string) (objects int, children []string, err error) {
	if strings.HasPrefix(id, api.SetPrefix) {
		return 0, IDs(t.Store.Of(id)), nil
	}
	member, _ := t.Board.Member(id)
	inventory, err := t.Inventories.Inventory(ctx, id, member.Target)
	for _, entry := range inventory {
		switch {
		case entry.Hook:
		case entry.Key.IsChild():
			children = append(children, api.ChildID(entry.Key, ""))
		default:
			objects++
		}
	}
	return objects, children, err
}
