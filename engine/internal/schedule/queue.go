package schedule

import (
	"context"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/panics"
)

// Queue holds the waiting request of something that handles one at a time: a set, a target or an upsync feed.
type Queue struct {
	activity *Activity
	ready    chan struct{}
	serving  sync.WaitGroup

	mu      sync.Mutex
	waiting *Request
	// stop is nil until Start, and closed is set once the queue takes no more.
	stop   context.CancelFunc
	closed bool
}

// NewQueue returns an empty queue. Once it has been started, its requests count in activity, which may be nil.
func NewQueue(activity *Activity) *Queue {
	return &Queue{activity: activity, ready: make(chan struct{}, 1)}
}

// Add merges r with the request that waits. It never blocks.
func (q *Queue) Add(r Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return
	case q.waiting != nil:
		r = q.waiting.Merge(r)
	case q.stop != nil:
		q.activity.Begin()
	}
	q.waiting = &r
	Signal(q.ready)
}

// Start handles the requests in a goroutine, until ctx ends or Stop. It
// reports whether it has done anything, which only the first call does.
func (q *Queue) Start(ctx context.Context, handle func(context.Context, Request) error, trouble *logonce.Logger) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stop != nil || q.closed {
		return false
	}
	if q.waiting != nil {
		q.activity.Begin()
	}
	ctx, q.stop = context.WithCancel(ctx)
	q.serving.Go(func() { q.serve(ctx, handle, trouble) })
	return true
}

// Stop returns once no request is being handled, and none will be.
func (q *Queue) Stop() {
	q.mu.Lock()
	if q.stop == nil {
		q.closed = true
	} else {
		q.stop()
	}
	q.mu.Unlock()
	q.serving.Wait()
}

func (q *Queue) serve(ctx context.Context, handle func(context.Context, Request) error, trouble *logonce.Logger) {
	for {
		select {
		case <-ctx.Done():
		case <-q.ready:
		}
		closing := ctx.Err() != nil
		if r := q.take(closing); r != nil {
			if !closing {
				trouble.Report(ctx, panics.Call(func() error { return handle(ctx, *r) }))
			}
			q.activity.End()
		}
		if closing {
			return
		}
	}
}

func (q *Queue) take(closing bool) *Request {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.waiting
	q.waiting, q.closed = nil, closing
	return r
}

// Signal wakes whoever waits on a channel with room for one, and never blocks.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
