package compare

import (
	"bytes"
	"hash/crc32"
	"regexp"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// Sight is one look at a live object, with what git had to say about it.
type Sight struct {
	Owners *Owners
	// Desired is the object in git, and Now how the live one differs from it.
	Desired map[string]any
	Now     []model.FieldDiff
	// First is set when this very object has not been seen before, and Moved when
	// its content has changed since it was.
	First, Moved bool
	// Before and After are the differences on either side of that move, both from
	// Former, which git had at the last look. So no commit shows in them.
	Former        map[string]any
	Before, After []model.FieldDiff
}

// Follow returns an object's trail after a look at it. What is no longer open ended as ending says.
func Follow(trail model.Trail, s Sight, ending model.Resolution) model.Trail {
	next := model.Trail{Pending: trail.Pending, Ended: ending}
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
		}
		f.consider(model.DriftAdded, o.FieldDiff, o.writer, isNew)
	}
	if next.Open = f.deviations(); changed == 0 {
		next.Pending = nil
	}
	return next
}

var handEditor = regexp.MustCompile(`^(kubectl-(edit|patch|set|label|annotate)|k9s)$`)

func hasValue(fields []model.FieldDiff, field model.FieldDiff) bool {
	return slices.ContainsFunc(fields, func(f model.FieldDiff) bool { return f.Path == field.Path && bytes.Equal(f.Live, field.Live) })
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
	// known is set when an open deviation has the field with this value.
	known bool
}

func (f *finder) consider(kind model.DriftType, field model.FieldDiff, w writer, isNew bool) {
	for _, d := range f.open {
		if d.Type == kind && hasValue(d.Fields, field) {
			f.found = append(f.found, finding{kind, field, writer{d.Manager, d.ChangedAt}, true})
			return
		}
		isNew = isNew || d.Type == kind && slices.ContainsFunc(d.Fields, func(old model.FieldDiff) bool { return overlap(old.Path, field.Path) })
	}
	if isNew {
		f.found = append(f.found, finding{kind, field, w, false})
	}
}

func (f *finder) deviations() (all []model.Deviation) {
	var grown []bool
	for _, one := range f.found {
		// The cluster does not say who removed a field. Most likely it went in the same edit as another.
		if i := slices.IndexFunc(f.found, func(other finding) bool { return !other.known && other.manager != "" }); i >= 0 && !one.known && one.manager == "" {
			one.writer = f.found[i].writer
		}
		i := slices.IndexFunc(all, func(d model.Deviation) bool { return d.Type == one.kind && d.Manager == one.manager })
		if i < 0 {
			i, all, grown = len(all), append(all, model.Deviation{Type: one.kind, Manager: one.manager}), append(grown, false)
		}
		all[i].Fields, all[i].ChangedAt, grown[i] = append(all[i].Fields, one.field), max(all[i].ChangedAt, one.at), grown[i] || !one.known
	}
	for i, d := range all {
		// One with nothing new in it goes on as it was recorded.
		if !grown[i] {
			all[i] = f.open[slices.IndexFunc(f.open, func(old model.Deviation) bool { return old.Type == d.Type && old.Manager == d.Manager })]
		}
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
