package model

// The conditions of targets, of placed applications and of Upsyncs.
const (
	HeartbeatError ConditionType = "ErrorHeartbeat"
	NoValidTarget  ConditionType = "NoValidTarget"
	RemovalOwed    ConditionType = "RemovalOwed"
	KindNotServed  ConditionType = "KindNotServed"
	UpsyncError    ConditionType = "UpsyncError"
)

// TargetState is what is remembered of a target.
type TargetState struct {
	Server          string            `json:"server"`
	Labels          map[string]string `json:"labels"`
	Ready           bool              `json:"ready"`
	LastHeartbeatAt Time              `json:"lastHeartbeatAt"`
	// ThresholdSeconds is how long it may go without a heartbeat.
	ThresholdSeconds float64 `json:"heartbeatThresholdSeconds"`
	// Unschedulable and Evicted are set by its definition or by Cordon.
	Unschedulable bool        `json:"unschedulable"`
	Evicted       bool        `json:"evicted"`
	Cordon        Cordon      `json:"cordon"`
	Conditions    []Condition `json:"conditions"`
}

// Cordon is what an operator has done to a target.
type Cordon string

// A cordoned target gets no more placed applications, and a drained one loses those that it has.
const (
	Uncordoned Cordon = ""
	Cordoned   Cordon = "cordoned"
	Drained    Cordon = "drained"
)

// Target is the state of a target, as users see it.
type Target struct {
	Name string `json:"name"`
	TargetState
	Applications []string `json:"applications"`
	// Removals are the applications that have left it, and whose objects are still there.
	Removals []string `json:"removals"`
}

// Placement is where an application runs.
type Placement struct {
	App, Target string
	// Chosen is set if reckon chose the target, and not the application.
	Chosen bool
}

// Cleanup is a pending cleanup: the deletion of an application's objects on a target that it has left.
type Cleanup struct {
	Target string
	// Held is set while it needs an operator's consent.
	Held bool
}

// Move changes a placement. Owed has no Target if nothing is left behind.
type Move struct {
	Placement
	Cleanup Cleanup
}
