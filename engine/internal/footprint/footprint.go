// Package footprint keeps the daemon's heap small, and gives back what a start or a burst of work has taken.
package footprint

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
)

const (
	// A burst is so many bytes of allocation. It is over once less than quiet is allocated in one burstInterval.
	burst = 24 << 20
	quiet = 1 << 20

	// The heap is looked at often during a burst, and seldom at rest, when each wake-up counts.
	burstInterval = 3 * time.Second
	restInterval  = 15 * time.Second
)

// What a burst leaves behind is spread over all the memory that the burst has used, and Go cannot move it together.
// So the room that the heap has above its live data also decides how much the daemon holds at rest.
const (
	// Each collection also scans the program's own tables, so it is costly to collect a small heap as often as a
	// large one.
	smallHeapPercent = 45
	largeHeapPercent = 35
	// largeHeap is the bytes of live data from which a heap is large.
	largeHeap = 20 << 20
)

// LimitHeapGrowth trades some time in the collector for memory, unless the variable GOGC has made another choice.
func LimitHeapGrowth() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percentFor(metric("/gc/heap/live:bytes")))
	}
}

// percentFor returns how far a heap with some live bytes may grow.
func percentFor(live uint64) int {
	if live >= largeHeap {
		return largeHeapPercent
	}
	return smallHeapPercent
}

// Keep frees memory after the start and after each burst, until ctx ends. It calls started the first time.
func Keep(ctx context.Context, started func()) {
	if awaitQuiet(ctx) != nil {
		return
	}
	started()
	for {
		// The first collection only sets the pools' contents aside.
		runtime.GC()
		debug.FreeOSMemory()
		LimitHeapGrowth()
		if awaitBurst(ctx) != nil || awaitQuiet(ctx) != nil {
			return
		}
	}
}

func awaitBurst(ctx context.Context) error {
	for before := allocated(); allocated()-before < burst; {
		if err := backoff.Sleep(ctx, restInterval); err != nil {
			return err
		}
	}
	return nil
}

func awaitQuiet(ctx context.Context) error {
	for {
		// The live data grows or shrinks in a burst.
		LimitHeapGrowth()
		before := allocated()
		if err := backoff.Sleep(ctx, burstInterval); err != nil {
			return err
		}
		if allocated()-before < quiet {
			return nil
		}
	}
}

// allocated returns the bytes that the process has ever allocated on the heap.
func allocated() uint64 { return metric("/gc/heap/allocs:bytes") }

func metric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
