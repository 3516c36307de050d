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
	// Matched sends the canary the requests that the analysis selects, and Mirrored a copy of every request.
	Matched  bool `json:"matched,omitempty"`
	Mirrored bool `json:"mirrored,omitempty"`
}

// CanaryState is what a canary must remember across a restart. A version is a keyed
// hash of a pod template with its configuration.
type CanaryState struct {
	Phase CanaryPhase `json:"phase"`
	// Before is the phase that the canary returns to if a run ends without a result.
	Before CanaryPhase `json:"before,omitempty"`
	// Candidate is the version of the last run. Primary is the version that the primary should hold,
	// and Former is the one that it held before.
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
	// Pending is set while the target holds a version for which no run has started.
	Pending bool `json:"pending,omitempty"`
	// Switched is set while the primary serves the traffic, and ScaledUp while the target should have pods.
	Switched bool `json:"switched,omitempty"`
	ScaledUp bool `json:"awake,omitempty"`
	// Unverified is set if the database was lost, and with it the verdict on what the target holds.
	Unverified bool `json:"doubted,omitempty"`
	// Adopted is set if the primary existed before the canary.
	Adopted    bool        `json:"adopted,omitempty"`
	Message    string      `json:"message,omitempty"`
	Conditions []Condition `json:"conditions,omitempty"`
	// Target is the canary's workload. Made lists the objects that the canary has created, or is about to create.
	Target  ResourceKey     `json:"target,omitzero"`
	Created []CreatedObject `json:"made,omitempty"`
}

// CreatedObject is an object that a canary has created.
type CreatedObject struct {
	ResourceKey
	Version string `json:"version"`
}

// CanaryKey names a canary.
type CanaryKey struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Target    string `json:"target"`
}

// Selects reports whether a key matches another. An empty field matches any value.
func (k CanaryKey) Selects(other CanaryKey) bool {
	matches := func(want, got string) bool { return want == "" || want == got }
	return matches(k.Name, other.Name) && matches(k.Namespace, other.Namespace) && matches(k.Target, other.Target)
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

// Canary is the state of a canary, as users see it.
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

// Of returns the part of the state that users see.
func (s CanaryState) Of(key CanaryKey, app string) Canary {
	return Canary{
		CanaryKey:    key,
		App:          app,
		Phase:        cmp.Or(s.Phase, Initializing),
		Weight:       s.Weight,
		Iterations:   s.Iterations,
		FailedChecks: s.FailedChecks,
		Pending:      s.Pending,
		Run:          s.Run,
		Revision:     s.Revision,
		Message:      s.Message,
		Conditions:   append([]Condition{}, s.Conditions...),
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
