package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// longWait is the time from which the owner is told of a wait.
	longWait = 300 * time.Millisecond
	// Deleting in the foreground always takes a moment, so that counts as long only after longDeletion.
	longDeletion = 2 * time.Second
	// deletionWait is how long the last wave waits for what it deleted to disappear.
	deletionWait = 30 * time.Second
)

// pollPause grows quickly to a second, and then slowly with the length of the wait.
func pollPause(attempt int, waited time.Duration) time.Duration {
	longest := min(time.Second+waited/30, 10*time.Second)
	return backoff.Policy{First: 10 * time.Millisecond, Factor: 1.5, Longest: longest}.After(attempt)
}

// await calls check until it names nothing to wait for. A cluster that is away is waited
// for too. The owner hears of a wait that is longer than quiet. Only here is a sync superseded.
func (s *Sync) await(ctx context.Context, quiet time.Duration, check func() (waitingFor string, err error)) error {
	began, reported := time.Now(), ""
	defer func() {
		if reported != "" {
			s.resume(ctx)
		}
	}()

	for attempt := 1; ; attempt++ {
		what, err := check()
		if err != nil {
			what = "the cluster: " + model.Clip(err.Error())
		}
		if what == "" {
			return nil
		}

		s.result.Waited = true
		progress.Report(ctx, "syncing %s: waiting for %s", s.app(), what)
		if what != reported && time.Since(began) > quiet {
			reported = what
			s.owner.Waiting(Wait{For: what, Hooks: s.runningHooks()})
		}

		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx))
		case by := <-s.successor:
			// It stays superseded through any further wait.
			s.successor <- by
			return fmt.Errorf("%s %w while it waited for %s", by, errSuperseded, what)
		case <-s.wake:
		case <-time.After(pollPause(attempt, time.Since(began))):
		}
		if err := s.reconnect(ctx); err != nil {
			return err
		}
	}
}

// resume takes in what comparisons have seen, during a wait, of the objects that are still to be written.
func (s *Sync) resume(ctx context.Context) {
	cache := s.owner.Resumed(ctx)
	if cache == nil {
		return
	}
	for _, st := range s.steps {
		if last := cache.Get(st.ResourceKey); last != nil && !st.tried && st.Action != model.RunHook {
			st.item.Live = last
		}
	}
}

// reconnect makes sure that a long sync goes on in the cluster where it began.
func (s *Sync) reconnect(ctx context.Context) error {
	conn, err := s.job.Target.Connect(ctx, schedule.Within(10*time.Second))
	switch {
	case errors.Is(err, cluster.ErrChanged):
		return err
	case s.job.Target.UID() != s.clusterUID:
		return cluster.ErrChanged
	case err == nil:
		s.client.Conn = conn
	}
	return nil
}

// awaitNextWave holds a sync while a window is shut, or what it does could not be recorded.
func (s *Sync) awaitNextWave(ctx context.Context) error {
	return s.await(ctx, longWait, func() (string, error) {
		if writable := s.job.Store.Writable() == nil; !writable {
			return "the database to be writable", nil
		}
		config := s.owner.Config()
		if window := config.Project.Block(config.App, time.Now()); !plan.MayGoOn(s.job.Decision.Trigger, window) {
			return "a sync window: " + window.Reason, nil
		}
		return "", nil
	})
}

// outstanding collects the first thing that a check still waits for, and its first error.
type outstanding struct {
	what string
	err  error
}

// settled notes the outcome of one look, and reports whether nothing more is awaited of it.
func (o *outstanding) settled(what string, err error) bool {
	o.what = cmp.Or(o.what, what)
	o.err = cmp.Or(o.err, err)
	return what == "" && err == nil
}

// degradedError is an object that will not become Healthy.
type degradedError struct{ error }

// awaitWave waits until a wave's prunes have gone, its hooks have ended and its
// objects are Healthy. One that fails ends the wait, and the sync.
func (s *Sync) awaitWave(ctx context.Context, steps []*step, watch []model.ResourceKey) error {
	unhealthy := slices.DeleteFunc(slices.Clone(s.job.Comparison.Wanted), func(it *live.Item) bool {
		return !slices.Contains(watch, it.Key)
	})
	s.waveWaitBegan = time.Now()
	var degraded error
	err := s.await(ctx, longWait, func() (string, error) {
		var left outstanding
		steps = slices.DeleteFunc(steps, func(st *step) bool {
			if st.Action == model.RunHook {
				return left.settled(s.checkHook(ctx, st))
			}
			return left.settled(s.checkGone(ctx, st))
		})

		if slices.ContainsFunc(unhealthy, func(it *live.Item) bool { return it.Key.IsChild() }) {
			s.owner.RefreshChildren()
		}
		unhealthy = slices.DeleteFunc(unhealthy, func(it *live.Item) bool {
			what, err := s.checkHealth(ctx, *it)
			if _, is := errors.AsType[degradedError](err); is {
				degraded = err
			}
			return left.settled(what, err)
		})

		if degraded != nil || s.failed() {
			return "", nil //nolint:nilerr // It ends the wait, and is returned below.
		}
		return left.what, left.err
	})
	return cmp.Or(err, degraded)
}

// checkHealth says what is awaited of an object, if anything.
func (s *Sync) checkHealth(ctx context.Context, it live.Item) (waitingFor string, err error) {
	if !it.Served() {
		kind, err := s.client.Kind(ctx, it.Kind(), time.Now())
		if err != nil || !kind.Served() {
			return it.Key.String(), err
		}
		it.Resource = kind.Resource
	}
	current, err := s.client.Get(ctx, it.Ref())
	if err != nil {
		return "", err
	}
	if current == nil {
		return "", degradedError{fmt.Errorf("%s was deleted before it was Healthy", it.Key)}
	}

	now := s.client.Summarize(current, time.Time{}, nil)
	syncStatus, _, _ := unstructured.NestedString(current.Object, "status", "sync", "status")
	uncompared := it.Key.IsChild() && syncStatus == string(model.SyncUnknown)
	switch {
	case now.IgnoreHealth || now.Health == model.Healthy && !uncompared:
		return "", nil
	case s.stopsWaiting(it.Key, current, now):
		return "", nil
	case now.Health == model.Degraded && !uncompared:
		message := strings.TrimSuffix(fmt.Sprintf("%s is Degraded: %s", it.Key, now.Message), ": ")
		return "", degradedError{errors.New(message)}
	}
	return it.Key.String() + " to be Healthy", nil
}

// checkGone says what is awaited of a step that may have pruned.
func (s *Sync) checkGone(ctx context.Context, st *step) (waitingFor string, err error) {
	if st.Action != model.Prune || st.Result != model.Done {
		return "", nil
	}
	began := time.Now()
	current, err := s.client.Get(ctx, st.item.Ref())
	if err != nil {
		return "", err
	}

	before := st.item.Live
	st.item.Live = s.client.Summarize(current, began, nil)
	st.item.Live.Ended = model.Dropped
	st.Message = ""
	if st.item.Live.Deleting {
		st.Message = "still being deleted"
		waitingFor = st.item.Key.String() + " to go"
	}
	if before == nil || before.LiveVersion != st.item.Live.LiveVersion {
		s.report(st)
	}
	return waitingFor, nil
}

// awaitDeletions waits a while for pruned objects to go. One that lingers stays in the
// inventory and is listed until it has gone, so nothing that ends this wait fails the sync.
func (s *Sync) awaitDeletions(ctx context.Context, steps []*step) {
	deadline := time.Now().Add(deletionWait)
	left := slices.Clone(steps)
	_ = s.await(ctx, longDeletion, func() (string, error) {
		var first string
		left = slices.DeleteFunc(left, func(st *step) bool {
			what, err := s.checkGone(ctx, st)
			if err != nil {
				what = "the cluster: " + model.Clip(err.Error())
			}
			first = cmp.Or(first, what)
			return what == ""
		})
		if time.Now().After(deadline) {
			return "", nil
		}
		return first, nil
	})
}
