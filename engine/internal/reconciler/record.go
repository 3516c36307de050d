package reconciler

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/monitor"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// historyState is what the reconciler knows of its own rows in the history.
type historyState struct {
	// last is the newest finding on record. It is nil before the first, and after a write that failed.
	last *lastFinding
	// reconciledAt is when a comparison at the latest revision last ended with no error.
	reconciledAt model.Time
	// repeats counts the writes that told only of new values in a drift that was on record.
	repeats plan.Streak
	// healthRevoked is set until the history has been told that the applied revision was not Healthy after all.
	healthRevoked bool
	// manifestTrouble logs why the manifests of the applied revision cannot be recorded.
	manifestTrouble *logonce.Logger
}

// lastFinding is the part of a finding that the next one is compared with.
type lastFinding struct {
	Outcome        model.Outcome
	Resources      []model.Resource
	Causes         []model.Cause
	Images         []string
	NoRevisionRuns bool
}

func asLastFinding(f model.Finding) *lastFinding {
	return &lastFinding{
		Outcome: f.Outcome, Resources: f.Resources, Causes: f.Causes, Images: f.Images,
		NoRevisionRuns: f.NoRevisionRuns,
	}
}

// record stores a comparison, together with all that has changed in memory.
func (r *Reconciler) record(s *decisionInput, d plan.Decision) error {
	finding := r.describer(s, d).finding()
	finding.HealthRevoked = r.history.healthRevoked
	released := r.forgetGone(s)

	r.catchUpOnManifests(s)
	state := r.memory.state
	state.ClusterSchedule = r.config.App.Polls(r.config.Settings.Schedules).Cluster.String()
	state.Removal = manifest.RemovalOptions(r.config.App)
	if summary := finding.Outcome.Summary(); state.Notified == nil || *state.Notified != summary {
		finding.Receivers = monitor.Receivers(r.deps.Pipeline.Key, r.config.Settings.Notifications)
		finding.Previous = state.Notified
		state.Notified = &summary
	}

	req := s.observation.request
	if len(released) == 0 && r.onlyDriftRepeats(finding, state) {
		urgent := !req.Woken || len(req.waiters) > 0 || d.Trigger != ""
		if wait := plan.RepeatedDrift.Wait(r.history.repeats, time.Now()); wait > 0 && !urgent {
			r.wakeIn(wait)
			return nil
		}
		r.history.repeats = plan.RepeatedDrift.Next(r.history.repeats, time.Now())
	}

	err := r.save(state, func(change model.AppChange) error {
		change.Release = slices.Concat(change.Release, released)
		return r.writeFinding(finding, change, req.Woken)
	})
	if err != nil {
		r.history.last = nil
		return err
	}
	r.recorded(finding)
	return nil
}

// writeFinding writes as little as will do. A woken comparison that finds nothing new does not count as one.
func (r *Reconciler) writeFinding(finding model.Finding, change model.AppChange, woken bool) error {
	if !sameFinding(r.history.last, finding, sameValues) {
		finding.AppChange = change
		return r.deps.Store.Record(finding)
	}
	if len(change.Observed) > 0 || r.memory.differs(change) {
		if err := r.deps.Store.SaveApp(r.name, change); err != nil {
			return err
		}
	}
	if woken {
		return nil
	}
	return r.deps.Store.Repeat(finding.Check)
}

// recorded notes that the store has taken a finding.
func (r *Reconciler) recorded(finding model.Finding) {
	r.logChange(finding.Outcome)
	r.logNewCauses(finding.Causes)
	if !sameFinding(r.history.last, finding, sameValues) {
		r.deps.StatusChanged()
	}
	if finding.Reconciled {
		r.history.reconciledAt = model.TimeOf(time.Now())
	}
	r.history.last, r.history.healthRevoked = asLastFinding(finding), false
}

// forgetGone drops the objects that are no longer of interest from the
// cache, and lists the inventory entries that are to go with the next write.
func (r *Reconciler) forgetGone(s *decisionInput) (released []model.ResourceKey) {
	// A running sync's inventory entries may mean objects that it is about to create.
	if s.target == nil || !r.syncs.idle() || s.observation.pinned {
		return nil
	}
	c := s.target.live
	listed := map[model.ResourceKey]bool{}
	for _, it := range c.Items() {
		listed[it.Key] = true
	}
	r.memory.known.Cache.Retain(func(key model.ResourceKey) bool {
		return listed[key] || r.memory.known.Inventory.Has(key) && !slices.Contains(c.Released, key)
	})
	r.memory.endTakeOvers(c.Released...)
	return c.Released
}

// onlyDriftRepeats reports whether all that is new is further values of fields that are known to drift.
func (r *Reconciler) onlyDriftRepeats(finding model.Finding, state model.AppState) bool {
	return r.memory.known.Cache.Lag() == live.DriftRepeated &&
		!r.memory.differs(r.memory.change(state)) &&
		sameFinding(r.history.last, finding, live.SamePaths)
}

// sameFinding compares two findings, and their objects' fields with sameFields. last may be nil.
func sameFinding(last *lastFinding, now model.Finding, sameFields func(a, b []model.FieldDiff) bool) bool {
	if last == nil || !reflect.DeepEqual(last.Outcome, now.Outcome) {
		return false
	}
	sameCause := func(a, b model.Cause) bool { return a.ID == b.ID }
	sameCauses := slices.EqualFunc(last.Causes, now.Causes, sameCause)
	if !sameCauses || !slices.Equal(last.Images, now.Images) || now.HealthRevoked {
		return false
	}
	if last.NoRevisionRuns != now.NoRevisionRuns {
		return false
	}
	return slices.EqualFunc(last.Resources, now.Resources, func(a, b model.Resource) bool {
		sameState := a.Sync == b.Sync && a.Health == b.Health && a.Message == b.Message && a.Difference == b.Difference
		return a.ResourceKey == b.ResourceKey && sameState && sameFields(a.Fields, b.Fields)
	})
}

func sameValues(a, b []model.FieldDiff) bool {
	return slices.EqualFunc(a, b, func(x, y model.FieldDiff) bool {
		return x.Path == y.Path && bytes.Equal(x.Desired, y.Desired) && bytes.Equal(x.Live, y.Live)
	})
}

// logChange writes one line if the application's state differs from the last on record.
func (r *Reconciler) logChange(now model.Outcome) {
	var before model.Outcome
	if r.history.last != nil {
		before = r.history.last.Outcome
	}
	sameStatus := now.Sync == before.Sync && now.Health == before.Health && lastGoodSync(now) == lastGoodSync(before)
	if sameStatus && slices.Equal(now.Revisions, before.Revisions) && slices.Equal(now.Conditions, before.Conditions) {
		return
	}

	log := r.log.With("sync", now.Sync, "health", now.Health)
	if now.Revision != "" {
		log = log.With("revision", model.ShortSHA(now.Revision))
	}
	if now.LastGood != nil {
		log = log.With("lastLoaded", model.ShortSHA(now.LastGood.Revision)+"/"+string(now.LastGood.Sync))
	}
	hasNewCondition := false
	for _, c := range now.Conditions {
		if !slices.Contains(before.Conditions, c) {
			hasNewCondition = true
			log = log.With(string(c.Type), strings.Join(strings.Fields(c.Message), " "))
		}
	}
	if hasNewCondition {
		log.Warn("state")
	} else {
		log.Info("state")
	}
}

func (r *Reconciler) logNewCauses(causes []model.Cause) {
	for _, cause := range causes {
		isIt := func(c model.Cause) bool { return c.ID == cause.ID }
		if last := r.history.last; last == nil || !slices.ContainsFunc(last.Causes, isIt) {
			r.log.Warn("cause", "object", cause.ResourceKey.String(), "reason", cause.Reason, "message", cause.Message)
		}
	}
}

func lastGoodSync(o model.Outcome) model.SyncStatus {
	if o.LastGood == nil {
		return ""
	}
	return o.LastGood.Sync
}
