package schedule

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func logTo(text *strings.Builder) *logonce.Logger {
	return logonce.New(slog.New(slog.NewTextHandler(text, nil)), slog.LevelError, "failed")
}

func TestPollsThatFallDueDuringASlowOneBecomeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), 65*time.Second)
		defer stop()
		q, ticker, began := NewQueue(nil), NewTicker(), time.Now()
		ticker.Set([]Entry{{Git: Every(10 * time.Second), Cluster: Every(10 * time.Second), Request: q.Add}})

		var starts []time.Duration
		q.Start(ctx, func(context.Context, Request) error {
			starts = append(starts, time.Since(began))
			time.Sleep(32 * time.Second)
			return nil
		}, logTo(&strings.Builder{}))
		ticker.Run(ctx)
		q.Stop()

		check.Equal(t, "starts of polls", starts, []time.Duration{10 * time.Second, 42 * time.Second})
	})
}

func TestAMergedRequestAsksForAllThatEitherDid(t *testing.T) {
	early, late := time.Unix(1, 0), time.Unix(2, 0)
	poll := Request{Level: model.Latest, At: early, Hard: true, Scheduled: true}
	event := Request{Level: model.Recent, At: late, Fresh: true, Woken: true}
	want := Request{Level: model.Latest, At: late, Hard: true, Fresh: true}
	check.Equal(t, "one way", poll.Merge(event), want)
	check.Equal(t, "the other way", event.Merge(poll), want)
}

func TestAJobThatPanicsIsAnErrorAndRunsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var activity Activity
		var log strings.Builder
		q, runs := NewQueue(&activity), 0
		q.Add(Now(model.Recent))
		check.Equal(t, "idle while nothing serves the queue", activity.Idle(), true)

		q.Start(t.Context(), func(context.Context, Request) error {
			runs++
			if runs == 1 {
				q.Add(Now(model.Recent))
				panic("a slip")
			}
			return nil
		}, logTo(&log))
		check.OK(t, activity.Wait(t.Context()))
		check.Equal(t, "runs once the activity has ended", runs, 2)
		check.Contains(t, log.String(), "internal error: a slip")
		q.Stop()

		q.Add(Now(model.Recent))
		check.Equal(t, "idle after a request to a stopped queue", activity.Idle(), true)
	})
}

func TestASharedCallThatPanicsIsAnError(t *testing.T) {
	slip := func(context.Context) (int, error) { panic("a slip") }
	_, _, err := new(Shared[int]).Get(t.Context(), After(time.Now()), slip)
	check.Fails(t, err, "internal error: a slip")
}
