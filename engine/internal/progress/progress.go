// Package progress passes status lines from a long operation to whoever waits for it.
package progress

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/store/disk"
)

type key struct{}

// To returns a context whose reports go to show, which may be called from any
// goroutine, even after the work has ended.
func To(ctx context.Context, show func(line string)) context.Context {
	return context.WithValue(ctx, key{}, show)
}

// Report says what is being done now. It does nothing unless ctx comes from To.
func Report(ctx context.Context, format string, values ...any) {
	if show, ok := ctx.Value(key{}).(func(string)); ok {
		show(fmt.Sprintf(format, values...))
	}
}

// meterInterval is the least time between two reports of a Meter.
const meterInterval = 100 * time.Millisecond

// Meter reports how much of a long copy is done. It is safe for concurrent use.
type Meter struct {
	ctx   context.Context //nolint:containedctx // Write has no parameter for it.
	label string
	total int64

	mu         sync.Mutex
	done       int64
	reportedAt time.Time
}

// NewMeter returns a meter for a copy of total bytes.
func NewMeter(ctx context.Context, label string, total int64) *Meter {
	return &Meter{ctx: ctx, label: label, total: total}
}

// Write counts the bytes. It fails once the context has ended, and so stops a copy that writes to it.
func (m *Meter) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done += int64(len(p))
	if time.Since(m.reportedAt) >= meterInterval {
		m.reportedAt = time.Now()
		Report(m.ctx, "%s: %s of %s", m.label, disk.Size(min(m.done, m.total)), disk.Size(m.total))
	}
	return len(p), context.Cause(m.ctx)
}
