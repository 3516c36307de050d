package reconciler

import (
	"hash/crc32"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/panics"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// Most polls find nothing new. So a comparison that finds the application at rest leaves a baseline: the versions of
// the objects that it saw. A poll then only checks that the source and the shared lists still say the same, and
// records the last outcome again.
//
// That is true only because of one rule. Every input of a comparison is a version in those lists, or arrives as a
// message that drops the baseline, or is named in keepBaseline, which then leaves none. A new input needs a place
// among the three.

// fullComparisonEvery is how many polls may pass until one compares in full all the same.
// It bounds the time for which a baseline could hide a change that nothing reports.
const fullComparisonEvery = 20

// quietState is where the application's quiet polls stand.
type quietState struct {
	// baseline is nil unless the application is at rest.
	baseline *live.Baseline
	// polls counts those that have had a baseline to go by.
	polls uint32
}

// newQuietState starts each application at another count, so that their full comparisons do not fall on one poll.
func newQuietState(app string) quietState {
	return quietState{polls: crc32.ChecksumIEEE([]byte(app)) % fullComparisonEvery}
}

// keepBaseline ends a reconcile. It leaves a baseline if the next comparison would find nothing new unless the source
// or one of the application's objects changed.
func (r *Reconciler) keepBaseline(s *decisionInput, d plan.Decision) {
	if r.loop.mode != Continuous || !plan.IsAtRest(s.facts, d) || r.history.last == nil {
		return
	}
	c := s.target.live
	// A comparison that is due may be for something that happened after this one began.
	comparesAgain := r.compares.due != nil || len(r.compares.fromOperators) > 0 || !r.loop.alarmAt.IsZero()
	hasConditions := len(r.history.last.Outcome.Conditions) > 0
	examinesPods := len(r.causes.suspects) > 0 || len(r.causes.tracker.Causes()) > 0
	readsOthers := len(s.observation.checked) > 0 || s.observation.imageCheck.store != "" ||
		len(c.Owners()) > 0 || len(c.Canaries()) > 0
	// No list of the cluster has a child application or a canary.
	hasUnlisted := slices.ContainsFunc(c.Wanted, func(it *live.Item) bool {
		return !it.Served() || live.IsInternal(it.Ref())
	})
	if !comparesAgain && !hasConditions && !examinesPods && !readsOthers && !hasUnlisted {
		r.quiet.baseline = r.memory.known.Baseline(r.name, r.interestsIn(c))
	}
}

// isPartOfPoll reports whether a message belongs to a scheduled poll. Any other drops the baseline.
func isPartOfPoll(m message) bool {
	switch m := m.(type) {
	case *request:
		return m.operator == nil && len(m.waiters) == 0 && !m.Woken && !m.Hard
	case jobEnded:
		return isPartOfPoll(m.result)
	case *loaded, baselineChecked:
		// A load that brings anything new drops the baseline when it is delivered.
		return true
	}
	return false
}

// baselineFor counts a poll, and returns the baseline that it may go by, or nil if it needs a full comparison.
func (q *quietState) baselineFor(req *request) *live.Baseline {
	if q.baseline == nil || !isPartOfPoll(req) {
		return nil
	}
	q.polls++
	if q.polls%fullComparisonEvery == 0 {
		return nil
	}
	return q.baseline
}

func (r *Reconciler) startBaselineCheck(req *request, baseline *live.Baseline) {
	ctx, since := r.loop.jobContext, r.since(req.Request)
	r.startJob(laneFor(req, observationJob, r.target.Name()), func() message {
		checked := baselineChecked{request: req}
		// After a panic the baseline counts as unconfirmed, and the full comparison reports what is wrong.
		_ = panics.Call(func() error {
			checked.confirmed = r.deps.observer().Confirms(ctx, baseline, r.target, since)
			return nil
		})
		return checked
	})
}

// baselineChecked is the end of a quiet poll's look at the cluster.
type baselineChecked struct {
	request   *request
	confirmed bool
}

func (m baselineChecked) deliver(r *Reconciler) {
	r.compares.running = false
	switch {
	case r.loop.halted():
	case m.confirmed && r.quiet.baseline != nil:
		r.finishRequest(m.request, r.repeatOutcome(m.request.Level))
	default:
		r.quiet.baseline = nil
		r.compareAgain(m.request)
	}
}

// repeatOutcome records a comparison that has found just what the last one did.
func (r *Reconciler) repeatOutcome(level model.Level) error {
	check := model.Check{App: r.name, Level: level, Reconciled: level == model.Latest}
	if err := r.deps.Store.Repeat(check); err != nil {
		r.history.last, r.quiet.baseline = nil, nil
		return err
	}
	if check.Reconciled {
		r.history.reconciledAt = model.TimeOf(time.Now())
	}
	r.tellParent()
	return nil
}
