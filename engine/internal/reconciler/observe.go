package reconciler

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/panics"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// writingPause is the least time between two comparisons that a sync's own writes cause.
const writingPause = 2 * time.Second

// compareState is where the observation of the cluster stands. One observation runs at a time.
type compareState struct {
	due *request
	// fromOperators go before due, one by one.
	fromOperators []*request
	// parked holds the waiters of an earlier comparison, which the next one answers.
	parked []waiter
	// startedAt is when the last observation began, and running is set until it has ended.
	startedAt time.Time
	running   bool
	// stale is set if something that the running observation rests on has changed.
	stale bool
	watch watchState
	// checked is the last look at the objects of the health checks.
	checked []live.Checked
}

// invalidateObservation has the running observation, if any, made again, and the next one made in full.
func (r *Reconciler) invalidateObservation() { r.compares.stale, r.quiet.baseline = true, nil }

// observation is one look at the cluster. It goes out to a job with the
// renders to compare, and comes back as a message with the comparisons.
type observation struct {
	request *request
	live    live.Request
	// target is for the target revision or, in a removal, for a render with only hooks. applied is used when the
	// applied revision is another and matters, and rollback for the render that an operator wants back.
	// fallback is for the render that an automatic rollback would go to.
	target, applied, rollback, fallback renderComparison
	causeSearch                         causeSearch
	imageCheck                          imageCheck
	// onTrial is set if the time in which the cluster can be seen is being counted.
	onTrial bool
	// pinned is set when drift is what departs from the applied revision.
	pinned bool

	known  live.Known
	drifts []live.Drift
	// checked goes out with the last look at the objects of the health checks, and comes back with a new one.
	checked []live.Checked
	// reconnected is set if the cluster has been identified since the request was made.
	reconnected bool
}

// renderComparison is the cluster as it compares with one render.
type renderComparison struct {
	// manifests is nil if none is to be made, or if err says why the render cannot be read.
	manifests *desired.Manifests
	// result is nil unless it has been made.
	result *live.Comparison
	err    error
}

func (r *Reconciler) startObservation() {
	for !r.compares.running {
		req := r.nextRequest()
		if req == nil {
			return
		}
		if req.operator == nil && !r.hasSomethingToCompare() {
			// The first load brings a comparison of its own.
			r.finishRequest(req, nil)
			continue
		}
		if err := r.saveSyncProgress(); err != nil {
			r.finishRequest(req, err)
			continue
		}

		req.began = cmp.Or(req.began, time.Now())
		r.compares.running, r.compares.stale, r.compares.startedAt = true, false, time.Now()
		if baseline := r.quiet.baselineFor(req); baseline != nil {
			r.startBaselineCheck(req, baseline)
		} else {
			r.startFullObservation(req)
		}
	}
}

func (r *Reconciler) startFullObservation(req *request) {
	ctx, o := req.withProgress(r.loop.jobContext), r.newObservation(req)
	r.startJob(laneFor(req, observationJob, r.target.Name()), func() message {
		if err := panics.Call(func() error { return o.make(ctx, r.deps.observer()) }); err != nil {
			o.target = renderComparison{err: err}
		}
		return o
	})
}

func (r *Reconciler) nextRequest() *request {
	c := &r.compares
	if len(c.fromOperators) > 0 {
		req := c.fromOperators[0]
		c.fromOperators = slices.Delete(c.fromOperators, 0, 1)
		return req
	}
	req := c.due
	if req == nil {
		return nil
	}
	if since, writing := r.syncs.writingSince(); writing && req.Woken {
		pause := writingPause - min(time.Since(since), time.Since(c.startedAt))
		if pause > 0 {
			r.wakeIn(pause)
			return nil
		}
	}
	req.waiters = append(req.waiters, c.parked...)
	c.due, c.parked = nil, nil
	return req
}

func (r *Reconciler) hasSomethingToCompare() bool {
	if r.config.Removal != nil {
		return r.syncs.removedUnder != r.config
	}
	state := &r.memory.state
	hasRender := state.TargetRevision.ID != "" && !state.Collected
	return hasRender || state.LoadError != "" || r.config.App.Problems.Err() != nil
}

func (r *Reconciler) newObservation(req *request) *observation {
	o := &observation{request: req, pinned: r.memory.state.RolledBack() && r.config.Removal == nil}
	o.causeSearch = r.newCauseSearch(req)
	o.imageCheck = r.newImageCheck()
	o.checked = r.compares.checked
	o.onTrial = plan.OnTrial(r.memory.state, r.config.RollbackDeadline())
	if r.config.Removal != nil {
		req.Fresh = true
	}
	o.live = live.Request{
		Config: r.config, Target: r.target, Trigger: req.Request, Since: r.since(req.Request),
		Known:    r.memory.known,
		Reported: r.compares.watch.takeReported(),
		Writing:  r.syncs.beingWritten(),
		Former:   slices.Collect(maps.Values(r.loads.renders)),
		MaySync:  req.operator != nil || r.automates(),
		Removing: r.config.Removal != nil,
	}
	o.live.Known.Cache = r.memory.known.Cache.Clone()
	o.live.Known.Inventory.TakingOver = r.memory.state.TakingOver
	if synced := r.memory.state.Synced; len(synced) > 0 {
		id := synced[len(synced)-1].ID
		o.live.OpenLastSynced = func() (*desired.Manifests, error) { return r.loader.Open(id) }
	}
	r.dropUnusedManifests()

	r.chooseRenders(o)
	o.live.InUse = slices.Collect(maps.Values(r.loads.renders))
	return o
}

// chooseRenders says which renders an observation is to compare.
func (r *Reconciler) chooseRenders(o *observation) {
	state := r.memory.state
	if r.config.Removal != nil {
		o.target.manifests = r.removalHooks()
		return
	}
	if r.config.App.Problems.Err() != nil {
		return
	}

	if state.TargetRevision.ID != "" {
		o.target.manifests, o.target.err = r.manifests(state.TargetRevision.ID)
	}
	appliedIsOther := state.AppliedRevision.ID != "" && state.AppliedRevision.ID != state.TargetRevision.ID
	if appliedIsOther && (state.RolledBack() || state.Trial.Open() || r.automates()) {
		o.applied.manifests, o.applied.err = r.manifests(state.AppliedRevision.ID)
	}
	if plan.IsPastDeadline(state, r.config.RollbackDeadline()) {
		o.fallback.manifests, o.fallback.err = r.manifests(plan.LastHealthy(state).ID)
	}
	if asked := o.request.operator; asked != nil && asked.IsRollback() {
		asked.revision, o.rollback.err = r.renderToRollBackTo(r.loop.jobContext, asked.Request)
		if o.rollback.err == nil {
			o.rollback.manifests, o.rollback.err = r.manifests(asked.revision.ID)
		}
	}
}

// automates reports whether the reconciler may start a sync that nobody has asked for.
func (r *Reconciler) automates() bool {
	config := r.config
	maySync := config.App.Sync.Automated || config.Removal != nil || config.RollbackDeadline() > 0
	return r.loop.mode >= OneShot && maySync
}

// since says how old a shared list may be for a request.
func (r *Reconciler) since(req schedule.Request) schedule.Since {
	since := schedule.After(req.At)
	switch {
	case req.Fresh:
	case req.Woken:
		// The watches have said what has changed since.
		since.Oldest = time.Time{}
	default:
		interval := r.config.App.Polls(r.config.Settings.Schedules).Cluster.Interval(req.At)
		since.Oldest = req.At.Add(-min(interval, time.Minute))
	}
	return since
}

// make runs in a job. Its error means that the cluster could not be compared at all.
func (o *observation) make(ctx context.Context, observer live.Observer) error {
	// The first comparison to read an object decides what counts as its drift.
	order := []*renderComparison{&o.target, &o.applied, &o.rollback, &o.fallback}
	if o.pinned {
		order[0], order[1] = order[1], order[0]
	}
	order = slices.DeleteFunc(order, func(c *renderComparison) bool { return c.manifests == nil })
	if len(order) == 0 {
		return nil
	}

	progress.Report(ctx, "comparing %s", o.live.Config.App.Name)
	if o.onTrial {
		// A woken comparison may make no request, and would then take a cluster that has gone for one in sight.
		if _, err := o.live.Target.Connect(ctx, schedule.Within(time.Second)); err != nil {
			return err
		}
	}
	seen, err := observer.Observe(ctx, o.live)
	if err != nil {
		o.rollback.err = cmp.Or(o.rollback.err, err)
		return err
	}
	for _, c := range order {
		if c.result, c.err = seen.Compare(ctx, c.manifests); c.err != nil {
			c.result = nil
		}
	}
	if o.target.result != nil && !o.pinned {
		seen.SettleDrift(o.target.result)
	}
	o.known, o.drifts = seen.Known, seen.Drifts
	if o.target.result != nil {
		o.checked = seen.Check(ctx, o.target.result, o.live.Config.App.HealthChecks, o.checked)
		o.causeSearch.make(ctx, o.target.result, o.applied.result, o.request.At)
		if err := o.imageCheck.make(ctx, o.live, o.target.manifests); err != nil {
			return err
		}
	}

	if len(o.drifts) > 0 && o.live.MaySync && !o.request.Fresh {
		// A heal may then follow at once, with no new list.
		_, err := o.live.Target.Connect(ctx, schedule.After(o.request.At))
		o.reconnected = err == nil
	}
	return nil
}

// freshEnough reports whether a sync may rest on the observation.
func (o *observation) freshEnough(d plan.Decision) bool {
	justRead := func(key model.ResourceKey) bool {
		last := o.known.Cache.Get(key)
		return o.reconnected && last != nil && !last.ReadAt.Before(o.request.At)
	}
	return o.request.Fresh || !d.NeedsFreshLists(justRead)
}

func (o *observation) deliver(r *Reconciler) {
	r.compares.running = false
	switch {
	case r.loop.halted():
		// An observation that was cut short says nothing about the cluster.
	case r.compares.stale:
		r.compares.watch.restoreReported(o.live.Reported)
		r.compareAgain(o.request)
	default:
		var again bool
		err := panics.Call(func() (err error) {
			again, err = r.reconcile(o)
			return err
		})
		if again {
			o.request.Fresh = true
			r.compareAgain(o.request)
		} else {
			r.finishRequest(o.request, err)
		}
	}
}

func (r *Reconciler) compareAgain(req *request) {
	if req.operator != nil {
		r.compares.fromOperators = slices.Insert(r.compares.fromOperators, 0, req)
	} else {
		r.compares.due = merge(r.compares.due, req)
	}
}

func (r *Reconciler) finishRequest(req *request, err error) {
	if req.Level == model.Latest {
		r.loads.uncompared = false
		r.startLoad()
	}
	if err == nil && !req.Woken && !req.began.IsZero() {
		r.deps.Metrics.Compared(req.Level, time.Since(req.began))
	}
	r.noteOutcome(err)
	r.answer(req.waiters, err)
}
