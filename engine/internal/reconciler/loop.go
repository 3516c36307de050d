package reconciler

import (
	"context"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/panics"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/syncer"
)

// loopState is the goroutine's own bookkeeping.
type loopState struct {
	mode Mode
	// jobs counts those that are running. All but syncs end with jobContext.
	jobs       int
	jobContext context.Context //nolint:containedctx // It is the reconciler's lifetime, not a call's.
	cancelJobs context.CancelCauseFunc
	// queued holds the last job of each kind that was put in a lane.
	queued [jobKinds]*schedule.Job
	// alarm wakes the reconciler at alarmAt, which is zero while none is set.
	alarm   *time.Timer
	alarmAt time.Time
	// answers holds what is owed to callers. They hear of it once the snapshot shows it too.
	answers []func()

	trouble *logonce.Logger
	// err is that of the last reconcile or, once stopped, that of the last write.
	err error
}

// halted reports whether the reconciler has been told to start nothing more.
func (l *loopState) halted() bool { return l.jobContext.Err() != nil }

func (r *Reconciler) run() {
	defer close(r.stopped)
	for !r.loop.halted() || r.loop.jobs > 0 {
		r.inbox.receive(r.handle)
	}
	r.inbox.close()
	r.shutDown()
}

// handle delivers some messages, and starts the jobs that they have made due.
func (r *Reconciler) handle(messages []message) {
	for _, m := range messages {
		if !isPartOfPoll(m) {
			r.quiet.baseline = nil
		}
		r.contain(func() { m.deliver(r) })
	}
	r.hurryQueuedJobs()
	if !r.loop.halted() {
		r.contain(r.startLoad)
		r.contain(r.startObservation)
	}

	r.publish()
	for _, answer := range r.loop.answers {
		answer()
	}
	r.loop.answers = nil
}

// contain keeps a panic in one application from stopping the others.
func (r *Reconciler) contain(do func()) {
	err := panics.Call(func() error {
		do()
		return nil
	})
	if err != nil {
		r.noteOutcome(err)
	}
}

func (r *Reconciler) noteOutcome(err error) {
	r.loop.err = err
	r.loop.trouble.Report(r.loop.jobContext, err)
}

// wakeIn asks for a comparison after a while, unless one is to come sooner. Zero asks for none.
func (r *Reconciler) wakeIn(d time.Duration) {
	at := time.Now().Add(d)
	if d <= 0 || !r.loop.alarmAt.IsZero() && r.loop.alarmAt.Before(at) {
		return
	}
	if r.loop.alarm != nil {
		r.loop.alarm.Stop()
	}
	r.loop.alarmAt = at
	r.loop.alarm = time.AfterFunc(d, func() { r.inbox.post(alarmRang{}) })
}

type alarmRang struct{}

func (alarmRang) deliver(r *Reconciler) {
	r.loop.alarmAt = time.Time{}
	r.wake()
}

// Stop lets a running sync go on until ctx ends, interrupts it if it must, and saves
// what is only in memory. The application's claims stay until Forget.
func (r *Reconciler) Stop(ctx context.Context) error {
	r.inbox.post(halt{cause: ErrUnmanaged})
	select {
	case <-r.stopped:
	case <-ctx.Done():
		r.inbox.post(halt{cause: ErrUnmanaged, cutSyncs: syncer.ErrStopped})
		<-r.stopped
	}
	return r.loop.err
}

// Abort stops the reconciler at once, and fails its running syncs for a reason.
func (r *Reconciler) Abort(cause error) {
	r.inbox.post(halt{cause: cause, cutSyncs: cause})
	<-r.stopped
}

// Forget tells the other applications that a stopped one is no longer managed.
func (r *Reconciler) Forget() {
	r.deps.Claims.Unregister(r.name)
	r.deps.Children.Board.Leave(r.name)
}

// halt ends all jobs but the syncs, and those too if cutSyncs gives a cause.
type halt struct{ cause, cutSyncs error }

func (m halt) deliver(r *Reconciler) {
	r.loop.cancelJobs(m.cause)
	if m.cutSyncs == nil {
		return
	}
	for _, running := range r.syncs.running() {
		running.cancel(m.cutSyncs)
	}
}

func (r *Reconciler) shutDown() {
	if r.loop.alarm != nil {
		r.loop.alarm.Stop()
	}
	r.target.Watch(r.name, nil, nil)
	r.deps.Claims.Watch(r.name, nil)
	r.loop.err = panics.Call(r.saveAll)
}

// await returns a reply from the reconciler, or an error if ctx or the reconciler ends first.
func await[T any](ctx context.Context, r *Reconciler, reply <-chan T) (value T, err error) {
	select {
	case value = <-reply:
		return value, nil
	case <-ctx.Done():
		return value, context.Cause(ctx)
	case <-r.stopped:
	}
	select {
	case value = <-reply:
		return value, nil
	default:
		return value, context.Cause(r.loop.jobContext)
	}
}

// awaitError is await for a reply that is itself an error.
func awaitError(ctx context.Context, r *Reconciler, reply <-chan error) error {
	result, err := await(ctx, r, reply)
	if err != nil {
		return err
	}
	return result
}
