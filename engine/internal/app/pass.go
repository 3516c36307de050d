package app

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// pass is one comparison, and the decision that follows it. It lives while its
// application's comparing gate is held.
type pass struct {
	*App
	config *Config
	req    schedule.Request
	// mayWrite is set when the pass could end in a sync.
	mayWrite bool
	// next is the state as this pass leaves it, once that is recorded.
	next model.AppState
	// edits are the changes of objects that lead to next.TargetRevision.
	edits []model.Edit
	// reported is what the watches have said since the last pass.
	reported map[model.ResourceKey]model.LiveVersion
	// head is the cluster against next.TargetRevision; blind says why there is none.
	head  *survey
	blind error
	// removing is set when the application itself is going, and detained says what that waits for.
	removing bool
	detained string
	// fresh is set when head rests on nothing older than the request.
	fresh bool
}

// Compare makes and records one comparison. With act set it then starts the sync
// that automation calls for, if any, and returns it without waiting.
func (a *App) Compare(ctx context.Context, req schedule.Request, act bool) (op *Operation, err error) {
	err = a.withPass(ctx, req, func(p *pass) error {
		p.mayWrite = act && p.config.automated()
		op, err = p.run(ctx)
		return err
	})
	return op, err
}

// withPass loads, if the level asks for that, and calls do with the gate held.
func (a *App) withPass(ctx context.Context, req schedule.Request, do func(*pass) error) (err error) {
	defer a.contain(&err)
	var result *loaded
	began := time.Now()
	if req.Level == model.Latest {
		if err := a.loading.enter(ctx); err != nil {
			return err
		}
		defer a.loading.leave()
	}
	config := a.Config()
	if req.Level == model.Latest && config.Problems.Err() == nil {
		result = new(a.loader.load(ctx, config, req))
	}
	if err := a.comparing.enter(ctx); err != nil {
		return err
	}
	defer a.comparing.leave()
	a.busySince.Store(new(time.Now()))
	defer func() {
		if a.busySince.Store(nil); !req.Woken && err == nil {
			a.Metrics.Compared(req.Level, time.Since(began))
		}
	}()
	if a.closed {
		return ErrUnmanaged
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if a.unfinished != nil {
		if err := a.unfinished(); err != nil {
			return err
		}
	}
	p := a.newPass(req)
	if result != nil {
		p.takeIn(*result, config)
	}
	if req.Level == model.Latest {
		a.comparedFor = config.Origin
	}
	return do(p)
}

func (a *App) newPass(req schedule.Request) *pass {
	return &pass{App: a, config: a.Config(), req: req, next: a.state}
}

// takeIn makes a load the head. An error stands until a load succeeds.
func (p *pass) takeIn(result loaded, under *Config) {
	if result.err != nil {
		p.next.LoadError, p.next.LoadCommit = Clip(result.err.Error()), result.Commit
		return
	}
	if result.ID != p.next.TargetRevision.ID {
		p.edits = result.edits
	}
	p.next.TargetRevision, p.next.LoadError, p.next.LoadCommit = result.Rendered, "", model.Commit{}
	p.loadedFor = under
	p.loader.protect(p.next)
}

func (p *pass) run(ctx context.Context) (*Operation, error) {
	if op := p.running; op != nil && op.removal && p.config.Leaving == nil {
		op.supersede(byReturn)
	}
	untried := p.config.Leaving == nil && p.next.TargetRevision.ID == "" && p.next.LoadError == "" && p.config.Problems.Err() == nil
	if untried || p.req.Woken && p.running != nil && !p.running.resting {
		// The first load, or the end of the sync, brings a comparison of its own.
		return nil, nil
	}
	if p.config.Leaving != nil {
		return p.leave(ctx)
	}
	p.look(ctx, p.req.Fresh)
	next := p.decide(ctx)
	if next.Trigger != "" && !p.fresh && !p.justRead(ctx, next) {
		p.look(ctx, true)
		next = p.decide(ctx)
	}
	if err := p.record(ctx); err != nil || !p.mayWrite {
		return nil, err
	}
	p.wakeIn(next.Wake)
	if next.Trigger == "" {
		p.log.Debug("no sync", "reason", next.Reason)
		return nil, nil
	}
	p.refused = refused{next.rendered.ID, next.refusal}
	return p.begin(ctx, next)
}

// justRead reports whether a heal touches only objects that this pass has read, in a cluster that is still the same.
func (p *pass) justRead(ctx context.Context, m move) bool {
	if m.Trigger != model.SelfHeal || slices.ContainsFunc(m.Steps, func(step model.Step) bool {
		last := p.sightings.last(step.ResourceKey)
		return step.Action == model.Prune || last == nil || last.readAt.Before(p.req.At)
	}) {
		return false
	}
	_, err := p.Target.Connect(ctx, schedule.After(p.req.At))
	return err == nil
}

// look surveys the cluster against the head.
func (p *pass) look(ctx context.Context, fresh bool) {
	p.head, p.blind, p.fresh = nil, nil, fresh
	p.settleSuspension()
	if p.config.Problems.Err() != nil || p.next.TargetRevision.ID == "" {
		return
	}
	if p.reported == nil {
		p.reported = p.news.take()
	}
	progress.Report(ctx, "comparing %s", p.name)
	if p.next.Pinned {
		// Drift is what departs from the pinned revision. A failure shows in the next survey too.
		_, _ = p.surveyOf(ctx, p.next.AppliedRevision.ID)
	}
	if p.head, p.blind = p.surveyOf(ctx, p.next.TargetRevision.ID); p.blind != nil {
		return
	}
	if !p.next.Pinned {
		p.settleDrift()
	}
	p.settlePrunes()
	p.settleFailure()
}

// since says how old an observation this pass accepts.
func (p *pass) since() schedule.Since {
	since := schedule.After(p.req.At)
	switch {
	case p.fresh:
	case p.req.Woken:
		// The watches have said what changed since.
		since.Oldest = time.Time{}
	default:
		interval := p.config.Polls(p.config.Settings.Schedules).Cluster.Interval(p.req.At)
		since.Oldest = p.req.At.Add(-min(interval, time.Minute))
	}
	return since
}

// record stores the comparison. A woken pass that finds nothing new was none.
func (p *pass) record(ctx context.Context) (err error) {
	if err := context.Cause(ctx); err != nil {
		// What was cut short says nothing about git or the cluster.
		return err
	}
	f := p.finding()
	if now := f.Outcome.Summary(); p.next.Notified == nil || *p.next.Notified != now {
		f.Receivers, f.Previous, p.next.Notified = p.Receivers(p.config.Settings), p.next.Notified, &now
	}
	p.tidy(&f.AppChange)
	same := p.recorded != nil && reflect.DeepEqual(p.recorded.Outcome, f.Outcome) && reflect.DeepEqual(p.recorded.Resources, f.Resources)
	if !same {
		err = p.Store.Record(f)
	} else if len(f.AppChange.Observed)+len(f.AppChange.Release) > 0 || !reflect.DeepEqual(p.state, p.next) {
		err = p.Store.SaveApp(p.name, f.AppChange)
	}
	if same && err == nil && !p.req.Woken {
		err = p.Store.Repeat(f.Check)
	}
	if err != nil {
		p.recorded = nil
		return err
	}
	p.commit(f.AppChange)
	if p.logChange(f.Outcome); !same {
		schedule.Signal(p.Changed)
	}
	f.AppChange = model.AppChange{}
	p.recorded = &f
	p.watch()
	if p.tellParent(); len(p.payable()) > 0 {
		schedule.Signal(p.debts.due)
	}
	return nil
}

// tidy fills in what this pass changes of the application's memory.
func (p *pass) tidy(m *model.AppChange) {
	p.next.Removal = manifest.RemovalOptions(p.config.App)
	// A running sync's inventory lines may mean objects that it is about to create.
	if p.head != nil && p.running == nil && !p.next.Pinned {
		m.Release = p.head.released
		listed := map[model.ResourceKey]bool{}
		for _, it := range slices.Concat(p.head.wanted, p.head.extras) {
			listed[it.key] = true
		}
		p.sightings.forgetAllBut(func(key model.ResourceKey) bool {
			_, owned := p.inventory.owned[key]
			return listed[key] || owned && !slices.Contains(m.Release, key)
		})
	}
	m.State, m.Target, m.Observed, m.Edits = p.next, p.Target.Name(), p.sightings.unsaved(altered), p.edits
}

// commit makes what the store has accepted the application's own.
func (a *App) commit(m model.AppChange) {
	a.state = m.State
	a.shown.Store(&m.State)
	a.sightings.markSaved(m.Observed)
	a.loader.protect(a.state)
}
