package store

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// changedBy is a deviation in which a manager has set a field that git has as 1.
func changedBy(manager, path string, value int) model.Deviation {
	field := model.FieldDiff{Path: path, Desired: []byte("1"), Live: fmt.Append(nil, value)}
	return model.Deviation{Type: model.DriftChanged, Manager: manager, Fields: []model.FieldDiff{field}}
}

// saveDrift stores the drift state of the ConfigMap x of the application shop.
func (f *fixture) saveDrift(state model.DriftState) {
	f.Helper()
	observed := map[model.ResourceKey]*model.Observed{resource("x", "").ResourceKey: {DriftState: state}}
	check.OK(f, f.SaveApp("shop", model.AppChange{Observed: observed}))
}

// driftLines sums up the drift records that a reader has, oldest first.
func (f *fixture) driftLines(r *Reader) (lines []string) {
	f.Helper()
	for _, d := range slices.Backward(check.Must(r.Drifts(f.ctx, DriftFilter{}))(f)) {
		line := cmp.Or(d.Manager, string(d.Type))
		for _, field := range d.Fields {
			line += fmt.Sprintf(" %s=%s", field.Path, field.Live)
		}
		lines = append(lines, fmt.Sprintf("%s x%d %s", line, d.Count, cmp.Or(d.Resolution, "open")))
	}
	return lines
}

func TestRepeatedDriftIsOneRecordWithACount(t *testing.T) {
	type step = func(*fixture)
	save := func(state model.DriftState) step {
		return func(f *fixture) { f.saveDrift(state) }
	}
	repeated := func(repeats int, open ...model.Deviation) step {
		return save(model.DriftState{Open: open, Repeats: repeats})
	}
	see := func(open ...model.Deviation) step { return repeated(0, open...) }
	end := func(resolution model.Resolution) step { return save(model.DriftState{Ended: resolution}) }
	wait := func(d time.Duration) step {
		return func(f *fixture) { f.pass(d) }
	}
	setClockBack := func(f *fixture) { f.wall = f.wall.Add(-time.Hour) }
	tool := func(value int) model.Deviation { return changedBy("tool", "a", value) }
	recentTool := tool(2)
	recentTool.ChangedAt = minute(1)
	person := changedBy("person", "b", 9)

	tests := map[string]struct {
		steps []step
		want  []string
	}{
		"the same value is not counted again": {
			[]step{see(tool(2)), see(tool(2))},
			[]string{"tool a=2 x1 open"},
		},
		"a new value updates the record": {
			[]step{see(tool(2)), see(tool(3)), wait(time.Hour), see(tool(4))},
			[]string{"tool a=4 x3 open"},
		},
		"another manager gets a record of its own": {
			[]step{see(tool(2)), see(changedBy("person", "a", 3))},
			[]string{"tool a=2 x1 superseded", "person a=3 x1 open"},
		},
		"another field gets a record of its own": {
			[]step{see(tool(2)), see(changedBy("tool", "b", 2))},
			[]string{"tool a=2 x1 superseded", "tool b=2 x1 open"},
		},
		"two managers that take turns have a record each": {
			[]step{see(tool(2)), see(changedBy("rival", "a", 3)), see(tool(4)), see(changedBy("rival", "a", 5))},
			[]string{"tool a=4 x2 superseded", "rival a=5 x2 open"},
		},
		"a drift that comes back soon after a heal is reopened": {
			[]step{see(tool(2)), end(model.Healed), wait(reopenWithin), see(tool(2))},
			[]string{"tool a=2 x2 open"},
		},
		"a reopened record can end again": {
			[]step{see(tool(2)), end(model.Reverted), see(tool(3)), end(model.Healed)},
			[]string{"tool a=3 x2 healed"},
		},
		"a drift that comes back later is a new one": {
			[]step{see(tool(2)), end(model.Healed), wait(reopenWithin + time.Second), see(tool(2))},
			[]string{"tool a=2 x1 healed", "tool a=2 x1 open"},
		},
		"a jump of the clock reopens nothing": {
			[]step{see(tool(2)), end(model.Healed), wait(time.Minute), setClockBack, see(tool(2))},
			[]string{"tool a=2 x1 healed", "tool a=2 x1 open"},
		},
		"a record that git accepted stays closed": {
			[]step{see(tool(2)), end(model.Accepted), see(tool(3))},
			[]string{"tool a=2 x1 accepted", "tool a=3 x1 open"},
		},
		"each deletion has a record of its own": {
			[]step{save(model.DriftState{Replaced: true}), save(model.DriftState{Replaced: true})},
			[]string{"deleted x1 reverted", "deleted x1 reverted"},
		},
		"repeats are added to a new record": {
			[]step{repeated(4, tool(2))},
			[]string{"tool a=2 x5 open"},
		},
		"repeats go to the record whose value changed": {
			[]step{see(person, tool(2)), repeated(4, person, tool(7))},
			[]string{"person b=9 x1 open", "tool a=7 x6 open"},
		},
		"repeats that come back to the stored value go to the last writer": {
			[]step{see(person, tool(2)), repeated(1, person, recentTool)},
			[]string{"person b=9 x1 open", "tool a=2 x3 open"},
		},
		"repeats are added to a record as it ends": {
			[]step{see(tool(2)), save(model.DriftState{Repeats: 3, Ended: model.Healed})},
			[]string{"tool a=2 x4 healed"},
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "shop")
			f.find(latest("shop"), model.Synced, "a", resource("x", model.Synced))
			for _, step := range tt.steps {
				step(f)
			}
			check.Equal(t, "the records", f.driftLines(f.Reader), tt.want)
		})
	}
}

func TestAFieldRewrittenTwiceASecondIsOneRecord(t *testing.T) {
	for name, healed := range map[string]bool{"left alone": false, "healed each time": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "shop")
			f.find(latest("shop"), model.Synced, "a", resource("x", model.Synced))
			for value := range 100 {
				if healed {
					f.saveDrift(model.DriftState{Ended: model.Healed})
				}
				f.pass(500 * time.Millisecond)
				f.saveDrift(model.DriftState{Open: []model.Deviation{changedBy("tool", "a", value)}})
			}
			check.Equal(t, "the records", f.driftLines(f.Reader), []string{"tool a=99 x100 open"})
		})
	}
}
