package schedule

import (
	"context"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/panics"
)

// Since says how old an answer may be. A failure is shared only with those who
// asked before it began, so that recovery shows at once.
type Since struct {
	// Asked is when the request was made, and Oldest the earliest start of a
	// success that will do.
	Asked, Oldest time.Time
}

// After accepts only an answer begun at or after t.
func After(t time.Time) Since { return Since{Asked: t, Oldest: t} }

// Within accepts a success of up to some age, and a failure only from now on.
func Within(age time.Duration) Since {
	now := time.Now()
	return Since{Asked: now, Oldest: now.Add(-age)}
}

// Shared lets one slow call answer all who ask at about the same time. Calls
// never overlap. The zero value is ready to use.
type Shared[T any] struct {
	mu   sync.Mutex
	last *call[T]
}

type call[T any] struct {
	started time.Time
	done    chan struct{}
	value   T
	err     error
}

// Get returns an answer that is new enough, and when it was begun. It calls
// fetch if there is none. The call outlives a caller who gives up, so fetch must
// set its own deadline.
func (s *Shared[T]) Get(
	ctx context.Context, since Since, fetch func(context.Context) (T, error),
) (T, time.Time, error) {
	for {
		c, mine := s.join(ctx, since, fetch)
		select {
		case <-ctx.Done():
			var zero T
			return zero, time.Time{}, context.Cause(ctx)
		case <-c.done:
		}
		if mine || c.answers(since) {
			return c.value, c.started, c.err
		}
	}
}

// Peek returns a success that has come and is new enough, if there is one, and when it was begun. It never waits.
func (s *Shared[T]) Peek(since Since) (value T, began time.Time, has bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.last; c != nil && c.finished() && c.err == nil && c.answers(since) {
		return c.value, c.started, true
	}
	return value, began, false
}

// Forget drops the last answer, unless it is still on its way.
func (s *Shared[T]) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last != nil && s.last.finished() {
		s.last = nil
	}
}

// ForgetIf drops the last answer if it has come, is a success, and passes a test.
func (s *Shared[T]) ForgetIf(test func(T) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last != nil && s.last.finished() && s.last.err == nil && test(s.last.value) {
		s.last = nil
	}
}

func (s *Shared[T]) join(ctx context.Context, since Since, fetch func(context.Context) (T, error)) (*call[T], bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last != nil && (!s.last.finished() || s.last.answers(since)) {
		return s.last, false
	}
	c := &call[T]{started: time.Now(), done: make(chan struct{})}
	s.last = c
	go func() {
		defer close(c.done)
		// The libraries behind fetch parse what a remote sent.
		defer panics.Recover(&c.err)
		c.value, c.err = fetch(context.WithoutCancel(ctx))
	}()
	return c, true
}

func (c *call[T]) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *call[T]) answers(since Since) bool {
	if c.err != nil {
		return !c.started.Before(since.Asked)
	}
	return !c.started.Before(since.Oldest)
}
