package reconciler

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// firstLoadPatience is how long a daemon's first comparison waits for the sources, before it uses the last render.
const firstLoadPatience = 3 * time.Second

// loadState is where the loading of the application's sources stands. One load runs at a time.
type loadState struct {
	due     *request
	running bool
	// uncompared is set from the end of a load until its comparison has ended. The next
	// load waits for that, since it lists the edits since the last revision on record.
	uncompared bool

	last loadAttempt
	// loadedFor is the configuration under which this process has loaded the target revision.
	loadedFor *api.AppConfig
	// digest is that of the definition under which a load was last tried, here or before a restart.
	digest string
	// valuesWrittenAt is when a sync last wrote an object that the render reads. An earlier load is out of date.
	valuesWrittenAt time.Time
	// renders holds the indexes of the renders in use, by id.
	renders map[string]*desired.Manifests
}

// loadAttempt describes a load that has ended, well or not.
type loadAttempt struct {
	config *api.AppConfig
	// commit is the last that could be resolved under that configuration, or zero.
	commit           model.Commit
	askedAt, endedAt time.Time
}

func (r *Reconciler) startLoad() {
	req := r.loads.due
	if req == nil || r.loads.running || r.loads.uncompared {
		return
	}
	r.loads.due, r.loads.running = nil, true
	req.began = time.Now()

	ctx, def := req.withProgress(r.loop.jobContext), r.definition
	cancelComparison := r.compareIfFirstLoadIsSlow(req)
	r.startJob(laneFor(req, loadJob, r.sourceServer()), func() message {
		result := r.loader.Load(ctx, def.config, req.Request)
		cancelComparison()
		if ctx.Err() == nil {
			r.deps.Claims.Publish(def.claimant, r.claimsOf(def.config).Claim(result, req.At))
		}
		return &loaded{request: req, config: def.config, result: result}
	})
}

// compareIfFirstLoadIsSlow keeps a source that hangs at a daemon's start from holding back the first comparison.
// Until that has been made, nothing is watched or healed, and the status is that of before the start.
func (r *Reconciler) compareIfFirstLoadIsSlow(req *request) (cancel func()) {
	if r.loop.mode != Continuous || r.history.last != nil || !r.hasSomethingToCompare() {
		return func() {}
	}
	poll := req.clusterPoll()
	timer := time.AfterFunc(firstLoadPatience, func() { r.inbox.post(poll) })
	return func() { timer.Stop() }
}

// valuesWritten says that a sync has written a ConfigMap or a Secret that the render reads.
type valuesWritten struct{}

func (valuesWritten) deliver(r *Reconciler) {
	if r.loop.mode >= Observing {
		req := schedule.Now(model.Latest)
		r.loads.valuesWrittenAt = req.At
		(&request{Request: req}).deliver(r)
	}
}

// loaded is the end of a load.
type loaded struct {
	request *request
	config  *api.AppConfig
	result  desired.Result
}

func (m *loaded) deliver(r *Reconciler) {
	r.loads.running = false
	if r.loop.halted() {
		// A load that was cut short says nothing about git.
		return
	}
	r.loads.uncompared = true
	r.compares.due = merge(r.compares.due, m.request)
	r.loads.digest = m.config.Digest
	commit := m.result.Revision.Commit
	if commit.SHA == "" && m.config == r.loads.last.config {
		// An outage of git takes back nothing of what a proof is about.
		commit = r.loads.last.commit
	}
	r.loads.last = loadAttempt{config: m.config, commit: commit, askedAt: m.request.At, endedAt: time.Now()}
	r.proof.renewIfIncomplete(r.loads.last)

	state := &r.memory.state
	// A copy of the whole state would make the stack of every application grow at each poll.
	formerTarget, formerError, wasCollected := state.TargetRevision, state.LoadError, state.Collected
	switch {
	case m.config.App.Problems.Err() != nil:
		// The mistake in the definition is a condition of its own.
	case m.result.Err != nil:
		// The error stands until a load succeeds.
		state.LoadError, state.LoadCommit = model.Clip(m.result.Err.Error()), m.result.Revision.Commit
	case r.quiet.baseline != nil && r.isTarget(m.result):
		// The last load under this configuration has brought the same.
	default:
		r.setTargetRevision(m.result)
		r.loads.loadedFor = m.config
		// The same objects may have come with a new warning.
		r.quiet.baseline = nil
	}
	if state.TargetRevision != formerTarget || state.LoadError != formerError || wasCollected {
		r.invalidateObservation()
		r.announceProgress()
	}
}

func (r *Reconciler) isTarget(result desired.Result) bool {
	return result.Revision == r.memory.state.TargetRevision && result.Manifests == r.loads.renders[result.Revision.ID]
}

func (r *Reconciler) setTargetRevision(result desired.Result) {
	r.memory.edits = nil
	if result.Revision.ID != r.memory.stored.TargetRevision.ID {
		r.memory.edits = result.Edits
	}
	rotated := slices.ContainsFunc(r.memory.edits, func(e model.Edit) bool { return e.Kind == model.Rotated })
	r.memory.state = plan.AfterLoad(r.memory.state, result.Revision, r.dropped(result.Manifests), rotated)
	r.keepManifests(result.Manifests)
	r.protectRenders()
}

// dropped lists the objects that the target revision has and a new render lacks.
func (r *Reconciler) dropped(next *desired.Manifests) (keys []model.ResourceKey) {
	current := r.memory.state.TargetRevision.ID
	if current == "" || current == next.ID {
		return nil
	}
	before, lost := r.manifests(current)
	for _, key := range r.memory.known.Cache.Keys() {
		// With the old render lost, any object that has been seen may have been in it.
		if (lost != nil || before.Wants(key)) && !next.Wants(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// protectRenders keeps the loader from sweeping a render that the state, in memory or on disk, points at.
func (r *Reconciler) protectRenders() {
	stored := r.memory.stored
	var ids, revisions []string
	for _, render := range slices.Concat(rendersOf(stored), rendersOf(r.memory.state)) {
		ids, revisions = append(ids, render.ID), append(revisions, render.Commit.Revisions()...)
	}
	r.keptRevisions.Store(new(slices.Compact(slices.Sorted(slices.Values(revisions)))))
	r.loader.SetInUse(desired.InUse{
		Target:  stored.TargetRevision,
		Applied: stored.Complete && stored.TargetRevision.ID == stored.AppliedRevision.ID,
		Renders: ids,

		Collected: stored.Collected,
	})
}

func rendersOf(state model.AppState) []model.Rendered {
	renders := []model.Rendered{state.TargetRevision, state.AppliedRevision}
	for _, synced := range state.Synced {
		renders = append(renders, synced.Rendered)
	}
	return append(renders, state.Healthy...)
}

// manifests returns the index of a cached render.
func (r *Reconciler) manifests(id string) (*desired.Manifests, error) {
	if id == "" {
		return nil, errors.New("nothing has rendered yet")
	}
	if m, open := r.loads.renders[id]; open {
		return m, nil
	}
	m, err := r.loader.Open(id)
	if err != nil {
		return nil, err
	}
	r.keepManifests(m)
	return m, nil
}

func (r *Reconciler) keepManifests(m *desired.Manifests) {
	if r.loads.renders == nil {
		r.loads.renders = map[string]*desired.Manifests{}
	}
	r.loads.renders[m.ID] = m
}

// dropUnusedManifests frees all indexes but those of the target and the applied revision.
func (r *Reconciler) dropUnusedManifests() {
	state := r.memory.state
	maps.DeleteFunc(r.loads.renders, func(id string, _ *desired.Manifests) bool {
		return id != state.TargetRevision.ID && id != state.AppliedRevision.ID
	})
}
