package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// runAnnotation says which run a hook's object belongs to, so that a sync which
	// was interrupted takes its hooks up where they are.
	runAnnotation = "reckon/hook-run"
	// hookFinalizer keeps a Job with a time to live until its result has been read.
	hookFinalizer = "reckon/hook"
)

// hookRun is a hook's object in one stage.
type hookRun struct {
	*item
	stage model.Stage
}

var notInName = regexp.MustCompile(`[^a-z0-9.]+`)

// hookRuns lists a render's hooks for some stages, under the names that they have in a run.
func hookRuns(s *survey, revision string, run int64, stages ...model.Stage) (runs []hookRun) {
	for _, hook := range s.hooks {
		for _, stage := range hook.hook.Stages {
			it := new(*hook)
			if it.key.Name == "" {
				short := notInName.ReplaceAllString(strings.ToLower(revision[:min(len(revision), 7)]), "")
				it.key.Name = fmt.Sprintf("%s%s-%s-%d", it.generateName, strings.Trim(short, "."), strings.ToLower(string(stage)), run)
			}
			if slices.Contains(stages, stage) {
				runs = append(runs, hookRun{it, stage})
			}
		}
	}
	return runs
}

// planned leaves out the hooks that run only after a failure.
func planned(runs []hookRun, failed bool) (hooks []plan.Hook) {
	for _, r := range runs {
		if (r.stage == model.SyncFail) == failed {
			hooks = append(hooks, plan.Hook{Key: r.key, Stage: r.stage, Wave: r.wave})
		}
	}
	return hooks
}

// nextHookRun returns the number of the run that was interrupted, or else a new one.
func (p *pass) nextHookRun(rendered model.Rendered) int64 {
	if p.next.HooksRunning && rendered.ID == p.next.AppliedRevision.ID {
		return p.next.HookRun
	}
	return max(time.Now().Unix(), p.next.HookRun+1)
}

func (w *applier) startHook(ctx context.Context, it *item, stage model.Stage) error {
	want, err := w.op.survey.objects(it.entry)
	if err == nil {
		err = w.awaitKind(ctx, it, true)
	}
	if err != nil {
		return err
	}
	if owner, err := w.Store.Owner(ctx, w.Target.Name(), it.key); err != nil || owner != "" && owner != w.name {
		return cmp.Or(err, fmt.Errorf("it belongs to the application %s; rename the hook", owner))
	}
	run := fmt.Sprint(w.op.hookRun, "-", stage)
	live, err := w.site.Get(ctx, it.ref())
	if err == nil && live != nil && manifest.Annotation(live, runAnnotation) != run {
		// A failed one would fail every retry, whatever its policy.
		if old := w.site.sight(live, time.Time{}, nil); it.hook.DeleteBefore || old.Health == model.Degraded || old.Deleting {
			err = w.deleteHook(ctx, it, live)
		}
		live = nil
	}
	if err == nil && live == nil {
		want.SetName(it.key.Name)
		manifest.Mark(want, "annotations", runAnnotation, run)
		if _, expires, _ := unstructured.NestedFieldNoCopy(want.Object, "spec", "ttlSecondsAfterFinished"); expires {
			want.SetFinalizers(append(want.GetFinalizers(), hookFinalizer))
		}
		if err = w.site.prepare(ctx, it.ref(), want, nil); err == nil {
			live, err = w.site.Apply(ctx, it.ref(), want, w.name)
		}
	}
	if err != nil {
		return errors.New(redact(err, want))
	}
	it.live = &sighting{Observed: model.Observed{LiveVersion: cluster.VersionOf(live)}}
	return nil
}

// deleteHook deletes a hook's object. It leaves one that is no hook, or whose kind is protected.
func (w *applier) deleteHook(ctx context.Context, it *item, live *manifest.Object) error {
	if manifest.HookOf(live) == nil && w.site.MarkedFor(live) != w.name || inside(it.ref()) || plan.Keep(it.key, pruneOption(live), "", plan.Asked) != "" {
		return nil
	}
	if err := w.release(ctx, it); err != nil {
		return err
	}
	return w.deleteNow(ctx, it.ref())
}

func (w *applier) release(ctx context.Context, it *item) error {
	return w.site.RemoveFinalizers(ctx, it.ref(), hookFinalizer, manifest.ArgoPrefix+"hook-finalizer")
}

// hookEnded says what is awaited of a hook, and gives its step a result once it has one.
func (w *applier) hookEnded(ctx context.Context, i int) (waitingFor string, err error) {
	step, it := &w.steps()[i], w.op.items[i]
	if step.Result != model.Pending {
		return "", nil
	}
	live, err := w.site.Get(ctx, it.ref())
	if err != nil {
		return "", err
	}
	if live == nil {
		step.Result, step.Message = model.Refused, "it was deleted before it had ended"
		return "", nil
	}
	held := slices.Contains(live.GetFinalizers(), hookFinalizer)
	expired := held && live.GetDeletionTimestamp() != nil
	if held {
		live.SetDeletionTimestamp(nil)
	}
	switch now := w.site.sight(live, time.Time{}, nil); {
	case now.Health == model.Healthy:
		step.Result = model.Done
	case now.Health == model.Degraded || now.Health == model.HealthUnknown || expired:
		step.Result, step.Message = model.Refused, cmp.Or(now.Message, string(now.Health))
	default:
		return "the " + string(step.Stage) + " hook " + it.key.String(), nil
	}
	return "", nil
}

// endHooks runs the SyncFail hooks if the sync has failed, and then follows each hook's delete policy.
func (w *applier) endHooks(ctx context.Context, cut error) {
	if len(w.op.hooks) == 0 {
		return
	}
	superseded := errors.Is(cut, errSuperseded)
	failed := cut != nil || w.failed()
	if failed && !superseded && !errors.Is(cut, cluster.ErrChanged) {
		w.runSyncFail(ctx)
	}
	for i, step := range w.steps() {
		it := w.op.items[i]
		if step.Action != model.RunHook || it.live == nil || errors.Is(cut, cluster.ErrChanged) {
			continue
		}
		// One that is cut off must not run on beside its successor.
		remove := it.hook.DeleteOnSuccess && !failed || it.hook.DeleteOnFailure && failed || step.Result == model.Pending && superseded
		live, err := w.site.Get(ctx, it.ref())
		if err == nil && live != nil && remove {
			err = w.deleteHook(ctx, it, live)
		} else if err == nil && live != nil {
			err = w.release(ctx, it)
		}
		if err != nil {
			w.log.Warn("a hook was not cleaned up", "hook", it.key.String(), "error", err)
		}
	}
	w.forgetGoneHooks(ctx)
}

func (w *applier) runSyncFail(ctx context.Context) {
	steps := plan.Steps(nil, nil, planned(w.op.hooks, true))
	if len(steps) == 0 {
		return
	}
	w.comparing.lock()
	first, intent := len(w.steps()), w.memory()
	w.op.add(steps, w.inventory.owned, &intent)
	err := w.Store.UpdateSync(&w.op.sync, intent)
	w.comparing.leave()
	for _, wave := range plan.Waves(steps, nil) {
		for _, tier := range wave.Tiers {
			for i := range tier {
				tier[i] += first
			}
		}
		if err == nil {
			err = w.runWave(ctx, wave)
		}
		for _, i := range slices.Concat(wave.Tiers...) {
			if err == nil {
				err = w.await(ctx, func() (string, error) { return w.hookEnded(ctx, i) })
			}
		}
	}
}

// forgetGoneHooks keeps the inventory from growing by a line for each generated name.
func (w *applier) forgetGoneHooks(ctx context.Context) {
	now := schedule.After(time.Now())
	lines, _ := w.Store.Inventory(ctx, w.name, w.Target.Name())
	for _, line := range lines {
		if !line.Hook {
			continue
		}
		kind, err := w.site.AnyVersion(ctx, kindOf(line.Key, line.Version), time.Time{})
		if err != nil || !kind.Served() {
			continue
		}
		if version, _, err := w.site.Listed(ctx, cluster.Interest{Ref: cluster.Ref{Key: line.Key, Resource: kind.Resource}, Labelled: true}, now); err == nil && version.UID == "" {
			w.op.goneHooks = append(w.op.goneHooks, line.Key)
		}
	}
}
