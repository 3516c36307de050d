package reconciler

import (
	"time"

	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/model"
)

// snapshot is what other goroutines may see of a reconciler. It is never changed, only replaced.
type snapshot struct {
	// outcome is that of the last comparison on record, or nil.
	outcome *model.Outcome
	// commit is that of the target revision, and loadFailed is set if a later load has failed.
	commit     model.Commit
	loadFailed bool
	// appliedCommit is that of the applied revision.
	appliedCommit model.Commit
	mode          Mode
	// loading is set while a load of the sources runs, and syncing while a sync does.
	loading, syncing bool
	// observingSince is zero unless an observation is running.
	observingSince   time.Time
	hasCleanups      bool
	awaitsDependency bool
	// replaced is closed when there is a newer snapshot.
	replaced chan struct{}
}

func (r *Reconciler) publish() {
	state := &r.memory.state
	next := &snapshot{
		commit: state.TargetRevision.Commit, loadFailed: state.TargetRevision.ID == "" || state.LoadError != "",
		mode: r.loop.mode, syncing: !r.syncs.idle(), hasCleanups: len(r.cleanups.pending) > 0,
		appliedCommit: state.AppliedRevision.Commit, awaitsDependency: r.awaitsDependency,
		loading: r.loads.running, replaced: make(chan struct{}),
	}
	if r.history.last != nil {
		next.outcome = &r.history.last.Outcome
	}
	if r.compares.running {
		next.observingSince = r.compares.startedAt
	}
	if old := r.published.Swap(next); old != nil {
		close(old.replaced)
	}
}

// Busy is how long the observation in progress has taken so far.
func (r *Reconciler) Busy() time.Duration {
	if since := r.published.Load().observingSince; !since.IsZero() {
		return time.Since(since)
	}
	return 0
}

// Compared reports whether this reconciler has recorded a comparison.
func (r *Reconciler) Compared() bool { return r.published.Load().outcome != nil }

// HasCleanups reports whether the application has left objects on another target.
func (r *Reconciler) HasCleanups() bool { return r.published.Load().hasCleanups }

// AwaitsDependency reports whether a revision waits for a dependency that may become ready with nobody's help.
func (r *Reconciler) AwaitsDependency() bool { return r.published.Load().awaitsDependency }

// HasSecrets reports whether the last render read any.
func (r *Reconciler) HasSecrets() bool { return r.loader.HasSecrets() }

// Reads lists what the application reads besides its sources; see desired.Loader.
func (r *Reconciler) Reads() (reads []source.Read, hasRendered, known bool) { return r.loader.Reads() }

// Positions says where each source was last read.
func (r *Reconciler) Positions() []source.Position { return r.positionsAt(r.published.Load().commit) }

// AppliedPositions says where each source was in the applied revision.
func (r *Reconciler) AppliedPositions() []source.Position {
	return r.positionsAt(r.published.Load().appliedCommit)
}

func (r *Reconciler) positionsAt(commit model.Commit) (positions []source.Position) {
	revisions := commit.Revisions()
	for i, src := range r.Config().App.Sources {
		if i < len(revisions) {
			positions = append(positions, source.Position{Source: src, Revision: revisions[i]})
		}
	}
	return positions
}
