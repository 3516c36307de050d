package model

import (
	"cmp"
	"time"
)

// CanaryPhase is where a canary is in its cycle. The names are Flagger's.
type CanaryPhase string

// The phases.
const (
	Initializing     CanaryPhase = "Initializing"
	Initialized      CanaryPhase = "Initialized"
	Waiting          CanaryPhase = "Waiting"
	Analysing        CanaryPhase = "Progressing"
	WaitingPromotion CanaryPhase = "WaitingPromotion"
	Promoting        CanaryPhase = "Promoting"
	Finalising       CanaryPhase = "Finalising"
	Promoted         CanaryPhase = "Succeeded"
	RolledBack       CanaryPhase = "Failed"
	Terminating      CanaryPhase = "Terminating"
)

// Idle reports whether no run is under way.
func (p CanaryPhase) Idle() bool { return p == Initialized || p == Promoted || p == RolledBack }

// The conditions of a canary, which may have InvalidSpecError and ConfigWarning too.
const (
	MissingTarget      ConditionType = "MissingTarget"
	UnusableSelector   ConditionType = "UnusableSelector"
	MissingRoutingKind ConditionType = "MissingRoutingKind"
	ImpossibleAnalysis ConditionType = "ImpossibleAnalysis"
	CanaryError        ConditionType = "CanaryError"
)

// Traffic says which requests reach the canary.
type Traffic struct {
	Weight int `json:"weight,omitempty"`
	// Matched sends it those that the analysis picks, and Mirrored a copy of all.
	Matched  bool `json:"matched,omitempty"`
	Mirrored bool `json:"mirrored,omitempty"`
}

// CanaryState is what a canary must remember across a restart. A version is a keyed
// hash of a pod template with its configuration.
type CanaryState struct {
	Phase CanaryPhase `json:"phase"`
	// Before is the phase to which a run that comes to nothing goes back.
	Before CanaryPhase `json:"before,omitempty"`
	// Candidate is the version last taken up. Primary is the one that the primary is to hold, and Former the one before.
	Candidate string `json:"candidate,omitempty"`
	Primary   string `json:"primary,omitempty"`
	Former    string `json:"former,omitempty"`
	// Run numbers the runs, and Revision is the commit of the last.
	Run      int64  `json:"run,omitempty"`
	Revision string `json:"revision,omitempty"`
	Traffic
	Iterations   int `json:"iterations,omitempty"`
	FailedChecks int `json:"failedChecks,omitempty"`
	// Waited is how long it has been waiting for something to be ready.
	Waited time.Duration `json:"waited,omitempty"`
	// Pending is set while the target holds a version that has not been taken up.
	Pending bool `json:"pending,omitempty"`
	// Switched is set while the primary serves, and Awake while the target is to have pods.
	Switched bool `json:"switched,omitempty"`
	Awake    bool `json:"awake,omitempty"`
	// Doubted is set if the database was lost, and with it the verdict on what the target holds.
	Doubted bool `json:"doubted,omitempty"`
	// Adopted is set if the primary was there first.
	Adopted    bool        `json:"adopted,omitempty"`
	Message    string      `json:"message,omitempty"`
	Conditions []Condition `json:"conditions,omitempty"`
	// Target is the workload that all this is about. Made lists what the canary has made, or is about to.
	Target ResourceKey  `json:"target,omitzero"`
	Made   []MadeObject `json:"made,omitempty"`
}

// MadeObject is one that a canary has made.
type MadeObject struct {
	ResourceKey
	Version string `json:"version"`
}

// CanaryKey names a canary.
type CanaryKey struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Target    string `json:"target"`
}

// Selects reports whether a key, in which a blank stands for any, means another.
func (k CanaryKey) Selects(other CanaryKey) bool {
	return other == CanaryKey{cmp.Or(k.Name, other.Name), cmp.Or(k.Namespace, other.Namespace), cmp.Or(k.Target, other.Target)}
}

// CanaryStep is one thing that happened to a canary.
type CanaryStep struct {
	At       Time        `json:"at"`
	Run      int64       `json:"run"`
	Revision string      `json:"revision"`
	Phase    CanaryPhase `json:"phase"`
	Weight   int         `json:"weight"`
	// Check names a metric or a webhook. Passed is null without one, and Value without a metric's finite value.
	Check   string   `json:"check"`
	Passed  *bool    `json:"passed"`
	Value   *float64 `json:"value"`
	Message string   `json:"message"`
}

// Canary is the state of one, as users see it.
type Canary struct {
	CanaryKey
	App          string       `json:"app"`
	Phase        CanaryPhase  `json:"phase"`
	Weight       int          `json:"weight"`
	Iterations   int          `json:"iterations"`
	FailedChecks int          `json:"failedChecks"`
	Pending      bool         `json:"pending"`
	Run          int64        `json:"run"`
	Revision     string       `json:"revision"`
	Message      string       `json:"message"`
	Conditions   []Condition  `json:"conditions"`
	Steps        []CanaryStep `json:"steps,omitempty"`
}

// Of is the part of the state that users see.
func (s CanaryState) Of(key CanaryKey, app string) Canary {
	return Canary{
		CanaryKey: key, App: app, Phase: cmp.Or(s.Phase, Initializing), Weight: s.Weight, Iterations: s.Iterations, FailedChecks: s.FailedChecks,
		Pending: s.Pending, Run: s.Run, Revision: s.Revision, Message: s.Message, Conditions: append([]Condition{}, s.Conditions...),
	}
}

// CanaryRun sums up one run. Phase and Message are those of its last step.
type CanaryRun struct {
	CanaryKey
	Run      int64  `json:"run"`
	Revision string `json:"revision"`
	Period
	Phase   CanaryPhase `json:"phase"`
	Message string      `json:"message"`
}
