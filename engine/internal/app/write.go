package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

func (w *applier) apply(ctx context.Context, it *item) error {
	want, err := w.op.survey.objects(it.entry)
	if err != nil {
		return err
	}
	if err := w.awaitKind(ctx, it, w.site.options(want).AllowMissingKind); err != nil {
		return err
	}
	began := time.Now()
	live, err := w.write(ctx, it, want)
	if err != nil {
		if len(secrets.Values(want)) > 0 {
			live, _ = w.site.Get(ctx, it.ref())
		}
		return errors.New(redact(err, want, live))
	}
	// What an apply returned needs no dry run to show that it matches.
	trail := w.traceWrite(it.live, want, live)
	it.live = w.site.sight(live, began, nil)
	it.live.Verdicts, it.live.DriftState = map[string]model.Verdict{it.hash: {}}, trail
	return nil
}

// write applies an object, and first clears from its way what the options allow.
func (w *applier) write(ctx context.Context, it *item, want *manifest.Object) (live *manifest.Object, err error) {
	switch absent := it.live != nil && !it.exists(); {
	case absent || inside(it.ref()):
	case w.site.options(want).Replace:
		err = w.site.ClaimAll(ctx, it.ref())
	case w.op.lines[it.key].UID == "":
		err = w.site.Adopt(ctx, it.ref(), !w.site.options(want).KeepClientSideFields)
	}
	if err != nil {
		return nil, err
	}
	live, err = w.applyRespecting(ctx, it, want)
	rejection, rejected := errors.AsType[*cluster.Rejection](err)
	switch {
	case !rejected || rejection.Transient:
	case w.mayRecreate(ctx, it, want, rejection):
		if err := w.deleteNow(ctx, it.ref()); err != nil {
			return nil, err
		}
		return w.applyRespecting(ctx, it, want)
	case w.op.Trigger == model.SelfHeal && w.site.ClaimClash(ctx, it.ref(), rejection) == nil:
		// The object applied before, so what clashes is something added by hand,
		// such as a renumbered port beside the one that git has.
		return w.applyRespecting(ctx, it, want)
	}
	return live, err
}

// applyRespecting keeps the live values of ignored fields, and starts again if
// they move in between. It leaves want as it was last applied.
func (w *applier) applyRespecting(ctx context.Context, it *item, want *manifest.Object) (live *manifest.Object, err error) {
	const attempts = 8
	respects := len(w.site.ignored(it.key)) > 0 && !inside(it.ref())
	for attempt := 1; ; attempt++ {
		if respects {
			fresh, err := w.op.survey.objects(it.entry)
			if err == nil {
				live, err = w.site.Get(ctx, it.ref())
			}
			if err != nil {
				return nil, err
			}
			*want = *fresh
			want.SetResourceVersion(cluster.VersionOf(live).ResourceVersion)
		}
		if err := w.site.prepare(ctx, it.ref(), want, live); err != nil {
			return nil, err
		}
		live, err = w.site.Apply(ctx, it.ref(), want, w.name)
		if rejection, ok := errors.AsType[*cluster.Rejection](err); !ok || !rejection.Moved() || !respects || attempt == attempts {
			return live, err
		}
	}
}

// mayRecreate reports whether Force lets an object be deleted and made again. That
// is only for a field that cannot change: a mistake in git is no reason.
func (w *applier) mayRecreate(ctx context.Context, it *item, want *manifest.Object, rejection *cluster.Rejection) bool {
	return w.site.options(want).Force && rejection.Immutable() &&
		plan.Keep(it.key, pruneOption(want), "", plan.Asked) == "" && w.site.Creatable(ctx, it.ref(), want)
}

// deleteNow deletes an object whose name is needed again, and waits for it to go.
func (w *applier) deleteNow(ctx context.Context, ref cluster.Ref) error {
	if err := w.site.Delete(ctx, ref, "background", func(*manifest.Object) bool { return false }); err != nil {
		return err
	}
	const patience = 2 * time.Minute
	for deadline, delay := time.Now().Add(patience), 10*time.Millisecond; time.Now().Before(deadline); delay = min(2*delay, time.Second) {
		if live, err := w.site.Get(ctx, ref); err != nil || live == nil {
			return err
		}
		if err := pause(ctx, delay); err != nil {
			return err
		}
	}
	return fmt.Errorf("the old one is still being deleted after %s; look at its finalizers", patience)
}

// prune checks every guard again, on the object as it is now, and deletes that very object.
func (w *applier) prune(ctx context.Context, it *item) (skipped string, err error) {
	options := w.op.config.Sync.Options
	departure := Departure{Commit: w.op.rendered.Commit, Confirmed: w.op.consent > plan.Unattended}
	err = w.site.remove(ctx, it.ref(), options.Propagation, departure, func(live *manifest.Object) bool {
		now := w.site.sight(live, time.Time{}, nil)
		switch claim := w.Roster.claim(w.App, it.key); {
		case !wrote(w.name, w.op.lines[it.key], now.Observed) || now.HasOwner:
			skipped = "kept, since it is no longer the object that reckon made"
		case claim.keeps(w.op.consent) != "":
			skipped = claim.keeps(w.op.consent)
		case w.op.removal:
			skipped = plan.KeepOnRemoval(it.key, plan.Marks{
				Prune: now.PruneOption, Delete: string(w.site.options(live).Delete), HelmKeep: manifest.Annotation(live, "helm.sh/resource-policy") == "keep",
			}, w.op.consent)
			if w.elsewhere {
				// A move is a prune as much as a deletion, so either guard holds.
				skipped = cmp.Or(skipped, plan.Keep(it.key, now.PruneOption, string(options.Prune), w.op.consent))
			}
		default:
			skipped = plan.Keep(it.key, now.PruneOption, string(options.Prune), w.op.consent)
		}
		return skipped != ""
	})
	return skipped, err
}
