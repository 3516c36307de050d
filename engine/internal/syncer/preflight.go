package syncer

import (
	"context"
	"errors"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/store/model"
)

// preflight looks for applies that are bound to fail, since a prune must not go before
// one. A sync in several stages does not begin at all with one, and false is returned.
func (s *Sync) preflight(ctx context.Context, staged bool) bool {
	prunes := slices.ContainsFunc(s.steps, func(st *step) bool { return st.Action == model.Prune })
	if !staged && !prunes {
		return true
	}
	for _, st := range s.steps {
		if st.Action == model.Prune || st.Action == model.Adopt {
			continue
		}
		err := s.dryRun(ctx, st.item)
		rejection, rejected := errors.AsType[*cluster.Rejection](err)
		switch {
		case err == nil:
		case rejected && rejection.Clashes():
			s.clashing = true
		case rejected && rejection.Transient:
			// An earlier wave may bring what it lacks, and a webhook may be there by then.
			s.applyWillFail = s.applyWillFail || !staged && !rejection.LacksNamespace()
		case staged && (!rejected || rejection.Malformed()):
			st.Result, st.Message = model.Refused, model.Clip(err.Error())
			return false
		default:
			s.applyWillFail = true
		}
	}
	return true
}

// dryRun returns the error that applying an object would meet.
func (s *Sync) dryRun(ctx context.Context, it live.Item) error {
	want, err := s.job.Comparison.Reader.Read(it.Object)
	switch {
	case err != nil:
		return err
	case it.Undefined && !s.client.Options(want).AllowMissingKind:
		return it.NotServed()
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
		if s.mayRecreate(ctx, &it, want, rejection) {
			return nil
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
		if err != nil && !namespaceComes {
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
