package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/store/model"
)

// kindWait is how long a new CustomResourceDefinition may take to be served.
const kindWait = 30 * time.Second

// applier does a sync's work in the cluster. It runs outside the comparing gate,
// and writes only to the operation.
type applier struct {
	*App
	op       *Operation
	site     site
	finished atomic.Int64
	// doomed is set when an apply is bound to fail, and clashing when one needs what a prune frees.
	doomed, clashing bool
}

func (w *applier) steps() []model.Step { return w.op.sync.Resources }

// run returns an error if the sync was cut short; a step's own failure is in the step.
func (w *applier) run(ctx context.Context) (err error) {
	defer w.contain(&err)
	if w.op.refusal != "" {
		return errors.New(w.op.refusal)
	}
	if namespace := w.op.config.Namespace; namespace != "" && w.op.config.Sync.Options.CreateNamespace {
		if err := w.site.EnsureNamespace(ctx, namespace); err != nil {
			return err
		}
	}
	waves := plan.Waves(w.steps(), w.op.watch)
	if staged := len(waves) > 1 || len(w.op.hooks) > 0; !w.preflight(ctx, staged) {
		return nil
	}
	err = w.runWaves(ctx, waves)
	if ctx.Err() == nil {
		w.endHooks(ctx, err)
	}
	return cmp.Or(context.Cause(ctx), err)
}

func (w *applier) failed() bool {
	return slices.ContainsFunc(w.steps(), func(s model.Step) bool { return s.Result == model.Refused })
}

func (w *applier) runWaves(ctx context.Context, waves []plan.Wave) error {
	// A heal waits for no health, so that one sick object keeps no other from it.
	gated := w.op.Whole || w.op.removal || w.op.Trigger == model.Manual
	for i, wave := range waves {
		if i > 0 {
			if err := w.awaitNextWave(ctx); err != nil {
				return err
			}
		}
		if w.op.config.Leaving != nil && w.Config().Leaving == nil {
			return fmt.Errorf("%s %w", byReturn, errSuperseded)
		}
		if err := w.runWave(ctx, wave); err != nil {
			return err
		}
		if gated && w.failed() {
			break
		}
		if gated && wave.Gated {
			if err := w.awaitWave(ctx, wave); err != nil || w.failed() {
				return err
			}
		}
	}
	return nil
}

func (w *applier) runWave(ctx context.Context, wave plan.Wave) error {
	w.inWave.Store(true)
	defer w.inWave.Store(false)
	for _, tier := range wave.Tiers {
		var work errgroup.Group
		work.SetLimit(parallel)
		for _, i := range tier {
			work.Go(func() error {
				w.step(ctx, &w.steps()[i], w.op.items[i])
				progress.Report(ctx, "syncing %s: %d of %d objects", w.name, w.finished.Add(1), len(w.steps()))
				return nil
			})
		}
		if _ = work.Wait(); w.clashing {
			w.awaitDeletions(ctx, tier)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	w.inWave.Store(false)
	if w.stirCanaries(); !wave.Gated {
		w.awaitDeletions(ctx, slices.Concat(wave.Tiers...))
	}
	return nil
}

// preflight looks for applies that are bound to fail, since a prune must not go
// before one. A staged sync does not begin at all with one, and false is returned.
func (w *applier) preflight(ctx context.Context, staged bool) bool {
	steps := w.steps()
	prunes := slices.ContainsFunc(steps, func(s model.Step) bool { return s.Action == model.Prune })
	for i := 0; (staged || prunes) && i < len(steps); i++ {
		if steps[i].Action == model.Prune || steps[i].Action == model.Adopt {
			continue
		}
		err := w.rehearse(ctx, w.op.items[i])
		rejection, rejected := errors.AsType[*cluster.Rejection](err)
		switch {
		case rejected && rejection.Clashes():
			w.clashing = true
		case rejected && rejection.Transient, err == nil:
			// An earlier wave may bring what it lacks, and a webhook may be there by then.
			w.doomed = w.doomed || err != nil && !staged && !rejection.LacksNamespace()
		case staged && (!rejected || rejection.Malformed()):
			steps[i].Result, steps[i].Message = model.Refused, Clip(err.Error())
			return false
		default:
			w.doomed = true
		}
	}
	return true
}

// rehearse returns the error that applying an object would meet.
func (w *applier) rehearse(ctx context.Context, it *item) error {
	want, err := w.op.survey.objects(it.entry)
	switch {
	case err != nil:
		return err
	case it.undefined && !w.site.options(want).AllowMissingKind:
		return notServed(it)
	case !it.served() || it.exists() && it.verdict().Rejection == "":
		return nil
	case it.hook != nil:
		// An earlier run's object is about to be deleted, so it must not be the judge.
		it = new(*it)
		it.key.Name = "reckon-trial"
		want.SetName(it.key.Name)
	}
	live, err := w.site.Get(ctx, it.ref())
	if err == nil {
		err = w.site.prepare(ctx, it.ref(), want, live)
	}
	if err == nil {
		_, err = w.site.DryRun(ctx, it.ref(), want, w.name)
	}
	if rejection, ok := errors.AsType[*cluster.Rejection](err); ok {
		if w.mayRecreate(ctx, it, want, rejection) {
			return nil
		}
		rejection.Reason = redact(rejection, want, live)
	}
	return err
}

func (w *applier) step(ctx context.Context, step *model.Step, it *item) {
	var skipped string
	err := func() (err error) {
		defer w.contain(&err)
		switch {
		case step.Action == model.RunHook:
			err = w.startHook(ctx, it, step.Stage)
		case step.Action != model.Prune:
			err = w.apply(ctx, it)
		case w.doomed:
			skipped = "not pruned, since another object cannot be applied"
		default:
			skipped, err = w.prune(ctx, it)
		}
		return err
	}()
	switch it.tried = true; {
	case err != nil && ctx.Err() != nil:
		// Whether the write arrived is not known, so it stays pending.
	case err != nil:
		step.Result, step.Message = model.Refused, Clip(err.Error())
	case skipped != "":
		step.Result, step.Message = model.Skipped, skipped
	case step.Action == model.RunHook:
		// It is done once it has ended.
		return
	default:
		step.Result = model.Done
	}
	if step.Result != model.Done || step.Action == model.Prune {
		// The next comparison starts from what was seen before the sync.
		it.live = nil
	}
}

// awaitKind gives a definition that this sync has applied time to be served.
func (w *applier) awaitKind(ctx context.Context, it *item, tolerant bool) error {
	for deadline, delay := time.Now().Add(kindWait), 20*time.Millisecond; !it.served(); delay = min(2*delay, time.Second) {
		kind, err := w.site.Kind(ctx, it.kind(), time.Now())
		switch {
		case err != nil:
			return err
		case kind.Served() && kind.Namespaced != (it.key.Namespace != ""):
			return errors.New("its kind has only now appeared; the next sync applies it")
		case kind.Served():
			it.resource = kind.Resource
			return nil
		case !tolerant && (it.undefined || !w.definedKinds()) || time.Now().After(deadline):
			return notServed(it)
		}
		if err := pause(ctx, delay); err != nil {
			return err
		}
	}
	return nil
}

// definedKinds reports whether this sync has applied a CustomResourceDefinition.
func (w *applier) definedKinds() bool {
	for i := range w.steps() {
		// Steps of other kinds may be running, so their results are not to be read.
		if step := &w.steps()[i]; step.Kind == "CustomResourceDefinition" && step.Result == model.Done {
			return true
		}
	}
	return false
}
