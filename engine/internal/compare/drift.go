package compare

import (
	"bytes"
	"hash/crc32"
	"regexp"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// Observation is one reading of a live object, together with what git wants for it.
type Observation struct {
	Owners *Owners
	// Desired is the object in git, and Now is how the live object differs from it.
	Desired map[string]any
	Now     []model.FieldDiff
	// First is set if no object of this name has been observed before.
	First bool
	// Changed is set if the object's content has changed since the previous observation.
	Changed bool
	// Deleting is when the object was deleted, if a finalizer still holds it.
	Deleting model.Time
	// Pristine is set if the object was deleted and created again. It is Desired with the server's defaults. Whoever
	// created the object owns those defaults, but did not add them.
	Pristine map[string]any
	// Former is what git wanted at the previous observation. Before and After are how the live object differed from
	// Former then and now, so a new commit shows in neither.
	Former        map[string]any
	Before, After []model.FieldDiff
}

// NextDriftState returns an object's drift state after an observation. ending says how the deviations ended that are no
// longer open.
func NextDriftState(previous model.DriftState, seen Observation, ending model.Resolution) model.DriftState {
	pending := seen.Before
	if slices.ContainsFunc(previous.Open, func(d model.Deviation) bool { return d.Type == model.DriftChanged }) {
		pending = previous.Pending
	}

	next := model.DriftState{Ended: ending}
	foreign := seen.Owners.foreignFields(seen.Desired)
	for _, f := range foreign {
		next.Foreign = append(next.Foreign, f.checksum())
	}

	c := collector{open: previous.Open}
	c.collectChanges(seen, foreign, pending)
	if len(c.found) > 0 {
		next.Pending = pending
	}
	c.collectAdditions(seen, foreign, previous.Foreign)

	next.Open = c.found
	if seen.Deleting != 0 {
		next.Open = append(next.Open, model.Deviation{Type: model.DriftDeleted, ChangedAt: seen.Deleting})
	}
	return next
}

func (f foreignField) checksum() uint32 { return crc32.ChecksumIEEE(append([]byte(f.Path), f.Live...)) }

// collector groups drifted fields into one deviation for each type and manager.
type collector struct {
	// open holds the deviations from before this observation.
	open  []model.Deviation
	found []model.Deviation
}

// collectChanges finds the fields of git's that someone else has changed. pending holds the differences that were
// there before the drift began, such as those from a commit that has not been synced.
func (c *collector) collectChanges(seen Observation, foreign []foreignField, pending []model.FieldDiff) {
	for _, field := range seen.Now {
		w, ours := seen.Owners.lastWriter(field.Path)
		isAddition := field.Desired == nil && hasPath(foreign, field.Path)
		if ours || isAddition || hasValue(pending, field) {
			continue
		}
		justChanged := slices.ContainsFunc(seen.After, func(after model.FieldDiff) bool {
			return overlap(after.Path, field.Path) && !hasValue(seen.Before, after)
		})
		c.consider(model.DriftChanged, field, w, justChanged)
	}
}

// manualEditor matches the managers of the commands by which people edit an object.
var manualEditor = regexp.MustCompile(`^(kubectl-(edit|patch|set|label|annotate)|k9s)$`)

// collectAdditions finds the fields that someone else has added. known holds the checksums of the foreign fields at
// the previous observation.
func (c *collector) collectAdditions(seen Observation, foreign []foreignField, known []uint32) {
	// A field that is foreign only because a commit has dropped it is not in this list.
	beforeCommit := seen.Owners.foreignFields(seen.Former)
	for _, f := range foreign {
		var justAdded bool
		switch {
		case seen.First:
			// Whatever created the object owns its defaults too, so only an evident edit counts.
			justAdded = manualEditor.MatchString(f.manager)
		case seen.Changed && !isDefault(f, seen.Pristine) && !slices.Contains(known, f.checksum()):
			justAdded = slices.ContainsFunc(beforeCommit, func(b foreignField) bool { return overlap(b.Path, f.Path) })
		}
		c.consider(model.DriftAdded, f.FieldDiff, f.writer, justAdded)
	}
}

// allocated matches the paths whose values the server picks anew for each object.
var allocated = regexp.MustCompile(
	`\.(clusterIPs?|nodePort|healthCheckNodePort)$|controller-uid|job-name|^spec\.selector$`)

// isDefault reports whether the server would have set a field by itself. pristine may be nil.
func isDefault(f foreignField, pristine map[string]any) bool {
	_, value := locate(pristine, f.field)
	return value != nil && (bytes.Equal(encodeValue(value), f.Live) || allocated.MatchString(f.Path))
}

// consider counts a field as drift if it has just been written, or if it continues an open deviation.
func (c *collector) consider(kind model.DriftType, field model.FieldDiff, w writer, justWritten bool) {
	continues := false
	for _, d := range c.open {
		if d.Type != kind {
			continue
		}
		if i := indexOfValue(d.Fields, field); i >= 0 {
			// The value is the same, so the field keeps the writer that was recorded for it.
			c.add(kind, d.Fields[i], writer{manager: d.Manager, at: d.ChangedAt})
			return
		}
		if slices.ContainsFunc(d.Fields, func(old model.FieldDiff) bool { return overlap(old.Path, field.Path) }) {
			continues = true
		}
	}
	if justWritten || continues {
		c.add(kind, field, w)
	}
}

func (c *collector) add(kind model.DriftType, field model.FieldDiff, w writer) {
	i := slices.IndexFunc(c.found, func(d model.Deviation) bool { return d.Type == kind && d.Manager == w.manager })
	if i < 0 {
		i = len(c.found)
		c.found = append(c.found, model.Deviation{Type: kind, Manager: w.manager})
	}
	d := &c.found[i]
	d.Fields = append(d.Fields, field)
	d.ChangedAt = max(d.ChangedAt, w.at)
}

func hasValue(fields []model.FieldDiff, field model.FieldDiff) bool {
	return indexOfValue(fields, field) >= 0
}

// indexOfValue finds the entry that has a field's path and live value.
func indexOfValue(fields []model.FieldDiff, field model.FieldDiff) int {
	return slices.IndexFunc(fields, func(f model.FieldDiff) bool {
		return f.Path == field.Path && bytes.Equal(f.Live, field.Live)
	})
}
