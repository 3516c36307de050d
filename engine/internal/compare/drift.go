package compare

import (
	"bytes"
	"hash/crc32"
	"regexp"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// Observation is one look at a live object, with what git had to say about it.
type Observation struct {
	Owners *Owners
	// Desired is the object in git, and Now how the live one differs from it.
	Desired map[string]any
	Now     []model.FieldDiff
	// First is set when no object of this name has been seen before, and Moved when
	// its content has changed since one was.
	First, Moved bool
	// Deleting is when it was deleted, if a finalizer still holds it.
	Deleting model.Time
	// Pristine is set if it was deleted and made again, and is what the server would
	// make of Desired. Its maker owns those defaults too, but did not add them.
	Pristine map[string]any
	// Before and After are the differences on either side of that move, both from
	// Former, which git had at the last look. So no commit shows in them.
	Former        map[string]any
	Before, After []model.FieldDiff
}

// Follow returns an object's trail after a look at it. What is no longer open ended as ending says.
func Follow(trail model.DriftState, s Observation, ending model.Resolution) model.DriftState {
	next := model.DriftState{Pending: trail.Pending, Ended: ending}
	if !slices.ContainsFunc(trail.Open, func(d model.Deviation) bool { return d.Type == model.DriftChanged }) {
		next.Pending = s.Before
	}
	f := finder{open: trail.Open}
	others := s.Owners.foreign(s.Desired)
	for _, field := range s.Now {
		leftover := field.Desired == nil && slices.ContainsFunc(others, func(o foreign) bool { return o.Path == field.Path })
		if w, ours := s.Owners.of(field.Path); !ours && !leftover && !hasValue(next.Pending, field) {
			f.consider(model.DriftChanged, field, w, slices.ContainsFunc(s.After, func(after model.FieldDiff) bool {
				return overlap(after.Path, field.Path) && !hasValue(s.Before, after)
			}))
		}
	}
	changed := len(f.found)
	formerly := s.Owners.foreign(s.Former)
	for _, o := range others {
		sum := crc32.ChecksumIEEE(append([]byte(o.Path), o.Live...))
		next.Foreign = append(next.Foreign, sum)
		isNew := s.Moved && !slices.Contains(trail.Foreign, sum) && slices.ContainsFunc(formerly, func(f foreign) bool { return overlap(f.Path, o.Path) })
		if s.First {
			// Whatever made the object owns its defaults too, so only an evident edit counts.
			isNew = handEditor.MatchString(o.manager)
		} else if _, usual := locate(s.Pristine, o.field); usual != nil && (bytes.Equal(Value(usual), o.Live) || allocated.MatchString(o.Path)) {
			isNew = false
		}
		f.consider(model.DriftAdded, o.FieldDiff, o.writer, isNew)
	}
	if next.Open = f.deviations(); changed == 0 {
		next.Pending = nil
	}
	if s.Deleting != 0 {
		next.Open = append(next.Open, model.Deviation{Type: model.DriftDeleted, ChangedAt: s.Deleting})
	}
	return next
}

// allocated matches what the server picks anew for each object.
var allocated = regexp.MustCompile(`\.(clusterIPs?|nodePort|healthCheckNodePort)$|controller-uid|job-name|^spec\.selector$`)

var handEditor = regexp.MustCompile(`^(kubectl-(edit|patch|set|label|annotate)|k9s)$`)

func hasValue(fields []model.FieldDiff, field model.FieldDiff) bool {
	return indexOfValue(fields, field) >= 0
}

func indexOfValue(fields []model.FieldDiff, field model.FieldDiff) int {
	return slices.IndexFunc(fields, func(f model.FieldDiff) bool { return f.Path == field.Path && bytes.Equal(f.Live, field.Live) })
}

// finder sorts fields into one deviation for each type and manager.
type finder struct {
	open  []model.Deviation
	found []finding
}

type finding struct {
	kind  model.DriftType
	field model.FieldDiff
	writer
}

func (f *finder) consider(kind model.DriftType, field model.FieldDiff, w writer, isNew bool) {
	for _, d := range f.open {
		if i := indexOfValue(d.Fields, field); d.Type == kind && i >= 0 {
			// It goes on as it was recorded.
			f.found = append(f.found, finding{kind, d.Fields[i], writer{d.Manager, d.ChangedAt}})
			return
		}
		isNew = isNew || d.Type == kind && slices.ContainsFunc(d.Fields, func(old model.FieldDiff) bool { return overlap(old.Path, field.Path) })
	}
	if isNew {
		f.found = append(f.found, finding{kind, field, w})
	}
}

func (f *finder) deviations() (all []model.Deviation) {
	for _, one := range f.found {
		i := slices.IndexFunc(all, func(d model.Deviation) bool { return d.Type == one.kind && d.Manager == one.manager })
		if i < 0 {
			i, all = len(all), append(all, model.Deviation{Type: one.kind, Manager: one.manager})
		}
		all[i].Fields, all[i].ChangedAt = append(all[i].Fields, one.field), max(all[i].ChangedAt, one.at)
	}
	return all
}

// Declared compares only the fields that desired sets, as they are spelled. It
// stands in for a dry run that the server rejects.
func (o *Owners) Declared(desired map[string]any) []model.FieldDiff {
	return slices.DeleteFunc(Fields(desired, o.live), func(f model.FieldDiff) bool { return f.Desired == nil || f.Live == nil })
}

// Latest keeps the fields that the object's last writer owns. It stands in for a
// comparison with a revision that is no longer at hand.
func (o *Owners) Latest(fields []model.FieldDiff) []model.FieldDiff {
	return slices.DeleteFunc(slices.Clone(fields), func(f model.FieldDiff) bool {
		w, _ := o.of(f.Path)
		return w.manager == "" || w.at < o.entries[0].writer().at
	})
}
