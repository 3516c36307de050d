package store

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// fixture is a store on a real file, with a clock that the test moves.
type fixture struct {
	check.T
	*Store
	ctx    context.Context //nolint:containedctx // The test's.
	path   string
	wall   time.Time
	steady time.Duration
}

var start = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func newFixture(t *testing.T, apps ...string) *fixture {
	t.Helper()
	f := &fixture{T: t, ctx: t.Context(), path: filepath.Join(t.TempDir(), FileName), wall: start}
	f.open()
	t.Cleanup(func() { _ = f.Close() })
	check.OK(t, f.SetManaged(apps))
	return f
}

func (f *fixture) open() {
	f.Store = check.Must(Open(f.ctx, f.path, func() (time.Time, time.Duration) { return f.wall, f.steady }))(f)
}

func (f *fixture) pass(d time.Duration) model.Time {
	f.wall = f.wall.Add(d)
	f.steady += d
	return model.TimeOf(f.wall)
}

func latest(app string) model.Check {
	return model.Check{App: app, Level: model.Latest, Reconciled: true}
}
func recent(app string) model.Check { return model.Check{App: app, Level: model.Recent} }

func resource(name string, sync model.SyncStatus) model.Resource {
	key := model.ResourceKey{Kind: "ConfigMap", Namespace: "shop", Name: name}
	return model.Resource{ResourceKey: key, Sync: sync, Health: model.Healthy}
}

// find records a new outcome a minute after the last comparison.
func (f *fixture) find(c model.Check, sync model.SyncStatus, revision string, resources ...model.Resource) {
	f.Helper()
	f.pass(time.Minute)
	check.OK(f, f.Record(model.Finding{
		Check:     c,
		Outcome:   model.Outcome{Target: "in-cluster", Sync: sync, Health: model.Healthy, Revision: revision},
		Resources: resources,
	}))
}

func (f *fixture) repeat(checks ...model.Check) {
	f.Helper()
	for _, c := range checks {
		f.pass(time.Minute)
		check.OK(f, f.Repeat(c))
	}
	check.OK(f, f.Flush())
}

func (f *fixture) lines(filter HistoryFilter) (lines []string) {
	f.Helper()
	for _, c := range check.Must(f.History(f.ctx, filter))(f) {
		lines = append(lines, fmt.Sprint(c.App, " ", c.Revision, " ", c.Sync, " x", c.Count))
	}
	return lines
}

func minute(n int) model.Time { return model.TimeOf(start.Add(time.Duration(n) * time.Minute)) }

func TestHistoryFoldsAndFilters(t *testing.T) {
	f := newFixture(t, "shop", "signs")
	f.find(latest("shop"), model.Synced, "a", resource("x", model.Synced))
	f.find(latest("signs"), model.Synced, "a")
	f.repeat(recent("shop"), recent("signs"), latest("shop"))
	f.find(recent("shop"), model.OutOfSync, "a", resource("x", model.OutOfSync))
	f.find(recent("shop"), model.OutOfSync, "a", resource("y", model.OutOfSync))
	tests := map[string]struct {
		filter HistoryFilter
		want   []string
	}{
		"folded":    {HistoryFilter{}, []string{"shop a OutOfSync x2", "shop a Synced x3", "signs a Synced x2"}},
		"limited":   {HistoryFilter{Limit: 1}, []string{"shop a OutOfSync x2"}},
		"each row":  {HistoryFilter{App: "signs", All: true}, []string{"signs a Synced x1", "signs a Synced x1"}},
		"by level":  {HistoryFilter{Level: model.Latest}, []string{"shop a Synced x2", "signs a Synced x1"}},
		"by status": {HistoryFilter{Sync: model.OutOfSync}, []string{"shop a OutOfSync x2"}},
		"by health": {HistoryFilter{Health: model.Degraded}, nil},
		"by time": {
			HistoryFilter{Since: minute(3), Until: minute(5)},
			[]string{"shop a Synced x2", "signs a Synced x1"},
		},
	}
	for name, tt := range tests {
		check.Equal(t, name, f.lines(tt.filter), tt.want)
	}
	status := check.Must(f.Statuses(f.ctx, "shop"))(t)[0]
	check.Equal(t, "resources", status.Resources, []model.Resource{resource("y", model.OutOfSync)})
	check.Equal(t, "times", []model.Time{status.ReconciledAt, status.ObservedAt}, []model.Time{minute(5), minute(7)})
}

func TestRule11OrderIsBySequenceNumber(t *testing.T) {
	f := newFixture(t, "shop")
	f.find(latest("shop"), model.Synced, "first")
	f.wall = f.wall.AddDate(10, 0, 0)
	f.find(latest("shop"), model.Synced, "second")
	f.wall = f.wall.AddDate(-40, 0, 0)
	f.find(latest("shop"), model.Synced, "third")
	want := []string{"shop third Synced x1", "shop second Synced x1", "shop first Synced x1"}
	check.Equal(t, "history", f.lines(HistoryFilter{}), want)
	check.Equal(t, "the revision now", check.Must(f.Statuses(f.ctx, ""))(t)[0].Revision, "third")
	check.Equal(t, "history by time", f.lines(HistoryFilter{Since: minute(0), Until: minute(9)}), want[2:])
}

func TestAnIntentOutlivesItsProcess(t *testing.T) {
	f := newFixture(t, "shop", "signs")
	owned := []model.InventoryEntry{{Key: resource("x", "").ResourceKey, Version: "v1"}}
	intent := model.AppChange{
		State:  model.AppState{AppliedRevision: model.Rendered{ID: "render"}},
		Target: "in-cluster",
		Own:    owned,
	}
	check.OK(t, f.BeginSync(&model.Sync{App: "shop", Trigger: model.Auto}, model.Commit{SHA: "a"}, intent))
	check.OK(t, f.Close())
	f.open()
	check.Equal(t, "the phase", check.Must(f.Syncs(f.ctx, SyncFilter{}))(t)[0].Phase, model.Interrupted)
	check.Equal(t, "the state", check.Must(f.LoadApp(f.ctx, "shop"))(t).State, intent.State)
	check.Equal(t, "the inventory", check.Must(f.Inventory(f.ctx, "shop", "in-cluster"))(t), owned)

	check.OK(t, f.SaveApp("signs", model.AppChange{Target: "in-cluster", Own: owned}))
	check.OK(t, f.SaveApp("shop", model.AppChange{Target: "in-cluster", Release: []model.ResourceKey{owned[0].Key}}))
	check.Equal(t, "the owner after a handover", check.Must(f.Owner(f.ctx, "in-cluster", owned[0].Key))(t), "signs")
}

func TestOneBadWriteTakesNoOtherWithIt(t *testing.T) {
	f := newFixture(t, "shop")
	f.find(latest("shop"), model.Synced, "a")
	check.OK(t, f.Repeat(recent("shop")))
	check.Fails(t, f.Record(model.Finding{Check: latest("nobody")}), "nobody")
	check.Equal(t, "history", f.lines(HistoryFilter{}), []string{"shop a Synced x2"})
}

// SQLite rolls a transaction back by itself on a full disk. Any statement after that would be committed on its own.
func TestAWriteStopsWhereSQLiteRollsItBack(t *testing.T) {
	f := newFixture(t)
	const trigger = `CREATE TRIGGER fail BEFORE INSERT ON appsets BEGIN SELECT RAISE(ROLLBACK, 'no room'); END`
	check.OK(t, f.writer.maintain(trigger))
	check.Fails(t, f.SaveSet("sites", model.SetState{}, []model.Notice{{Type: model.SetChanged}}), "no room")
	check.Equal(t, "the events", check.Must(f.Notices(f.ctx, model.Period{}, 0))(t), nil)
}

func TestWhatIsNotThisReleasesDatabaseIsLeftUntouched(t *testing.T) {
	tests := map[string]struct{ statement, want string }{
		"a newer release's": {`PRAGMA user_version = 9999`, "newer release"},
		"another program's": {`PRAGMA application_id = 7`, "not a reckon database"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			check.OK(t, f.writer.commit(func(t *tx) error { return t.exec(tt.statement) }))
			check.OK(t, f.Close())
			before := check.Must(os.ReadFile(f.path))(t)
			_, err := Open(f.ctx, f.path, SystemClock())
			check.Fails(t, err, tt.want, "left untouched")
			_, err = OpenReader(f.ctx, f.path)
			check.Fails(t, err, tt.want)
			after := check.Must(os.ReadFile(f.path))(t)
			check.Equal(t, "whether the file is as it was", bytes.Equal(after, before), true)
		})
	}
}

func TestAnInventoryVersionMovesOnlyForThoseWhoseObjectsChange(t *testing.T) {
	f := newFixture(t, "shop", "signs")
	own := func(app, name string) (moved []string) {
		before := map[string]int64{"shop": f.InventoryVersionOf("shop"), "signs": f.InventoryVersionOf("signs")}
		entry := model.InventoryEntry{Key: resource(name, model.Synced).ResourceKey, UID: app}
		check.OK(t, f.SaveApp(app, model.AppChange{Target: "in-cluster", Own: []model.InventoryEntry{entry}}))
		for _, app := range []string{"shop", "signs"} {
			if f.InventoryVersionOf(app) != before[app] {
				moved = append(moved, app)
			}
		}
		return moved
	}

	check.Equal(t, "after a new object", own("shop", "x"), []string{"shop"})
	check.Equal(t, "after a write of its own object", own("shop", "x"), []string{"shop"})
	check.Equal(t, "after a hand-over", own("signs", "x"), []string{"shop", "signs"})
	check.Equal(t, "what is left to shop", len(check.Must(f.Inventory(f.ctx, "shop", "in-cluster"))(t)), 0)
}
