package reconciler

import (
	"cmp"
	"context"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// request is a comparison that has been asked for, with those who wait for it.
type request struct {
	schedule.Request
	waiters []waiter
	// began is when work on it began.
	began time.Time
	// operator is set if an operator's sync is to be planned from it. Such a request is never merged.
	operator *syncRequest
}

// waiter is a caller who waits until a comparison has been recorded.
type waiter struct {
	report func(line string)
	reply  func(error)
}

// newWaiter returns a waiter for the caller of ctx, and the channel on which it gets the outcome.
func newWaiter(ctx context.Context) (waiter, <-chan error) {
	outcome := make(chan error, 1)
	return waiter{report: reporter(ctx), reply: func(err error) { outcome <- err }}, outcome
}

func reporter(ctx context.Context) func(string) {
	return func(line string) { progress.Report(ctx, "%s", line) }
}

// merge returns one request whose answer will do for both. waiting may be nil.
func merge(waiting, next *request) *request {
	if waiting == nil {
		return next
	}
	waiting.Request = waiting.Merge(next.Request)
	waiting.waiters = append(waiting.waiters, next.waiters...)
	waiting.began = cmp.Or(waiting.began, next.began)
	return waiting
}

// isUrgent reports whether an event or an operator has made the request. A nil request is not urgent.
func (req *request) isUrgent() bool { return req != nil && (!req.Scheduled || len(req.waiters) > 0) }

// clusterPoll returns the poll to make while a request's load is slow. It has the request's time, as the
// polls of other applications have, so that they share their lists.
func (req *request) clusterPoll() *request {
	return &request{Request: schedule.Request{Level: model.Recent, At: req.At, Fresh: true, Scheduled: req.Scheduled}}
}

// withProgress returns a context whose progress goes to the request's waiters, if it has any.
func (req *request) withProgress(ctx context.Context) context.Context {
	waiters := req.waiters
	if len(waiters) == 0 {
		return ctx
	}
	return progress.To(ctx, func(line string) {
		for _, w := range waiters {
			w.report(line)
		}
	})
}

// answer tells waiters how their request has ended.
func (r *Reconciler) answer(waiters []waiter, err error) {
	for _, w := range waiters {
		r.loop.answers = append(r.loop.answers, func() { w.reply(err) })
	}
}

// Request asks for a comparison, and does not wait for it.
func (r *Reconciler) Request(req schedule.Request) { r.inbox.post(&request{Request: req}) }

// Refresh returns once a comparison has been recorded, and the sync that it calls for, if any, has begun.
func (r *Reconciler) Refresh(ctx context.Context, req schedule.Request) error {
	w, outcome := newWaiter(ctx)
	r.inbox.post(&request{Request: req, waiters: []waiter{w}})
	return awaitError(ctx, r, outcome)
}

// RunOnce is Refresh in the mode OneShot, in which the reconciler then stays.
func (r *Reconciler) RunOnce(ctx context.Context, req schedule.Request) error {
	r.Raise(OneShot)
	return r.Refresh(ctx, req)
}

func (req *request) deliver(r *Reconciler) {
	switch {
	case req.operator != nil:
		r.compares.fromOperators = append(r.compares.fromOperators, req)
	case req.Level == model.Recent:
		r.compares.due = merge(r.compares.due, req)
	default:
		if r.loads.running && req.Fresh {
			// A slow load must not hold back the cluster poll that fell due with this git poll.
			r.compares.due = merge(r.compares.due, req.clusterPoll())
		}
		r.loads.due = merge(r.loads.due, req)
	}
}

// Wake tells the application, and any sync of its that waits, that something it depends on has changed.
func (r *Reconciler) Wake() { r.inbox.post(woken{}) }

type woken struct{}

func (woken) deliver(r *Reconciler) {
	for _, running := range r.syncs.running() {
		running.sync.Wake()
	}
	r.wake()
}

// wake asks for a comparison that looks only at what is known to have changed.
func (r *Reconciler) wake() {
	if r.loop.mode >= Observing {
		r.compares.due = merge(r.compares.due, &request{Request: schedule.Wake()})
	}
}
