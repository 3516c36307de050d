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
	skip := func(reason string) move { return move{Decision: plan.Decision{Reason: reason}} }
	switch {
	case !p.mayWrite:
		return skip("automation is off")
	case p.running != nil:
		return skip("a sync is running")
	case p.head == nil:
		return skip("nothing to compare")
	}
	// A head is taken up only while it is known to be what the source says.
	current := p.next.LoadError == "" && p.loadedFor == p.config
	isNew := current && p.next.Head.ID != p.next.Taken.ID
	m := move{survey: p.head, rendered: p.next.Taken}
	switch {
	case isNew, current && !p.next.Complete:
		m.rendered = p.next.Head
	case p.next.Head.ID != p.next.Taken.ID:
		taken, err := p.desired(p.next.Taken.ID)
		if err == nil {
			m.survey, err = p.survey(ctx, taken, p.since())
		}
		if err != nil {
			return skip("the revision last taken up cannot be compared: " + err.Error())
		}
	}

	policy, failure := p.config.Spec.SyncPolicy, p.next.Failure
	f := plan.Facts{
		Policy: plan.Policy{Automated: true, Prune: policy.Automated.Prune, SelfHeal: policy.Automated.SelfHeal},
		New:    isNew, Unfinished: !p.next.Complete, Doubtful: !current || m.survey.err() != nil,
		Failing: failure.Count > 0, GaveUp: p.gaveUp(), RetryIn: time.Until(p.pace.retryAt),
		Objects: p.facts(m.survey),
	}
	if p.heldPrune() == 0 {
		f.Prunable = p.prunable(m.survey, plan.Unattended)
	}
	m.Decision = plan.Decide(f)
	return m
}

func (p *pass) gaveUp() bool {
	limit := p.config.Spec.SyncPolicy.Retry.Limit
	return limit != nil && *limit >= 0 && p.next.Failure.Count > *limit
}

func (p *pass) facts(s *survey) []plan.Object {
	objects := make([]plan.Object, len(s.wanted))
	for i, it := range s.wanted {
		line, owned := p.inventory.owned[it.key]
		o := plan.Object{
			Key: it.key, Unknown: it.err != nil, Owned: owned, Contested: it.rival.app != "",
			Failed: slices.Contains(p.next.Failure.Objects, it.key), HealIn: p.pace.healIn(it.key),
		}
		if o.Absent = !o.Unknown && !it.exists(); it.exists() {
			o.Differs = !it.verdict().Matches()
			o.Adopted = line.UID == it.live.UID && it.live.MarkedFor == p.name
		}
		objects[i] = o
	}
	return objects
}

// keep says why an extra object must stay, or returns "".
func (p *pass) keep(it *item, consent plan.Consent) string {
	return cmp.Or(it.rival.keeps(consent), plan.Keep(it.key, it.live.PruneOption, p.config.Spec.SyncPolicy.SyncOptions.Get("Prune"), consent))
}

func (p *pass) prunable(s *survey, consent plan.Consent) (keys []model.ResourceKey) {
	for _, it := range s.extras {
		if it.exists() && !it.live.Deleting && p.keep(it, consent) == "" {
			keys = append(keys, it.key)
		}
	}
	return keys
}

// settlePrunes notes the application's size when objects first wait to be pruned.
func (p *pass) settlePrunes() {
	waiting := len(p.prunable(p.head, plan.Unattended))
	switch {
	case waiting == 0 && p.head.err() == nil:
		p.next.PruneBase = 0
	case waiting > 0 && p.next.PruneBase == 0:
		p.next.PruneBase = waiting
		for _, it := range p.head.wanted {
			if _, owned := p.inventory.owned[it.key]; owned {
				p.next.PruneBase++
			}
		}
	}
}

// heldPrune is the number of objects whose automated prune waits for an operator.
func (p *pass) heldPrune() int {
	automated := p.config.Spec.SyncPolicy.Automated
	if !automated.On() || !automated.Prune || automated.AllowEmpty {
		return 0
	}
	if waiting := len(p.prunable(p.head, plan.Unattended)); plan.Held(waiting, p.next.PruneBase, len(p.head.wanted)) {
		return waiting
	}
	return 0
}

// settleFailure forgets a failed heal or prune once it has nothing left to do.
func (p *pass) settleFailure() {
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
