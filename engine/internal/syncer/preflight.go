package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// prunesHeld is the message of each prune in a sync whose check has found an apply that is bound to fail.
const prunesHeld = "not pruned, since another object cannot be applied"

// preflight looks for applies that are bound to fail, since a prune must not go before
// one. A sync in several stages does not begin at all with one, and false is returned.
func (s *Sync) preflight(ctx context.Context, waves []plan.Wave) bool {
	if !s.isStaged(waves) && !s.prunes() {
		return true
	}
	for _, st := range s.steps {
		switch action, err := s.checkStep(ctx, st, waves); action {
		case plan.Proceed:
		case plan.WaitForPrunes:
			s.clashing = true
		case plan.HoldPrunes:
			s.applyWillFail = true
		case plan.Abort:
			st.Result, st.Message = model.Refused, model.Clip(err.Error())
			return false
		}
	}
	return true
}

// DryRun says what Run would do, by the same check that Run begins with. It writes nothing, here or in the cluster.
func (s *Sync) DryRun(ctx context.Context) Result {
	if refusal := s.job.Decision.Refusal; refusal != "" {
		return s.conclude(errors.New(refusal))
	}
	waves := plan.Waves(s.job.Decision.Steps, s.job.Decision.Watch)
	for _, st := range s.steps {
		st.Result = model.Planned
		switch action, err := s.checkStep(ctx, st, waves); {
		case action == plan.HoldPrunes || action == plan.Abort:
			st.Result, st.Message = model.Refused, model.Clip(err.Error())
		case err != nil:
			st.Message = model.Clip("it depends on an earlier step; for now the server says: " + err.Error())
		}
	}
	if s.failed() {
		for _, st := range s.steps {
			if st.Action == model.Prune {
				st.Result, st.Message = model.Skipped, prunesHeld
			}
		}
	}
	return s.conclude(nil)
}

// checkStep dry-runs a step. It returns the error of that, if any, and what the sync is to do about it.
func (s *Sync) checkStep(ctx context.Context, st *step, waves []plan.Wave) (plan.PreflightAction, error) {
	if st.Action == model.Prune || st.Action == model.Adopt {
		return plan.Proceed, nil
	}
	err := s.dryRun(ctx, st)
	if err == nil {
		return plan.Proceed, nil
	}
	failure := s.describeRejection(st, err)
	failure.Staged = s.isStaged(waves)
	failure.InLaterWave = len(waves) > 0 && !slices.Contains(slices.Concat(waves[0].Tiers...), st.position)
	failure.Prunes = s.prunes()
	failure.CreatesNamespace = s.createsNamespace(st.Namespace)
	return plan.PreflightActionFor(failure), err
}

// isStaged reports whether the sync waits for something between two of its writes.
func (s *Sync) isStaged(waves []plan.Wave) bool { return len(waves) > 1 || s.job.Hooks.Any() }

func (s *Sync) prunes() bool {
	return slices.ContainsFunc(s.steps, func(st *step) bool { return st.Action == model.Prune })
}

func (s *Sync) createsNamespace(name string) bool {
	app := s.client.Config.App
	return app.Namespace == name && app.Sync.Options.CreateNamespace ||
		slices.ContainsFunc(s.steps, func(st *step) bool { return st.Kind == "Namespace" && st.Name == name })
}

// describeRejection says whether the error of a step is a rejection, and whether another step may lift it.
func (s *Sync) describeRejection(st *step, err error) plan.DryRunFailure {
	rejection, rejected := errors.AsType[*cluster.Rejection](err)
	if !rejected {
		return plan.DryRunFailure{Key: st.item.Key}
	}
	failure := plan.DryRunFailure{
		Key: st.item.Key, Rejected: true, Transient: rejection.Transient, Malformed: rejection.Malformed(),
		Clashes: rejection.Clashes(), LacksNamespace: rejection.LacksNamespace(), FromWebhook: rejection.FromWebhook(),
		Redefined: slices.Contains(s.definitions, model.ResourceKey{Group: st.Group, Kind: st.Kind}),
	}
	failure.AdmissionChanges = plan.ChangesAdmission(s.job.Decision.Steps, st.Step, failure)
	return failure
}

// dryRun returns the error that a step's write would meet now.
func (s *Sync) dryRun(ctx context.Context, st *step) error {
	it := &st.item
	want, err := s.job.Comparison.Reader.Read(it.Object)
	switch {
	case err != nil:
		return err
	case it.Undefined && !s.client.Options(want).AllowMissingKind:
		const format = "%w; if a Job or an operator is to install it, " +
			"add the sync option SkipDryRunOnMissingResource=true"
		return fmt.Errorf(format, it.NotServed())
	case !it.Served() || it.Exists() && it.Verdict().Rejection == "":
		return nil
	}

	current, err := s.client.Get(ctx, it.Ref())
	if err != nil {
		return err
	}
	if it.Hook != nil {
		err = s.dryRunHook(ctx, it, want, current)
	} else {
		err = s.dryRunObject(ctx, st, want, current)
	}
	if rejection, rejected := errors.AsType[*cluster.Rejection](err); rejected {
		rejection.Reason = live.Redact(rejection, want, current)
	}
	return err
}

func (s *Sync) dryRunObject(ctx context.Context, st *step, want, current *manifest.Object) error {
	if err := s.client.Prepare(ctx, st.item.Ref(), want, current); err != nil {
		return err
	}
	_, applyErr := s.client.DryRun(ctx, st.item.Ref(), want)
	if rejection, rejected := errors.AsType[*cluster.Rejection](applyErr); rejected {
		if remedy, err := s.remedyFor(ctx, st, want, rejection); err != nil || remedy != plan.NoRemedy {
			return err
		}
	}
	return applyErr
}

// dryRunHook uses the hook's own name, since some kinds, such as a CustomResourceDefinition, can have no other.
func (s *Sync) dryRunHook(ctx context.Context, it *live.Item, want, earlier *manifest.Object) error {
	want.SetName(it.Key.Name)
	if err := s.client.Prepare(ctx, it.Ref(), want, nil); err != nil {
		return err
	}
	_, err := s.client.DryRun(ctx, it.Ref(), want)
	rejection, rejected := errors.AsType[*cluster.Rejection](err)
	if !rejected || rejection.Malformed() || earlier == nil || live.IsInternal(it.Ref()) {
		return err
	}

	// An earlier run's object is about to be deleted, so it must not be the judge, and it may hold the quota.
	err = s.client.Conn.CheckCreatable(ctx, it.Ref(), want, earlier)
	if rejection, rejected := errors.AsType[*cluster.Rejection](err); rejected && rejection.Clashes() {
		return nil
	}
	return err
}
