// Package script runs the small programs that a configuration may hold, jq paths
// and Lua health checks, with no access to the host and under limits.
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
)

// limited returns a context that ends when a script has run too long, or the
// process has allocated too much meanwhile.
func limited() (context.Context, func()) {
	ctx, expire := context.WithTimeoutCause(context.Background(), timeLimit, fmt.Errorf("it was stopped at the time limit of %s", timeLimit))
	ctx, cancel := context.WithCancelCause(ctx)
	heap := func() int64 {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64()) //nolint:gosec // No heap is that large.
	}
	start := heap()
	go func() {
		for tick := time.Tick(2 * time.Millisecond); ctx.Err() == nil; <-tick {
			if heap()-start > memoryLimit {
				cancel(fmt.Errorf("it was stopped at the memory limit of %d MiB", memoryLimit>>20))
			}
		}
	}()
	return ctx, expire
}
