// Package footprint keeps the daemon's heap small, and gives back what a start or a burst of work has taken.
package footprint

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A burst is so many bytes of allocation. It is over once less than quiet is allocated in one interval.
	burst    = 24 << 20
	quiet    = 1 << 20
	interval = 3 * time.Second
)

// gcPercent is how far the heap may outgrow its live data. What a burst leaves behind is spread over all the memory
// that the burst has used, and Go cannot move it together. So this also decides how much the daemon holds at rest.
const gcPercent = 35

// LimitHeapGrowth trades some time in the collector for memory, unless the variable GOGC has made another choice.
func LimitHeapGrowth() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// Keep frees memory after the start and after each burst, until ctx ends. It calls started the first time.
func Keep(ctx context.Context, started func()) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var last, nextBurst uint64
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		metrics.Read(sample)
		allocated := sample[0].Value.Uint64()
		if allocated-last < quiet && allocated > nextBurst {
			if nextBurst == 0 {
				started()
			}
			// The first collection only sets the pools' contents aside.
			runtime.GC()
			debug.FreeOSMemory()
			nextBurst = allocated + burst
		}
		last = allocated
	}
}
