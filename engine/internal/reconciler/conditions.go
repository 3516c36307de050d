package reconciler

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// Whatever holds an application back shows as one of the conditions here, with its cause and its remedy.

type conditions []model.Condition

func (c *conditions) add(kind model.ConditionType, format string, values ...any) {
	*c = append(*c, model.Condition{Type: kind, Message: fmt.Sprintf(format, values...)})
}

// errorConditions says why the application cannot be compared.
func (d describer) errorConditions() (c conditions) {
	// A removal needs neither the definition nor the source.
	if d.config.Removal == nil {
		for _, problem := range d.config.App.Problems.Of(api.Error) {
			c.add(model.InvalidSpecError, "%s", problem)
		}
		if loadError := d.input.facts.State.LoadError; loadError != "" && len(c) == 0 {
			c.add(model.ComparisonError, "%s", loadError)
		}
	}

	switch target := d.input.observation.target; {
	case errors.Is(target.err, cluster.ErrChanged):
		c.add(model.TargetChanged, "%s", target.err)
	case target.err != nil && d.target == "":
		c.add(model.NoValidTarget, "%s", target.err)
	case target.err != nil:
		c.add(model.ComparisonError, "%s", model.Clip(target.err.Error()))
	case target.result != nil && target.result.Err() != nil:
		c.add(model.ComparisonError, "%s", target.result.Err())
	}
	return c
}

// otherConditions returns those that leave the sync status as it was compared.
func (d describer) otherConditions(compared model.SyncStatus, health model.Health) (c conditions) {
	if d.config.Removal != nil {
		d.addRemoval(&c)
		d.addWaits(&c, compared)
	} else {
		d.addHolds(&c, compared)
		d.addMissingImages(&c)
		d.addRollback(&c)
		d.addWaits(&c, compared)
		d.addFailures(&c, compared)
		d.addPrunes(&c)
		d.addWarnings(&c)
	}
	d.addPlacement(&c, health)
	return append(c, d.nodeConditions...)
}

// addHolds says what keeps automation back.
func (d describer) addHolds(c *conditions, compared model.SyncStatus) {
	f := d.input.facts
	switch suspension := f.State.Suspension; {
	case suspension.Until != 0:
		until := plan.Until(suspension.Until.Std())
		c.add(model.SyncSuspended, "nothing is synced or healed%s, or 'reckon resume %s'", until, d.name)
	case suspension.Since != 0:
		c.add(model.SyncSuspended, "nothing is synced or healed until 'reckon resume %s'", d.name)
	}
	if f.Suspended {
		c.add(model.SyncSuspended, "nothing is synced or healed while its definition has spec.suspend")
	}
	if source := d.config.App.SuspendedSource; source != "" {
		c.add(model.SyncSuspended, "no new revision is synced while the %s has spec.suspend", source)
	}
	if reason := d.input.dependency.Reason; reason != "" && f.Policy.Automated && d.revisionWaits() {
		c.add(model.DependencyNotReady, "revision %s waits, since %s", short(f.State.TargetRevision), reason)
	}
	if reason := d.input.check.Reason; reason != "" {
		c.add(model.HealthCheckWaiting, "a health check does not pass: %s", reason)
	}
	if f.State.Pinned {
		const format = "a rollback has pinned it to %s until 'reckon resume %s'"
		c.add(model.Pinned, format, short(f.State.AppliedRevision), d.name)
	}
	if f.Staged && d.revisionWaits() && !f.Granted {
		set := api.SetName(d.config.App.Parent)
		const format = "revision %s waits for its step; see 'reckon appsets %s'"
		c.add(model.SyncWaiting, format, short(f.State.TargetRevision), set)
	}
	if f.Window.Reason != "" && compared == model.OutOfSync {
		what := "a heal"
		if d.revisionWaits() {
			what = "revision " + short(f.State.TargetRevision)
		}
		c.add(model.SyncWindow, "%s is waiting%s: %s", what, plan.Until(f.Window.Until), f.Window.Reason)
	}
}

func (d describer) revisionWaits() bool {
	state := d.input.facts.State
	return state.TargetRevision.ID != state.AppliedRevision.ID
}

func short(revision model.Rendered) string { return model.ShortSHA(revision.Commit.SHA) }

// addWaits says what a running sync, a child or a canary is waiting for.
func (d describer) addWaits(c *conditions, compared model.SyncStatus) {
	if waited := d.syncs.waitedFor(); waited > 0 {
		sync := d.syncs.main.record
		c.add(model.SyncWaiting, "sync %d is %s", sync.ID, sync.Message)
		if waited >= stuckAfter {
			const format = "sync %d has been %s for over %.0f minutes; " +
				"mend that, or commit a revision that does without it"
			c.add(model.SyncStuck, format, sync.ID, sync.Message, stuckAfter.Minutes())
		}
	}
	target, f := d.input.target, d.input.facts
	if target == nil {
		return
	}

	for _, it := range target.live.Items() {
		if !live.IsInternal(it.Ref()) {
			continue
		}
		if status := d.board.Status(target.live.ChildID(it)); status != nil && status.Alarm.Type != "" {
			*c = append(*c, status.Alarm)
		}
	}
	switch {
	case f.CanaryHoldsRevisions && d.revisionWaits():
		c.add(model.SyncWaiting, "revision %s waits for a canary's promotion to end", short(f.State.TargetRevision))
	case f.CanaryHoldsHeals && compared == model.OutOfSync:
		c.add(model.SyncWaiting, "heals wait while a canary hands its workload back")
	}
}

// addFailures says why a sync has failed, or why none can be made.
func (d describer) addFailures(c *conditions, compared model.SyncStatus) {
	f := d.input.facts
	if failure := f.State.Failure; failure.Count > 0 && (compared != model.Synced || !f.State.Complete) {
		if f.GaveUp() {
			failure.Message += "; retry.limit is reached, so commit a fix or run 'reckon sync " + d.name + "'"
		}
		c.add(model.SyncError, "%s", failure.Message)
	}
	target := d.input.target
	if target == nil {
		return
	}

	if f.Target.Refusal != "" && !f.Target.Incomplete && !f.AwaitsProof() {
		c.add(model.SyncError, "%s", f.Target.Refusal)
	}
	aboutToSync := d.decision.FullSync || f.Running != nil || f.AwaitsProof()
	if err := d.input.observation.applied.err; err != nil && !aboutToSync {
		const format = "nothing is healed, since the applied revision %s cannot be compared: %s"
		c.add(model.ComparisonError, format, short(f.State.AppliedRevision), model.Clip(err.Error()))
	}
	for _, it := range target.live.Wanted {
		if it.Exists() && it.Live.ScriptFailed {
			c.add(model.ComparisonError, "%s: %s; correct it in argocd-cm", it.Key, it.Live.Message)
			break
		}
	}
}

// addPrunes says why objects that git no longer has are still there.
func (d describer) addPrunes(c *conditions) {
	f := d.input.facts
	if f.Target == nil || f.AwaitsProof() {
		return
	}
	if held := plan.HeldPrune(f); held > 0 {
		const format = "git no longer has %d of the application's %d objects, too many to prune unattended; " +
			"check 'reckon diff %s', then run 'reckon sync %[3]s --prune'"
		c.add(model.PruneHeld, format, held, max(held, f.State.PruneBase), d.name)
	}

	if retained := plan.RetainedPrunes(f); len(retained) > 0 {
		c.add(model.PruneHeld, "%s %s", subjectOf(retained), plan.KeepReason(f, retained[0], plan.Unattended))
	}

	// One condition stands for all the objects that wait for the same application.
	var order []plan.Claim
	byClaim := map[plan.Claim][]plan.Extra{}
	for _, e := range plan.WaitingPrunes(f) {
		if byClaim[e.Claim] == nil {
			order = append(order, e.Claim)
		}
		byClaim[e.Claim] = append(byClaim[e.Claim], e)
	}
	for _, claim := range order {
		reason := cmp.Or(claim.KeepReason(plan.Unattended), "kept "+d.proof.waitsFor())
		c.add(model.PruneWaiting, "%s %s", subjectOf(byClaim[claim]), reason)
	}
}

// subjectOf begins a sentence about some objects.
func subjectOf(extras []plan.Extra) string {
	if len(extras) == 1 {
		return extras[0].Key.String() + " is"
	}
	return fmt.Sprintf("%s (and %d more) is", extras[0].Key, len(extras)-1)
}

// waitsFor completes a sentence about what is kept for lack of proof. p may be nil.
func (p *proof) waitsFor() string {
	switch {
	case p != nil && p.err != nil:
		return "since the other applications could not be asked what they want: " + model.Clip(p.err.Error())
	case p != nil && len(p.awaited) > 0:
		return "until it is known what these applications want: " + strings.Join(p.awaited, ", ")
	}
	return "until it is known what the other applications want"
}

func (d describer) addWarnings(c *conditions) {
	if target := d.input.target; target != nil {
		for _, it := range target.live.Wanted {
			d.addHealBackoff(c, it.Key)
		}
		*c = append(*c, target.live.Conditions...)
		// Until the others have answered, what looks shared may be an object on its way here.
		if !d.input.facts.AwaitsProof() {
			for _, it := range target.shared {
				const format = "%s belongs to the application %s, and is left to it; remove it from one of the two"
				c.add(model.SharedResourceWarning, format, it.Key, it.Owner)
			}
		}
	}
	for _, problem := range d.config.App.Problems.Of(api.Warning) {
		c.add(model.ConfigWarning, "%s", problem)
	}
}

func (d describer) addHealBackoff(c *conditions, key model.ResourceKey) {
	streak := d.syncs.heals[key]
	if !plan.Heals.Slowed(streak.Streak, d.input.facts.Now) {
		return
	}
	rival := "something else"
	if streak.manager != "" {
		rival = fmt.Sprintf("the field manager %q", streak.manager)
	}
	const format = "%s keeps being changed by %s, so it is healed less often; stop that, or take the field out of git"
	c.add(model.HealBackoff, format, key, rival)
}

// addRemoval says why a pruned child is still there.
func (d describer) addRemoval(c *conditions) {
	f, parent := d.input.facts, d.config.App.Parent
	if f.State.Failure.Removal {
		const format = "%s cannot be deleted: %s; commit a fix, bring it back in git, " +
			"or give up on its objects with 'reckon app remove %[1]s'"
		c.add(model.DeletionError, format, d.name, f.State.Failure.Message)
		return
	}

	reason, _ := plan.Hold(f)
	if reason == "" && f.Running == nil && !f.AwaitsProof() {
		reason = plan.RemovalWaits(f)
	}
	if reason == "" {
		c.add(model.Deleting, "it has been pruned from %s, and its objects are being deleted", parent)
	} else {
		c.add(model.Deleting, "it has been pruned from %s, and the deletion of its objects waits: %s", parent, reason)
	}
}

// addPlacement says that no target is eligible, or that objects are left on one.
func (d describer) addPlacement(c *conditions, health model.Health) {
	if d.config.Unplaced != "" && d.target != "" {
		c.add(model.NoValidTarget, "%s", d.config.Unplaced)
	}
	for _, cleanup := range d.cleanups.pending {
		why := cmp.Or(d.cleanupWaits(cleanup, health), d.cleanups.failures[cleanup.Target], "they are being deleted")
		c.add(model.RemovalOwed, "it has left objects on %s; %s", cleanup.Target, why)
	}
}
