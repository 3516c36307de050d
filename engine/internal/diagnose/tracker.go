package diagnose

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

const (
	// SteadyAfter is how long a container must stay up for its crashes to count as over.
	// One with no readiness probe is ready for the moment that it runs, so its workload reads Healthy between crashes.
	SteadyAfter = 30 * time.Second
	// repeatWithin is how soon after its end a cause must come back to be the same one. It is longer than
	// the kubelet's longest back-off, and than the time after which that starts afresh.
	repeatWithin = 30 * time.Minute
	// A log is read again after another crash, but not more often than logInterval.
	// One that could not be read is tried again after logRetry.
	logInterval = 10 * time.Minute
	logRetry    = time.Minute
)

// Tracker folds the reports on one application into its causes. The zero value has none.
type Tracker struct {
	// records holds the open causes, and those that have ended lately.
	records []*record
}

type record struct {
	model.Cause
	// subject is the same for every run of a hook.
	subject model.ResourceKey
	// endedAt is zero while the cause is open.
	endedAt time.Time
	// restarts is its container's count when it was last seen, and runningSince is set while that runs again.
	restarts     int32
	runningSince time.Time
	// log is when its log was last read, or tried.
	log struct {
		at     time.Time
		run    containerRun
		failed bool
	}
}

func (r *record) isOpen() bool { return r.endedAt.IsZero() }

// NewTracker goes on from the causes that were open when reckon stopped.
func NewTracker(open []model.Cause) Tracker {
	var t Tracker
	for _, cause := range open {
		t.records = append(t.records, &record{Cause: cause, subject: cause.ResourceKey})
	}
	return t
}

// Known holds the causes that a tracker has, by fingerprint.
type Known map[string]knownCause

type knownCause struct {
	// A log is due at once, or once the container's run is no longer the one whose log was last read.
	logDue, logDueAfterRestart bool
	run                        containerRun
}

func (k knownCause) wantsLog(run containerRun) bool {
	return k.logDue || k.logDueAfterRestart && run != k.run
}

// Known returns a copy of what an Examiner needs to know.
func (t *Tracker) Known(now time.Time) Known {
	known := Known{}
	for _, r := range t.records {
		// One that is about to be forgotten would come back as a new cause, and that needs a log of its own.
		if !r.isOpen() && now.Sub(r.endedAt) > repeatWithin-time.Minute {
			continue
		}
		age := now.Sub(r.log.at)
		known[r.Fingerprint] = knownCause{
			logDue:             r.log.at.IsZero() || r.log.failed && age >= logRetry,
			logDueAfterRestart: age >= logInterval,
			run:                r.log.run,
		}
	}
	return known
}

// Causes lists the open causes, oldest first.
func (t *Tracker) Causes() (causes []model.Cause) {
	for _, r := range t.records {
		if r.isOpen() {
			causes = append(causes, r.Cause)
		}
	}
	return causes
}

// IsCrashing reports whether one of an object's containers has crashed, and has not stayed up since.
func (t *Tracker) IsCrashing(key model.ResourceKey) bool {
	return slices.ContainsFunc(t.records, func(r *record) bool { return r.isOpen() && r.IsCrash() && r.subject == key })
}

// SteadyIn is the time until a container that runs again counts as steady, or zero if there is none.
func (t *Tracker) SteadyIn(now time.Time) (soonest time.Duration) {
	for _, r := range t.records {
		if !r.isOpen() || r.runningSince.IsZero() {
			continue
		}
		if left := max(SteadyAfter-now.Sub(r.runningSince), time.Second); soonest == 0 || left < soonest {
			soonest = left
		}
	}
	return soonest
}

// End ends the open causes that no longer hold.
func (t *Tracker) End(now time.Time, isOver func(model.Cause) bool) {
	for _, r := range t.records {
		if r.isOpen() && isOver(r.Cause) {
			r.endedAt = now
		}
	}
}

// Log is one that has just been read.
type Log struct{ CauseID, Text string }

// Update takes in a report, and returns the logs that are to be kept.
func (t *Tracker) Update(report Report, now time.Time) (logs []Log) {
	isOfSubject := func(r *record) bool { return r.isOpen() && r.subject == report.Subject.name() }
	if report.isInconclusive() && slices.ContainsFunc(t.records, isOfSubject) {
		for _, r := range t.records {
			if isOfSubject(r) && r.IsCrash() {
				r.followWorkload(report.Subject.ReadsHealthy, now)
			}
		}
		return nil
	}

	t.records = slices.DeleteFunc(t.records, func(r *record) bool {
		return !r.isOpen() && now.Sub(r.endedAt) > repeatWithin
	})
	seen := map[*record]bool{}
	for _, s := range report.Symptoms {
		r := t.recordFor(s, now)
		if r == nil {
			continue
		}
		seen[r] = true
		r.subject, r.endedAt = report.Subject.name(), time.Time{}
		if s.Log == nil {
			continue
		}
		// A note of a failure must not take the place of a log.
		if !s.LogFailed || r.log.at.IsZero() && r.FirstSeenAt == model.TimeOf(now) {
			logs = append(logs, Log{CauseID: r.ID, Text: *s.Log})
		}
		r.log.at, r.log.run, r.log.failed = now, s.run(), s.LogFailed
	}

	for _, r := range t.records {
		if isOfSubject(r) && !seen[r] {
			r.endedAt = now
		}
	}
	return logs
}

// isInconclusive reports whether a report is to leave alone what is known of a trouble. That is so after a read
// that has failed, and for a hook or a failed Job whose pods have been deleted.
func (r Report) isInconclusive() bool {
	hasPods := slices.ContainsFunc(r.Symptoms, func(s Symptom) bool { return s.Pod != "" })
	isFailedJob := r.Subject.Degraded != nil && r.Subject.Key.Kind == "Job"
	return r.Failed || r.Subject.Hook && len(r.Symptoms) == 0 || isFailedJob && !hasPods
}

// followWorkload goes by the workload's health while its pods cannot be read, so that a crash can still end.
func (r *record) followWorkload(readsHealthy bool, now time.Time) {
	switch {
	case !readsHealthy:
		r.runningSince = time.Time{}
	case r.runningSince.IsZero():
		r.runningSince = now
	case now.Sub(r.runningSince) >= SteadyAfter:
		r.endedAt = now
	}
}

// recordFor returns the record that a symptom continues or begins. It returns nil for a crash that is over.
func (t *Tracker) recordFor(s Symptom, now time.Time) *record {
	i := slices.IndexFunc(t.records, func(r *record) bool { return r.Fingerprint == s.Fingerprint })
	if i < 0 {
		if s.isOver() {
			return nil
		}
		r := &record{Cause: s.Cause, restarts: s.Restarts}
		if s.Running {
			r.runningSince = now
		}
		r.ID, r.FirstSeenAt = rand.Text(), model.TimeOf(now)
		t.records = append(t.records, r)
		return r
	}

	r := t.records[i]
	crashedAgain := s.Restarts != r.restarts
	r.restarts = s.Restarts
	switch {
	case !s.Running:
		r.runningSince = time.Time{}
	case !r.isOpen() && !crashedAgain:
		return nil
	case r.runningSince.IsZero() || crashedAgain:
		r.runningSince = now
	case now.Sub(r.runningSince) >= SteadyAfter:
		return nil
	}
	return r
}

// EndOf ends the open causes of one subject.
func (t *Tracker) EndOf(subject Subject, now time.Time) {
	for _, r := range t.records {
		if r.isOpen() && r.subject == subject.name() {
			r.endedAt = now
		}
	}
}
