package hub

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// These bound a server's memory, however many sites call at once.
const (
	maxConnections = 1000
	// maxHeldBytes bounds the frames that are being uploaded or are waiting for their turn.
	maxHeldBytes = 32 << 20
	// maxWorking is how many reports are decoded and stored at once, and longestWait how long one waits for that.
	maxWorking  = 6
	longestWait = 20 * time.Second
	// maxReportsAMinute is for each key. A backlog goes at half that pace.
	maxReportsAMinute = 600
)

// turns lets a few reports work at once, in the order in which they came.
type turns struct {
	working *semaphore.Weighted
	waiting atomic.Int32
}

func newTurns() *turns { return &turns{working: semaphore.NewWeighted(maxWorking)} }

// take waits for a turn, and reports whether it got one. If so, the caller must call release.
func (t *turns) take(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	t.waiting.Add(1)
	defer t.waiting.Add(-1)
	return t.working.Acquire(ctx, 1) == nil
}

func (t *turns) release() { t.working.Release(1) }

// crowded reports whether so many are waiting that backlogs should give way to other sites' status.
func (t *turns) crowded() bool { return t.waiting.Load() > maxWorking }

// rateLimit counts each key's reports. It forgets all counts once a minute, so it stays small.
type rateLimit struct {
	mu     sync.Mutex
	since  time.Time
	counts map[string]int
}

func (l *rateLimit) allows(key []byte, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.since) >= time.Minute {
		l.since, l.counts = now, map[string]int{}
	}
	l.counts[string(key)]++
	return l.counts[string(key)] <= maxReportsAMinute
}
