package reconciler

import (
	"reflect"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/syncer"
	"github.com/reckon-cd/reckon/store/model"
)

// memory is what must outlast a restart. It may be ahead of the store: what a
// write fails to store stays here, and goes with the next one.
type memory struct {
	target string
	state  model.AppState
	known  live.Known

	// stored is the state as the store has it. The rest has yet to be stored.
	stored   model.AppState
	edits    []model.Edit
	own      []model.InventoryEntry
	release  []model.ResourceKey
	deployed []model.Deployment
}

func newMemory(remembered model.AppChange, target string) memory {
	state := remembered.State
	return memory{
		target: target, state: state, stored: state,
		known: live.Known{
			Cache: live.NewCache(remembered.Observed), Cluster: state.Cluster, DiffSettings: state.DiffSettings,
			Inventory: live.Inventory{TakingOver: state.TakingOver},
		},
	}
}

// learn takes in what an observation has found.
func (m *memory) learn(known live.Known) {
	m.known = known
	m.state.Cluster, m.state.DiffSettings = known.Cluster, known.DiffSettings
}

// absorb takes in what a step of a sync has done to its object.
func (m *memory) absorb(u syncer.Update) {
	if u.Live == nil {
		return
	}
	key, isHook := u.Step.ResourceKey, u.Step.Action == model.RunHook
	switch {
	case u.Step.Action != model.Prune:
		m.own = append(m.own, model.InventoryEntry{Key: key, Version: u.Version, UID: u.Live.UID, Hook: isHook})
	case !u.Live.Exists():
		m.release = append(m.release, key)
	}
	if isHook {
		m.state = plan.AfterHookStarted(m.state)
	} else {
		m.known.Cache.Put(key, u.Live)
	}
	if markedOrGone := u.Step.Action != model.Prune || !u.Live.Exists(); markedOrGone {
		m.endTakeOvers(key)
	}
}

// endTakeOvers notes that some objects are no longer on their way to the application.
func (m *memory) endTakeOvers(keys ...model.ResourceKey) {
	ended := func(key model.ResourceKey) bool { return slices.Contains(keys, key) }
	if slices.ContainsFunc(m.state.TakingOver, ended) {
		m.state.TakingOver = slices.DeleteFunc(slices.Clone(m.state.TakingOver), ended)
	}
}

// change returns what brings the store up to date, with state in place of the present one.
func (m *memory) change(state model.AppState) model.AppChange {
	return model.AppChange{
		State: state, Target: m.target, Edits: m.edits, Own: m.own, Release: m.release, Deployed: m.deployed,
		Observed: m.known.Cache.Unsaved(live.DriftRepeated),
	}
}

// differs reports whether a change has more for the store than observations.
func (m *memory) differs(change model.AppChange) bool {
	unsaved := len(change.Edits) + len(change.Own) + len(change.Release) + len(change.Deployed)
	return unsaved > 0 || !reflect.DeepEqual(change.State, m.stored)
}

// saved notes that the store has taken a change.
func (m *memory) saved(change model.AppChange) {
	m.state, m.stored = change.State, change.State
	m.edits, m.own, m.release, m.deployed = nil, nil, nil, nil
	m.known.Cache.MarkSaved(change.Observed)
}

// save stores a change with write, after the end of any sync that could not be stored at the time.
func (r *Reconciler) save(state model.AppState, write func(model.AppChange) error) error {
	if err := r.saveEndedSyncs(); err != nil {
		return err
	}
	change := r.memory.change(state)
	if err := write(change); err != nil {
		return err
	}
	r.saved(change)
	return nil
}

func (r *Reconciler) saved(change model.AppChange) {
	r.memory.saved(change)
	r.tellCanaries()
	r.protectRenders()
}

// saveAll also stores the resource versions, so that the next start need not read those objects.
func (r *Reconciler) saveAll() error {
	if err := r.saveEndedSyncs(); err != nil {
		return err
	}
	// A state that no comparison has recorded is left out. The next start loads it again.
	change := model.AppChange{State: r.memory.stored, Observed: r.memory.known.Cache.Unsaved(live.VersionMoved)}
	if len(change.Observed) == 0 {
		return nil
	}
	change.State.Cluster, change.State.DiffSettings = r.memory.known.Cluster, r.memory.known.DiffSettings
	return r.deps.Store.SaveApp(r.name, change)
}
