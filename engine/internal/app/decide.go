package app

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// decide gathers the facts for the plan.
func (p *pass) decide(ctx context.Context) move {
	skip := func(reason string, wake time.Duration) move {
		return move{Decision: plan.Decision{Reason: reason, Wake: wake}}
	}
	switch hold, until := p.hold(); {
	case !p.mayWrite:
		return skip("automation is off", 0)
	case hold != "":
		return skip(hold, until)
	case p.operators.Load() > 0:
		return skip("an operator's sync goes first", 0)
	case p.head == nil:
		return skip("nothing to compare", 0)
	}
	// A head is taken up only while it is known to be what the source says.
	current := p.next.LoadError == "" && p.loadedFor == p.config && !p.next.Pinned
	isNew := current && p.next.TargetRevision.ID != p.next.AppliedRevision.ID
	if p.config.Staged {
		// A rollout's sync is owed even for the render that was last taken up.
		granted := current && p.granted()
		current, isNew = current && (granted || !isNew), granted
	}
	switch revisions, heals := p.canaryHolds(); {
	case revisions && isNew:
		current, isNew = false, false
	case heals && !isNew:
		return skip("a canary is handing its target back", 0)
	}
	if op := p.running; op != nil {
		if isNew && p.head.refusal == "" {
			op.supersede(byRevision)
		}
		return skip("a sync is running", 0)
	}
	if refusal := p.head.refusal; refusal != "" && (isNew || current && !p.next.Complete) {
		if this := (refused{p.next.TargetRevision.ID, refusal}); p.refused != this {
			return move{Decision: plan.Decision{Trigger: model.Auto}, survey: p.head, rendered: p.next.TargetRevision, refusal: refusal}
		}
		current, isNew = false, false
	}
	m := move{survey: p.head, rendered: p.next.AppliedRevision}
	switch {
	case isNew, current && !p.next.Complete:
		m.rendered = p.next.TargetRevision
	case p.next.TargetRevision.ID != p.next.AppliedRevision.ID:
		var err error
		if m.survey, err = p.surveyOf(ctx, p.next.AppliedRevision.ID); err != nil {
			return skip("the revision last taken up cannot be compared: "+err.Error(), 0)
		}
	}

	policy, failure := p.config.Sync, p.next.Failure
	m.consent = p.approval()
	p.offerHooks(&m)
	f := plan.Facts{
		Policy: plan.Policy{Automated: true, Prune: policy.Prune, SelfHeal: policy.SelfHeal},
		New:    isNew, Unfinished: !p.next.Complete && m.survey.refusal == "", Doubtful: !current || m.survey.err() != nil,
		Failing: failure.Count > 0, GaveUp: p.gaveUp(), RetryIn: time.Until(p.pace.retryAt),
		Objects: p.facts(m.survey), Hooks: planned(m.hooks, false), HooksOwed: p.next.HooksOwed,
	}
	if p.heldPrune() == 0 {
		f.Prunable = p.prunable(m.survey, m.consent)
	}
	m.Decision = plan.Decide(f)
	return p.staged(m, f.Objects)
}

// refused is a render that automation has been refused, so that it is recorded once.
type refused struct{ render, why string }

func (p *pass) offerHooks(m *move) {
	m.hookRun = p.nextHookRun(m.rendered)
	m.hooks = hookRuns(m.survey, m.rendered.Commit.SHA, m.hookRun, model.PreSync, model.SyncStage, model.PostSync, model.SyncFail)
}

// staged fills in what a move waits for, and drops its hooks if it runs none.
func (p *pass) staged(m move, objects []plan.Object) move {
	if !m.Hooked {
		m.hooks = nil
	}
	changedOnly := !m.Whole || p.config.Sync.Options.ChangedOnly && p.next.Complete
	m.watch = slices.DeleteFunc(slices.Clone(objects), func(o plan.Object) bool { return changedOnly && !o.Absent && !o.Differs })
	return m
}

// hold says why automation must wait, and when to look again.
func (p *pass) hold() (reason string, wake time.Duration) {
	// A timer runs on the steady clock, and these times are the wall's.
	until := func(t time.Time) time.Duration { return min(max(time.Until(t), 10*time.Millisecond), time.Hour) }
	if s := p.next.Suspension; s.Since != 0 && s.Until != 0 {
		return "suspended", until(s.Until.Std())
	} else if s.Since != 0 {
		return "suspended", 0
	}
	block := p.config.Project.Block(p.config.App, time.Now())
	if block.Until.IsZero() {
		return block.Reason, 0
	}
	return block.Reason, until(block.Until)
}

// settleSuspension ends one that has run out. If the clock has gone back, it lasts as long again at most.
func (p *pass) settleSuspension() {
	switch s, now := &p.next.Suspension, model.TimeOf(time.Now()); {
	case s.Until == 0:
	case now >= s.Until:
		*s = model.Period{}
	case now < s.Since:
		*s = model.Period{Since: now, Until: now.Add(s.Length())}
	}
}

// approval is the consent that the annotation deletion-approved gives to the prunes that were waiting by then.
func (p *pass) approval() plan.Consent {
	at := p.config.DeletionApprovedAt
	if p.next.PruneSince != 0 && !at.Before(p.next.PruneSince.Std().Truncate(time.Second)) {
		return plan.Asked
	}
	return plan.Unattended
}

func (p *pass) gaveUp() bool {
	limit := p.config.Sync.Retry.Limit
	return limit >= 0 && p.next.Failure.Count > limit
}

func (p *pass) facts(s *survey) []plan.Object {
	objects := make([]plan.Object, len(s.wanted))
	for i, it := range s.wanted {
		line, owned := p.inventory.owned[it.key]
		o := plan.Object{
			Key: it.key, Wave: it.wave, Defines: it.defines, Unknown: it.err != nil, Owned: owned, Contested: it.rival.app != "" || it.forbidden(),
			Failed: slices.Contains(p.next.Failure.Objects, it.key), HealIn: p.pace.healIn(it.key),
		}
		if o.Absent = !o.Unknown && !it.exists(); it.exists() {
			o.Differs = !it.verdict().Matches()
			o.Adopted = line.UID == it.live.UID && it.live.MarkedFor == p.name && !line.Hook
		}
		objects[i] = o
	}
	return objects
}

// keep says why an extra object must stay, or returns "".
func (p *pass) keep(it *item, consent plan.Consent) string {
	if forbidden := p.config.Project.Forbids(it.key, it.key.IsChild()); forbidden != "" {
		return "kept, since " + forbidden
	}
	return cmp.Or(it.rival.keeps(consent), plan.Keep(it.key, it.live.PruneOption, string(p.config.Sync.Options.Prune), consent))
}

func (p *pass) extra(it *item) plan.Extra {
	return plan.Extra{Key: it.key, Wave: it.live.Wave, Last: it.live.PruneLast || p.config.Sync.Options.PruneLast}
}

func (p *pass) prunable(s *survey, consent plan.Consent) (extras []plan.Extra) {
	for _, it := range s.extras {
		if it.exists() && !it.live.Deleting && p.keep(it, consent) == "" {
			extras = append(extras, p.extra(it))
		}
	}
	return extras
}

func (p *pass) weigh(extras []plan.Extra) (total int) {
	for _, extra := range extras {
		total += p.weight(extra.Key)
	}
	return total
}

// kept weighs the wanted objects that the application has already, and counts them all.
func (p *pass) kept(s *survey) (had, wanted int) {
	for _, it := range s.wanted {
		if _, owned := p.inventory.owned[it.key]; !it.untracked {
			if wanted++; owned {
				had += p.weight(it.key)
			}
		}
	}
	return had, wanted
}

// settlePrunes notes the application's size, and the time, when objects first wait to be pruned.
func (p *pass) settlePrunes() {
	waiting := p.weigh(p.prunable(p.head, plan.Asked))
	switch {
	case waiting == 0 && p.head.err() == nil:
		p.next.PruneBase, p.next.PruneSince = 0, 0
	case waiting > 0 && p.next.PruneBase == 0:
		had, _ := p.kept(p.head)
		p.next.PruneBase, p.next.PruneSince = waiting+had, model.TimeOf(time.Now())
	}
}

// heldPrune is the number of objects whose automated prune waits for an operator.
func (p *pass) heldPrune() int {
	automated := p.config.Sync
	if !automated.Prune || automated.AllowEmpty || p.next.Pinned {
		return 0
	}
	_, wanted := p.kept(p.head)
	if waiting := p.weigh(p.prunable(p.head, p.approval())); plan.Held(waiting, p.next.PruneBase, wanted) {
		return waiting
	}
	return 0
}

// settleFailure forgets a failed heal or prune once it has nothing left to do.
func (p *pass) settleFailure() {
	if p.next.Failure.Removal {
		p.next.Failure = model.Failure{}
	}
	if !p.next.Complete || p.next.Failure.Count == 0 {
		return
	}
	for _, r := range p.resources() {
		if r.Sync != model.Synced && slices.Contains(p.next.Failure.Objects, r.ResourceKey) {
			return
		}
	}
	p.next.Failure = model.Failure{}
}
