package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/diagnose"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// runAnnotation says which run a hook's object belongs to, so that a sync which
	// was interrupted takes its hooks up where they are.
	runAnnotation = "reckon/hook-run"
	// hookFinalizer keeps a Job with a time to live until its result has been read.
	hookFinalizer = "reckon/hook"
)

// The stages whose hooks a sync runs, and those whose hooks a removal does.
var (
	SyncStages    = []model.Stage{model.PreSync, model.SyncStage, model.PostSync, model.SyncFail}
	RemovalStages = []model.Stage{model.PreDelete, model.PostDelete}
)

// Hooks is a render's hooks under the names that they have in one run. The zero value has none.
type Hooks struct {
	// Run numbers the run.
	Run  int64
	runs []hookRun
}

// hookRun is a hook's object in one stage.
type hookRun struct {
	item  live.Item
	stage model.Stage
}

var notInName = regexp.MustCompile(`[^a-z0-9.]+`)

// NewHooks lists the hooks of some stages for a run at a revision. installed is set if that is a Helm upgrade.
func NewHooks(c *live.Comparison, revision string, run int64, stages []model.Stage, installed bool) Hooks {
	release := c.Client.Config.App.Release
	h := Hooks{Run: run}
	for _, hook := range c.Hooks {
		for _, stage := range hook.Hook.Stages {
			if !slices.Contains(stages, stage) || !plan.RunsHook(release, installed, hook.Hook, stage) {
				continue
			}
			it := *hook
			if it.Key.Name == "" {
				it.Key.Name = h.unusedName(it.Key, it.GenerateName, nameSuffix(revision, stage, run))
			}
			h.runs = append(h.runs, hookRun{it, stage})
		}
	}
	return h
}

// nameSuffix is what Argo CD puts after a hook's generateName.
func nameSuffix(revision string, stage model.Stage, run int64) string {
	short := notInName.ReplaceAllString(strings.ToLower(revision[:min(len(revision), 7)]), "")
	return fmt.Sprintf("%s-%s-%d", strings.Trim(short, "."), strings.ToLower(string(stage)), run)
}

// unusedName returns a name that no earlier hook of the same kind has. It is the same each time that
// a run is taken up. Like the server's generated names it fits in a label, as a Job's name must.
func (h Hooks) unusedName(key model.ResourceKey, prefix, suffix string) string {
	for n := 1; ; n++ {
		key.Name = prefix + suffix
		if n > 1 {
			key.Name += fmt.Sprint("-", n)
		}
		if len(key.Name) > validation.LabelValueMaxLength {
			digest := fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(key.Name)))
			key.Name = prefix[:min(len(prefix), validation.LabelValueMaxLength-len(digest))] + digest
		}
		if !slices.ContainsFunc(h.runs, func(r hookRun) bool { return r.item.Key == key }) {
			return key.Name
		}
	}
}

// Any reports whether there is a hook.
func (h Hooks) Any() bool { return len(h.runs) > 0 }

// Planned lists the hooks that are part of a plan, which those that run after a failure are not.
func (h Hooks) Planned() []plan.Hook { return h.list(false) }

func (h Hooks) list(afterFailure bool) (hooks []plan.Hook) {
	for _, r := range h.runs {
		if (r.stage == model.SyncFail) == afterFailure {
			hooks = append(hooks, plan.Hook{Key: r.item.Key, Stage: r.stage, Wave: r.item.Wave})
		}
	}
	return hooks
}

func (h Hooks) item(of model.Step) live.Item {
	i := slices.IndexFunc(h.runs, func(r hookRun) bool { return r.item.Key == of.ResourceKey && r.stage == of.Stage })
	return h.runs[i].item
}

func (s *Sync) runningHooks() (hooks []diagnose.Subject) {
	for _, st := range s.steps {
		if st.Action == model.RunHook && st.tried && st.Result == model.Pending {
			hooks = append(hooks, subjectOf(st))
		}
	}
	return hooks
}

// subjectOf describes a hook for the search for its causes. One that has failed counts as Degraded.
func subjectOf(hook *step) diagnose.Subject {
	subject := diagnose.Subject{Ref: hook.item.Ref(), Hook: true, GenerateName: hook.item.GenerateName}
	if hook.Result == model.Refused {
		subject.Degraded = new(hook.Message)
	}
	return subject
}

// startHook creates a hook's object, unless an interrupted sync has already made it for this run.
func (s *Sync) startHook(ctx context.Context, st *step) error {
	it := &st.item
	want, err := s.job.Comparison.Reader.Read(it.Object)
	if err != nil {
		return err
	}
	if err := s.awaitKind(ctx, it, true); err != nil {
		return err
	}
	owner, err := s.job.Store.Owner(ctx, s.job.Target.Name(), it.Key)
	if err != nil {
		return err
	}
	if owner != "" && owner != s.app() {
		return fmt.Errorf("it belongs to the application %s; rename the hook", owner)
	}

	current, err := s.createHook(ctx, it, want, fmt.Sprint(s.job.Hooks.Run, "-", st.Stage))
	if err != nil {
		return errors.New(live.Redact(err, want))
	}
	it.Live = &live.Entry{Observed: model.Observed{LiveVersion: cluster.VersionOf(current)}}
	if it.Defines.Kind != "" {
		s.definesKinds.Store(true)
	}
	return nil
}

func (s *Sync) createHook(
	ctx context.Context, it *live.Item, want *manifest.Object, run string,
) (*manifest.Object, error) {
	current, err := s.client.Get(ctx, it.Ref())
	if err != nil || current != nil && manifest.Annotation(current, runAnnotation) == run {
		return current, err
	}
	// One that has failed would fail every retry, whatever its policy.
	old := s.client.Summarize(current, time.Time{}, nil)
	if current != nil && (it.Hook.DeleteBefore || old.Health == model.Degraded || old.Deleting) {
		if err := s.deleteHook(ctx, it, current); err != nil {
			return nil, err
		}
	}

	want.SetName(it.Key.Name)
	manifest.SetMetadata(want, "annotations", runAnnotation, run)
	if _, expires, _ := unstructured.NestedFieldNoCopy(want.Object, "spec", "ttlSecondsAfterFinished"); expires {
		want.SetFinalizers(append(want.GetFinalizers(), hookFinalizer))
	}
	return s.prepareAndApply(ctx, it, want, nil)
}

// deleteHook deletes a hook's object. It leaves one that is no hook, or whose kind is protected.
func (s *Sync) deleteHook(ctx context.Context, it *live.Item, current *manifest.Object) error {
	isOurs := manifest.HookOf(current) != nil || s.client.Conn.MarkedFor(current) == s.app()
	if !isOurs || live.IsInternal(it.Ref()) || !plan.MayRecreate(it.Key, ownOptions(current).Prune) {
		return nil
	}
	if err := s.releaseHook(ctx, it); err != nil {
		return err
	}
	return s.deleteNow(ctx, it.Ref())
}

func (s *Sync) releaseHook(ctx context.Context, it *live.Item) error {
	return s.client.Conn.RemoveFinalizers(ctx, it.Ref(), hookFinalizer, manifest.ArgoHookFinalizer)
}

// checkHook says what is awaited of a hook, and gives its step a result once it has one.
func (s *Sync) checkHook(ctx context.Context, st *step) (waitingFor string, err error) {
	if st.Result != model.Pending {
		return "", nil
	}
	current, err := s.client.Get(ctx, st.item.Ref())
	if err != nil {
		return "", err
	}
	expired := false
	if current != nil && slices.Contains(current.GetFinalizers(), hookFinalizer) {
		expired = current.GetDeletionTimestamp() != nil
		current.SetDeletionTimestamp(nil)
	}

	switch now := s.client.Summarize(current, time.Time{}, nil); {
	case current == nil:
		st.Result, st.Message = model.Refused, "it was deleted before it had ended"
	case now.Health == model.Healthy, s.stopsWaiting(st.ResourceKey, current, now):
		st.Result = model.Done
	case now.Health == model.Degraded || now.Health == model.HealthUnknown || expired:
		st.Result, st.Message = model.Refused, cmp.Or(now.Message, string(now.Health))
	default:
		return "the " + string(st.Stage) + " hook " + st.item.Key.String(), nil
	}
	s.owner.HookEnded(ctx, subjectOf(st))
	s.report(st)
	return "", nil
}

// endHooks runs the SyncFail hooks if the sync has failed, and then follows each hook's delete policy.
func (s *Sync) endHooks(ctx context.Context, abortErr error) {
	if !s.job.Hooks.Any() || errors.Is(abortErr, cluster.ErrChanged) {
		return
	}
	superseded := errors.Is(abortErr, errSuperseded)
	failed := abortErr != nil || s.failed()
	if failed && !superseded {
		if err := s.runSyncFail(ctx); err != nil {
			s.result.Message = "; the SyncFail hooks failed too: " + model.Clip(err.Error())
		}
	}

	for _, st := range s.steps {
		if st.Action != model.RunHook || st.item.Live == nil {
			continue
		}
		hook := st.item.Hook
		// One that is cut off must not run on beside its successor.
		byPolicy := hook.DeleteOnSuccess && !failed || hook.DeleteOnFailure && failed
		remove := byPolicy || st.Result == model.Pending && superseded
		if err := s.cleanUpHook(ctx, &st.item, remove); err != nil {
			st.Message = strings.TrimPrefix(st.Message+"; it was not cleaned up: "+model.Clip(err.Error()), "; ")
			s.job.Log.Warn("a hook was not cleaned up", "hook", st.item.Key.String(), "error", err)
		}
	}
	if err := s.findGoneHooks(ctx); err != nil {
		s.job.Log.Warn("hooks that have gone stay in the inventory until the next run", "error", err)
	}
}

func (s *Sync) cleanUpHook(ctx context.Context, it *live.Item, remove bool) error {
	current, err := s.client.Get(ctx, it.Ref())
	switch {
	case err != nil || current == nil:
		return err
	case remove:
		return s.deleteHook(ctx, it, current)
	}
	return s.releaseHook(ctx, it)
}

// runSyncFail runs every SyncFail hook, and returns why the first that failed did.
func (s *Sync) runSyncFail(ctx context.Context) error {
	planned := plan.Steps(nil, nil, s.job.Hooks.list(true))
	if len(planned) == 0 {
		return nil
	}
	added := s.add(planned)
	_, entries := intentOf(added)
	if err := s.owner.AddSteps(ctx, planned, entries); err != nil {
		return err
	}

	for _, wave := range plan.Waves(planned, nil) {
		tiers := tiersOf(wave, added)
		if err := s.runWave(ctx, wave, tiers); err != nil {
			return err
		}
		for _, st := range slices.Concat(tiers...) {
			s.waveWaitBegan = time.Now()
			if err := s.await(ctx, longWait, func() (string, error) { return s.checkHook(ctx, st) }); err != nil {
				return err
			}
		}
	}
	for _, st := range added {
		if st.Result == model.Refused {
			return fmt.Errorf("%s: %s", st.ResourceKey, st.Message)
		}
	}
	return nil
}

// findGoneHooks keeps the inventory from growing by an entry for each generated name.
func (s *Sync) findGoneHooks(ctx context.Context) error {
	now := schedule.After(time.Now())
	inventory, err := s.job.Store.Inventory(ctx, s.app(), s.job.Target.Name())
	if err != nil {
		return err
	}
	for _, entry := range inventory {
		if !entry.Hook {
			continue
		}
		kind, err := s.client.KindOfOwned(ctx, entry, time.Time{})
		if err != nil {
			return err
		}
		if !kind.Served() {
			continue
		}
		interest := cluster.Interest{Ref: cluster.Ref{Key: entry.Key, Resource: kind.Resource}, Labelled: true}
		version, _, err := s.client.Listed(ctx, interest, now)
		switch {
		case errors.Is(err, cluster.ErrUnlistable):
		case err != nil:
			return err
		case version.UID == "":
			s.result.GoneHooks = append(s.result.GoneHooks, entry.Key)
		}
	}
	return nil
}
