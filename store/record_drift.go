package store

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// A drift record stands for the changes that one manager makes to the same fields of one object. It holds their
// count and the last values, so a tool that rewrites a field all the time makes one row.

const (
	// reopenWithin is how soon after its end a drift must come back in order to continue the same record.
	reopenWithin = 10 * time.Second
	// reopenAmong is how many of an object's newest records are searched for one to reopen.
	reopenAmong = 16
)

// driftRecord is the part of a stored record that says which deviation it stands for.
type driftRecord struct {
	id        int64
	kind      model.DriftType
	manager   string
	changedAt model.Time
	detail    detail
}

const driftRecordColumns = `d.id, d.type, d.manager, coalesce(d.changed_at, 0), d.detail`

func (r *driftRecord) columns() []any {
	return []any{&r.id, decoded(model.DriftTypes, &r.kind), &r.manager, &r.changedAt, &r.detail}
}

// standsFor reports whether a deviation has the record's type, manager and fields, whatever their values.
func (r driftRecord) standsFor(d model.Deviation) bool {
	samePath := func(a, b model.FieldDiff) bool { return a.Path == b.Path }
	return r.kind == d.Type && r.manager == d.Manager && slices.EqualFunc(r.detail.Fields, d.Fields, samePath)
}

func (r driftRecord) hasValuesOf(d model.Deviation) bool {
	sameField := func(a, b model.FieldDiff) bool { return reflect.DeepEqual(a, b) }
	return slices.EqualFunc(r.detail.Fields, d.Fields, sameField)
}

// recordDrifts brings an object's open records in line with its observation, which is nil once the object is forgotten.
func (t *tx) recordDrifts(app int64, key model.ResourceKey, open []driftRecord, observed *model.Observed) error {
	var state model.DriftState
	if observed != nil {
		state = observed.DriftState
	}
	if state.Replaced {
		if err := t.recordReplacement(app, key); err != nil {
			return err
		}
	}

	// Each open record goes on with a deviation, or is left in ended.
	ended := slices.Clone(open)
	begun := map[model.DriftType]bool{}
	changes := int64(1 + state.Repeats)
	counted := false
	for _, d := range state.Open {
		i := slices.IndexFunc(ended, func(r driftRecord) bool { return r.standsFor(d) })
		var err error
		switch {
		case i < 0:
			_, err = t.beginDrift(app, key, d, changes)
			begun[d.Type] = true
			counted = true
		case !ended[i].hasValuesOf(d):
			err = t.continueDrift(ended[i].id, d, changes)
			counted = true
		}
		if err != nil {
			return err
		}
		if i >= 0 {
			ended = slices.Delete(ended, i, i+1)
		}
	}
	if !counted && state.Repeats > 0 && len(open) > 0 {
		if err := t.countHiddenRepeats(open, state); err != nil {
			return err
		}
	}

	for _, record := range ended {
		resolution := cmp.Or(state.Ended, model.Dropped)
		if begun[record.kind] || begun[model.DriftDeleted] {
			resolution = model.Overtaken
		}
		if err := t.endDrifts(`id = ?`, record.id, resolution); err != nil {
			return err
		}
	}
	return nil
}

// openDrifts returns the open records of the objects that have been observed.
func (t *tx) openDrifts(
	app int64, observations map[model.ResourceKey]*model.Observed,
) (map[model.ResourceKey][]driftRecord, error) {
	// Few objects have any, so one query that finds them is cheaper than one for each object.
	drifted, err := collect(t.session, `
		SELECT api_group, kind, namespace, name FROM resources r
		WHERE app = ?
			AND EXISTS (SELECT 1 FROM drifts INDEXED BY drifts_open WHERE resource = r.id AND resolved_at IS NULL)`,
		args{app}, keyColumns)
	if err != nil {
		return nil, err
	}

	open := map[model.ResourceKey][]driftRecord{}
	for _, key := range drifted {
		if _, observed := observations[key]; !observed {
			continue
		}
		open[key], err = collect(t.session, `
			SELECT `+driftRecordColumns+`
			FROM resources r
			JOIN drifts d INDEXED BY drifts_open ON d.resource = r.id
			WHERE (r.app, r.api_group, r.kind, r.namespace, r.name) = (?, ?, ?, ?, ?) AND d.resolved_at IS NULL`,
			keyArgs(app, key), (*driftRecord).columns)
		if err != nil {
			return nil, err
		}
	}
	return open, nil
}

// recordReplacement records the deletion of an object that was made again before reckon saw it gone.
func (t *tx) recordReplacement(app int64, key model.ResourceKey) error {
	id, err := t.beginDrift(app, key, model.Deviation{Type: model.DriftDeleted}, 1)
	if err != nil {
		return err
	}
	return t.endDrifts(`id = ?`, id, model.Reverted)
}

// countHiddenRepeats counts repeats that left no new value behind, because the field came back to its stored value
// or the drift has ended. Repeats are given for the whole object, so they go to the record that changed last.
func (t *tx) countHiddenRepeats(open []driftRecord, state model.DriftState) error {
	current := func(r driftRecord) (model.Deviation, bool) {
		if i := slices.IndexFunc(state.Open, r.standsFor); i >= 0 {
			return state.Open[i], true
		}
		return model.Deviation{ChangedAt: r.changedAt}, false
	}
	last := slices.MaxFunc(open, func(a, b driftRecord) int {
		first, _ := current(a)
		second, _ := current(b)
		return cmp.Compare(first.ChangedAt, second.ChangedAt)
	})
	if d, stillOpen := current(last); stillOpen {
		// The change back to the stored value counts too.
		return t.continueDrift(last.id, d, int64(state.Repeats+1))
	}
	return t.exec(`UPDATE drifts SET count = count + ? WHERE id = ?`, state.Repeats, last.id)
}

// beginDrift opens a record for a deviation and returns its id. A record that has only just ended is reopened.
func (t *tx) beginDrift(app int64, key model.ResourceKey, d model.Deviation, changes int64) (int64, error) {
	resource, err := t.resourceID(app, key)
	if err != nil {
		return 0, err
	}
	recent, err := t.justEndedDrifts(resource)
	if err != nil {
		return 0, err
	}
	for _, record := range recent {
		// Each deletion ends the life of another object, so it is never a repeat of an earlier one.
		if d.Type != model.DriftDeleted && record.standsFor(d) {
			return record.id, t.continueDrift(record.id, d, changes)
		}
	}

	packed, err := detail{Fields: d.Fields}.encode()
	if err != nil {
		return 0, err
	}
	return t.insert(`
		INSERT INTO drifts (resource, since, type, manager, changed_at, detected_at, detail, count)
		VALUES (?, `+lastSeq+`, ?, ?, ?, ?, ?, ?)`,
		resource, code(model.DriftTypes, d.Type), d.Manager, nullable(int64(d.ChangedAt)), t.now, packed, changes)
}

// justEndedDrifts lists the records of a resource that may be reopened, newest first. They ended in this epoch, since
// times from another one cannot be compared. A record that a commit ended is final.
func (t *tx) justEndedDrifts(resource int64) ([]driftRecord, error) {
	accepted := code(model.Resolutions, model.Accepted)
	dropped := code(model.Resolutions, model.Dropped)
	return collect(t.session, `
		SELECT `+driftRecordColumns+`
		FROM (SELECT * FROM drifts WHERE resource = ? ORDER BY id DESC LIMIT ?) d
		WHERE d.resolved_at >= ? AND d.until >= `+firstOfOpenEpoch+` AND d.resolution NOT IN (?, ?)
		ORDER BY d.id DESC`,
		args{resource, reopenAmong, t.now.Add(-reopenWithin), accepted, dropped}, (*driftRecord).columns)
}

// continueDrift gives a record the values of a deviation, adds to its count, and leaves it open.
func (t *tx) continueDrift(id int64, d model.Deviation, changes int64) error {
	packed, err := detail{Fields: d.Fields}.encode()
	if err != nil {
		return err
	}
	return t.exec(`
		UPDATE drifts
		SET detail = ?, changed_at = ?, count = count + ?, until = NULL, resolved_at = NULL, resolution = NULL
		WHERE id = ?`,
		packed, nullable(int64(d.ChangedAt)), changes, id)
}

// endDrifts ends the open records that meet a condition, which has one placeholder for id.
func (t *tx) endDrifts(condition string, id int64, resolution model.Resolution) error {
	return t.exec(`
		UPDATE drifts SET until = `+lastSeq+`, resolved_at = ?, resolution = ?
		WHERE resolved_at IS NULL AND `+condition,
		t.now, code(model.Resolutions, resolution), id)
}
