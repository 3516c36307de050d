package schedule

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

func TestALaneRunsAFewJobsAtATimeAndASlowOneGivesUpItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lanes Lanes[string]
		var begun, ended atomic.Int64
		release := make(chan struct{})
		hang := func() {
			begun.Add(1)
			<-release
			ended.Add(1)
		}
		for range 3 * laneWidth {
			lanes.Go("git", hang)
		}
		synctest.Wait()
		check.Equal(t, "the jobs that begin at once", begun.Load(), laneWidth)

		lanes.Go("another server", hang)
		synctest.Wait()
		check.Equal(t, "with one in another lane", begun.Load(), laneWidth+1)

		time.Sleep(slowJobAfter)
		synctest.Wait()
		check.Equal(t, "once the first have turned out slow", begun.Load(), 2*laneWidth+1)

		close(release)
		synctest.Wait()
		check.Equal(t, "the jobs that have ended", ended.Load(), 3*laneWidth+1)
		check.Equal(t, "the lanes that are left", len(lanes.lanes), 0)
	})
}

func TestAJobThatIsStartedOutOfTurnRunsAtOnceAndOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lanes Lanes[string]
		release := make(chan struct{})
		for range laneWidth {
			lanes.Go("git", func() { <-release })
		}
		var runs atomic.Int64
		last := lanes.Go("git", func() { runs.Add(1) })
		synctest.Wait()
		check.Equal(t, "its runs while it waits", runs.Load(), 0)

		last.StartNow()
		synctest.Wait()
		check.Equal(t, "its runs once it is started", runs.Load(), 1)

		last.StartNow()
		close(release)
		synctest.Wait()
		check.Equal(t, "its runs after its turn has come", runs.Load(), 1)
	})
}

func TestABusyServerGetsNoMoreJobsThanALaneHasPlaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lanes Lanes[string]
		var running atomic.Int64
		// Each job but the first few takes longer than slowJobAfter, and they end at different times.
		for i := range 10 * laneWidth {
			lanes.Go("cluster", func() {
				if now := running.Add(1); now > laneWidth {
					t.Errorf("%d jobs run at once", now)
				}
				time.Sleep(time.Duration(min(i+1, laneWidth)) * slowJobAfter / 4)
				running.Add(-1)
			})
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		check.Equal(t, "the lanes that are left", len(lanes.lanes), 0)
	})
}

func TestAJobThatHangsInABusyLaneGivesUpItsPlaceLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lanes Lanes[string]
		release := make(chan struct{})
		for range laneWidth - 1 {
			lanes.Go("cluster", func() { <-release })
		}
		var running atomic.Int64
		for range 100 {
			lanes.Go("cluster", func() {
				running.Add(1)
				time.Sleep(slowJobAfter / 3)
				running.Add(-1)
			})
		}

		time.Sleep(slowBusyJobAfter - time.Millisecond)
		synctest.Wait()
		check.Equal(t, "the quick jobs that run beside those that hang", running.Load(), 1)

		time.Sleep(2 * time.Millisecond)
		synctest.Wait()
		check.Equal(t, "once those have turned out slow", running.Load(), laneWidth)

		close(release)
		time.Sleep(time.Minute)
	})
}
