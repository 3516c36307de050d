// Package syncer carries out one plan in the cluster: its waves, hooks and prunes.
//
// A Sync runs beside its application's goroutine and shares nothing with it. It tells
// its Owner of each step, and writes nothing that the Owner has not stored as an intent.
package syncer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/diagnose"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/panics"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// ErrStopped is the cause with which to cancel a sync that is to count as Interrupted.
var ErrStopped = errors.New("reckon stopped before this sync ended")

var errSuperseded = errors.New("took its place")

// Owner is the application that a sync works for. Its methods are called from the sync's goroutines.
type Owner interface {
	// Config is the application's configuration now, which may be newer than the sync's.
	Config() *api.AppConfig
	// ClaimOn is another application's claim on an object now.
	ClaimOn(model.ResourceKey) plan.Claim
	// Wants reports whether the application's newest revision has an object.
	Wants(model.ResourceKey) bool
	// StepChanged is told how far a step has come. It must not block.
	StepChanged(Update)
	// HookEnded is told of a hook that has succeeded or failed, before anything deletes it.
	HookEnded(ctx context.Context, hook diagnose.Subject)
	// AddSteps stores the intent of further steps.
	AddSteps(ctx context.Context, steps []model.Step, entries []model.InventoryEntry) error
	// Waiting is told of a long wait, during which the sync writes nothing.
	Waiting(Wait)
	// Resumed is told of its end, and returns what has been seen of the objects meanwhile, or nil.
	Resumed(ctx context.Context) *live.Cache
	// RefreshChildren has the application's descendants compared, if nothing else does that.
	RefreshChildren()
}

// Update is the state of one step.
type Update struct {
	// Position is the step's in the sync.
	Position int
	Step     model.Step
	// Live is how the step has left its object, or nil if that is not known.
	Live *live.Entry
	// Version is the object's API version.
	Version string
}

// Wait describes a long wait.
type Wait struct {
	For string
	// Hooks lists those that are running.
	Hooks []diagnose.Subject
}

// Store is what a sync asks of the history.
type Store interface {
	Writable() error
	Owner(ctx context.Context, target string, key model.ResourceKey) (string, error)
	Inventory(ctx context.Context, app, target string) ([]model.InventoryEntry, error)
}

// Job is a decision, with the comparison that it rests on.
type Job struct {
	Decision   plan.Decision
	Comparison *live.Comparison
	Inventory  live.Inventory
	Hooks      Hooks
	Target     *cluster.Target
	// FormerTarget is set when the job deletes what the application has left on a target.
	FormerTarget bool

	Store Store
	Board *children.Board
	Log   *slog.Logger
}

// Sync is one attempt to carry out a Job.
type Sync struct {
	job    Job
	client live.Client
	// clusterUID is that of the cluster in which it was planned.
	clusterUID string
	steps      []*step
	// definitions lists the kinds whose CustomResourceDefinition the sync writes.
	definitions []model.ResourceKey

	// successor receives what the sync must make way for. wake tells it to look again while it waits.
	successor chan plan.Successor
	wake      chan struct{}
	supersede sync.Once

	// The rest belongs to Run.
	id    int64
	owner Owner
	ended atomic.Int64
	// waveWaitBegan is when the sync began to wait for its present wave.
	waveWaitBegan time.Time
	// applyWillFail is set when an apply is bound to fail, and clashing when one needs what a prune frees.
	applyWillFail, clashing bool
	// definesKinds is set once a CustomResourceDefinition has been applied.
	definesKinds atomic.Bool
	result       Result
}

// step is one object's part in the sync. Only one goroutine works on it at a time.
type step struct {
	model.Step
	position int
	item     live.Item
	// entry is the object's in the inventory, as the intent left it.
	entry model.InventoryEntry
	tried bool
}

// Result is how a sync ended.
type Result struct {
	Phase   model.Phase
	Message string
	Steps   []model.Step
	// Waited is set if the answers to its writes are no longer the latest that is known.
	Waited bool
	// GoneHooks lists the inventory's hooks whose objects no longer exist.
	GoneHooks []model.ResourceKey
}

// New prepares a sync, and touches nothing.
func New(job Job) *Sync {
	s := &Sync{
		job: job, client: job.Comparison.Client, clusterUID: job.Target.UID(),
		successor: make(chan plan.Successor, 1), wake: make(chan struct{}, 1),
	}
	for _, st := range s.add(job.Decision.Steps) {
		if st.item.Defines.Kind != "" && st.Action != model.Adopt {
			s.definitions = append(s.definitions, st.item.Defines)
		}
	}
	return s
}

func (s *Sync) add(steps []model.Step) (added []*step) {
	items := map[model.ResourceKey]*live.Item{}
	for _, it := range s.job.Comparison.Items() {
		items[it.Key] = it
	}
	for _, planned := range steps {
		st := &step{Step: planned, position: len(s.steps), entry: s.job.Inventory.Entry(planned.ResourceKey)}
		switch planned.Action {
		case model.RunHook:
			st.item = s.job.Hooks.item(planned)
			st.entry = model.InventoryEntry{Key: st.item.Key, Version: st.item.Version, Hook: true}
		case model.Prune:
			st.item = *items[planned.ResourceKey]
		default:
			st.item = *items[planned.ResourceKey]
			st.entry = intendedEntry(&st.item, st.entry)
		}
		s.steps = append(s.steps, st)
		added = append(added, st)
	}
	return added
}

// intendedEntry returns an object's inventory entry for the time of its write. It
// names a UID only if that object is certainly reckon's already.
func intendedEntry(it *live.Item, old model.InventoryEntry) model.InventoryEntry {
	entry := model.InventoryEntry{Key: it.Key, Version: it.Version, UID: old.UID}
	switch {
	case it.Err != nil:
	case it.Exists() && it.Live.MarkedFor != "" && old.UID == "":
		entry.UID = it.Live.UID
	case old.UID != it.Live.UID:
		entry.UID = ""
	}
	return entry
}

// Intent returns the steps, and the inventory entries that must be stored before Run.
func (s *Sync) Intent() ([]model.Step, []model.InventoryEntry) { return intentOf(s.steps) }

// TakesOver lists the objects that the sync is to take from other applications.
func (s *Sync) TakesOver() (keys []model.ResourceKey) {
	for _, st := range s.steps {
		writes := st.Action != model.Prune && st.Action != model.RunHook
		it := st.item
		markedForAnother := it.Exists() && it.Live.MarkedFor != "" && it.Live.MarkedFor != s.app()
		// The intent moves an object out of its owner's inventory even if it cannot be read.
		unreadFromAnother := it.Err != nil && it.Owner != ""
		if writes && (markedForAnother || unreadFromAnother) {
			keys = append(keys, it.Key)
		}
	}
	return keys
}

func intentOf(steps []*step) (planned []model.Step, entries []model.InventoryEntry) {
	planned = make([]model.Step, 0, len(steps))
	entries = make([]model.InventoryEntry, 0, len(steps))
	for _, st := range steps {
		planned = append(planned, st.Step)
		if st.Action != model.Prune {
			entries = append(entries, st.entry)
		}
	}
	return planned, entries
}

// Supersede ends the sync at its next wait. It may be called from any goroutine.
func (s *Sync) Supersede(by plan.Successor) { s.supersede.Do(func() { s.successor <- by }) }

// Wake has a sync that waits look again. It may be called from any goroutine.
func (s *Sync) Wake() { schedule.Signal(s.wake) }

// Run carries out the sync whose intent has been stored under an id.
func (s *Sync) Run(ctx context.Context, id int64, owner Owner) Result {
	s.id, s.owner = id, owner
	s.reportProgress(false, nil)
	abortErr := panics.Call(func() error { return s.run(ctx) })
	s.job.Board.SetProgress(s.app(), id, nil)
	s.job.Board.TellCanaries(s.job.Comparison.Canaries(), false)
	return s.conclude(abortErr)
}

func (s *Sync) app() string { return s.client.Config.App.Name }

// run returns an error if the sync was cut short. A step's own failure is in the step.
func (s *Sync) run(ctx context.Context) error {
	if refusal := s.job.Decision.Refusal; refusal != "" {
		return errors.New(refusal)
	}
	if app := s.client.Config.App; app.Namespace != "" && app.Sync.Options.CreateNamespace {
		if err := s.client.Conn.EnsureNamespace(ctx, app.Namespace); err != nil {
			return err
		}
	}

	waves := plan.Waves(s.job.Decision.Steps, s.job.Decision.Watch)
	if !s.preflight(ctx, waves) {
		return nil
	}
	abortErr := s.runWaves(ctx, waves)
	if ctx.Err() == nil {
		s.endHooks(ctx, abortErr)
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(abortErr, cause) {
		return cause
	}
	// If the sync was cut short in a wait, this says what for.
	return abortErr
}

func (s *Sync) failed() bool {
	return slices.ContainsFunc(s.steps, func(st *step) bool { return st.Result == model.Refused })
}

func (s *Sync) conclude(abortErr error) Result {
	r := s.result
	// A failure of the SyncFail hooks comes after the one that made them run.
	afterwards := r.Message
	var failed []*step
	for _, st := range s.steps {
		if st.Result == model.Refused {
			failed = append(failed, st)
		}
	}

	switch {
	case errors.Is(abortErr, ErrStopped):
		r.Phase, r.Message = model.Interrupted, ErrStopped.Error()
	case errors.Is(abortErr, errSuperseded):
		r.Phase, r.Message = model.Superseded, abortErr.Error()
	case abortErr != nil:
		r.Phase, r.Message = model.Failed, model.Clip(abortErr.Error())+afterwards
	case len(failed) > 0:
		first := fmt.Sprintf("%s %s: %s", failed[0].Action, failed[0].ResourceKey, failed[0].Message)
		r.Phase, r.Message = model.Failed, first+model.AndMore(len(failed)-1)+afterwards
	case s.job.FormerTarget:
		r.Phase, r.Message = model.Succeeded, "removed from "+s.job.Target.Name()
	default:
		r.Phase = model.Succeeded
	}

	for _, st := range s.steps {
		if !st.tried && st.Result == model.Pending && r.Phase != model.Interrupted {
			st.Result, st.Message = model.Skipped, "not reached"
		}
	}
	r.Steps, _ = s.Intent()
	return r
}
