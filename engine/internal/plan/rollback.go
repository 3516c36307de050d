package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// If a revision is not Healthy by its deadline, automation goes back to the last one that was,
// and rejects the new render until another has been applied.

// RollbackHeld says why a revision that is overdue is not rolled back, or returns "".
func RollbackHeld(f Facts) string {
	if !f.IsCountingDown() || !IsPastDeadline(f.State, f.Trial.Deadline) {
		return ""
	}
	fallback := cmp.Or(f.Trial.Fallback, &Comparison{})
	changesCanary := func(o Object) bool { return o.OfCanary && o.drifted() }
	// A sync that was cut off may have started a hook. Automation resumes that sync, and so finds out.
	mayHaveRunHooks := f.State.HooksRunning && f.Running == nil && !f.Policy.Automated
	switch {
	case (f.State.Trial.RanHooks || mayHaveRunHooks) && !f.Trial.AfterHooks:
		return "its hooks have run, and may have migrated data"
	case slices.ContainsFunc(fallback.Objects, isJobToRunAgain) && !f.Trial.AfterHooks:
		return "that would run an old Job again, which may be a migration"
	case slices.ContainsFunc(fallback.Objects, changesCanary):
		return "that would change a canary or its target"
	case slices.ContainsFunc(fallback.Extras, func(e Extra) bool { return e.OfCanary }):
		return "that would remove a canary or its target"
	case fallback.Incomplete:
		return "one of the objects cannot be read"
	}
	return cmp.Or(f.Trial.FallbackError, fallback.Refusal)
}

// isJobToRunAgain reports whether an object is a Job that a newer revision has pruned or replaced.
func isJobToRunAgain(o Object) bool {
	return o.Key.Group == "batch" && o.Key.Kind == "Job" && (o.Absent && !o.Owned || o.Differs)
}

// decideRollback starts an automatic rollback, or sees one through. decided is false if it has nothing to do.
func decideRollback(f Facts) (d Decision, decided bool) {
	if held, _ := Hold(f); held != "" || !f.Active || f.Target == nil || f.OperatorReady || f.OperatorWaiting {
		return d, false
	}
	if f.Policy.Automated && f.hasNewRevision() && !f.isRefused() {
		// The newer revision may be the fix.
		return d, false
	}
	if f.State.Rejected.ID != "" {
		return finishRollback(f)
	}

	due := f.IsCountingDown() && IsPastDeadline(f.State, f.Trial.Deadline) && RollbackHeld(f) == ""
	// An interrupted sync has yet to say whether its hooks have run.
	resuming := f.State.HooksRunning && f.Running == nil && !f.Trial.AfterHooks
	switch {
	case !due || resuming || f.Trial.Fallback == nil:
		return d, false
	case f.Running != nil:
		return Decision{Reason: "a sync is running", Supersede: ByRollback}, true
	case f.Healing:
		return skip("a sync is running"), true
	}
	return rollBackTo(f, LastHealthy(f.State), f.Trial.Fallback, model.Rejected{
		Rendered: f.State.AppliedRevision, Created: f.State.Trial.Created,
		Why: fmt.Sprintf("was not Healthy within %s (%s)", Span(f.Trial.Deadline), f.Trial.Trouble),
	}), true
}

// finishRollback makes another attempt at a rollback that has failed or was cut off.
func finishRollback(f Facts) (d Decision, decided bool) {
	switch {
	case f.State.Complete || f.Applied == nil || f.Running != nil || f.Healing || f.backingOff():
		return d, false
	case f.Applied.Incomplete || f.Applied.Refusal != "":
		return healOnly(f), true
	}
	return rollBackTo(f, f.State.AppliedRevision, f.Applied, f.State.Rejected), true
}

// rollBackTo runs no hooks: those of an old revision were not written to follow a newer one, and one that failed
// would leave the bad revision in place. It deletes only what the rejected revision created, since an
// object that it took over from another application ran before it, and git still wants that one.
func rollBackTo(f Facts, revision model.Rendered, c *Comparison, rejected model.Rejected) Decision {
	var prunes []Extra
	if f.Policy.Prune {
		prunes = slices.DeleteFunc(Prunable(f, c, Unattended), func(e Extra) bool {
			return !slices.Contains(rejected.Created, e.Key)
		})
	}
	return Decision{
		Trigger: model.AutoRollback, Reason: "the revision " + rejected.Why, Revision: revision,
		FullSync: true, Reject: rejected, Steps: Steps(c.Objects, prunes, nil),
	}
}

// stillRejected returns what is left of a rejection once a render has been loaded.
func stillRejected(state model.AppState, loaded model.Rendered, rotated bool) model.Rejected {
	rejected := state.Rejected
	// A chart that reads the cluster may render otherwise because of the rollback itself, which is no fix.
	// A secret that has been rotated may be one.
	isVariant := state.TargetRevision.ID == rejected.ID && loaded.SameSource(rejected.Rendered) && !rotated
	switch {
	case rejected.ID == "" || loaded.ID == state.AppliedRevision.ID:
		// The source has gone back as well.
		return model.Rejected{}
	case loaded.ID == rejected.ID || isVariant:
		rejected.ID, rejected.Source = loaded.ID, loaded.Source
	}
	return rejected
}

// Span words a deadline as people write one: 10m, and not 10m0s.
func Span(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
