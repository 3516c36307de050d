package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// preflight looks for applies that are bound to fail, since a prune must not go before
// one. A sync in several stages does not begin at all with one, and false is returned.
func (s *Sync) preflight(ctx context.Context, waves []plan.Wave) bool {
	prunes := slices.ContainsFunc(s.steps, func(st *step) bool { return st.Action == model.Prune })
	if !s.isStaged(waves) && !prunes {
		return true
	}
	for _, st := range s.steps {
		if st.Action == model.Prune || st.Action == model.Adopt {
			continue
		}
		err := s.dryRun(ctx, st.item)
		if err == nil {
			continue
		}
		switch plan.OutlookOf(s.failedTrial(st, err, waves)) {
		case plan.MayPass:
		case plan.PassesAfterPrunes:
			s.clashing = true
		case plan.WillFail:
			s.applyWillFail = true
		case plan.MustNotBegin:
			st.Result, st.Message = model.Refused, model.Clip(err.Error())
			return false
		}
	}
	return true
}

// isStaged reports whether the sync waits for something between two of its writes.
func (s *Sync) isStaged(waves []plan.Wave) bool { return len(waves) > 1 || s.job.Hooks.Any() }

func (s *Sync) failedTrial(st *step, err error, waves []plan.Wave) plan.FailedTrial {
	trial := plan.FailedTrial{
		Key: st.item.Key, Staged: s.isStaged(waves),
		InLaterWave: len(waves) > 0 && !slices.Contains(slices.Concat(waves[0].Tiers...), st.position),
		Redefined:   s.redefines(st),
	}
	if rejection, rejected := errors.AsType[*cluster.Rejection](err); rejected {
		trial.Rejected, trial.Transient, trial.Malformed = true, rejection.Transient, rejection.Malformed()
		trial.Clashes, trial.LacksNamespace = rejection.Clashes(), rejection.LacksNamespace()
		trial.AdmissionChanges = s.changesAdmission(st, rejection.Transient)
	}
	return trial
}

// redefines reports whether the sync writes the CustomResourceDefinition of a step's object.
func (s *Sync) redefines(st *step) bool {
	kind := model.ResourceKey{Group: st.item.Key.Group, Kind: st.item.Key.Kind}
	return slices.Contains(s.definitions, kind)
}

// changesAdmission reports whether another step may change what the server admits.
func (s *Sync) changesAdmission(st *step, forbidden bool) bool {
	return slices.ContainsFunc(s.job.Decision.Steps, func(other model.Step) bool {
		isOther := other.ResourceKey != st.ResourceKey && other.Action != model.Adopt
		return isOther && plan.GovernsAdmission(other.ResourceKey, forbidden)
	})
}

// dryRun returns the error that applying an object would meet.
func (s *Sync) dryRun(ctx context.Context, it live.Item) error {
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
	case it.Hook != nil:
		// An earlier run's object is about to be deleted, so it must not be the judge.
		it.Key.Name = cluster.TrialName
		want.SetName(it.Key.Name)
	}

	current, err := s.client.Get(ctx, it.Ref())
	if err != nil {
		return err
	}
	if err := s.client.Prepare(ctx, it.Ref(), want, current); err != nil {
		return err
	}
	_, err = s.client.DryRun(ctx, it.Ref(), want)
	if rejection, rejected := errors.AsType[*cluster.Rejection](err); rejected {
		if remedy, err := s.remedyFor(ctx, &it, want, rejection); err != nil || remedy != plan.NoRemedy {
			return err
		}
		rejection.Reason = live.Redact(rejection, want, current)
	}
	return err
}

// DryRun says what Run would do. It writes nothing, here or in the cluster.
func (s *Sync) DryRun(ctx context.Context) Result {
	if refusal := s.job.Decision.Refusal; refusal != "" {
		return s.conclude(errors.New(refusal))
	}
	for _, st := range s.steps {
		st.Result = model.Planned
		if st.Action == model.Prune {
			continue
		}
		err := s.dryRun(ctx, st.item)
		rejection, rejected := errors.AsType[*cluster.Rejection](err)
		namespaceComes := rejected && rejection.LacksNamespace() && s.createsNamespace(st.Namespace)
		schemaComes := rejected && s.redefines(st)
		if err != nil && !namespaceComes && !schemaComes {
			st.Result, st.Message = model.Refused, model.Clip(err.Error())
		}
	}
	return s.conclude(nil)
}

func (s *Sync) createsNamespace(name string) bool {
	app := s.client.Config.App
	return app.Namespace == name && app.Sync.Options.CreateNamespace ||
		slices.ContainsFunc(s.steps, func(st *step) bool { return st.Kind == "Namespace" && st.Name == name })
}
