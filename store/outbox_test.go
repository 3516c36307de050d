package store

import (
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestEachReceiverGetsItsChangesInOrder(t *testing.T) {
	f := newFixture(t, "shop")
	previous := []*model.Summary{nil, {Sync: model.Synced}}
	for i, sync := range []model.SyncStatus{model.Synced, model.OutOfSync} {
		check.OK(t, f.Record(model.Finding{
			Check:     latest("shop"),
			Outcome:   model.Outcome{Sync: sync, Health: model.Healthy},
			Previous:  previous[i],
			Receivers: []string{"a", "b"},
		}))
	}
	changes := check.Must(f.Outbox(f.ctx, "a", 10))(t)
	check.Equal(t, "the states before", []*model.Summary{changes[0].Previous, changes[1].Previous}, previous)
	check.Equal(t, "the last state", changes[1].Sync, model.OutOfSync)

	check.OK(t, f.Sent(changes[0].ID))
	check.OK(t, f.KeepReceivers([]string{"a"}))
	check.Equal(t, "what is left", check.Must(f.Outbox(f.ctx, "a", 10))(t), changes[1:])
	check.Equal(t, "the length of the queue", check.Must(f.Gauges(f.ctx))(t).Queued, 1)
}
