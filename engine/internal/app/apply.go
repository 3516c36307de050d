package app

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// kindWait is how long a new CustomResourceDefinition may take to be served.
	kindWait = 30 * time.Second
	// goneWait is how long a sync waits for what it deleted to disappear.
	goneWait = 30 * time.Second
)

// applier does a sync's work in the cluster. It runs outside the comparing gate,
// and writes only to the operation.
type applier struct {
	*App
	op       *Operation
	finished atomic.Int64
}

// run returns an error if the sync was cut short; a step's own failure is in the step.
func (w *applier) run(ctx context.Context) (err error) {
	defer w.contain(&err)
	steps, spec := w.op.sync.Resources, w.op.config.Spec
	if namespace := spec.Destination.Namespace; namespace != "" && spec.SyncPolicy.SyncOptions.Get("CreateNamespace") == "true" {
		if err := w.op.survey.conn.EnsureNamespace(ctx, namespace); err != nil {
			return err
		}
	}
	for tier := range plan.Tiers(steps) {
		mayPrune := !slices.ContainsFunc(steps, func(s model.Step) bool { return s.Result == model.Refused && s.Action != model.Prune })
		var work errgroup.Group
		work.SetLimit(parallel)
		for i := range tier {
			work.Go(func() error {
				w.step(ctx, &tier[i], mayPrune)
				progress.Report(ctx, "syncing %s: %d of %d objects", w.name, w.finished.Add(1), len(steps))
				return nil
			})
		}
		_ = work.Wait()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	w.awaitDeletions(ctx)
	return nil
}

func (w *applier) step(ctx context.Context, step *model.Step, mayPrune bool) {
	it := w.op.items[step.ResourceKey]
	var skipped string
	err := func() (err error) {
		defer w.contain(&err)
		switch {
		case step.Action != model.Prune:
			err = w.apply(ctx, it)
		case mayPrune:
			skipped, err = w.prune(ctx, it)
		default:
			skipped = "not pruned, since another object could not be applied"
		}
		return err
	}()
	switch {
	case err != nil && ctx.Err() != nil:
		// Whether the write arrived is not known, so it stays pending.
	case err != nil:
		step.Result, step.Message = model.Refused, clip(err.Error())
	case skipped != "":
		step.Result, step.Message = model.Skipped, skipped
	default:
		step.Result = model.Done
	}
	if step.Result != model.Done || step.Action == model.Prune {
		// The next comparison starts from what was seen before the sync.
		it.live = nil
	}
}

func (w *applier) apply(ctx context.Context, it *item) error {
	conn := w.op.survey.conn
	want, err := w.op.survey.objects(it.entry)
	if err != nil {
		return err
	}
	if err := w.awaitKind(ctx, it); err != nil {
		return err
	}
	if absent := it.live != nil && !it.exists(); !absent && w.op.lines[it.key].UID == "" {
		if err := conn.Adopt(ctx, it.ref()); err != nil {
			return errors.New(redact(err, want))
		}
	}
	began := time.Now()
	live, err := conn.Apply(ctx, it.ref(), want, w.name)
	if rejection, ok := errors.AsType[*cluster.Rejection](err); ok && !rejection.Passing && w.op.Trigger == model.SelfHeal {
		// The object applied before, so what clashes is something added by hand,
		// such as a renumbered port beside the one that git has.
		if conn.ClaimClash(ctx, it.ref(), rejection) == nil {
			live, err = conn.Apply(ctx, it.ref(), want, w.name)
		}
	}
	if err != nil {
		if manifest.IsSecret(want) {
			live, _ = conn.Get(ctx, it.ref())
		}
		return errors.New(redact(err, want, live))
	}
	// What an apply returned needs no dry run to show that it matches.
	trail := w.traceWrite(it.live, want, live)
	it.live = w.sight(conn, live, began, nil)
	it.live.Verdicts, it.live.Trail = map[string]model.Verdict{it.hash: {}}, trail
	return nil
}

// awaitKind gives a definition that this sync has applied time to be served.
func (w *applier) awaitKind(ctx context.Context, it *item) error {
	for deadline, delay := time.Now().Add(kindWait), 20*time.Millisecond; !it.served(); delay = min(2*delay, time.Second) {
		kind, err := w.op.survey.conn.Kind(ctx, it.kind(), time.Now())
		switch {
		case err != nil:
			return err
		case kind.Served() && kind.Namespaced != (it.key.Namespace != ""):
			return errors.New("its kind has only now appeared; the next sync applies it")
		case kind.Served():
			it.resource = kind.Resource
			return nil
		case it.undefined || !w.definedKinds() || time.Now().After(deadline):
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
	for i := range w.op.sync.Resources {
		// Steps of other kinds may be running, so their results are not to be read.
		if step := &w.op.sync.Resources[i]; step.Kind == "CustomResourceDefinition" && step.Result == model.Done {
			return true
		}
	}
	return false
}

// prune checks every guard again, on the object as it is now, and deletes that very object.
func (w *applier) prune(ctx context.Context, it *item) (skipped string, err error) {
	conn, options := w.op.survey.conn, w.op.config.Spec.SyncPolicy.SyncOptions
	err = conn.Delete(ctx, it.ref(), options.Get("PrunePropagationPolicy"), func(live *manifest.Object) bool {
		now := w.sight(conn, live, time.Time{}, nil)
		switch claim := w.Roster.claim(w.name, it.key); {
		case !wrote(w.name, w.op.lines[it.key], now.Observed) || now.HasOwner:
			skipped = "kept, since it is no longer the object that reckon made"
		case claim.keeps(w.op.consent) != "":
			skipped = claim.keeps(w.op.consent)
		case w.op.removal:
			skipped = plan.KeepOnRemoval(it.key, plan.Marks{
				Prune: now.PruneOption, Delete: cmp.Or(manifest.SyncOption(live, "Delete"), options.Get("Delete")),
				HelmKeep: manifest.Annotation(live, "helm.sh/resource-policy") == "keep",
			})
		default:
			skipped = plan.Keep(it.key, now.PruneOption, options.Get("Prune"), w.op.consent)
		}
		return skipped != ""
	})
	return skipped, err
}

// awaitDeletions waits a while for pruned objects to go. One that lingers stays
// in the inventory, and is listed until it has gone.
func (w *applier) awaitDeletions(ctx context.Context) {
	conn, deadline := w.op.survey.conn, time.Now().Add(goneWait)
	for i, step := range w.op.sync.Resources {
		if step.Action != model.Prune {
			continue
		}
		it := w.op.items[step.ResourceKey]
		for delay := 10 * time.Millisecond; ; delay = min(2*delay, time.Second) {
			began := time.Now()
			live, err := conn.Get(ctx, it.ref())
			if err != nil {
				break
			}
			it.live = w.sight(conn, live, began, nil)
			if it.live.Ended = model.Dropped; step.Result != model.Done || !it.live.Deleting {
				break
			}
			progress.Report(ctx, "syncing %s: waiting for %s to go", w.name, it.key)
			if time.Now().After(deadline) || pause(ctx, delay) != nil {
				w.op.sync.Resources[i].Message = "still being deleted"
				break
			}
		}
	}
}
