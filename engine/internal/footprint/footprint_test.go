package footprint

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

// garbage makes an allocation escape to the heap.
var garbage []byte

func allocate(bytes int) {
	garbage = make([]byte, bytes)
	runtime.KeepAlive(garbage)
	garbage = nil
}

func forcedCollections() uint64 { return metric("/gc/cycles/forced:gc-cycles") }

func TestALargerHeapMayGrowByLess(t *testing.T) {
	for live, want := range map[uint64]int{0: 45, 19 << 20: 45, 20 << 20: 35, 1 << 30: 35} {
		check.Equal(t, fmt.Sprint("the percentage for ", live, " bytes"), percentFor(live), want)
	}
}

func TestTheVariableGOGCWins(t *testing.T) {
	const chosen = 123
	defer debug.SetGCPercent(debug.SetGCPercent(chosen))
	t.Setenv("GOGC", fmt.Sprint(chosen))
	LimitHeapGrowth()
	check.Equal(t, "the percentage with the variable", metric("/gc/gogc:percent"), chosen)

	t.Setenv("GOGC", "")
	runtime.GC()
	LimitHeapGrowth()
	check.Equal(t, "the percentage without it", metric("/gc/gogc:percent"), smallHeapPercent)
}

func TestMemoryIsFreedAfterTheStartAndOnceABurstIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		freesWithin := func(d time.Duration) bool {
			before := forcedCollections()
			time.Sleep(d)
			synctest.Wait()
			return forcedCollections() > before
		}
		started := make(chan struct{})
		go Keep(ctx, func() { close(started) })

		check.Equal(t, "whether it is freed after the start", freesWithin(burstInterval), true)
		<-started
		check.Equal(t, "whether it is freed at rest", freesWithin(time.Hour), false)

		allocate(burst)
		for range time.Minute / time.Second {
			allocate(quiet)
			check.Equal(t, "whether it is freed during a burst", freesWithin(time.Second), false)
		}
		check.Equal(t, "whether it is freed after the burst", freesWithin(2*burstInterval), true)
	})
}
