package reconciler

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/claims"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// The functions here run on the goroutine of an operator's command. They send the
// reconciler a syncRequest, and send it again until its turn has come.

// turnRetry is the longest time between two attempts.
const turnRetry = 2 * time.Second

// Sync makes one attempt to apply the latest revision or, for a rollback, the
// cached render of an earlier sync. It returns once that is recorded.
func (r *Reconciler) Sync(ctx context.Context, req plan.Request) (model.Sync, error) {
	o := syncRequest{Request: req}
	r.Raise(Observing)
	if req.IsRollback() {
		r.refreshClaims(ctx)
	}
	s, err := r.awaitTurn(ctx, o)
	if err != nil {
		return model.Sync{}, fmt.Errorf("sync %s: %w", r.name, err)
	}
	if o.DryRun {
		result := s.sync.DryRun(ctx)
		s.record.Phase, s.record.Message, s.record.Resources = result.Phase, result.Message, result.Steps
		return s.record, nil
	}
	return r.awaitSync(ctx, s)
}

// operatorsChanged counts the operators who wait their turn. Automation only heals while there are any.
type operatorsChanged int

func (m operatorsChanged) deliver(r *Reconciler) {
	r.syncs.operators += int(m)
	if r.syncs.operators == 0 && r.syncs.idle() {
		r.wake()
	}
}

// awaitTurn returns the requested sync once it has begun or, for a dry run, has been planned.
func (r *Reconciler) awaitTurn(ctx context.Context, o syncRequest) (*runningSync, error) {
	if !o.DryRun {
		r.inbox.post(operatorsChanged(+1))
		defer r.inbox.post(operatorsChanged(-1))
	}
	o.abandoned = func() bool { return ctx.Err() != nil }
	for needsLoad := !o.IsRollback(); ; {
		asked := time.Now()
		if needsLoad {
			o.proofDeadline = asked.Add(claims.Patience + proofGrace)
			if err := r.Refresh(ctx, schedule.Request{Level: model.Latest, At: asked, Fresh: true}); err != nil {
				return nil, r.explainTimeout(ctx, err)
			}
		}
		result, err := r.submit(ctx, o, asked)
		if err != nil || result.sync != nil {
			return result.sync, r.explainTimeout(ctx, err)
		}

		if result.blockedBy == 0 {
			progress.Report(ctx, "asking the other applications what they want")
		} else {
			progress.Report(ctx, "waiting for sync %d of %s to end", result.blockedBy, r.name)
		}
		select {
		case <-result.progressed:
			// The revision that was the latest may not be so any longer.
			needsLoad = result.blockedBy != 0 && !o.IsRollback()
		case <-time.After(turnRetry):
			needsLoad = false
		case <-ctx.Done():
			if result.blockedBy == 0 {
				const format = "waiting for the other applications to say what they want: %w"
				return nil, fmt.Errorf(format, context.Cause(ctx))
			}
			return nil, fmt.Errorf("sync %d is still %s: %w", result.blockedBy, result.blockerState, context.Cause(ctx))
		}
	}
}

// explainTimeout adds what the application was waiting for to an error that only says that ctx has ended.
func (r *Reconciler) explainTimeout(ctx context.Context, err error) error {
	if ctx.Err() == nil || !errors.Is(err, context.Cause(ctx)) {
		return err
	}
	switch now := r.published.Load(); {
	case now.loading:
		var addresses []string
		for _, source := range r.Config().App.Sources {
			addresses = append(addresses, source.RepoURL.String())
		}
		return fmt.Errorf("waiting for %s to be fetched and rendered: %w", strings.Join(addresses, " and "), err)
	case !now.observingSince.IsZero():
		return fmt.Errorf("waiting for the cluster %s to answer: %w", r.target.Name(), err)
	}
	return err
}

// submit has a copy of a request tried against a comparison that is no older than some time.
func (r *Reconciler) submit(ctx context.Context, o syncRequest, asked time.Time) (syncRequestResult, error) {
	w, outcome := newWaiter(ctx)
	req := schedule.Request{Level: model.Recent, At: asked, Fresh: true, Woken: true}
	r.inbox.post(&request{Request: req, waiters: []waiter{w}, operator: &o})
	if err := awaitError(ctx, r, outcome); err != nil {
		return syncRequestResult{}, err
	}
	return o.result, o.result.err
}

// awaitSync returns a sync once it is recorded. If ctx runs out of time, the sync
// is stopped and fails. A caller who merely stops waiting leaves it running.
func (r *Reconciler) awaitSync(ctx context.Context, s *runningSync) (model.Sync, error) {
	outcome, err := await(ctx, r, s.outcome)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		s.cancel(context.Cause(ctx))
		outcome, err = await(context.WithoutCancel(ctx), r, s.outcome)
	}
	if err == nil {
		return outcome.sync, outcome.err
	}

	select {
	case <-r.stopped:
		// The sync has ended, and only the comparison after it is missing.
		return s.record, r.loop.err
	default:
		return model.Sync{}, err
	}
}
