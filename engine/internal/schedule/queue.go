package schedule

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// Request asks for one comparison.
type Request struct {
	Level model.Level
	// At is when it was asked for. A listing begun since then can answer it.
	At time.Time
	// Fresh refuses a cluster observation from before At.
	Fresh bool
	// Hard renders again even if no input changed.
	Hard bool
	// Secrets reads secrets again though no revision has moved.
	Secrets bool
	// Woken marks a request that only a watch made. If nothing that matters has
	// changed, no comparison takes place.
	Woken bool
}

// Now returns a request that accepts nothing older than itself.
func Now(level model.Level) Request { return Request{Level: level, At: time.Now(), Fresh: true} }

func (r Request) merge(other Request) Request {
	if other.At.After(r.At) {
		r.At = other.At
	}
	r.Secrets = r.Secrets || other.Secrets
	r.Fresh, r.Hard, r.Woken = r.Fresh || other.Fresh, r.Hard || other.Hard, r.Woken && other.Woken
	return r
}

// Queue holds one application's waiting requests, one per level. The levels are
// served apart, so a slow remote never delays a heal, nor a busy cluster a git poll.
type Queue struct {
	mu    sync.Mutex
	lanes map[model.Level]*lane
}

type lane struct {
	waiting *Request
	busy    bool
	ready   chan struct{}
}

// NewQueue returns an empty queue.
func NewQueue() *Queue {
	q := &Queue{lanes: map[model.Level]*lane{}}
	for _, level := range model.Levels {
		q.lanes[level] = &lane{ready: make(chan struct{}, 1)}
	}
	return q
}

// Add merges r with the request that waits at its level. It never blocks.
func (q *Queue) Add(r Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.Level == model.Latest && r.Fresh && q.lanes[model.Latest].busy {
		// This one stands for a cluster poll too, which must not wait for git.
		q.lanes[model.Recent].add(Request{Level: model.Recent, At: r.At, Fresh: true})
	}
	q.lanes[r.Level].add(r)
}

func (l *lane) add(r Request) {
	if l.waiting != nil {
		r = l.waiting.merge(r)
	}
	l.waiting = &r
	Signal(l.ready)
}

// Serve handles the requests of one level, one at a time, until ctx ends.
func (q *Queue) Serve(ctx context.Context, level model.Level, handle func(Request)) {
	l := q.lanes[level]
	for ctx.Err() == nil {
		q.mu.Lock()
		r := l.waiting
		l.waiting, l.busy = nil, r != nil
		q.mu.Unlock()
		if r != nil {
			handle(*r)
			continue
		}
		select {
		case <-ctx.Done():
		case <-l.ready:
		}
	}
}

// ServeAll serves every level until ctx ends. It complains of an error once, however often that is repeated.
func (q *Queue) ServeAll(ctx context.Context, handle func(Request) error, complain func(error)) {
	var lanes sync.WaitGroup
	for _, level := range model.Levels {
		lanes.Go(func() {
			complaint := ""
			q.Serve(ctx, level, func(req Request) {
				err := contained(handle, req)
				if err != nil && ctx.Err() == nil && err.Error() != complaint {
					complain(err)
				}
				complaint = fmt.Sprint(err)
			})
		})
	}
	lanes.Wait()
}

// contained turns a panic into an error, so that one job does not end the daemon.
func contained(handle func(Request) error, req Request) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return handle(req)
}

// Signal wakes whoever waits on a channel with room for one, and never blocks.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
