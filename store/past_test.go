package store

import (
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestAnApplicationThatHasStalledIsNotKnownAfterItsLastComparison(t *testing.T) {
	f := newFixture(t, "shop", "signage")
	for _, app := range []string{"shop", "signage"} {
		f.find(latest(app), model.Synced, "a")
		check.OK(t, f.SaveApp(app, model.AppChange{State: model.AppState{ClusterSchedule: "@every 1m"}}))
	}
	f.repeat(recent("signage"))
	lastPoll := model.TimeOf(f.wall)
	f.pass(time.Hour)
	f.repeat(recent("shop"))
	now := f.pass(time.Minute)
	db := f.Alive(now, func(_ string, observedAt, now model.Time) (bool, error) {
		return now.Sub(observedAt) > 3*time.Minute, nil
	})

	statuses := check.Must(db.StatusesAt(f.ctx, "", now-1))(t)
	check.Equal(t, "whether shop is in order", statuses[0].Good(), true)
	check.Equal(t, "signage", statuses[1].Error, "reckon had not compared it since "+lastPoll.String())
	check.Equal(t, "signage before", check.Must(db.StatusesAt(f.ctx, "signage", lastPoll))(t)[0].Good(), true)

	timelines := check.Must(db.Timelines(f.ctx, "", model.Period{Since: lastPoll, Until: now}))(t)
	check.Equal(t, "the time that shop was up", timelines[0].Uptime(now).Up, now.Sub(lastPoll))
	check.Equal(t, "the time that signage was not watched", timelines[1].Uptime(now).NotRunning, now.Sub(lastPoll))
}
