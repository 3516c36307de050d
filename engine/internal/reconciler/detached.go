package reconciler

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/claims"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/diagnose"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/syncer"
	"github.com/reckon-cd/reckon/store/model"
)

// Cascade deletes the objects of an application that is no longer managed, between its PreDelete and
// PostDelete hooks. target is where it last ran, and may be nil. confirmed lifts Delete=confirm.
func Cascade(
	ctx context.Context, deps Dependencies, config *api.AppConfig, target *cluster.Target, confirmed bool,
) (model.Sync, error) {
	name := config.App.Name
	remembered, err := deps.Store.LoadApp(ctx, name)
	if err != nil {
		return model.Sync{}, err
	}
	pending, err := deps.Store.Cleanups(ctx, name)
	if err != nil {
		return model.Sync{}, err
	}
	target = orUnreachable(target, config)
	config.App.Sync.Options = manifest.ParseRemovalOptions(remembered.State.Removal)
	config.App.RemovalPropagation = config.App.Sync.Options.Propagation

	d := &detached{
		deps: deps, config: config, target: target, memory: newMemory(remembered, target.Name()),
		hooks: &desired.Manifests{}, removal: api.Removal{Confirmed: confirmed},
	}
	if id := remembered.State.AppliedRevision.ID; id != "" {
		if applied, err := deps.Pipeline.NewLoader(name, target).Open(id); err != nil {
			deps.Log.Warn("the removal runs no hooks", "app", name, "error", err)
		} else {
			d.hooks = applied.OnlyHooks()
		}
	}
	done, err := d.run(ctx, model.Manual)
	if err != nil {
		err = fmt.Errorf("sync %s: %w", name, err)
	}

	job := cleanup{deps: deps, config: config, current: target, removal: d.removal}
	job.removal.Commit = remembered.State.AppliedRevision.Commit
	for _, left := range pending {
		if problem := job.run(ctx, left.Target); problem != nil {
			err = errors.Join(err, fmt.Errorf("delete what %s has left on %s: %w", name, left.Target, problem))
		}
	}
	return done, err
}

// cleanup deletes what an application has on targets that it has left. No hook runs, since the application lives on.
type cleanup struct {
	deps    Dependencies
	config  *api.AppConfig
	current *cluster.Target
	removal api.Removal
}

func (c cleanup) run(ctx context.Context, targetName string) error {
	name, former := c.config.App.Name, c.deps.Targets.Cluster(targetName)
	if former == nil {
		return nil
	}
	if _, err := former.Connect(ctx, schedule.After(time.Now())); err != nil {
		return err
	}
	event := model.Notice{Type: model.AppMoved, Subject: name, Message: "has been removed from " + targetName}
	if former.UID() == c.current.UID() {
		// These are two names for one cluster, so its objects are the ones in use.
		const format = "has nothing to remove from %s, which is the same cluster as %s"
		event.Message = fmt.Sprintf(format, targetName, c.current.Name())
		return c.deps.Store.EndCleanup(name, targetName, event)
	}

	d := &detached{
		deps: c.deps, target: former, formerTarget: true, hooks: &desired.Manifests{}, removal: c.removal,
		config: &api.AppConfig{App: c.config.App, Settings: c.config.Settings, Custom: c.config.Custom},
		memory: newMemory(model.AppChange{}, targetName),
	}
	done, err := d.run(ctx, model.Auto)
	if err != nil {
		return err
	}
	if done.ID != 0 && done.Phase != model.Succeeded {
		return fmt.Errorf("sync %d did not delete them: %s", done.ID, done.Message)
	}
	if kept := len(done.Resources) - done.Count(model.Prune); kept > 0 {
		event.Message += fmt.Sprintf(", but for %d that sync %d kept", kept, done.ID)
	}
	return c.deps.Store.EndCleanup(name, targetName, event)
}

// detached is a removal on a target where no reconciler runs the application. It is its own syncer.Owner.
type detached struct {
	deps         Dependencies
	config       *api.AppConfig
	target       *cluster.Target
	formerTarget bool
	hooks        *desired.Manifests
	removal      api.Removal
	// evidence is nil if there is nothing to delete.
	evidence *claims.Evidence

	// mu guards the rest, since a sync writes several objects at once.
	mu     sync.Mutex
	memory memory
	sync   *runningSync
}

// run observes, plans and syncs. It returns no sync if a former target has nothing to delete.
func (d *detached) run(ctx context.Context, trigger model.Trigger) (model.Sync, error) {
	b, err := d.observe(ctx)
	if err != nil {
		return model.Sync{}, err
	}
	decision := plan.Remove(b.facts, d.removal, trigger)
	d.memory.release = b.live.Released
	if d.formerTarget {
		pending := d.evidence != nil && len(d.evidence.Awaited) > 0
		if reason := plan.HandOverWaits(b.facts, plan.Proof{Pending: pending}, false); reason != "" {
			return model.Sync{}, errors.New("they are kept for now, since " + reason)
		}
		decision.Reason = "it has left " + d.target.Name()
		if len(decision.Steps) == 0 {
			return model.Sync{}, d.save(func(c model.AppChange) error {
				return d.deps.Store.SaveApp(d.config.App.Name, c)
			})
		}
	}

	job := syncer.Job{
		Decision: decision, Inventory: d.memory.known.Inventory, Target: d.target, FormerTarget: d.formerTarget,
	}
	s := newSync(d.deps, job, b, d.config)
	d.sync, d.memory.state = s, s.stateAtStart(d.memory.state)
	if err := d.save(func(c model.AppChange) error { return s.saveIntent(d.deps, c) }); err != nil {
		return model.Sync{}, err
	}

	result := s.sync.Run(ctx, s.record.ID, d)
	s.absorbUpdates(&d.memory, func(syncer.Update) {})
	if err := s.end(&d.memory, result); err != nil {
		d.deps.Log.Warn(manifestsNotKept, "id", s.record.ID, "error", err)
	}
	err = d.save(func(c model.AppChange) error { return s.saveEnd(d.deps, c) })
	return s.record, err
}

func (d *detached) observe(ctx context.Context) (*syncInput, error) {
	req := schedule.Now(model.Recent)
	seen, err := d.deps.observer().Observe(ctx, live.Request{
		Config: d.config, Target: d.target, Trigger: req, Since: schedule.After(req.At), Known: d.memory.known,
		MaySync: true, Removing: true, FormerTarget: d.formerTarget,
	})
	if err != nil {
		return nil, err
	}
	c, err := seen.Compare(ctx, d.hooks)
	if err != nil {
		return nil, err
	}
	if err := c.Err(); err != nil {
		return nil, err
	}
	d.memory.learn(seen.Known)
	if len(c.Extras) > 0 {
		if err := d.askOthers(ctx); err != nil {
			return nil, err
		}
	}
	builder := factBuilder{config: d.config, inventory: seen.Known.Inventory, claims: d.otherClaims()}
	return builder.build(c, removalHooksOf(c, d.memory.state)), nil
}

// askOthers finds out which of the objects other applications want, as before any prune.
func (d *detached) askOthers(ctx context.Context) (err error) {
	now, revisions := time.Now(), d.config.App.ByRef(d.removal.Commit.Revisions())
	question := claims.Question{
		Asker: d.otherClaims().self, Revisions: revisions, Before: revisions, AskedAt: now, LoadedAt: now,
	}
	d.evidence, err = d.deps.Claims.Gather(ctx, question, func(awaited []string) {
		progress.Report(ctx, "asking what these want: %s", strings.Join(awaited, ", "))
	})
	return err
}

func (d *detached) otherClaims() otherClaims {
	self := claims.App{Config: d.config}.Claimant(d.target)
	return otherClaims{registry: d.deps.Claims, self: self, evidence: d.evidence}
}

func (d *detached) save(write func(model.AppChange) error) error {
	change := d.memory.change(d.memory.state)
	change.FormerTarget = d.formerTarget
	if err := write(change); err != nil {
		return err
	}
	d.memory.saved(change)
	return nil
}

func (d *detached) saveProgress() error {
	d.sync.absorbUpdates(&d.memory, func(syncer.Update) {})
	return d.save(func(c model.AppChange) error { return d.deps.Store.UpdateSync(&d.sync.record, c) })
}

func (d *detached) Config() *api.AppConfig { return d.config }

func (d *detached) ClaimOn(key model.ResourceKey) plan.Claim { return d.otherClaims().on(key) }

func (d *detached) Wants(model.ResourceKey) bool { return false }

func (d *detached) RefreshChildren() { d.deps.RefreshChildren(d.config.App.Name) }

func (d *detached) Resumed(context.Context) *live.Cache { return nil }

// HookEnded looks for no cause, since the application has no status that could show one.
func (d *detached) HookEnded(context.Context, diagnose.Subject) {}

func (d *detached) StepChanged(u syncer.Update) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sync.updates = append(d.sync.updates, u)
}

func (d *detached) AddSteps(_ context.Context, steps []model.Step, entries []model.InventoryEntry) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sync.record.Resources = append(d.sync.record.Resources, steps...)
	d.memory.own = append(d.memory.own, entries...)
	return d.saveProgress()
}

func (d *detached) Waiting(w syncer.Wait) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sync.record.Message = "waiting for " + w.For
	if err := d.saveProgress(); err != nil {
		d.deps.Log.Warn("the progress of a sync is not recorded", "id", d.sync.record.ID, "error", err)
	}
}
