package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Cascade deletes the objects of an application that is no longer managed, between
// its PreDelete and PostDelete hooks. confirmed lifts Delete=confirm.
func Cascade(ctx context.Context, node *Node, name string, settings api.Settings, confirmed bool) (model.Sync, error) {
	config := &Config{App: api.NewApp(name), Settings: settings}
	placements, err := node.Store.Placements(ctx)
	if err != nil {
		return model.Sync{}, err
	}
	config.Target = node.Fleet.Home()
	if i := slices.IndexFunc(placements, func(p model.Placement) bool { return p.App == name }); i >= 0 {
		if config.Target = nil; node.Fleet.Get(placements[i].Target) != nil {
			config.Target = node.Fleet.Get(placements[i].Target).Target
		}
	}
	a, err := New(ctx, node, config)
	if err != nil {
		return model.Sync{}, err
	}
	config.Sync.Options = manifest.ParseRemovalOptions(a.state.Removal)
	config.RemovalPropagation = config.Sync.Options.Propagation
	sync, err := a.operate(ctx, model.Recent, false, func(p *pass) (move, error) {
		return p.removal(ctx, Departure{Confirmed: confirmed}, model.Manual)
	})
	for _, r := range a.debts.owed {
		if _, problem := a.vacate(ctx, r.Target, confirmed); problem != nil {
			err = errors.Join(err, fmt.Errorf("delete what %s has left on %s: %w", name, r.Target, problem))
		}
	}
	return sync, errors.Join(err, a.Close(ctx))
}

// removal plans the deletion of all that the application has.
func (p *pass) removal(ctx context.Context, d Departure, trigger model.Trigger) (m move, err error) {
	p.removing, m.hooksOf = true, p.lastHooks()
	if m.survey, err = p.survey(ctx, m.hooksOf, p.since()); err == nil {
		err = m.survey.err()
	}
	if err != nil {
		return move{}, err
	}
	var extras []plan.Extra
	m.hookRun = p.nextHookRun(model.Rendered{ID: m.hooksOf.id})
	m.hooks = hookRuns(m.survey, p.next.AppliedRevision.Commit.SHA, m.hookRun, model.PreDelete, model.PostDelete)
	for _, it := range m.survey.extras {
		if !slices.ContainsFunc(m.hooks, func(r hookRun) bool { return r.key == it.key }) {
			extras = append(extras, p.extra(it))
		}
	}
	m.Decision = plan.Decision{Trigger: trigger, Steps: plan.Steps(nil, extras, planned(m.hooks, false)), Reason: "the application was removed"}
	if m.removal, m.refusal, m.rendered.Commit = true, m.survey.refusal, d.Commit; d.Confirmed {
		m.consent = plan.Asked
	}
	return m, nil
}

// lastHooks returns a render with no objects, and the hooks that a removal runs. The
// commit that removes an application often empties its folder, so the newest render
// counts only if it has such hooks, or once those last applied have failed.
func (p *pass) lastHooks() *desired {
	id := p.next.AppliedRevision.ID
	if head, err := p.desired(p.next.TargetRevision.ID); err == nil && p.config.Leaving != nil && id != "" {
		if p.next.Failure.Removal || slices.ContainsFunc(head.hooks, func(e entry) bool {
			return slices.Contains(e.hook.Stages, model.PreDelete) || slices.Contains(e.hook.Stages, model.PostDelete)
		}) {
			id = head.id
		}
	}
	if d, err := p.desired(id); err == nil {
		return &desired{id: d.id, hooks: d.hooks, defines: d.defines}
	}
	return &desired{}
}

// leave is the pass of a child that has been pruned. It stays an application like
// any other, to be seen, suspended or brought back, until its objects have gone.
func (p *pass) leave(ctx context.Context) (*Operation, error) {
	d, trigger := *p.config.Leaving, model.Auto
	if d.Confirmed {
		trigger = model.Manual
	}
	p.settleSuspension()
	hold, wake := p.hold()
	if hold == "" && p.running == nil {
		hold = p.Roster.meetNewcomers(ctx, p.App, p.req.At)
	}
	p.fresh = true
	m, err := p.removal(ctx, d, trigger)
	if p.head, p.blind, p.detained = m.survey, err, hold; p.head != nil {
		p.settleDrift()
	}
	if err := p.record(ctx); err != nil || !p.mayWrite || p.head == nil {
		return nil, err
	}
	retryIn := time.Until(p.pace.retryAt)
	switch op := p.running; {
	case op != nil && (!op.removal || op.hooksOf.id != m.hooksOf.id):
		op.supersede(byRevision)
	case op != nil, len(m.Steps) == 0 && p.Owes():
	case hold != "":
		p.wakeIn(wake)
	case p.next.Failure.Removal && retryIn > 0 && p.pace.failedHooks == m.hooksOf.id:
		p.wakeIn(retryIn)
	default:
		p.pace.failedHooks = m.hooksOf.id
		return p.begin(ctx, m)
	}
	return nil, nil
}

// leavingConditions says why a pruned child is still there.
func (p *pass) leavingConditions() []model.Condition {
	remedy := fmt.Sprintf("bring it back in git, or give up on its objects with 'reckon app remove %s'", p.name)
	if p.next.Failure.Removal {
		return []model.Condition{{Type: model.DeletionError, Message: fmt.Sprintf("%s cannot be deleted: %s; commit a fix, %s", p.name, p.next.Failure.Message, remedy)}}
	}
	message := "it has been pruned from " + p.config.Parent + ", and its objects are being deleted"
	if p.detained != "" {
		message = fmt.Sprintf("it has been pruned from %s, and the deletion of its objects waits: %s", p.config.Parent, p.detained)
	}
	return []model.Condition{{Type: model.Deleting, Message: message}}
}

// depart forgets a child whose objects have gone, unless it has been brought back meanwhile.
func (a *App) depart() error {
	defer a.Roster.Wake(a.Config().Parent)
	if child, ok := a.Children.Get(a.name); ok && child.Leaving == nil {
		a.queue.Add(schedule.Now(model.Latest))
	}
	return a.Children.Forget(a.name)
}
