package model

// EditKind says what happened to an object's definition.
type EditKind string

// The kinds. Found is for the objects of an application's first render. With Found and EditedByThen, the edit's
// commit may be later than the one that made the change.
const (
	Edited       EditKind = "changed"
	Introduced   EditKind = "added"
	Withdrawn    EditKind = "removed"
	Found        EditKind = "first seen"
	EditedByThen EditKind = "changed by then"
	// Rotated is for a secret that has changed where it is kept.
	Rotated EditKind = "secret changed"
)

// EditKinds lists every kind. The database stores positions in it.
var EditKinds = []EditKind{Edited, Introduced, Withdrawn, Found, EditedByThen, Rotated}

// Edit is a change of one desired object.
type Edit struct {
	// Key may have a namespace though the kind has none.
	Key  ResourceKey
	Kind EditKind
	// Commit is zero if the Application changed, and not git.
	Commit Commit
}

// EventType says what sort of thing happened to an object.
type EventType string

// The types. A SpecEvent is a change that came from the Application.
const (
	CommitEvent EventType = "commit"
	SpecEvent   EventType = "spec"
	SecretEvent EventType = "secret"
	DriftEvent  EventType = "drift"
	HealthEvent EventType = "health"
	SyncEvent   EventType = "sync"
	PruneEvent  EventType = "prune"
)

// Event is one moment of an object's life.
type Event struct {
	At  Time   `json:"at"`
	App string `json:"app"`
	ResourceKey
	Type EventType `json:"type"`
	// Action is an EditKind, a DriftType, a Health or an Action, by Type.
	Action   string `json:"action"`
	Revision string `json:"revision"`
	Author   string `json:"author"`
	Subject  string `json:"subject"`
	Manager  string `json:"manager"`
	// SyncID and Trigger are set for a sync or a prune.
	SyncID  int64   `json:"syncId"`
	Trigger Trigger `json:"trigger"`
	// Result is a step's Result or a drift's Resolution.
	Result  string      `json:"result"`
	Message string      `json:"message"`
	Fields  []FieldDiff `json:"fields"`
}
