package store

import (
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

func TestOldComparisonsFoldAndOlderChangesGo(t *testing.T) {
	f := newFixture(t, "shop")
	for _, revision := range []string{"a", "b", "c"} {
		f.find(latest("shop"), model.Synced, revision)
		f.repeat(recent("shop"), recent("shop"))
		f.pass(day)
	}
	f.repeat(recent("shop"))
	check.OK(t, f.ApplyRetention(f.ctx, Retention{Detail: time.Hour, Keep: 3*day - time.Hour, MaxSize: 1 << 30}))
	rows := f.lines(HistoryFilter{All: true})
	check.Equal(t, "rows", rows, []string{"shop c Synced x1", "shop c Synced x3", "shop b Synced x3"})
	check.Contains(t, check.Must(f.StatusesAt(f.ctx, "shop", minute(2)))(t)[0].Error, "retention has dropped")
}

func TestRule11AJumpOfTheClockExpiresNothing(t *testing.T) {
	f := newFixture(t, "shop")
	f.find(latest("shop"), model.Synced, "a")
	f.repeat(recent("shop"))
	f.wall = f.wall.Add(20 * year)
	f.find(latest("shop"), model.Synced, "b")
	check.OK(t, f.Close())
	f.wall = f.wall.Add(20 * year)
	f.open()
	check.OK(t, f.ApplyRetention(f.ctx, Retention{Detail: 7 * day, Keep: 400 * day, MaxSize: 1 << 30}))
	rows := f.lines(HistoryFilter{All: true})
	check.Equal(t, "rows", rows, []string{"shop b Synced x1", "shop a Synced x1", "shop a Synced x1"})
}

func TestAnOutcomeOutlastsItsFirstRunAcrossAJumpOfTheClock(t *testing.T) {
	f := newFixture(t, "shop")
	f.find(latest("shop"), model.Synced, "a")
	f.pass(day)
	f.wall = f.wall.Add(year)
	f.repeat(recent("shop"))
	check.OK(t, f.ApplyRetention(f.ctx, Retention{Keep: time.Hour, MaxSize: 1 << 30}))
	check.Equal(t, "rows", f.lines(HistoryFilter{All: true}), []string{"shop a Synced x1"})
	check.Equal(t, "faults", check.Must(f.Check(f.ctx))(t), nil)
}

func TestTheCapFoldsFirstDropsLastAndSparesTheInventory(t *testing.T) {
	f := newFixture(t)
	node := generate(f, 4, 3*day, 3*day)
	tidy := func(maxSize int64) (rows, syncs int) {
		check.OK(t, f.ApplyRetention(f.ctx, Retention{Detail: year, Keep: year, MaxSize: maxSize}))
		// The log is cut back as it starts again.
		f.repeat(recent(node.apps[0].name))
		if size := DiskUse(f.path); size > maxSize {
			t.Fatalf("%d bytes, with a cap of %d", size, maxSize)
		}
		check.Equal(t, "faults", check.Must(f.Check(f.ctx))(t), nil)
		inventory := check.Must(f.Inventory(f.ctx, node.apps[0].name, "in-cluster"))(t)
		check.Equal(t, "the inventory", len(inventory), objectsPerApp)
		return len(f.lines(HistoryFilter{All: true})), len(check.Must(f.Syncs(f.ctx, SyncFilter{}))(t))
	}
	state := check.Must(f.LoadApp(f.ctx, node.apps[0].name))(t)
	rows, syncs := tidy(1 << 30)
	fewerRows, sameSyncs := tidy(850 << 10)
	_, fewerSyncs := tidy(500 << 10)
	if fewerRows >= rows || sameSyncs != syncs || fewerSyncs >= syncs || fewerSyncs == 0 {
		const format = "rows went from %d to %d, and syncs from %d to %d and %d"
		t.Fatalf(format, rows, fewerRows, syncs, sameSyncs, fewerSyncs)
	}
	check.Equal(t, "the newest sync", check.Must(f.Syncs(f.ctx, SyncFilter{Limit: 1}))(t)[0].ID, int64(syncs))
	check.Equal(t, "the state", check.Must(f.LoadApp(f.ctx, node.apps[0].name))(t), state)
	check.Fails(t, f.ApplyRetention(f.ctx, Retention{Detail: year, Keep: year, MaxSize: 256 << 10}), "history.maxSize")
}

func TestCheckFindsAMissingRow(t *testing.T) {
	f := newFixture(t, "shop")
	f.find(latest("shop"), model.Synced, "a", resource("x", model.Synced))
	check.OK(t, f.writer.commit(func(t *tx) error { return t.exec(`DELETE FROM resources`) }))
	check.Equal(t, "faults", check.Must(f.Check(f.ctx))(t), []string{"states without their object: 1"})
}
