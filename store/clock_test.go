package store

import (
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestATimeInWhichTheDaemonWasFrozenStaysAGap(t *testing.T) {
	f := newFixture(t, "shop")
	f.Pulse()
	f.find(latest("shop"), model.Synced, "a")
	var watched model.Time
	for range 10 {
		watched = f.pass(PulseInterval)
		f.Pulse()
	}
	check.OK(t, f.Repeat(latest("shop")))

	frozen := f.pass(2 * time.Minute)
	f.pass(2 * time.Minute)
	f.Pulse()
	check.OK(t, f.Repeat(latest("shop")))
	check.OK(t, f.Flush())

	check.Equal(t, "between two polls", f.statusOfShop(watched.Add(-time.Minute)).Sync, model.Synced)
	check.Equal(t, "while frozen", f.statusOfShop(frozen).Sync, model.SyncUnknown)
	check.Equal(t, "afterwards", f.statusOfShop(model.TimeOf(f.wall)).Sync, model.Synced)
}
