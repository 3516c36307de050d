package render

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Limits bound one render, and how long a worker waits for the next.
type Limits struct {
	Time, Idle time.Duration
	Memory     int64
}

// DefaultLimits are far above what real applications need.
var DefaultLimits = Limits{Time: 90 * time.Second, Idle: 5 * time.Second, Memory: 512 << 20}

// One worker serves a burst of renders, to save memory. A render that takes longer
// than slowRender lets the next one start a worker of its own, up to maxWorkers.
const (
	slowRender = 2 * time.Second
	maxWorkers = 3
)

// pool runs jobs in worker processes, and keeps one idle worker for a short time.
type pool struct {
	limits Limits
	// turn is held by a render until it ends or becomes slow.
	turn semaphore
	// slots has one entry for each busy worker.
	slots semaphore

	mu   sync.Mutex
	idle *worker
	// idleTimer stops the idle worker once it has waited for Limits.Idle.
	idleTimer *time.Timer
}

func newPool(limits Limits) *pool {
	return &pool{limits: limits, turn: make(semaphore, 1), slots: make(semaphore, maxWorkers)}
}

type semaphore chan struct{}

// acquire returns a release function that may be called more than once.
func (s semaphore) acquire(ctx context.Context) (release func(), err error) {
	select {
	case s <- struct{}{}:
		return sync.OnceFunc(func() { <-s }), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (p *pool) run(ctx context.Context, job Job, rec *recorder) (Output, error) {
	endTurn, err := p.turn.acquire(ctx)
	if err != nil {
		return Output{}, err
	}
	defer endTurn()

	releaseSlot, err := p.slots.acquire(ctx)
	if err != nil {
		return Output{}, err
	}
	defer releaseSlot()

	slow := time.AfterFunc(slowRender, endTurn)
	defer slow.Stop()

	w := p.takeIdle()
	if w != nil && w.hasEnded() {
		// The kernel may have killed it for its memory, which is no fault of this job's.
		w.stop()
		w = nil
	}
	if w == nil {
		w, err = startWorker()
		if err != nil {
			return Output{}, err
		}
	}
	return p.runOn(ctx, w, job, rec)
}

// prepare starts a worker for a job that is about to come, unless one is idle or busy already.
func (p *pool) prepare() {
	p.mu.Lock()
	defer p.mu.Unlock()

	if p.idle != nil || len(p.slots) > 0 {
		return
	}
	// If no worker can be started, the job meets the same error and reports it.
	if w, err := startWorker(); err == nil {
		p.setIdleLocked(w)
	}
}

// runOn runs a job on a worker, which it then keeps for the next job or stops.
func (p *pool) runOn(ctx context.Context, w *worker, job Job, rec *recorder) (Output, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	onTimeout := func() {
		const format = "the render was stopped at the time limit of %s; look for a loop, or split the application"
		cancel(fmt.Errorf(format, p.limits.Time))
	}

	cancelKill := context.AfterFunc(ctx, w.kill)
	done, err := w.exchange(request{Job: job, Memory: p.limits.Memory}, rec, p.limits.Time, onTimeout)
	killed := !cancelKill()
	if killed {
		w.stop()
		return Output{}, context.Cause(ctx)
	}
	if err != nil {
		// The pipe broke because the worker ended, and its own reason says more.
		return Output{}, errors.New(w.stop())
	}

	p.keepIdle(w)
	return done.unpack()
}

// takeIdle removes the idle worker from the pool. It returns nil if there is none.
func (p *pool) takeIdle() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()

	w := p.idle
	if w != nil {
		p.idle = nil
		p.idleTimer.Stop()
	}
	return w
}

func (p *pool) keepIdle(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()

	if p.idle != nil {
		w.stop()
		return
	}
	p.setIdleLocked(w)
}

func (p *pool) setIdleLocked(w *worker) {
	p.idle = w
	p.idleTimer = time.AfterFunc(p.limits.Idle, func() { p.stopIfIdle(w) })
}

func (p *pool) stopIfIdle(w *worker) {
	p.mu.Lock()
	isIdle := p.idle == w
	if isIdle {
		p.idle = nil
		p.idleTimer.Stop()
	}
	p.mu.Unlock()

	if isIdle {
		w.stop()
	}
}

func (p *pool) close() {
	if w := p.takeIdle(); w != nil {
		w.stop()
	}
}
