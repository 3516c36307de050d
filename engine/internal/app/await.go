package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// goneWait is how long the last wave waits for what it deleted to disappear.
	goneWait = 30 * time.Second
	// longWait is the time from which a wait is recorded, and leaves the objects to comparisons.
	longWait = 300 * time.Millisecond
)

var errSuperseded = errors.New("took its place")

// await calls check until it names nothing to wait for. A cluster that is away is
// waited for too. Only here can a newer revision end a sync.
func (w *applier) await(ctx context.Context, check func() (waitingFor string, err error)) error {
	began, recorded := time.Now(), ""
	defer func() {
		if recorded != "" {
			w.resume()
		}
	}()
	for delay := 10 * time.Millisecond; ; delay = min(delay*3/2, time.Second+time.Since(began)/30, 10*time.Second) {
		what, err := check()
		if err != nil {
			what = "the cluster: " + Clip(err.Error())
		} else if what == "" {
			return nil
		}
		w.op.waited = true
		if progress.Report(ctx, "syncing %s: waiting for %s", w.name, what); what != recorded && time.Since(began) > longWait {
			if err := w.rest("waiting for " + what); err != nil {
				return err
			}
			recorded = what
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx))
		case <-w.op.superseded:
			return fmt.Errorf("%s %w while it waited for %s", w.op.successor, errSuperseded, what)
		case <-w.nudge:
		case <-time.After(delay):
		}
		if err := w.reconnect(ctx); err != nil {
			return err
		}
	}
}

// reconnect makes sure that a long sync goes on in the cluster where it began.
func (w *applier) reconnect(ctx context.Context) error {
	conn, err := w.Target.Connect(ctx, schedule.Since{Asked: time.Now(), Oldest: time.Now().Add(-10 * time.Second)})
	switch {
	case errors.Is(err, cluster.ErrChanged):
		return err
	case w.Target.UID() != w.op.cluster:
		return cluster.ErrChanged
	case err == nil:
		w.site.Conn = conn
	}
	return nil
}

// rest records how far the sync has come, and lets comparisons look at its objects again.
func (w *applier) rest(message string) error {
	w.comparing.lock()
	defer w.comparing.leave()
	m := w.absorb(w.op)
	w.op.sync.Message, w.op.resting, w.op.onHook = message, true, false
	for i, step := range w.steps() {
		w.op.onHook = w.op.onHook || step.Action == model.RunHook && step.Result == model.Pending && w.op.items[i].tried
	}
	if err := w.Store.UpdateSync(&w.op.sync, m); err != nil {
		return err
	}
	w.commit(m)
	w.wake()
	return nil
}

func (w *applier) resume() {
	w.comparing.lock()
	defer w.comparing.leave()
	for _, it := range w.op.items {
		if last := w.sightings.last(it.key); !it.tried && it.hook == nil && last != nil {
			it.live = last
		}
	}
	w.op.resting = false
}

// awaitNextWave holds a sync while a window is shut, or what it does could not be recorded.
func (w *applier) awaitNextWave(ctx context.Context) error {
	return w.await(ctx, func() (string, error) {
		if writable := w.Store.Writable() == nil; !writable {
			return "the database to be writable", nil
		}
		config := w.Config()
		block := config.Project.Block(config.App, time.Now())
		if byHand := w.op.Trigger == model.Manual || w.op.Trigger == model.Rollback; block.Reason == "" || block.Overrun || byHand && block.Manual {
			return "", nil
		}
		return "a sync window: " + block.Reason, nil
	})
}

// awaitWave waits until a wave's prunes have gone, its hooks have ended and its
// objects are Healthy. One that fails ends the wait, and the sync.
func (w *applier) awaitWave(ctx context.Context, wave plan.Wave) error {
	steps := slices.Concat(wave.Tiers...)
	watch := slices.DeleteFunc(slices.Clone(w.op.survey.wanted), func(it *item) bool { return !slices.Contains(wave.Watch, it.key) })
	var sick error
	err := w.await(ctx, func() (first string, err error) {
		note := func(what string, problem error) bool {
			first, err = cmp.Or(first, what), cmp.Or(err, problem)
			return what == "" && problem == nil
		}
		steps = slices.DeleteFunc(steps, func(i int) bool {
			if w.steps()[i].Action == model.RunHook {
				return note(w.hookEnded(ctx, i))
			}
			return note(w.gone(ctx, i))
		})
		if slices.ContainsFunc(watch, func(it *item) bool { return it.key.IsChild() }) {
			w.refreshChildren(ctx)
		}
		watch = slices.DeleteFunc(watch, func(it *item) bool {
			what, degraded, problem := w.healthy(ctx, it)
			if degraded {
				sick = errors.New(what)
			}
			return note(what, problem)
		})
		if sick != nil || w.failed() {
			return "", nil
		}
		return first, err
	})
	return cmp.Or(err, sick)
}

// healthy says what is awaited of an object, if anything.
func (w *applier) healthy(ctx context.Context, planned *item) (waitingFor string, degraded bool, err error) {
	it := *planned
	if !it.served() {
		kind, err := w.site.kind(ctx, it.entry, time.Now())
		if it.resource = kind.Resource; err != nil || !it.served() {
			return it.key.String(), false, err
		}
	}
	live, err := w.site.Get(ctx, it.ref())
	if err != nil {
		return "", false, err
	}
	if live == nil {
		return it.key.String() + " was deleted before it was Healthy", true, nil
	}
	now := w.site.sight(live, time.Time{}, nil)
	if compared, _, _ := unstructured.NestedString(live.Object, "status", "sync", "status"); it.key.IsChild() && compared == string(model.SyncUnknown) {
		now.Health = model.HealthUnknown
	}
	switch {
	case now.IgnoreHealth || now.Health == model.Healthy:
		return "", false, nil
	case now.Health == model.Degraded:
		return strings.TrimSuffix(fmt.Sprintf("%s is Degraded: %s", it.key, now.Message), ": "), true, nil
	}
	return it.key.String() + " to be Healthy", false, nil
}

// gone says what is awaited of a step that may have pruned.
func (w *applier) gone(ctx context.Context, i int) (waitingFor string, err error) {
	step, it := &w.steps()[i], w.op.items[i]
	if step.Action != model.Prune || step.Result != model.Done {
		return "", nil
	}
	began := time.Now()
	live, err := w.site.Get(ctx, it.ref())
	if err != nil {
		return "", err
	}
	it.live, it.absorbed, step.Message = w.site.sight(live, began, nil), false, ""
	if it.live.Ended = model.Dropped; it.live.Deleting {
		step.Message = "still being deleted"
		return it.key.String() + " to go", nil
	}
	return "", nil
}

// awaitDeletions waits a while for pruned objects to go. One that lingers stays
// in the inventory, and is listed until it has gone.
func (w *applier) awaitDeletions(ctx context.Context, steps []int) {
	deadline := time.Now().Add(goneWait)
	for _, i := range steps {
		for delay := 10 * time.Millisecond; ; delay = min(2*delay, time.Second) {
			what, _ := w.gone(ctx, i)
			if what == "" || time.Now().After(deadline) || w.overtaken() || pause(ctx, delay) != nil {
				break
			}
			w.op.waited = true
			progress.Report(ctx, "syncing %s: waiting for %s", w.name, what)
		}
	}
}

func (w *applier) overtaken() bool {
	select {
	case <-w.op.superseded:
		return true
	default:
		return false
	}
}
