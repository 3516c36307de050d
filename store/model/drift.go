package model

// DriftType says what was done to an object out of band.
type DriftType string

// A field that git sets was changed, one that git lacks was added, or the object was deleted.
const (
	DriftChanged DriftType = "changed"
	DriftAdded   DriftType = "added"
	DriftDeleted DriftType = "deleted"
)

// DriftTypes lists every type. The database stores positions in it.
var DriftTypes = []DriftType{DriftChanged, DriftAdded, DriftDeleted}

// Resolution says how a drift ended.
type Resolution string

// The resolutions.
const (
	// Healed by a self-heal, or Overwritten by another sync.
	Healed      Resolution = "healed"
	Overwritten Resolution = "synced"
	// Reverted out of band, or Accepted by a commit that made git match.
	Reverted Resolution = "reverted"
	Accepted Resolution = "accepted"
	// Overtaken by another drift of the object.
	Overtaken Resolution = "superseded"
	// Dropped means that the object left git, or that its application left the configuration.
	Dropped Resolution = "dropped"
	// Unreported exists only in a hub. It means that the site lost the record before it had sent its end.
	Unreported Resolution = "unreported"
)

// Resolutions lists those of a node. The database stores positions in it.
var Resolutions = []Resolution{Healed, Overwritten, Reverted, Accepted, Overtaken, Dropped}

// Deviation is what one manager did to one object out of band.
type Deviation struct {
	Type DriftType `json:"type"`
	// Manager is empty when the cluster does not say, as for a deletion.
	Manager string `json:"manager"`
	// ChangedAt is the manager's last write, by the cluster's clock.
	ChangedAt Time        `json:"changedAt"`
	Fields    []FieldDiff `json:"fields"`
}

// Drift is the record of a deviation.
type Drift struct {
	ID  int64  `json:"id"`
	App string `json:"app"`
	ResourceKey
	Deviation
	DetectedAt Time       `json:"detectedAt"`
	ResolvedAt Time       `json:"resolvedAt"`
	Resolution Resolution `json:"resolution"`
	// Count is how many changes the record stands for. Fields and ChangedAt are those of the last.
	Count int64 `json:"count"`
	// ChangedLater is set by AsOf if the last change came after its time. Count and Fields are then left out,
	// since the record does not keep the earlier ones.
	ChangedLater bool `json:"-"`
}

// AsOf returns the record as it stood at a time after its detection. The zero time stands for now.
func (d Drift) AsOf(at Time) Drift {
	if at != 0 && d.ResolvedAt > at {
		d.ResolvedAt, d.Resolution = 0, ""
	}
	if at != 0 && d.Count > 1 && d.ChangedAt > at {
		d.ChangedLater, d.Count, d.Fields = true, 1, nil
	}
	return d
}

// DriftState is what tells one object's next out-of-band change from its earlier ones.
type DriftState struct {
	Open []Deviation `json:"open,omitempty"`
	// Pending is how the object differed from git before the open drift began.
	Pending []FieldDiff `json:"pending,omitempty"`
	// Foreign holds a checksum of each field that others own and git lacks.
	Foreign []uint32 `json:"foreign,omitempty"`
	// Replaced is set, until that is stored, when the object was deleted and made again between two observations.
	Replaced bool `json:"-"`
	// Repeats is how many new values of the open deviations were seen since the store was last given this
	// state, apart from the values in Open. The store adds it to the count of their records.
	Repeats int `json:"-"`
	// Ended is how the deviations that last left Open ended.
	Ended Resolution `json:"ended,omitempty"`
}
