package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// kindWait is how long a new CustomResourceDefinition may take to be served.
	kindWait = 30 * time.Second
	// effectWait is how long an earlier step, such as a changed schema, may take to come into force.
	effectWait = 5 * time.Second
	// recreateWait is how long an object whose name is needed again may take to go.
	recreateWait = 2 * time.Minute
)

// quickPoll paces the waits within one step.
var quickPoll = backoff.Policy{First: 10 * time.Millisecond, Longest: time.Second}

func (s *Sync) apply(ctx context.Context, st *step) error {
	it := &st.item
	want, err := s.job.Comparison.Reader.Read(it.Object)
	if err != nil {
		return err
	}
	if err := s.awaitKind(ctx, it, s.client.Options(want).AllowMissingKind); err != nil {
		return err
	}

	changes, err := s.expectChanges(ctx, st)
	if err != nil {
		return err
	}
	began := time.Now()
	written, err := s.writeOnceEarlierStepsHold(ctx, st, want)
	if err != nil {
		return s.withoutSecrets(ctx, it, want, err)
	}
	ending := model.Overwritten
	if s.job.Decision.Trigger == model.SelfHeal {
		ending = model.Healed
	}
	st.Fields = changes(written)
	it.Live = s.client.AfterWrite(it, want, written, began, ending)
	if it.Defines.Kind != "" {
		s.definesKinds.Store(true)
	}
	return s.replaceStuckPods(ctx, st)
}

// withoutSecrets rewords the error of a write, which may quote the desired or the live object.
func (s *Sync) withoutSecrets(ctx context.Context, it *live.Item, want *manifest.Object, cause error) error {
	var current *manifest.Object
	if len(secrets.Values(want)) > 0 {
		// A server that cannot be read now has quoted nothing of the live object either.
		current, _ = s.client.Get(ctx, it.Ref())
	}
	return errors.New(live.Redact(cause, want, current))
}

// awaitKind gives a definition that this sync has applied time to be served.
func (s *Sync) awaitKind(ctx context.Context, it *live.Item, mayComeLate bool) error {
	deadline := time.Now().Add(kindWait)
	for attempt := 1; !it.Served(); attempt++ {
		kind, err := s.client.Conn.Kind(ctx, it.Kind(), time.Now())
		expected := mayComeLate || !it.Undefined && s.definesKinds.Load()
		switch {
		case err != nil:
			return err
		case kind.Served() && kind.Namespaced != (it.Key.Namespace != ""):
			return errors.New("its kind has only now appeared; the next sync applies it")
		case kind.Served():
			it.Resource = kind.Resource
			return nil
		case !expected || time.Now().After(deadline):
			return it.NotServed()
		}
		if err := backoff.Sleep(ctx, quickPoll.After(attempt)); err != nil {
			return err
		}
	}
	return nil
}

// writeOnceEarlierStepsHold gives the server a moment to act on what this sync has just done: to enforce a changed
// schema or admission policy, or to release what a pruned object held. It frees a node port only after the Service
// has gone.
func (s *Sync) writeOnceEarlierStepsHold(
	ctx context.Context, st *step, want *manifest.Object,
) (*manifest.Object, error) {
	deadline := time.Now().Add(effectWait)
	for attempt := 1; ; attempt++ {
		written, err := s.write(ctx, st, want)
		failure := s.describeRejection(st, err)
		mayLift := failure.Redefined || failure.AdmissionChanges || failure.Clashes && s.clashing
		if !mayLift || time.Now().After(deadline) {
			return written, err
		}
		if err := backoff.Sleep(ctx, quickPoll.After(attempt)); err != nil {
			return nil, err
		}
	}
}

// write applies an object, and clears from its way what the options allow.
func (s *Sync) write(ctx context.Context, st *step, want *manifest.Object) (*manifest.Object, error) {
	it := &st.item
	if err := s.takeOverFields(ctx, st, want); err != nil {
		return nil, err
	}
	written, applyErr := s.applyRespecting(ctx, it, want)
	rejection, rejected := errors.AsType[*cluster.Rejection](applyErr)
	if !rejected {
		return written, applyErr
	}

	remedy, err := s.remedyFor(ctx, st, want, rejection)
	switch {
	case err != nil:
		return nil, err
	case remedy == plan.ClearFields:
		return s.clearAndApply(ctx, st, want, rejection)
	case remedy == plan.Recreate:
		if err := s.deleteNow(ctx, it.Ref()); err != nil {
			return nil, err
		}
		return s.applyRespecting(ctx, it, want)
	}
	return nil, applyErr
}

// remedyFor asks the server what would get an object past a rejection, and changes nothing in the cluster.
// If Force=true cannot help, it adds the reason to the rejection.
func (s *Sync) remedyFor(
	ctx context.Context, st *step, want *manifest.Object, rejection *cluster.Rejection,
) (plan.Remedy, error) {
	ref := st.item.Ref()
	current, err := s.client.Get(ctx, ref)
	if err != nil || current == nil {
		return plan.NoRemedy, err
	}
	diagnosis, err := s.client.Diagnose(ctx, ref, want, current, s.newTakeover(st, want), rejection)
	if err != nil {
		return plan.NoRemedy, err
	}

	var createErr error
	remedy := plan.RemedyFor(plan.RejectionFacts{
		Key: ref.Key, Transient: rejection.Transient, Clearable: diagnosis.Clearable, Immutable: diagnosis.Immutable,
		Force: s.client.Options(want).Force, Prune: ownOptions(want).Prune,
		Creatable: func() bool {
			createErr = s.client.Conn.CheckCreatable(ctx, ref, want, current)
			return createErr == nil
		},
	})
	if createErr != nil && createErr.Error() != rejection.Reason {
		const format = "it was not deleted, since it might not be created again (%s): %s"
		rejection.Reason = fmt.Sprintf(format, createErr, rejection.Reason)
	}
	return remedy, nil
}

// clearAndApply removes as little as will do: first what the server has derived
// and what was set by hand near the fields that it names, and only then all that was set by hand.
func (s *Sync) clearAndApply(
	ctx context.Context, st *step, want *manifest.Object, rejection *cluster.Rejection,
) (*manifest.Object, error) {
	attempt := func(takeover compare.Takeover) (*manifest.Object, error) {
		if err := s.client.ClearFields(ctx, st.item.Ref(), want, takeover, rejection); err != nil {
			return nil, err
		}
		return s.applyRespecting(ctx, &st.item, want)
	}

	takeover := s.newTakeover(st, want)
	written, err := attempt(takeover)
	if !live.IsInvalid(err) {
		return written, err
	}
	takeover.AllManualFields = true
	return attempt(takeover)
}

func (s *Sync) newTakeover(st *step, want *manifest.Object) compare.Takeover {
	takeover := s.client.NewTakeover(st.item.Ref(), want, st.entry.UID == "")
	takeover.AllManualFields = s.client.Options(want).Replace
	return takeover
}

// takeOverFields makes reckon the only owner of the fields that the apply is to remove, or later ones may have to.
func (s *Sync) takeOverFields(ctx context.Context, st *step, want *manifest.Object) error {
	it := &st.item
	if it.Absent() || live.IsInternal(it.Ref()) {
		return nil
	}
	takeover := s.newTakeover(st, want)
	// If the comparison met an error or a rejection, then nothing is known of what the apply would leave.
	mayLeaveFields := it.Live == nil || it.Verdict().NeedsTakeover || it.Verdict().Rejection != ""
	if !takeover.Adopting && !takeover.AllManualFields && !mayLeaveFields {
		return nil
	}
	return s.client.ClaimFields(ctx, it.Ref(), want, takeover, mayLeaveFields)
}

// applyRespecting keeps the live values that are not git's to set, and starts again if
// they move in between. It leaves want as it was last applied.
func (s *Sync) applyRespecting(ctx context.Context, it *live.Item, want *manifest.Object) (*manifest.Object, error) {
	const attempts = 8
	if !s.client.NeedsLiveObject(it, want) {
		return s.prepareAndApply(ctx, it, want, nil)
	}
	for attempt := 1; ; attempt++ {
		fresh, err := s.job.Comparison.Reader.Read(it.Object)
		if err != nil {
			return nil, err
		}
		current, err := s.client.Get(ctx, it.Ref())
		if err != nil {
			return nil, err
		}
		*want = *fresh
		want.SetResourceVersion(cluster.VersionOf(current).ResourceVersion)

		written, err := s.prepareAndApply(ctx, it, want, current)
		rejection, rejected := errors.AsType[*cluster.Rejection](err)
		if !rejected || !rejection.Conflict() || attempt == attempts {
			return written, err
		}
	}
}

func (s *Sync) prepareAndApply(
	ctx context.Context, it *live.Item, want, current *manifest.Object,
) (*manifest.Object, error) {
	if err := s.client.Prepare(ctx, it.Ref(), want, current); err != nil {
		return nil, err
	}
	return s.client.Apply(ctx, it.Ref(), want)
}

func ownOptions(o *manifest.Object) api.SyncOptions { return manifest.OptionsOf(o, api.SyncOptions{}) }

// deleteNow deletes an object whose name is needed again, and waits for it to go.
func (s *Sync) deleteNow(ctx context.Context, ref cluster.Ref) error {
	if err := s.client.Conn.Delete(ctx, ref, "background", func(*manifest.Object) bool { return false }); err != nil {
		return err
	}
	deadline := time.Now().Add(recreateWait)
	for attempt := 1; time.Now().Before(deadline); attempt++ {
		if current, err := s.client.Get(ctx, ref); err != nil || current == nil {
			return err
		}
		if err := backoff.Sleep(ctx, quickPoll.After(attempt)); err != nil {
			return err
		}
	}
	return fmt.Errorf("the old one is still being deleted after %s; look at its finalizers", recreateWait)
}

// prune checks every guard again, on the object as it is now, and deletes that very object.
func (s *Sync) prune(ctx context.Context, st *step) (kept string, err error) {
	d := s.job.Decision
	removal := api.Removal{Commit: d.Revision.Commit, Confirmed: d.Consent > plan.Unattended}
	began := time.Now()
	err = s.client.Delete(ctx, st.item.Ref(), removal, func(current *manifest.Object) bool {
		now := s.client.Summarize(current, began, st.item.Live)
		takingOver := slices.Contains(s.job.Inventory.TakingOver, st.ResourceKey)
		kept = plan.KeepReasonAtDeletion(plan.Deletion{
			Key:         st.ResourceKey,
			Owned:       plan.Owns(s.app(), st.entry, now.Observed, takingOver),
			Claim:       s.owner.ClaimOn(st.ResourceKey),
			WantedAgain: s.owner.Wants(st.ResourceKey),
			Rollback:    d.Trigger.IsRollback(),
			Own:         ownOptions(current),
			Application: s.client.Config.App.Sync.Options,
			KeepPolicy:  now.KeepPolicy,
			Consent:     d.Consent,
			Removal:     d.Removal,
			Moved:       s.job.FormerTarget,
		})
		st.item.Live = now
		return kept != ""
	})
	return kept, err
}
