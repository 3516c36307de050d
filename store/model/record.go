package model

import "slices"

// Cursor is a place in one node's history. A position alone would not do, since a node that is restored from a
// backup uses its positions a second time. It does so in a new epoch, and each epoch has a random name.
type Cursor struct {
	Epoch    string `json:"epoch"`
	Position int64  `json:"position"`
	// EpochBegan is by the node's clock. It is zero in the cursors that a hub has stored for its records.
	EpochBegan Time `json:"epochBegan,omitempty"`
}

// Lineage holds the end of each epoch of one database, oldest first.
type Lineage []Cursor

// Head is the newest place in the history.
func (l Lineage) Head() Cursor {
	if len(l) == 0 {
		return Cursor{}
	}
	return l[len(l)-1]
}

// Contains reports whether the history has passed through a cursor.
func (l Lineage) Contains(c Cursor) bool {
	return slices.ContainsFunc(l, func(end Cursor) bool { return end.Epoch == c.Epoch && end.Position >= c.Position })
}

// Shared returns the newest place that both the lineage and one of some cursors have reached.
// It is the zero Cursor, which stands for the beginning, if they have no epoch in common.
func (l Lineage) Shared(cursors []Cursor) Cursor {
	for _, end := range slices.Backward(l) {
		for _, c := range cursors {
			if c.Epoch == end.Epoch {
				end.Position = min(end.Position, c.Position)
				return end
			}
		}
	}
	return Cursor{}
}

// Batch is the next piece of a node's history, on its way to a hub.
type Batch struct {
	Records []Record `json:"records,omitempty"`
	// Through says how far the batch reaches in each epoch that it touches. The next batch begins after its head.
	Through Lineage `json:"through"`
	// Loss is set if retention has deleted records that would have been in this batch.
	Loss *Loss `json:"loss,omitempty"`
	// More is set if the history goes on.
	More bool `json:"more,omitempty"`
}

// Loss says up to which position, and which time, retention has deleted records.
type Loss struct {
	Position int64 `json:"position"`
	Until    Time  `json:"until"`
}

// Record is one line of a node's history, in its latest state. Exactly one of its pointers is set.
type Record struct {
	// Position is that of the record's last change.
	Position int64          `json:"position"`
	Outcome  *OutcomeChange `json:"outcome,omitempty"`
	Sync     *Sync          `json:"sync,omitempty"`
	Drift    *Drift         `json:"drift,omitempty"`
	Cause    *CauseRecord   `json:"cause,omitempty"`
	// Shortened is set if details were left out to keep the record within the size that a hub takes.
	Shortened bool `json:"shortened,omitempty"`
}

// OutcomeChange is a comparison that found another outcome, or other images, than the one before it, or that is an
// application's first after a time in which the node did not compare it.
type OutcomeChange struct {
	ID  int64  `json:"id"`
	App string `json:"app"`
	At  Time   `json:"at"`
	Outcome
	Images []string `json:"images"`
	// PreviousUntil is how long the outcome before it is known to have held. It is zero if the node has none.
	PreviousUntil Time `json:"previousUntil"`
}

// CauseRecord is a cause with its application and its end, which is zero while it holds.
type CauseRecord struct {
	Number int64  `json:"id"`
	App    string `json:"app"`
	Cause
	EndedAt Time `json:"endedAt"`
}

// RecordKind says which of a Record's pointers is set.
type RecordKind string

// The kinds.
const (
	KindOutcome RecordKind = "outcome"
	KindSync    RecordKind = "sync"
	KindDrift   RecordKind = "drift"
	KindCause   RecordKind = "cause"
)

// RecordKey identifies a record for good. A restored database hands out an id a second time, but not in the same
// millisecond.
type RecordKey struct {
	Kind    RecordKind `json:"kind"`
	ID      int64      `json:"id"`
	BeganAt Time       `json:"beganAt"`
}

// RecordHeader is what records of all kinds have.
type RecordHeader struct {
	RecordKey
	App string
	// Open is set while a sync runs, or a drift or a cause holds.
	Open    bool
	EndedAt Time
}

// Header describes the record. It is zero if none of the record's pointers is set.
func (r Record) Header() RecordHeader {
	switch {
	case r.Outcome != nil:
		o := r.Outcome
		return RecordHeader{RecordKey: RecordKey{KindOutcome, o.ID, o.At}, App: o.App}
	case r.Sync != nil:
		s := r.Sync
		return RecordHeader{RecordKey{KindSync, s.ID, s.StartedAt}, s.App, s.Phase == Running, s.FinishedAt}
	case r.Drift != nil:
		d := r.Drift
		return RecordHeader{RecordKey{KindDrift, d.ID, d.DetectedAt}, d.App, d.ResolvedAt == 0, d.ResolvedAt}
	case r.Cause != nil:
		c := r.Cause
		return RecordHeader{RecordKey{KindCause, c.Number, c.FirstSeenAt}, c.App, c.EndedAt == 0, c.EndedAt}
	}
	return RecordHeader{}
}
