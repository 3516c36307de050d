package syncer

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/panics"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/store/model"
)

func (s *Sync) runWaves(ctx context.Context, waves []plan.Wave) error {
	gated := s.job.Decision.WaitsForHealth()
	for i, wave := range waves {
		if i > 0 {
			if err := s.awaitNextWave(ctx); err != nil {
				return err
			}
		}
		if s.client.Config.Removal != nil && s.owner.Config().Removal == nil {
			return fmt.Errorf("%s %w", plan.ByReturn, errSuperseded)
		}

		tiers := tiersOf(wave, s.steps)
		if err := s.runWave(ctx, wave, tiers); err != nil {
			return err
		}
		if gated && wave.Gated && !s.failed() {
			if err := s.awaitWave(ctx, slices.Concat(tiers...), wave.Watch); err != nil {
				return err
			}
		}
		if gated && s.failed() {
			return nil
		}
	}
	return nil
}

func tiersOf(wave plan.Wave, steps []*step) [][]*step {
	tiers := make([][]*step, len(wave.Tiers))
	for i, tier := range wave.Tiers {
		for _, position := range tier {
			tiers[i] = append(tiers[i], steps[position])
		}
	}
	return tiers
}

func (s *Sync) runWave(ctx context.Context, wave plan.Wave, tiers [][]*step) error {
	s.reportProgress(true, nil)
	for _, tier := range tiers {
		s.runTier(ctx, tier)
		if s.clashing {
			s.awaitDeletions(ctx, tier)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}

	if wave.Gated {
		s.reportProgress(false, wave.Watch)
	} else {
		s.reportProgress(false, nil)
	}
	s.job.Board.TellCanaries(s.job.Comparison.Canaries(), s.job.Decision.Trigger != model.SelfHeal)
	if !wave.Gated {
		s.awaitDeletions(ctx, slices.Concat(tiers...))
	}
	return nil
}

// runTier runs steps that may go in any order, a few at a time.
func (s *Sync) runTier(ctx context.Context, tier []*step) {
	run := func(st *step) {
		s.runStep(ctx, st)
		progress.Report(ctx, "syncing %s: %d of %d objects", s.app(), s.ended.Add(1), len(s.steps))
	}
	if len(tier) == 1 {
		// Most tiers have one step, and a new goroutine would have to grow its stack for it.
		run(tier[0])
		return
	}

	var work errgroup.Group
	work.SetLimit(live.Parallel)
	for _, st := range tier {
		work.Go(func() error {
			run(st)
			return nil
		})
	}
	_ = work.Wait() // Each error is its step's.
}

// reportProgress tells the canaries which objects are still to
// be written, so that none takes half a commit for a version.
func (s *Sync) reportProgress(writing bool, awaited []model.ResourceKey) {
	now := children.SyncProgress{Writing: writing, Awaited: awaited}
	for _, st := range s.steps {
		if !st.tried && st.Action != model.Adopt {
			now.Unwritten = append(now.Unwritten, st.ResourceKey)
		}
	}
	s.job.Board.SetProgress(s.app(), s.id, &now)
}

func (s *Sync) runStep(ctx context.Context, st *step) {
	var skipped string
	err := panics.Call(func() (err error) {
		switch {
		case st.Action == model.RunHook:
			return s.startHook(ctx, st)
		case st.Action != model.Prune:
			return s.apply(ctx, st)
		case s.applyWillFail:
			skipped = prunesHeld
		default:
			skipped, err = s.prune(ctx, st)
		}
		return err
	})

	st.tried = true
	switch {
	case err != nil && ctx.Err() != nil:
		// Whether the write arrived is not known, so the step stays pending.
	case err != nil:
		st.Result, st.Message = model.Refused, model.Clip(err.Error())
	case skipped != "":
		st.Result, st.Message = model.Skipped, skipped
	case st.Action != model.RunHook:
		// A hook is done only once it has ended.
		st.Result = model.Done
	}
	if err != nil || st.Action == model.Prune && (skipped == "" || s.applyWillFail) {
		// The next comparison starts from what was seen before the sync. An object that a
		// guard has kept is the exception: the next plan must see that guard, or it would prune again.
		st.item.Live = nil
	}
	s.report(st)
}

func (s *Sync) report(st *step) {
	s.owner.StepChanged(Update{Position: st.position, Step: st.Step, Live: st.item.Live, Version: st.item.Version})
}
