// Package script runs the small programs that a configuration may hold, jq paths,
// CEL expressions and Lua health checks, with no access to the host and under limits.
package script

import (
	"context"
	"fmt"
	"runtime/metrics"
	"time"
)

const (
	timeLimit   = time.Second
	memoryLimit = 64 << 20
	// memoryCheckInterval is short, because a script can allocate hundreds of megabytes in a second.
	memoryCheckInterval = 2 * time.Millisecond
)

var (
	errTimeLimit   = fmt.Errorf("it was stopped at the time limit of %s", timeLimit)
	errMemoryLimit = fmt.Errorf("it was stopped at the memory limit of %d MiB", memoryLimit>>20)
)

// withLimits returns a context that ends when a script has run too long, or the process has allocated too much in
// that time. The caller must call stop.
func withLimits() (ctx context.Context, stop func()) {
	ctx, stop = context.WithTimeoutCause(context.Background(), timeLimit, errTimeLimit)
	ctx, cancel := context.WithCancelCause(ctx)
	start := heapSize()
	go func() {
		ticks := time.Tick(memoryCheckInterval)
		for ctx.Err() == nil {
			if heapSize()-start > memoryLimit {
				cancel(errMemoryLimit)
			}
			<-ticks
		}
	}()
	return ctx, stop
}

func heapSize() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64()) //nolint:gosec // No heap is that large.
}
