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
	// Each connection may hold a small frame. maxHeldBytes bounds the larger ones, from their upload on.
	smallFrameSize = 8 << 10
	maxHeldBytes   = 32 << 20
	// maxWorking is how many reports are decoded and stored at once, and longestWait how long one waits for that.
	maxWorking  = 6
	longestWait = 20 * time.Second
	// maxReportsAMinute is for each key. A backlog goes at half that pace.
	maxReportsAMinute = 600
)

// workerSlots lets a few reports work at once, in the order in which they came.
type workerSlots struct {
	working *semaphore.Weighted
	waiting atomic.Int32
}

func newWorkerSlots() *workerSlots { return &workerSlots{working: semaphore.NewWeighted(maxWorking)} }

// take waits for a slot, and reports whether it got one. If so, the caller must call release.
func (s *workerSlots) take(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	return s.working.Acquire(ctx, 1) == nil
}

func (s *workerSlots) release() { s.working.Release(1) }

// crowded reports whether so many are waiting that backlogs should give way to other sites' status.
func (s *workerSlots) crowded() bool { return s.waiting.Load() > maxWorking }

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
