package schedule

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestAJobThatPanicsIsAnErrorAndRunsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		q, runs := NewQueue(), 0
		var complaints []string
		q.Add(Now(model.Recent))
		q.ServeAll(ctx, func(Request) error {
			if runs++; runs == 1 {
				q.Add(Now(model.Recent))
				panic("a slip")
			}
			return nil
		}, func(err error) { complaints = append(complaints, err.Error()) })
		check.Equal(t, "complaints", complaints, []string{"internal error: a slip"})
		check.Equal(t, "runs", runs, 2)

		_, _, err := new(Shared[int]).Get(t.Context(), After(time.Now()), func(context.Context) (int, error) { panic("a slip") })
		check.Fails(t, err, "internal error: a slip")
	})
}
