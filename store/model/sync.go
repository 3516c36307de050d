package model

import (
	"encoding/json"
	"slices"
)

// Trigger says what started a sync.
type Trigger string

// The triggers.
const (
	Auto     Trigger = "auto"
	SelfHeal Trigger = "self-heal"
	Manual   Trigger = "manual"
	Rollback Trigger = "rollback"
	// AutoRollback undoes a revision that was not Healthy in time.
	AutoRollback Trigger = "auto-rollback"
)

// Triggers lists every trigger. The database stores positions in it.
var Triggers = []Trigger{Auto, SelfHeal, Manual, Rollback, AutoRollback}

// IsRollback reports whether a sync applies an earlier revision than the source has.
func (t Trigger) IsRollback() bool { return t == Rollback || t == AutoRollback }

// Phase is how far a sync got.
type Phase string

// The phases. Interrupted means that the process ended first.
const (
	Succeeded   Phase = "Succeeded"
	Running     Phase = "Running"
	Failed      Phase = "Failed"
	Interrupted Phase = "Interrupted"
	Superseded  Phase = "Superseded"
)

// Phases lists every phase. The database stores positions in it.
var Phases = []Phase{Succeeded, Running, Failed, Interrupted, Superseded}

// Action is what a sync set out to do with one object.
type Action string

// The actions. Adopt takes over an object that already matches.
const (
	Update  Action = "update"
	Create  Action = "create"
	Adopt   Action = "adopt"
	Prune   Action = "prune"
	RunHook Action = "hook"
)

// Actions lists every action. The database stores positions in it.
var Actions = []Action{Update, Create, Adopt, Prune, RunHook}

// Result is how an action ended.
type Result string

// The results. Pending is left behind by a sync that was cut short.
const (
	Done    Result = "done"
	Pending Result = "pending"
	Refused Result = "failed"
	Skipped Result = "skipped"
	// Planned is the result in a dry run, and is never stored.
	Planned Result = "planned"
)

// Results lists every result. The database stores positions in it.
var Results = []Result{Done, Pending, Refused, Skipped}

// Stage is the part of a sync that a hook runs in. Other objects are applied in SyncStage.
type Stage string

// The stages, with the names of Argo CD's hooks.
const (
	SyncStage  Stage = "Sync"
	PreSync    Stage = "PreSync"
	PostSync   Stage = "PostSync"
	SyncFail   Stage = "SyncFail"
	PreDelete  Stage = "PreDelete"
	PostDelete Stage = "PostDelete"
)

// Stages lists every stage. The database stores positions in it.
var Stages = []Stage{SyncStage, PreSync, PostSync, SyncFail, PreDelete, PostDelete}

// Step is one object's part in a sync.
type Step struct {
	ResourceKey
	Stage   Stage  `json:"stage"`
	Wave    int    `json:"wave"`
	Action  Action `json:"action"`
	Result  Result `json:"result"`
	Message string `json:"message,omitempty"`
	// Fields are those that an update has changed.
	Fields []FieldChange `json:"fields,omitempty"`
}

// Changed reports whether the step has created, updated or deleted one of the application's objects.
func (s Step) Changed() bool { return s.Result == Done && s.Action != Adopt && s.Action != RunHook }

// FieldChange is one field that a sync has changed. A side that lacks the field is null. Secret values are masked.
type FieldChange struct {
	Path   string          `json:"path"`
	Before json.RawMessage `json:"before"`
	After  json.RawMessage `json:"after"`
}

// ChangesOf returns what it changes to apply an object that differs in some fields.
func ChangesOf(fields []FieldDiff) (changes []FieldChange) {
	for _, f := range fields {
		changes = append(changes, FieldChange{Path: f.Path, Before: f.Live, After: f.Desired})
	}
	return changes
}

// DiffsOf is the reverse of ChangesOf.
func DiffsOf(changes []FieldChange) (fields []FieldDiff) {
	for _, c := range changes {
		fields = append(fields, FieldDiff{Path: c.Path, Live: Present(c.Before), Desired: Present(c.After)})
	}
	return fields
}

// Sync is one attempt to make the cluster match a revision.
type Sync struct {
	ID         int64   `json:"id"`
	App        string  `json:"app"`
	Trigger    Trigger `json:"trigger"`
	Revision   string  `json:"revision"`
	Phase      Phase   `json:"phase"`
	StartedAt  Time    `json:"startedAt"`
	FinishedAt Time    `json:"finishedAt"`
	Message    string  `json:"message"`
	Resources  []Step  `json:"resources"`
	// Images are the container images that its revision names.
	Images []string `json:"images"`
}

// Count is the number of objects on which an action was done.
func (s Sync) Count(action Action) (n int) {
	for _, step := range s.Resources {
		if step.Action == action && step.Result == Done {
			n++
		}
	}
	return n
}

// AsOf returns the sync as it stood at a time after its start. The zero time stands for now.
func (s Sync) AsOf(at Time) Sync {
	if at == 0 || s.FinishedAt != 0 && s.FinishedAt <= at {
		return s
	}
	s.Phase, s.FinishedAt, s.Message = Running, 0, ""
	s.Resources = slices.Clone(s.Resources)
	for i := range s.Resources {
		// The history does not say when each step ended.
		s.Resources[i].Result, s.Resources[i].Message = Pending, ""
	}
	return s
}
