// Package model holds the values that reckon's packages share. It imports
// nothing of reckon, and its JSON tags are the keys that users script against.
package model

import "slices"

// Level says how far a comparison looked for the desired objects.
type Level string

// Latest asks the remote first; Recent uses the last revision that rendered.
const (
	Latest Level = "latest"
	Recent Level = "recent"
)

// Levels lists every level.
var Levels = []Level{Latest, Recent}

// SyncStatus says whether the cluster matches git.
type SyncStatus string

// The sync statuses, with Argo CD's names.
const (
	Synced      SyncStatus = "Synced"
	OutOfSync   SyncStatus = "OutOfSync"
	SyncUnknown SyncStatus = "Unknown"
)

// SyncStatuses runs from best to worst. The database stores positions in it.
var SyncStatuses = []SyncStatus{Synced, OutOfSync, SyncUnknown}

// Worse returns the worse of two statuses.
func (s SyncStatus) Worse(other SyncStatus) SyncStatus { return worse(SyncStatuses, s, other) }

// Health says whether a live object works.
type Health string

// The healths, with Argo CD's names.
const (
	Healthy       Health = "Healthy"
	Suspended     Health = "Suspended"
	Progressing   Health = "Progressing"
	Missing       Health = "Missing"
	Degraded      Health = "Degraded"
	HealthUnknown Health = "Unknown"
)

// Healths runs from best to worst. The database stores positions in it.
var Healths = []Health{Healthy, Suspended, Progressing, Missing, Degraded, HealthUnknown}

// Worse returns the worse of two healths.
func (h Health) Worse(other Health) Health { return worse(Healths, h, other) }

func worse[T comparable](order []T, a, b T) T {
	if slices.Index(order, b) > slices.Index(order, a) {
		return b
	}
	return a
}

// ConditionType names something about an application that needs attention.
type ConditionType string

// The condition types.
const (
	ComparisonError         ConditionType = "ComparisonError"
	InvalidSpecError        ConditionType = "InvalidSpecError"
	SyncError               ConditionType = "SyncError"
	TargetChanged           ConditionType = "TargetChanged"
	Gap                     ConditionType = "Gap"
	SyncWindow              ConditionType = "SyncWindow"
	SyncWaiting             ConditionType = "SyncWaiting"
	DependencyNotReady      ConditionType = "DependencyNotReady"
	HealthCheckWaiting      ConditionType = "HealthCheckWaiting"
	SyncStuck               ConditionType = "SyncStuck"
	PruneWaiting            ConditionType = "PruneWaiting"
	Deleting                ConditionType = "Deleting"
	DeletionError           ConditionType = "DeletionError"
	SyncSuspended           ConditionType = "Suspended"
	Pinned                  ConditionType = "Pinned"
	AutoRolledBack          ConditionType = "RolledBack"
	RollbackHeld            ConditionType = "RollbackHeld"
	PruneHeld               ConditionType = "PruneHeld"
	ImagesMissing           ConditionType = "ImagesMissing"
	RegistryDown            ConditionType = "RegistryDown"
	RegistryOff             ConditionType = "RegistryOff"
	BundleRefused           ConditionType = "BundleRefused"
	ApplicationsLeftOut     ConditionType = "ApplicationsLeftOut"
	HealBackoff             ConditionType = "HealBackoff"
	ConfigWarning           ConditionType = "ConfigWarning"
	RenderWarning           ConditionType = "RenderWarning"
	SharedResourceWarning   ConditionType = "SharedResourceWarning"
	RepeatedResourceWarning ConditionType = "RepeatedResourceWarning"
	ExcludedResourceWarning ConditionType = "ExcludedResourceWarning"
)

// Condition is one thing that needs attention.
type Condition struct {
	Type    ConditionType `json:"type"`
	Message string        `json:"message"`
}
