package reconciler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/claims"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/syncer"
	"github.com/reckon-cd/reckon/store/model"
)

// decisionInput is an observation, with the facts that plan decides from.
type decisionInput struct {
	observation *observation
	facts       plan.Facts
	builder     factBuilder
	// These are nil where there is no such comparison.
	target, applied, fallback *syncInput
	// dependency and check are the first of each that is waited for.
	dependency, check plan.Wait
	// awaitsParent is set if its definition may be about to change.
	awaitsParent bool
}

// syncInput is one comparison in the two forms that a sync rests on: the
// facts for its plan, and the objects and hooks for the syncer.
type syncInput struct {
	facts *plan.Comparison
	live  *live.Comparison
	hooks syncer.Hooks
	// shared lists the wanted objects that another application owns and still wants.
	shared []*live.Item
}

// syncInputFor returns the comparison that a decision of automation is about.
func (s *decisionInput) syncInputFor(d plan.Decision) *syncInput {
	if d.Removal || d.Revision.ID == s.target.live.Render {
		return s.target
	}
	if s.fallback != nil && d.Revision.ID == s.fallback.live.Render {
		return s.fallback
	}
	return s.applied
}

// gatherFacts gathers the facts, and lets the state settle to them.
func (r *Reconciler) gatherFacts(o *observation) *decisionInput {
	r.watchClaims(o.target.result)
	r.dropOutdatedProof()
	r.noteIfInstalled(o.target.result)
	s := &decisionInput{observation: o, facts: r.ownFacts(), builder: r.factBuilder()}
	state, f := r.memory.state, &s.facts
	f.OperatorReady = o.request.operator != nil && !o.request.operator.DryRun

	if c := o.target.result; c != nil {
		if r.config.Removal != nil {
			s.target = s.builder.build(c, removalHooksOf(c, state))
		} else {
			s.target = s.builder.build(c, syncHooksOf(c, state, state.TargetRevision))
		}
		f.Target = s.target.facts
		f.MissingImages = o.imageCheck.missing
		f.CanaryHoldsRevisions, f.CanaryHoldsHeals = r.canaryHolds(c)
		f.RefusalRecorded = r.syncs.refused == refusal{render: c.Render, why: f.Target.Refusal}
	}
	if c := o.applied.result; c != nil {
		// Of an applied revision that is not the target, only an unfinished rollback deletes anything.
		s.applied = s.builder.forRollback().build(c, syncHooksOf(c, state, state.AppliedRevision))
	} else if state.AppliedRevision.ID == state.TargetRevision.ID {
		s.applied = s.target
	}
	if s.applied != nil {
		f.Applied = s.applied.facts
	}
	if r.config.Removal != nil {
		f.Removal = r.removalFacts(o)
	}

	r.addWaits(s)
	f.Trial = r.trialFacts(s)
	r.history.healthRevoked = r.history.healthRevoked || plan.RevokesHealth(*f)
	f.State = plan.UpdateState(*f)
	r.memory.state = f.State
	r.followTrial(*f)
	return s
}

// ownFacts returns those that need no look at the cluster.
func (r *Reconciler) ownFacts() plan.Facts {
	now, config, state := time.Now(), r.config, r.memory.state
	grant := r.deps.Children.Board.Granted(r.name)
	return plan.Facts{
		Now:                now,
		Policy:             config.App.Sync,
		State:              state,
		Active:             r.loop.mode >= OneShot,
		Loaded:             r.loads.loadedFor == config && !r.loads.last.askedAt.Before(r.loads.valuesWrittenAt),
		Suspended:          config.App.Suspended,
		Window:             config.Project.Block(config.App, now),
		DeletionApprovedAt: config.App.DeletionApprovedAt,
		Staged:             config.Staged,
		Granted:            grant.Allows(state.TargetRevision.ID, state.Attempts),
		Running:            r.syncs.describeMain(),
		Healing:            r.syncs.heal != nil,
		OperatorWaiting:    r.syncs.operators > 0,
		RetryIn:            r.retryIn(),
	}
}

// noteIfInstalled tells a Helm release's install from its upgrades. c may be nil.
func (r *Reconciler) noteIfInstalled(c *live.Comparison) {
	if r.config.App.Release == nil || c == nil {
		return
	}
	// A definition or another object with no namespace may well have come with another release.
	hasUnowned := slices.ContainsFunc(c.Wanted, func(it *live.Item) bool {
		return it.Exists() && it.Key.Namespace != "" && !r.memory.known.Inventory.Has(it.Key)
	})
	r.memory.state.Installed = plan.IsInstalled(r.memory.state, hasUnowned)
}

// canaryHolds says whether the application's canaries keep new revisions back, or heals.
func (r *Reconciler) canaryHolds(c *live.Comparison) (revisions, heals bool) {
	for _, id := range c.Canaries() {
		if status := r.deps.Children.Board.Status(id); status != nil {
			revisions = revisions || status.HoldsRevisions
			heals = heals || status.HoldsHeals
		}
	}
	return revisions, heals
}

func syncHooksOf(c *live.Comparison, state model.AppState, revision model.Rendered) syncer.Hooks {
	run := plan.NextHookRun(state, c.Render, time.Now())
	return syncer.NewHooks(c, revision.Commit.SHA, run, syncer.SyncStages, state.Installed)
}

func removalHooksOf(c *live.Comparison, state model.AppState) syncer.Hooks {
	run := plan.NextHookRun(state, c.Render, time.Now())
	return syncer.NewHooks(c, state.AppliedRevision.Commit.SHA, run, syncer.RemovalStages, state.Installed)
}

// otherClaims is what an application knows of the claims of the others. It is safe for concurrent use.
type otherClaims struct {
	registry *claims.Registry
	self     *claims.Claimant
	// evidence may be nil.
	evidence *claims.Evidence
	// asRollback is set by forRollback: the comparison is with the applied revision, or with a rollback's.
	asRollback bool
}

func (c otherClaims) on(key model.ResourceKey) plan.Claim {
	return c.registry.ClaimOn(c.self, key).Stronger(c.evidence.ClaimOn(key))
}

// hasDropped reports whether the application's newest load lacks an object that its target revision still has.
// That happens when another application's question makes it load a commit before its own poll does.
func (c otherClaims) hasDropped(key model.ResourceKey) bool {
	return !c.asRollback && !c.registry.Wants(c.self.ID, c.self, key)
}

// weightOf is what an extra object counts for in a prune. What a child hands over is not deleted with it, so that a
// renamed child weighs no more than one object.
func (c otherClaims) weightOf(it *live.Item) int {
	weight := it.Weight
	for key, own := range it.Contents {
		if c.registry.WantedBesides(it.Key.Name, c.self, key) || c.evidence.WantedBesides(it.Key.Name, key) {
			weight -= own
		}
	}
	return weight
}

// forRollback leaves the evidence out. That has the application's own claim at its
// newest commit, which wants the very objects that a rollback is to delete.
func (c otherClaims) forRollback() otherClaims {
	c.evidence, c.asRollback = nil, true
	return c
}

// factBuilder turns a comparison into the facts that plan decides from.
type factBuilder struct {
	config    *api.AppConfig
	inventory live.Inventory
	claims    otherClaims
	// pending holds the objects that a running sync has work left on.
	pending map[model.ResourceKey]bool
	heals   healStreaks
}

func (r *Reconciler) factBuilder() factBuilder {
	return factBuilder{
		config: r.config, inventory: r.memory.known.Inventory, claims: r.otherClaims(),
		pending: r.syncs.pending(), heals: r.syncs.heals,
	}
}

func (f factBuilder) forRollback() factBuilder {
	f.claims = f.claims.forRollback()
	return f
}

func (f factBuilder) build(c *live.Comparison, hooks syncer.Hooks) *syncInput {
	facts := &plan.Comparison{
		Objects: make([]plan.Object, 0, len(c.Wanted)), Hooks: hooks.Planned(),
		Incomplete: c.Err() != nil, Refusal: c.Forbidden(),
	}
	facts.LivesOn = slices.ContainsFunc(c.Dropped, func(o desired.Object) bool {
		// Several applications may bring a namespace or a chart's CRDs.
		isShared := o.Untracked || o.Key.Kind == "Namespace"
		return !isShared && f.claims.registry.ClaimOn(f.claims.self, o.Key).Kind != plan.Unclaimed
	})
	b := &syncInput{facts: facts, live: c, hooks: hooks}

	for _, it := range c.Wanted {
		object := f.object(it)
		if it.Owner != "" && f.claims.registry.Wants(it.Owner, f.claims.self, it.Key) {
			object.Contested = true
			b.shared = append(b.shared, it)
		}
		if it.Owner != "" && f.claims.hasDropped(it.Key) {
			// To take it back would be to prune it at the next poll, perhaps on its way to a third application.
			object.Contested = true
		}
		facts.Objects = append(facts.Objects, object)
	}
	for _, it := range c.Extras {
		facts.Extras = append(facts.Extras, f.extra(it))
	}

	if len(b.shared) > 0 && f.config.App.Sync.Options.FailOnShared {
		const format = "%s belongs to the application %s, and FailOnSharedResource is set; " +
			"remove it from one of the two"
		facts.Refusal = cmp.Or(facts.Refusal, fmt.Sprintf(format, b.shared[0].Key, b.shared[0].Owner))
	}
	return b
}

func (f factBuilder) object(it *live.Item) plan.Object {
	entry, owned := f.inventory.Entry(it.Key), f.inventory.Has(it.Key)
	o := plan.Object{
		Key: it.Key, Wave: it.Wave, Defines: it.Defines, Weight: it.Weight,
		Unknown: it.Err != nil, Absent: it.Err == nil && !it.Exists(),
		Owned: owned, Contested: it.Forbidden(), Pending: f.pending[it.Key],
		HealIn: plan.Heals.Wait(f.heals[it.Key].Streak, time.Now()),
	}
	if it.Exists() {
		o.Differs = !it.Verdict().Matches()
		o.Unwell = it.Live.Health == model.Degraded || it.Live.Health == model.Progressing
		o.Adopted = entry.UID == it.Live.UID && it.Live.MarkedFor == f.config.App.Name && !entry.Hook
	}
	return o
}

func (f factBuilder) extra(it *live.Item) plan.Extra {
	e := plan.Extra{
		Key: it.Key, Weight: f.claims.weightOf(it), Claim: f.claims.on(it.Key),
		Unavailable: !it.Exists() || it.Live.Deleting,
		Forbidden:   f.config.Project.Forbids(it.Key, it.Key.IsChild()),
	}
	if it.Live != nil {
		e.Wave, e.Prune = it.Live.Wave, api.Guard(it.Live.PruneOption)
		e.KeepPolicy = it.Live.KeepPolicy
		e.Last = it.Live.PruneLast || f.config.App.Sync.Options.PruneLast
	}
	return e
}
