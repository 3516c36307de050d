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
	// rulesWait is how long a changed schema or admission policy may take to come into force.
	rulesWait = 5 * time.Second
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
	written, err := s.writeOnceRulesHold(ctx, st, want)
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
	return nil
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

// writeOnceRulesHold gives the server a moment to act on a schema or a policy that this sync has just changed.
func (s *Sync) writeOnceRulesHold(ctx context.Context, st *step, want *manifest.Object) (*manifest.Object, error) {
	deadline := time.Now().Add(rulesWait)
	for attempt := 1; ; attempt++ {
		written, err := s.write(ctx, st, want)
		_, rejected := errors.AsType[*cluster.Rejection](err)
		if !rejected || time.Now().After(deadline) || !s.redefines(st) && !s.changesAdmission(st, false) {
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

	remedy, err := s.remedyFor(ctx, it, want, rejection)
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

// remedyFor asks the server what would get an object past a rejection. It changes nothing.
func (s *Sync) remedyFor(
	ctx context.Context, it *live.Item, want *manifest.Object, rejection *cluster.Rejection,
) (plan.Remedy, error) {
	current, err := s.client.Get(ctx, it.Ref())
	if err != nil || current == nil {
		return plan.NoRemedy, err
	}
	facts := plan.Rejected{
		Key: it.Key, Transient: rejection.Transient,
		Force: s.client.Options(want).Force, Prune: ownOptions(want).Prune,
		Creatable: func() bool { return s.client.Conn.Creatable(ctx, it.Ref(), want) },
	}
	facts.Replaceable, err = s.client.CanClear(ctx, it.Ref(), want, current, rejection)
	return plan.RemedyFor(facts), err
}

// clearAndApply removes as little as will do: first what the server has derived
// and what was set by hand near the fields that it names, and only then all that was set by hand.
func (s *Sync) clearAndApply(
	ctx context.Context, st *step, want *manifest.Object, rejection *cluster.Rejection,
) (*manifest.Object, error) {
	takeover := s.client.Takeover(st.item.Key, want, st.entry.UID == "")
	takeover.Rejected, takeover.OneVersion = rejection.Fields, true
	for {
		if err := s.client.TakeOver(ctx, st.item.Ref(), want, takeover, true); err != nil {
			return nil, err
		}
		written, err := s.applyRespecting(ctx, &st.item, want)
		again, rejected := errors.AsType[*cluster.Rejection](err)
		if !rejected || again.Transient || takeover.Everything {
			return written, err
		}
		takeover.Everything = true
	}
}

// takeOverFields makes reckon the only owner of the fields that the apply is to remove, or later ones may have to.
func (s *Sync) takeOverFields(ctx context.Context, st *step, want *manifest.Object) error {
	it := &st.item
	if absent := it.Live != nil && !it.Exists(); absent || live.IsInternal(it.Ref()) {
		return nil
	}
	takeover := s.client.Takeover(st.item.Key, want, st.entry.UID == "")
	takeover.Everything = s.client.Options(want).Replace
	leavesFields := it.Exists() && it.Verdict().NeedsTakeover
	if !takeover.Adopting && !takeover.Everything && !leavesFields {
		return nil
	}
	// If the dry run was rejected, then nothing is known of what the apply would leave.
	withDerived := leavesFields || it.Exists() && it.Verdict().Rejection != ""
	return s.client.TakeOver(ctx, it.Ref(), want, takeover, withDerived)
}

// applyRespecting keeps the live values of ignored fields and placeholders, and starts again if
// they move in between. It leaves want as it was last applied.
func (s *Sync) applyRespecting(ctx context.Context, it *live.Item, want *manifest.Object) (*manifest.Object, error) {
	const attempts = 8
	needsLiveValues := len(s.client.IgnoredFields(it.Ref())) > 0 || it.Exists() && compare.HasPlaceholder(want.Object)
	if !needsLiveValues {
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
	err = s.client.Delete(ctx, st.item.Ref(), removal, func(current *manifest.Object) bool {
		now := s.client.Summarize(current, time.Time{}, nil).Observed
		takingOver := slices.Contains(s.job.Inventory.TakingOver, st.ResourceKey)
		kept = plan.KeepReasonAtDeletion(plan.Deletion{
			Key:         st.ResourceKey,
			Owned:       plan.Owns(s.app(), st.entry, now, takingOver),
			Claim:       s.owner.ClaimOn(st.ResourceKey),
			WantedAgain: s.owner.Wants(st.ResourceKey),
			Rollback:    d.Trigger.IsRollback(),
			Own:         ownOptions(current),
			Application: s.client.Config.App.Sync.Options,
			HelmKeep:    manifest.Annotation(current, "helm.sh/resource-policy") == "keep",
			Consent:     d.Consent,
			Removal:     d.Removal,
			Moved:       s.job.FormerTarget,
		})
		return kept != ""
	})
	return kept, err
}
