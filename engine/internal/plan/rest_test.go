package plan

import (
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestWhenAnApplicationIsAtRest(t *testing.T) {
	onTrial := func(f *Facts, _ *Decision) {
		f.Trial.Deadline = time.Minute
		f.State.Trial.Render, f.State.Healthy = "new", []model.Rendered{{ID: "old"}}
	}
	tests := map[string]struct {
		change func(*Facts, *Decision)
		want   bool
	}{
		"all matches":                  {func(*Facts, *Decision) {}, true},
		"an object is unwell":          {func(f *Facts, _ *Decision) { f.Target.Objects[0].Unwell = true }, true},
		"an object differs":            {func(f *Facts, _ *Decision) { f.Target.Objects[0].Differs = true }, false},
		"an object is absent":          {func(f *Facts, _ *Decision) { f.Target.Objects[0].Absent = true }, false},
		"an object cannot be read":     {func(f *Facts, _ *Decision) { f.Target.Objects[0].Unknown = true }, false},
		"another application has one":  {func(f *Facts, _ *Decision) { f.Target.Objects[0].Contested = true }, false},
		"git has dropped an object":    {func(f *Facts, _ *Decision) { f.Target.Extras = []Extra{{}} }, false},
		"the cluster cannot be seen":   {func(f *Facts, _ *Decision) { f.Target = nil }, false},
		"git cannot be read":           {func(f *Facts, _ *Decision) { f.State.LoadError = "503" }, false},
		"git has not been read so far": {func(f *Facts, _ *Decision) { f.Loaded = false }, false},
		"a sync is to start":           {func(_ *Facts, d *Decision) { d.Trigger = model.Auto }, false},
		"a sync is running":            {func(f *Facts, _ *Decision) { f.Running = &Running{} }, false},
		"the last sync has failed":     {func(f *Facts, _ *Decision) { f.State.Failure.Count = 1 }, false},
		"a suspension is to end":       {func(_ *Facts, d *Decision) { d.Wake = time.Hour }, false},
		"the revision is on trial":     {onTrial, false},
	}
	for name, tt := range tests {
		f, d := Facts{Loaded: true, Target: &Comparison{Objects: []Object{{}}}}, Decision{}
		f.State.AppliedRevision.ID = "new"
		tt.change(&f, &d)
		check.Equal(t, name, IsAtRest(f, d), tt.want)
	}
}
