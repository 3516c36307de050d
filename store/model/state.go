package model

import (
	"slices"
	"time"
)

// Rendered identifies a cached render and the commit that it came from.
type Rendered struct {
	ID     string `json:"id"`
	Commit Commit `json:"commit"`
	// Source digests what the render took from the source and the configuration.
	// Two renders with one Source differ only by chance, or by what the cluster answered.
	Source string `json:"source,omitempty"`
}

// SameSource reports whether two renders came from the same source and configuration.
// Older releases stored no digest, so a render without one is compared by its revisions.
// The zero Rendered stands for no render, and has the same source as none.
func (r Rendered) SameSource(other Rendered) bool {
	if r.Source != "" && other.Source != "" {
		return r.Source == other.Source
	}
	revisions := r.Commit.Revisions()
	return len(revisions) > 0 && slices.Equal(revisions, other.Commit.Revisions())
}

// AppState is what an application's loop must remember across a restart.
type AppState struct {
	// TargetRevision is the last revision that rendered.
	TargetRevision Rendered `json:"head"`
	// LoadError is why the newest revision did not render, and LoadCommit is that revision if it is known.
	LoadError  string `json:"loadError,omitempty"`
	LoadCommit Commit `json:"loadCommit,omitzero"`
	// AppliedRevision is the revision that the last sync set out to apply. Self-heal restores this one.
	AppliedRevision Rendered `json:"taken"`
	// Complete is set once AppliedRevision has been applied in full.
	Complete bool `json:"complete,omitempty"`
	// Installed is set for a Helm release once its next sync is an upgrade.
	Installed bool `json:"installed,omitempty"`
	// Attempts numbers the syncs of a whole revision.
	Attempts int64 `json:"attempts,omitempty"`
	// Failure describes the run of failed syncs that is still going on.
	Failure Failure `json:"failure,omitzero"`
	// PruneBase is how many objects the application had when those now waiting
	// to be pruned left git, so that later additions cannot lift a hold.
	PruneBase  int  `json:"pruneBase,omitempty"`
	PruneSince Time `json:"pruneSince,omitempty"`
	// Retained lists, in order, the objects that left the render although neither the source nor the
	// configuration changed. Automation does not prune them until one of the two changes.
	Retained []ResourceKey `json:"retained,omitempty"`
	// TakingOver lists the objects that are in the inventory, and still have the marks of the application before.
	TakingOver []ResourceKey `json:"takingOver,omitempty"`
	// PrunedTo holds the revision of each source at which the application last had nothing left to prune.
	// It is empty if that is not known.
	PrunedTo []string `json:"prunedTo,omitempty"`
	// Synced holds the renders that a rollback can go to, oldest first.
	Synced []SyncedRender `json:"synced,omitempty"`
	// Pinned keeps automation at AppliedRevision. Suspension stops automation, indefinitely if it has no end.
	Pinned     bool   `json:"pinned,omitempty"`
	Suspension Period `json:"suspension,omitzero"`
	// Healthy holds the last few renders that have been Healthy, oldest first.
	Healthy []Rendered `json:"healthy,omitempty"`
	// Trial follows the applied revision until it has been Healthy. It is zero after a rollback.
	Trial Trial `json:"trial,omitzero"`
	// Rejected is the render that an automatic rollback has undone, until another is applied.
	Rejected Rejected `json:"rejected,omitzero"`
	// ManifestsRecorded is set once the history has all manifests of an applied revision.
	ManifestsRecorded bool `json:"manifestsRecorded,omitempty"`
	// ClusterSchedule is the one on which the application is compared, so that a reader can tell when it is overdue.
	ClusterSchedule string `json:"clusterSchedule,omitempty"`

	// HookRun numbers the last run of hooks. HooksRunning is set until that run has
	// ended, and HooksPending until a run has succeeded.
	HookRun      int64 `json:"hookRun,omitempty"`
	HooksRunning bool  `json:"hooksRunning,omitempty"`
	HooksPending bool  `json:"hooksOwed,omitempty"`
	// Restored is set while this state comes from a backup, and may be out of date.
	Restored bool `json:"restored,omitempty"`
	// Collected is set from the removal of an unmanaged application's renders until it has loaded again.
	Collected bool `json:"collected,omitempty"`
	// Notified is the state that was last sent to webhooks.
	Notified *Summary `json:"told,omitempty"`
	// DiffSettings is a digest of the settings under which the observations were made.
	DiffSettings string `json:"lens,omitempty"`
	// Target is the target that Complete and Failure refer to.
	Target string `json:"target,omitempty"`
	// Cluster is the UID of the cluster that the observations are of.
	Cluster string `json:"cluster,omitempty"`
	// Removal holds the sync options that still apply once the application's definition has gone.
	Removal string `json:"removal,omitempty"`
}

// RolledBack reports whether a rollback, by hand or automatic, keeps the application from the target revision.
func (s AppState) RolledBack() bool { return s.Pinned || s.Rejected.ID != "" }

// TargetIsRejected reports whether the target revision is the one that an automatic rollback has undone.
func (s AppState) TargetIsRejected() bool {
	return s.Rejected.ID != "" && s.Rejected.ID == s.TargetRevision.ID
}

// Trial is how a new revision has fared so far.
type Trial struct {
	// Render is the revision's. It is empty if there is no trial.
	Render string `json:"render"`
	// Waited is how long the revision has been seen not to work.
	Waited time.Duration `json:"waited,omitempty"`
	// PassedAt is when it became Healthy, or zero.
	PassedAt Time `json:"passedAt,omitempty"`
	// RanHooks and Created say what the syncs since the last Healthy revision have done.
	RanHooks bool          `json:"ranHooks,omitempty"`
	Created  []ResourceKey `json:"created,omitempty"`
	// Excused lists the objects that were unwell already, and that those syncs have not changed.
	Excused []ResourceKey `json:"excused,omitempty"`
}

// Open reports whether a revision has yet to become Healthy.
func (t Trial) Open() bool { return t.Render != "" && t.PassedAt == 0 }

// Rejected is a render that has been rolled back.
type Rejected struct {
	Rendered
	// Why says what was wrong with it.
	Why string `json:"why"`
	// Created lists the objects that came with it, which the rollback deletes.
	Created []ResourceKey `json:"created,omitempty"`
}

// SyncedRender is a render, and the first sync that applied it in full.
type SyncedRender struct {
	Sync int64 `json:"sync"`
	Rendered
}

// Failure counts failed syncs in a row.
type Failure struct {
	Count   int           `json:"count"`
	Message string        `json:"message"`
	Objects []ResourceKey `json:"objects"`
	// Removal is set if the syncs were meant to delete the application.
	Removal bool `json:"removal,omitempty"`
}

// InventoryEntry is a line of the inventory: an object that reckon may prune.
type InventoryEntry struct {
	Key ResourceKey
	// Version is the object's API version, without the group.
	Version string
	// UID is empty from the intent to write the object until the write is seen.
	UID string
	// Hook marks an object that is deleted only with its application, or by its own delete policy.
	Hook bool
}

// LiveVersion identifies one state of a live object. Zero means absent.
type LiveVersion struct {
	UID             string `json:"uid,omitempty"`
	ResourceVersion string `json:"rv,omitempty"`
}

// Observed is what reckon keeps of a live object in place of the object.
type Observed struct {
	LiveVersion
	// Format says which release's rules made this summary.
	Format int `json:"format,omitempty"`
	// Content is a keyed hash of all but status and bookkeeping.
	Content      string `json:"content,omitempty"`
	Health       Health `json:"health"`
	Message      string `json:"message,omitempty"`
	IgnoreHealth bool   `json:"ignoreHealth,omitempty"`
	// HealthMayLast is set if the object may never become Healthy, although nothing has failed.
	HealthMayLast bool `json:"healthMayLast,omitempty"`
	// MarkedFor is the application that this installation's label and annotation on the object name.
	MarkedFor string `json:"markedFor,omitempty"`
	// PruneOption is the value of the object's own Prune sync option.
	PruneOption string `json:"prune,omitempty"`
	// KeepPolicy is the object's mark, if any, that tells Helm or Flux never to delete it.
	KeepPolicy string `json:"keepPolicy,omitempty"`
	// These come from the object's annotations. They say how it is pruned, and whether it counts while git lacks it.
	Wave       int  `json:"wave,omitempty"`
	PruneLast  bool `json:"pruneLast,omitempty"`
	Extraneous bool `json:"extraneous,omitempty"`
	Untracked  bool `json:"untracked,omitempty"`
	// ScriptFailed is set when Message is the error of a health script.
	ScriptFailed bool `json:"scriptFailed,omitempty"`
	Deleting     bool `json:"deleting,omitempty"`
	HasOwner     bool `json:"hasOwner,omitempty"`
	// Unstarted is set for a workload that its controller has never seen, and which therefore has no pods.
	Unstarted bool `json:"unstarted,omitempty"`
	// Images lists the container images that it names.
	Images []string `json:"images,omitempty"`
	// Concealed lists the fields that have held secrets, until reckon has recorded them on the object itself.
	Concealed []string `json:"concealed,omitempty"`
	// Verdicts caches the dry runs against Content.
	Verdicts Verdicts `json:"verdicts,omitempty"`
	DriftState
}

// Exists reports whether the object was there.
func (o Observed) Exists() bool { return o.UID != "" }

// AppChange is a change to what is remembered of an application.
type AppChange struct {
	State AppState
	// FormerTarget is set for a target that the application has left. Only the inventory then changes.
	FormerTarget bool
	// Observed holds the objects seen to change; nil forgets one.
	Observed map[ResourceKey]*Observed
	// Edits are the changes of desired objects that came with State.TargetRevision, oldest first.
	Edits []Edit
	// Own adds to the inventory, taking an object from any other application.
	Own []InventoryEntry
	// Release removes from the inventory.
	Release []ResourceKey
	// Target is the cluster that Own and Release refer to.
	Target string
	// Deployed holds what syncs have written, oldest first.
	Deployed []Deployment
}

// Deployment is what a sync has made of some of an application's objects.
type Deployment struct {
	// Objects holds each one's manifest as JSON, with secret values masked. It is nil for one that has been deleted.
	Objects map[ResourceKey][]byte
	// Whole is set if the application has no other objects.
	Whole bool
}

// Capabilities is what a cluster offers a chart.
type Capabilities struct {
	KubeVersion string
	// APIVersions has each group/version, and each group/version/Kind, in order.
	APIVersions []string
	// Unavailable has each group/version that is registered, but cannot list its kinds now.
	Unavailable []string
}
