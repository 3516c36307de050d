package store

import (
	"errors"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestCleanupsFollowMovesAndTargets(t *testing.T) {
	f := newFixture(t, "shop")
	key := resource("x", "").ResourceKey
	check.OK(t, f.SetClusterUID("east", "first"))
	check.OK(t, f.SaveApp("shop", model.AppChange{Target: "east", Own: []model.InventoryEntry{{Key: key}}}))
	pending := func() []model.Cleanup { return check.Must(f.Cleanups(f.ctx, "shop"))(t) }
	move := func(from, to string) {
		m := model.Move{Placement: model.Placement{App: "shop", Target: to}, Cleanup: model.Cleanup{Target: from}}
		check.OK(t, f.Move([]model.Move{m}, nil))
	}

	move("east", "west")
	check.Equal(t, "after leaving objects behind", pending(), []model.Cleanup{{Target: "east"}})
	move("west", "east")
	check.Equal(t, "after coming back from where it had none", pending(), nil)
	move("east", "west")
	check.OK(t, f.RemoveTarget("east", model.Notice{Type: model.TargetMoved}))
	check.Equal(t, "after the target is removed", pending(), nil)

	for _, tt := range []struct{ cluster, wantOwner string }{{cluster: "first", wantOwner: "shop"}, {cluster: "new"}} {
		check.OK(t, f.SetClusterUID("east", tt.cluster))
		check.Equal(t, "the owner in "+tt.cluster, check.Must(f.Owner(f.ctx, "east", key))(t), tt.wantOwner)
	}
}

func TestSetsAndCanariesKeepTheirStateWhileUnmanaged(t *testing.T) {
	f := newFixture(t)
	key := model.CanaryKey{Name: "till", Namespace: "shop", Target: "east"}
	check.OK(t, f.SaveSet("sites", model.SetState{Reconciles: 3}, nil))
	check.OK(t, f.SaveCanary(key, "shop", model.CanaryState{Run: 2}, []model.CanaryStep{{Run: 1}, {Run: 2}}))
	check.OK(t, errors.Join(f.SetManagedSets(nil), f.SetManagedCanaries(nil)))

	listed := check.Must(f.Gauges(f.ctx))(t)
	check.Equal(t, "sets and canaries listed", len(listed.Sets)+len(listed.Canaries), 0)
	check.Equal(t, "the set's passes", check.Must(f.LoadSet(f.ctx, "sites"))(t).Reconciles, 3)
	check.Equal(t, "the canary's run", check.Must(f.LoadCanary(f.ctx, key))(t).Run, 2)
	check.Equal(t, "its steps", len(check.Must(f.CanarySteps(f.ctx, key, 2))(t)), 1)
}
