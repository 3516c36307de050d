package diagnose

import (
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

var (
	start = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	till  = Subject{Ref: cluster.Ref{Key: model.ResourceKey{Kind: "Deployment", Name: "till"}}}
)

// crash is a report on a container that has crashed so many times, and may be running again.
func crash(subject Subject, restarts int32, running bool) Report {
	s := Symptom{Restarts: restarts, Running: running}
	s.ResourceKey, s.Hook = subject.Key, subject.Hook
	s.Fingerprint, s.Reason, s.Pod = "crash", model.ReasonCrashLoop, "pod"
	return Report{Subject: subject, Symptoms: []Symptom{s}}
}

func TestAMonthOfCrashesIsOneCauseWithFewLogs(t *testing.T) {
	var tracker Tracker
	ids, logs, restarts := map[string]bool{}, 0, int32(0)
	for now := start; now.Before(start.AddDate(0, 1, 0)); now = now.Add(5 * time.Minute) {
		restarts++
		report := crash(till, restarts, false)
		if known, isKnown := tracker.Known(now)["crash"]; !isKnown || known.wantsLog(report.Symptoms[0].run()) {
			report.Symptoms[0].Log = new("bye")
		}
		logs += len(tracker.Update(report, now))
		tracker.Update(crash(till, restarts, true), now.Add(time.Second))
		check.Equal(t, "whether it is crashing while it runs", tracker.IsCrashing(till.Key), true)
		ids[tracker.Causes()[0].ID] = true
	}
	check.Equal(t, "the causes", len(ids), 1)
	check.Equal(t, "the logs", logs, int(restarts)/2)
	check.Equal(t, "when it began", tracker.Causes()[0].FirstSeenAt, model.TimeOf(start))
}

func TestACrashIsOverOnceItsContainerHasStayedUp(t *testing.T) {
	var tracker Tracker
	tracker.Update(crash(till, 1, true), start)
	check.Equal(t, "a crash from long ago", tracker.Causes(), nil)

	tracker.Update(crash(till, 1, false), start)
	first := tracker.Causes()[0].ID
	tracker.Update(crash(till, 2, true), start)
	check.Equal(t, "the time that is left", tracker.SteadyIn(start), SteadyAfter)
	tracker.Update(crash(till, 3, true), start.Add(SteadyAfter))
	check.Equal(t, "after a crash between two looks", tracker.IsCrashing(till.Key), true)
	tracker.Update(crash(till, 3, true), start.Add(2*SteadyAfter))
	check.Equal(t, "once it has stayed up", tracker.Causes(), nil)
	tracker.Update(crash(till, 3, true), start.Add(3*SteadyAfter))
	check.Equal(t, "and later on", tracker.Causes(), nil)

	tracker.Update(crash(till, 3, false), start.Add(10*time.Minute))
	check.Equal(t, "the cause of a crash soon after", tracker.Causes()[0].ID, first)
	tracker.End(start.Add(11*time.Minute), func(model.Cause) bool { return true })
	tracker.Update(crash(till, 4, false), start.Add(24*time.Hour))
	check.Equal(t, "whether one a day later is the same", tracker.Causes()[0].ID == first, false)
}

func TestACauseOutlastsARestartAndAFailedRead(t *testing.T) {
	var before Tracker
	before.Update(crash(till, 1, false), start)
	tracker := NewTracker(before.Causes())

	unexamined := Symptom{Cause: model.Cause{Reason: model.ReasonUnexamined}}
	tracker.Update(Report{Subject: till, Failed: true, Symptoms: []Symptom{unexamined}}, start.Add(time.Hour))
	tracker.Update(crash(till, 9, false), start.Add(2*time.Hour))
	check.Equal(t, "the causes", tracker.Causes(), before.Causes())
}

func TestAFailedJobKeepsTheCauseOfItsDeletedPods(t *testing.T) {
	var tracker Tracker
	hook := Subject{Ref: cluster.Ref{Key: model.ResourceKey{Kind: "Job", Name: "migrate-1"}}, Hook: true}
	hook.GenerateName = "migrate-"
	tracker.Update(crash(hook, 1, false), start)

	hook.Degraded = new("failed")
	failed := Symptom{Cause: model.Cause{Reason: string(model.Degraded), Fingerprint: "failed"}}
	tracker.Update(Report{Subject: hook, Symptoms: []Symptom{failed}}, start)
	check.Equal(t, "the reason", tracker.Causes()[0].Reason, model.ReasonCrashLoop)

	hook.Key.Name = "migrate-2"
	tracker.EndOf(hook, start)
	check.Equal(t, "after a run that succeeds", tracker.Causes(), nil)
}

func TestACrashIsSeenThoughItsContainerHasJustStartedAgain(t *testing.T) {
	var tracker Tracker
	report := crash(till, 1, true)
	report.Symptoms[0].JustStarted = true
	tracker.Update(report, start)
	check.Equal(t, "whether it is crashing", tracker.IsCrashing(till.Key), true)
	tracker.Update(crash(till, 1, true), start.Add(SteadyAfter))
	check.Equal(t, "once it has stayed up", tracker.Causes(), nil)
}

func TestACrashEndsThoughItsPodsCannotBeRead(t *testing.T) {
	var tracker Tracker
	tracker.Update(crash(till, 1, false), start)
	failed := Report{Subject: till, Failed: true}
	tracker.Update(failed, start.Add(time.Hour))
	check.Equal(t, "while the workload is down", tracker.IsCrashing(till.Key), true)

	failed.Subject.ReadsHealthy = true
	tracker.Update(failed, start.Add(2*time.Hour))
	tracker.Update(failed, start.Add(2*time.Hour+SteadyAfter))
	check.Equal(t, "once it has stayed up", tracker.Causes(), nil)
}
