// Package plan holds all policy: whether to sync, heal, prune, hold, retry or hand
// over, in which order, and what each outcome does to an application's state.
//
// It is pure. Facts go in, the time included, and a decision comes out with its reason.
package plan

import (
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// Facts is all that a decision about one application rests on.
type Facts struct {
	Now    time.Time
	Policy api.SyncPolicy
	State  model.AppState
	// Active is set when this process may start a sync that nobody has asked for.
	Active bool
	// Loaded is set when the target revision was loaded by this process, under the present configuration.
	Loaded bool
	// Window is what the project's sync windows say now.
	Window api.Block
	// DeletionApprovedAt is when someone last approved the prunes that were waiting.
	DeletionApprovedAt time.Time

	// Target compares the cluster with the target revision, and Applied with the
	// applied one. Either is nil if that comparison could not be made.
	Target, Applied *Comparison
	Proof           Proof
	Trial           TrialFacts
	// Removal is set for a child that has been pruned. Target then has each of its objects as an extra.
	Removal *RemovalFacts

	// Staged is set for a child of a rollout, which takes a revision up only while Granted.
	Staged, Granted bool
	// These are set while a canary promotes a version, and while one hands its workload back.
	CanaryHoldsRevisions, CanaryHoldsHeals bool
	// Suspended is set if the definition says so. An operator's suspension is in State.
	Suspended bool
	// RevisionWaits is set if a dependency or a suspended source holds a new revision back.
	RevisionWaits bool
	// MissingImages lists the images of the target revision that its pods could not get.
	MissingImages []string

	// Running is the sync in progress, if any. Healing is set while a heal runs beside one.
	Running *Running
	Healing bool
	// OperatorWaiting is set while a sync that someone has asked for waits its
	// turn, and OperatorReady when that sync is about to be planned from these facts.
	OperatorWaiting, OperatorReady bool
	// RetryIn is what is left of the pause after a failed sync.
	RetryIn time.Duration
	// RefusalRecorded is set once the target's Refusal is in the history.
	RefusalRecorded bool
}

// Running describes a sync in progress.
type Running struct {
	// Render is the one that it applies or, for a removal, whose hooks it runs.
	Render  string
	Removal bool
	// Waiting is set while it writes nothing, and OnHook if it then waits for a hook.
	Waiting, OnHook bool
}

// Comparison is the cluster as it compares with one render.
type Comparison struct {
	Objects []Object
	Extras  []Extra
	Hooks   []Hook
	// Incomplete is set if any object could not be read.
	Incomplete bool
	// LivesOn is set in a removal if another application wants some of the objects, as after a rename.
	LivesOn bool
	// Refusal is why the render may not be synced at all.
	Refusal string
}

// Object is what is known of one desired object.
type Object struct {
	Key  model.ResourceKey
	Wave int
	// Defines is the group and kind that a CustomResourceDefinition brings.
	Defines model.ResourceKey
	// At most one of these is set. With none, the live object matches.
	Absent, Differs, Unknown bool
	// Owned is set when the object is in the application's inventory, and Adopted
	// when the live one is the very object that reckon wrote, marks and all.
	Owned, Adopted bool
	// Contested is set when the project forbids it, or it must be left to another application that owns it. That is
	// so if the owner still wants it, or if this application has itself dropped it at a newer commit.
	Contested bool
	// OfCanary is set for a Canary and its target. Only the comparison for an automatic rollback has it.
	OfCanary bool
	// Unwell is set if it is there, and is Progressing or Degraded.
	Unwell bool
	// Pending is set while the running sync has work left on it.
	Pending bool
	// HealIn is how long it must be left alone, because its drift keeps coming back.
	HealIn time.Duration
	// Weight is how many objects it counts for: a child application counts with its own.
	// It is zero for one that is never pruned.
	Weight int
}

func (o Object) drifted() bool { return o.Absent || o.Differs }

// Extra is an object of the application's that the render lacks.
type Extra struct {
	Key  model.ResourceKey
	Wave int
	// Last puts its prune after every other wave.
	Last bool
	// Prune is the object's own sync option of that name.
	Prune api.Guard
	// KeepPolicy is its mark, if any, that tells Helm or Flux never to delete it.
	KeepPolicy string
	// Unavailable is set if it could not be read, or is already being deleted.
	Unavailable bool
	// Forbidden is why the project does not let the application touch it.
	Forbidden string
	// OfCanary is as in Object.
	OfCanary bool
	Claim    Claim
	Weight   int
}

// Hook is one run of a hook.
type Hook struct {
	Key   model.ResourceKey
	Stage model.Stage
	Wave  int
}

// Decision is what to do next about one application.
type Decision struct {
	// Trigger is empty when no sync is to start.
	Trigger model.Trigger
	Reason  string
	// Revision is the one to sync.
	Revision model.Rendered
	Steps    []model.Step
	// Watch holds the objects whose health gates their waves.
	Watch   []Object
	Consent Consent
	// FullSync is set when success means that the revision has been applied in full.
	FullSync bool
	// RunsHooks is set when hooks run, as they do only around a change.
	RunsHooks bool
	// Pin stops automation at the revision. Removal is set when the application itself is going.
	Pin, Removal bool
	// UnwellBefore lists the objects that are not Healthy already, and that a whole sync leaves as they are.
	UnwellBefore []model.ResourceKey
	// Reject is the render that an automatic rollback undoes.
	Reject model.Rejected
	// Refusal is why the sync fails before it begins. It is started only to be recorded.
	Refusal string

	// Supersede, if set, is what the running sync must make way for at its next wait.
	Supersede Successor
	// Wake is when to decide again though nothing changes; zero for never.
	Wake time.Duration
}

// Successor is what a superseded sync made way for.
type Successor string

// The successors.
const (
	ByRevision Successor = "a newer revision"
	ByOperator Successor = "an operator's sync"
	ByRollback Successor = "an automatic rollback"
	ByReturn   Successor = "the application's return to git"
)

func skip(reason string) Decision { return Decision{Reason: reason} }

// soonest returns the shorter of two waits, of which zero means never.
func soonest(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
