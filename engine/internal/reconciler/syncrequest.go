package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// syncRequest is one attempt to begin a sync that an operator has asked for.
type syncRequest struct {
	plan.Request
	// proofDeadline ends the wait for the other applications to say what they want.
	proofDeadline time.Time
	// abandoned reports whether the operator has stopped waiting.
	abandoned func() bool

	// The reconciler fills these in. revision is the one that a rollback goes to.
	revision model.Rendered
	result   syncRequestResult
}

// syncRequestResult has a sync or an error, or else the request is to be tried again.
type syncRequestResult struct {
	sync *runningSync
	err  error
	// blockedBy is the running sync that it waits for, or zero if it waits for proof.
	blockedBy int64
	// blockerState says what that one is doing.
	blockerState string
	progressed   <-chan struct{}
}

// needsProof reports whether the sync depends on what the other applications want. o may be nil.
func (o *syncRequest) needsProof(f plan.Facts) bool {
	return o != nil && o.NeedsProof(f)
}

func (r *Reconciler) startRequestedSync(s *decisionInput) {
	req := s.observation.request
	o := req.operator
	o.result.progressed = r.syncs.progressed
	if o.abandoned() {
		return
	}

	decision, input, err := r.planRequestedSync(o, s)
	if err != nil {
		o.result.err = err
		return
	}

	stillAsking := (r.proof == nil || r.proof.cancel != nil) && time.Now().Before(o.proofDeadline)
	// Automation may have started a sync since the facts were gathered.
	facts := s.facts
	facts.Running, facts.Healing = r.syncs.describeMain(), r.syncs.heal != nil
	switch plan.TurnOf(facts, o.Request, stillAsking) {
	case plan.AwaitProof:
	case plan.LackProof:
		o.result.err = fmt.Errorf("its extra objects are kept %s; try again, or add --force", r.proof.waitsFor())
	case plan.Begin:
		if o.DryRun {
			o.result.sync = r.prepareSync(decision, input)
		} else {
			o.result.sync, o.result.err = r.startSync(req.withProgress(r.loop.jobContext), decision, input)
		}
	case plan.AwaitSync:
		blocker := r.syncs.running()[0]
		o.result.blockedBy, o.result.blockerState = blocker.record.ID, "running"
		if blocker.wait != nil {
			o.result.blockerState += ", and " + blocker.record.Message
		}
		if running := r.syncs.describeMain(); running != nil && plan.MakesWay(*running, decision) {
			r.syncs.main.sync.Supersede(plan.ByOperator)
		}
	}
}

func (r *Reconciler) planRequestedSync(o *syncRequest, s *decisionInput) (plan.Decision, *syncInput, error) {
	if o.IsRollback() {
		return r.planRollback(o, s)
	}

	// A sync that the project forbids goes ahead, so that its refusal is in the history.
	cause, f := r.history.last.Outcome.Error, s.facts
	refused := f.Target != nil && f.Target.Refusal != "" && f.State.LoadError == ""
	if cause != "" && !refused {
		return plan.Decision{}, nil, errors.New(cause)
	}
	if f.Target == nil {
		return plan.Decision{}, nil, errors.New("nothing has rendered yet")
	}

	decision, err := plan.Manual(f, o.Request)
	if errors.Is(err, plan.ErrPinned) {
		err = fmt.Errorf("%w; run 'reckon resume %s' first", err, r.name)
	}
	return decision, s.target, err
}

func (r *Reconciler) planRollback(o *syncRequest, s *decisionInput) (plan.Decision, *syncInput, error) {
	if r.config.Removal != nil {
		return plan.Decision{}, nil, errors.New("it is being deleted; bring it back in git first")
	}
	compared := s.observation.rollback
	if err := cmp.Or(r.config.App.Problems.Err(), compared.err); err != nil {
		return plan.Decision{}, nil, err
	}
	if compared.result == nil {
		return plan.Decision{}, nil, s.observation.target.err
	}

	input := s.builder.forRollback().build(compared.result, syncHooksOf(compared.result, s.facts.State, o.revision))
	if err := compared.result.Err(); err != nil && input.facts.Refusal == "" {
		return plan.Decision{}, nil, err
	}
	decision, err := plan.Rollback(s.facts, o.Request, o.revision, input.facts)
	return decision, input, err
}

func (r *Reconciler) renderToRollBackTo(ctx context.Context, req plan.Request) (model.Rendered, error) {
	if !req.RollbackToHealthy {
		return r.renderOfSync(ctx, req.RollbackTo)
	}
	if healthy := plan.LastHealthy(r.memory.state); healthy.ID != "" {
		return healthy, nil
	}
	if len(r.memory.state.Synced) == 0 {
		return model.Rendered{}, errors.New("no sync of it has succeeded yet, so there is nothing to go back to")
	}
	const format = "no earlier revision is known to have been Healthy; name one of these syncs: %s"
	return model.Rendered{}, fmt.Errorf(format, r.rollbackChoices())
}

// renderOfSync returns the revision that an earlier sync applied.
func (r *Reconciler) renderOfSync(ctx context.Context, id int64) (model.Rendered, error) {
	cached := r.memory.state.Synced
	found, err := r.deps.Store.Syncs(ctx, store.SyncFilter{App: r.name, ID: id})
	switch {
	case err != nil:
		return model.Rendered{}, err
	case len(found) == 0:
		err = fmt.Errorf("it has no sync %d", id)
	case found[0].Phase != model.Succeeded:
		err = fmt.Errorf("sync %d did not succeed", id)
	default:
		for _, render := range slices.Backward(cached) {
			if render.Sync <= id && render.Commit.SHA == found[0].Revision {
				return render.Rendered, nil
			}
		}
		err = fmt.Errorf("the render of sync %d is not kept (see revisionHistoryLimit)", id)
	}

	return model.Rendered{}, fmt.Errorf("%w; it can go back to: %s", err, r.rollbackChoices())
}

func (r *Reconciler) rollbackChoices() string {
	var choices []string
	for _, render := range r.memory.state.Synced {
		choices = append(choices, fmt.Sprintf("%d (%s)", render.Sync, short(render.Rendered)))
	}
	return cmp.Or(strings.Join(choices, ", "), "none")
}
