package children

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func open(t *testing.T, dir string) *Store {
	key := check.Must(secrets.LoadKey(filepath.Join(dir, "key")))(t)
	return check.Must(Open(filepath.Join(dir, "children"), key, func() {}))(t)
}

// child returns one that takes its objects with it when it is pruned.
func child(id, parent string) Child {
	definition := fmt.Appendf(nil, `{"metadata":{"finalizers":[%q],"name":%q}}`, argocd.CascadeFinalizer, id)
	return Child{ID: id, Object: definition, Lineage: api.Lineage{Parent: parent}}
}

func TestChildrenOutliveARestartAndADamagedOneIsLeftOut(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	for _, c := range []Child{child("a-grandchild", "shop"), child("shop", "root"), child("till", "root")} {
		check.OK(t, s.Put(c))
	}
	check.OK(t, os.WriteFile(filepath.Join(dir, "children", "till"), []byte("cut short"), 0o600))

	s = open(t, dir)
	check.Equal(t, "children, each after its parent", IDs(s.All()), []string{"shop", "a-grandchild"})
	check.Equal(t, "the damaged file", s.Damaged()[0].File, "till")
}

func TestAPrunedChildStaysUntilItsRemovalEnds(t *testing.T) {
	s := open(t, t.TempDir())
	for _, c := range []Child{child("goes", "root"), child("returns", "root"), {ID: "bare", Object: []byte("{}")}} {
		check.OK(t, s.Put(c))
		check.OK(t, s.Prune(c.ID, api.Removal{}))
	}
	check.Equal(t, "children with a finalizer", IDs(s.All()), []string{"goes", "returns"})

	check.OK(t, s.Put(child("returns", "root")))
	check.OK(t, s.EndRemoval("goes"))
	check.OK(t, s.EndRemoval("returns"))
	check.Equal(t, "children after the removals", IDs(s.All()), []string{"returns"})
}

// inventories gives every application so many objects, or an error.
type inventories struct {
	objects int
	err     error
}

func (i inventories) Inventory(context.Context, string, string) ([]model.InventoryEntry, error) {
	entries := make([]model.InventoryEntry, i.objects)
	for n := range entries {
		entries[n].Key.Name = fmt.Sprint("object-", n)
	}
	return entries, i.err
}

func newTree(t *testing.T) Tree {
	tree := Tree{Store: open(t, t.TempDir()), Board: NewBoard()}
	tree.Board.Join("root", Member{DefinedAt: "root.yaml:1", Target: "home"})
	tree.Board.Join("other", Member{DefinedAt: "other.yaml:3", Target: "home"})
	tree.Board.Join("shop", Member{Parent: "root", Target: "home"})
	check.OK(t, tree.Store.Put(child("shop", "root")))
	return tree
}

func TestWhichChildrenAreBarred(t *testing.T) {
	tree := newTree(t)
	check.Equal(t, "a new name", tree.WhyRefused("shop", "till"), "")
	check.Equal(t, "a child that it has", tree.WhyRefused("root", "shop"), "")
	check.Contains(t, tree.WhyRefused("shop", "root"), "cycle: root renders shop renders root")
	check.Contains(t, tree.WhyRefused("shop", "other"), "clashes with the one at other.yaml:3")
}

func TestAChildWeighsWithItsObjectsOrNotAtAll(t *testing.T) {
	tree := newTree(t)
	tree.Inventories = inventories{objects: 7}
	check.Equal(t, "weight", check.Must(tree.Weight(t.Context(), "shop"))(t), 8)

	tree.Inventories = inventories{err: errors.New("the database is away")}
	_, err := tree.Weight(t.Context(), "shop")
	check.Fails(t, err, "the database is away")
}

func TestWhenASyncMayStillWriteACanarysWorkload(t *testing.T) {
	keyOf := func(kind string) []model.ResourceKey { return []model.ResourceKey{{Kind: kind}} }
	canary, web, job := keyOf("Canary"), keyOf("Deployment"), keyOf("Job")
	tests := map[string]struct {
		progress *SyncProgress
		want     bool
	}{
		"no sync runs":                        {nil, false},
		"it has yet to write the workload":    {&SyncProgress{Unwritten: web}, true},
		"it has only other objects left":      {&SyncProgress{Unwritten: job}, false},
		"it waits for the canary before that": {&SyncProgress{Unwritten: web, Awaited: canary}, false},
	}
	for name, tt := range tests {
		board := NewBoard()
		board.SetProgress("shop", 1, tt.progress)
		check.Equal(t, name, board.Parent("shop").MayStillWrite(canary[0], web), tt.want)
	}
}
