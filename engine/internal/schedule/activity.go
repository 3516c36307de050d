package schedule

import (
	"context"
	"sync"
)

// Activity counts the work that is queued or under way, so that a one-shot run can tell
// when all that it set off has ended. Work begins its follow-ups before it ends itself.
//
// The zero value is ready to use. A nil Activity counts nothing.
type Activity struct {
	mu    sync.Mutex
	count int
	// idle is closed when count returns to zero.
	idle chan struct{}
}

// Begin counts one more piece of work.
func (a *Activity) Begin() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.count == 0 {
		a.idle = make(chan struct{})
	}
	a.count++
}

// End counts one fewer.
func (a *Activity) End() {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count--
	if a.count == 0 {
		close(a.idle)
		a.idle = nil
	}
}

// Idle reports whether there is no work.
func (a *Activity) Idle() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.count == 0
}

// Wait returns once there is no work, or with an error if ctx ends first.
func (a *Activity) Wait(ctx context.Context) error {
	a.mu.Lock()
	idle := a.idle
	a.mu.Unlock()
	if idle == nil {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
