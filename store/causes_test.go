package store

import (
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

var crash = model.Cause{
	ID: "crash", ResourceKey: resource("till", model.Synced).ResourceKey,
	Reason: model.ReasonCrashLoop, Message: "it exited", ExitCode: new(3), FirstSeenAt: minute(2),
}

// see records a comparison in which the till has some health, and returns its time.
func (f *fixture) see(revision string, health model.Health, change func(*model.Finding)) model.Time {
	f.Helper()
	till := resource("till", model.Synced)
	till.Health = health
	finding := model.Finding{
		Check: latest("shop"), Resources: []model.Resource{till}, Images: []string{"till:" + revision},
		Outcome: model.Outcome{Sync: model.Synced, Health: health, Revision: revision},
	}
	if change != nil {
		change(&finding)
	}
	at := f.pass(time.Minute)
	check.OK(f, f.Record(finding))
	return at
}

func crashing(f *model.Finding) { f.Causes = []model.Cause{crash} }

func (f *fixture) statusOfShop(at model.Time) model.Status {
	f.Helper()
	return check.Must(f.StatusesAt(f.ctx, "shop", at))(f)[0]
}

func TestACauseIsShownForTheTimeThatItHeld(t *testing.T) {
	f := newFixture(t, "shop")
	unobserved := func(finding *model.Finding) { finding.Outcome.Unobserved, finding.Resources = true, nil }
	want := map[model.Time][]model.Cause{
		f.see("1", model.Healthy, nil):              nil,
		f.see("2", model.Progressing, crashing):     {crash},
		f.see("2", model.HealthUnknown, unobserved): nil,
		f.see("2", model.Progressing, crashing):     {crash},
		f.see("2", model.Healthy, nil):              nil,
		f.see("2", model.Degraded, crashing):        {crash},
		f.see("3", model.Progressing, nil):          nil,
	}
	for at, causes := range want {
		check.Equal(t, at.String(), f.statusOfShop(at).Causes, causes)
	}
	check.Equal(t, "the images", f.statusOfShop(minute(2)).Images, []string{"till:2"})
	rows := check.Must(f.Query(f.ctx, `SELECT reason, exit_code, ended_at FROM causes`))(t).Rows
	check.Equal(t, "the view", rows, [][]any{{"CrashLoopBackOff", int64(3), minute(7).String()}})

	f.pass(100 * time.Hour)
	f.see("4", model.Healthy, nil)
	check.OK(t, f.ApplyRetention(f.ctx, Retention{Detail: time.Hour, Keep: 10 * time.Hour, MaxSize: 1 << 30}))
	check.Equal(t, "whether it outlasts the retention", check.Must(f.HasCause(f.ctx, crash.ID))(t), false)
}

func (f *fixture) syncTo(revision string) {
	f.Helper()
	sync := model.Sync{App: "shop", Trigger: model.Auto, Revision: revision}
	check.OK(f, f.BeginSync(&sync, model.Commit{SHA: revision}, model.AppChange{}))
	sync.Phase = model.Succeeded
	check.OK(f, f.FinishSync(&sync, true, model.AppChange{}))
}

func TestTheLastHealthyRevisionIsOneThatRan(t *testing.T) {
	f := newFixture(t, "shop")
	lastHealthy := func(at model.Time) *model.LastHealthy { return f.statusOfShop(at).LastHealthy }
	check.Equal(t, "at first", lastHealthy(f.see("1", model.Progressing, nil)), nil)

	f.syncTo("1")
	f.see("1", model.Healthy, nil)
	before := f.see("2", model.Healthy, func(finding *model.Finding) { finding.Outcome.Sync = model.OutOfSync })
	want := &model.LastHealthy{Revision: "1", At: before}
	check.Equal(t, "while another waits", lastHealthy(before), want)

	f.syncTo("2")
	f.see("2", model.Healthy, nil)
	revoked := f.see("2", model.Progressing, func(finding *model.Finding) { finding.HealthRevoked = true })
	check.Equal(t, "after health that did not last", lastHealthy(revoked), want)
	check.Equal(t, "since when it is unwell", check.Must(f.Explain(f.ctx, "shop", 0))(t).Since, before)

	repaired := f.see("2", model.Healthy, func(finding *model.Finding) {
		finding.Outcome.Sync, finding.NoRevisionRuns = model.OutOfSync, true
	})
	check.Equal(t, "after a repair by hand", lastHealthy(repaired), want)
}
