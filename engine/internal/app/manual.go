package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// SyncRequest is what an operator asks of a sync.
type SyncRequest struct {
	// Consent above Unattended prunes.
	Consent plan.Consent
	DryRun  bool
	// Only, if it has any, picks the objects. Such a sync runs no hooks.
	Only []model.Selector
}

// Sync makes one attempt to apply the latest revision, and returns once that is recorded.
func (a *App) Sync(ctx context.Context, r SyncRequest) (model.Sync, error) {
	return a.operate(ctx, model.Latest, r.DryRun, func(p *pass) (move, error) {
		if d := p.config.Leaving; d != nil {
			return p.removal(ctx, Departure{Commit: d.Commit, Confirmed: d.Confirmed || r.Consent > plan.Unattended}, model.Manual)
		}
		p.look(ctx, true)
		if err := p.record(ctx); err != nil {
			return move{}, err
		}
		if cause := p.recorded.Outcome.Error; cause != "" && (p.head == nil || p.head.refusal == "" || p.next.LoadError != "") {
			return move{}, errors.New(cause)
		}
		if p.next.Pinned && !r.DryRun {
			return move{}, fmt.Errorf("it is pinned by a rollback; run 'reckon resume %s' first", p.name)
		}
		return p.byHand(move{survey: p.head, rendered: p.next.TargetRevision, consent: r.Consent}, model.Manual, r)
	})
}

// byHand plans an operator's sync of a move's survey.
func (p *pass) byHand(m move, trigger model.Trigger, r SyncRequest) (move, error) {
	if block := p.config.Project.Block(p.config.App, time.Now()); block.Reason != "" && !block.Manual && !r.DryRun {
		return m, fmt.Errorf("%s; wait%s, or give the window manualSync: true", block.Reason, untilText(block.Until))
	}
	objects := p.facts(m.survey)
	var prune []plan.Extra
	if r.Consent > plan.Unattended {
		prune = p.prunable(m.survey, m.consent)
	}
	m.Decision, m.refusal = plan.Decision{Trigger: trigger, Whole: len(r.Only) == 0, Hooked: len(r.Only) == 0, Reason: "asked for"}, m.survey.refusal
	if m.Whole {
		p.offerHooks(&m)
	} else {
		picked, err := pick(m.survey, r.Only)
		if err != nil {
			return m, err
		}
		objects = slices.DeleteFunc(objects, func(o plan.Object) bool { return !picked[o.Key] })
		prune = slices.DeleteFunc(prune, func(e plan.Extra) bool { return !picked[e.Key] })
	}
	m.Steps = plan.Steps(objects, prune, planned(m.hooks, false))
	return p.staged(m, objects), nil
}

func pick(s *survey, selectors []model.Selector) (map[model.ResourceKey]bool, error) {
	picked := map[model.ResourceKey]bool{}
	for _, selector := range selectors {
		var names []string
		found := false
		for _, it := range slices.Concat(s.wanted, s.extras) {
			if names = append(names, it.key.Kind+"/"+it.key.Name); selector.Selects(it.key) {
				picked[it.key], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("--resource: it has no object %s; %s", selector, suggest.Hint(selector.String(), names))
		}
	}
	return picked, nil
}

// Rollback applies again what an earlier sync did, from its kept render. Under
// automation it pins the application there.
func (a *App) Rollback(ctx context.Context, id int64, r SyncRequest) (model.Sync, error) {
	return a.operate(ctx, model.Recent, r.DryRun, func(p *pass) (m move, err error) {
		if err := p.config.Problems.Err(); err != nil {
			return m, err
		}
		if p.config.Leaving != nil {
			return m, errors.New("it is being deleted; bring it back in git first")
		}
		if m.rendered, err = p.renderOf(ctx, id); err != nil {
			return m, err
		}
		p.fresh = true
		if m.survey, err = p.surveyOf(ctx, m.rendered.ID); err == nil && m.survey.refusal == "" {
			err = m.survey.err()
		}
		if err != nil {
			return m, err
		}
		automated := p.config.Sync
		if m.consent, m.pin = r.Consent, automated.Automated; m.pin && automated.Prune && r.Consent == plan.Unattended {
			// It prunes as automation would.
			pruned := p.weigh(p.prunable(m.survey, plan.Unattended))
			if had, wanted := p.kept(m.survey); automated.AllowEmpty || !plan.Held(pruned, pruned+had, wanted) {
				r.Consent = plan.Asked
			}
		}
		return p.byHand(m, model.Rollback, r)
	})
}

func (p *pass) renderOf(ctx context.Context, id int64) (model.Rendered, error) {
	found, err := p.Store.Syncs(ctx, store.SyncFilter{App: p.name, ID: id})
	switch {
	case err != nil:
		return model.Rendered{}, err
	case len(found) == 0 || id == 0:
		err = fmt.Errorf("it has no sync %d", id)
	case found[0].Phase != model.Succeeded:
		err = fmt.Errorf("sync %d did not succeed", id)
	default:
		for _, kept := range slices.Backward(p.next.Synced) {
			if kept.Sync <= id && kept.Commit.SHA == found[0].Revision {
				return kept.Rendered, nil
			}
		}
		err = fmt.Errorf("the render of sync %d is not kept (see revisionHistoryLimit)", id)
	}
	var kept []string
	for _, synced := range p.next.Synced {
		kept = append(kept, fmt.Sprintf("%d (%s)", synced.Sync, model.ShortSHA(synced.Commit.SHA)))
	}
	return model.Rendered{}, fmt.Errorf("%w; it can go back to: %s", err, cmp.Or(strings.Join(kept, ", "), "none"))
}

// operate runs an operator's sync as soon as no other is running. One that only
// waits makes way, unless it is doing the same.
func (a *App) operate(ctx context.Context, level model.Level, dryRun bool, choose func(*pass) (move, error)) (model.Sync, error) {
	a.operators.Add(1)
	admitted := sync.OnceFunc(func() {
		a.operators.Add(-1)
		a.wake()
	})
	defer admitted()
	for {
		var op, other *Operation
		// A partial sync may be the repair that the other is waiting for, so it looks again.
		var again <-chan time.Time
		err := a.withPass(ctx, schedule.Now(level), func(p *pass) error {
			p.mayWrite, other = true, p.running
			m, err := choose(p)
			switch {
			case err != nil:
			case dryRun:
				op = p.newOperation(m)
				op.add(m.Steps, p.inventory.owned, &model.AppChange{})
			case other == nil:
				op, err = p.begin(ctx, m)
			case m.rendered.ID != other.rendered.ID, !m.Whole && other.resting && !other.onHook:
				other.supersede(byOperator)
			case !m.Whole:
				again = time.After(2 * time.Second)
			}
			return err
		})
		switch {
		case err != nil:
			return model.Sync{}, fmt.Errorf("sync %s: %w", a.name, err)
		case dryRun:
			return (&applier{App: a, op: op, site: op.survey.site}).dryRun(ctx), nil
		case op != nil:
			admitted()
			return op.Await(ctx)
		}
		progress.Report(ctx, "waiting for sync %d of %s to end", other.sync.ID, a.name)
		select {
		case <-other.done:
		case <-again:
		case <-ctx.Done():
			return model.Sync{}, fmt.Errorf("sync %s: sync %d is still running: %w", a.name, other.sync.ID, context.Cause(ctx))
		}
	}
}

// dryRun says what the operation would do. It writes nothing, here or in the cluster.
func (w *applier) dryRun(ctx context.Context) model.Sync {
	makesNamespace := func(name string) bool {
		return w.op.config.Namespace == name && w.op.config.Sync.Options.CreateNamespace ||
			slices.ContainsFunc(w.steps(), func(s model.Step) bool { return s.Kind == "Namespace" && s.Name == name })
	}
	for i, it := range w.op.items {
		step := &w.steps()[i]
		if step.Result = model.Planned; step.Action == model.Prune {
			continue
		}
		err := w.rehearse(ctx, it)
		if rejection, ok := errors.AsType[*cluster.Rejection](err); err != nil && (!ok || !rejection.LacksNamespace() || !makesNamespace(it.key.Namespace)) {
			step.Result, step.Message = model.Refused, Clip(err.Error())
		}
	}
	var refusal error
	if w.op.refusal != "" {
		refusal = errors.New(w.op.refusal)
	}
	w.op.sync.Phase, w.op.sync.Message = conclude(w.steps(), refusal)
	return w.op.sync
}

// Await returns the sync once it is recorded. If ctx runs out of time, the sync is
// stopped and fails. A caller who merely stops waiting leaves it running.
func (op *Operation) Await(ctx context.Context) (model.Sync, error) {
	select {
	case <-op.done:
	case <-ctx.Done():
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return model.Sync{}, context.Cause(ctx)
		}
		op.cancel(context.Cause(ctx))
		<-op.done
	}
	return op.sync, op.err
}
