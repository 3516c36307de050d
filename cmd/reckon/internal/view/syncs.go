package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// Syncs lists syncs, one to a line.
func (p *Printer) Syncs(syncs []model.Sync) { list(p, syncs, p.syncColumns()) }

func (p *Printer) syncColumns() []column[model.Sync] {
	type row = model.Sync
	return []column[row]{
		{"ID", always, func(s row) string { return number(s.ID) }},
		{"STARTED", always, func(s row) string { return p.When(s.StartedAt) }},
		{"APP", always, func(s row) string { return s.App }},
		{"TRIGGER", always, func(s row) string { return string(s.Trigger) }},
		{"REVISION", always, func(s row) string { return p.revision(s.Revision) }},
		{"PHASE", always, func(s row) string { return string(s.Phase) }},
		{"TOOK", always, Took},
		{"CHANGES", always, Changes},
		{"MESSAGE", ifUsed, func(s row) string { return p.shorten(s.Message) }},
	}
}

// Took says how long a sync ran, if that is known.
func Took(s model.Sync) string {
	if s.FinishedAt == 0 || s.Phase == model.Interrupted {
		return ""
	}
	return Span(s.FinishedAt.Sub(s.StartedAt))
}

var pastTense = map[model.Action]string{
	model.Update:  "updated",
	model.Create:  "created",
	model.Adopt:   "adopted",
	model.Prune:   "pruned",
	model.RunHook: "ran",
}

// Changes counts what a sync did, as in "2 updated, 1 pruned".
func Changes(s model.Sync) string {
	var parts []string
	for _, action := range model.Actions {
		if n := s.Count(action); n > 0 {
			part := fmt.Sprintf("%d %s", n, pastTense[action])
			if action == model.RunHook {
				part = Count(n, "hook")
			}
			parts = append(parts, part)
		}
	}
	if len(parts) == 0 && s.Phase != model.Running {
		return "none"
	}
	return strings.Join(parts, ", ")
}

// Sync shows one sync, resource by resource.
func (p *Printer) Sync(s model.Sync) {
	if !p.ForPeople() {
		Data(p, []model.Sync{s})
		return
	}
	dryRun := s.StartedAt == 0
	id := textIf(s.ID != 0, number(s.ID))
	if dryRun {
		id = "dry run"
	}
	p.pairs(
		"Sync", id,
		"App", s.App,
		"Trigger", string(s.Trigger),
		"Revision", s.Revision,
		"Phase", string(s.Phase),
		"Started", p.When(s.StartedAt),
		"Took", Took(s),
		"Changes", textIf(!dryRun, Changes(s)),
		"Images", strings.Join(s.Images, ", "),
		"Message", s.Message,
	)
	if len(s.Resources) > 0 {
		p.Line("")
		p.steps(s.Resources)
	}
	for _, step := range s.Resources {
		if len(step.Fields) > 0 {
			p.heading("%s %s", step.ResourceKey, syncSides)
			p.fields(step.Fields)
		}
	}
}

func (p *Printer) steps(steps []model.Step) {
	type row = model.Step
	staged := slices.ContainsFunc(steps, func(s row) bool { return s.Stage != model.SyncStage || s.Wave != 0 })
	list(p, steps, append(keyColumns(func(s row) model.ResourceKey { return s.ResourceKey }), []column[row]{
		{"WAVE", ifUsed, func(s row) string { return textIf(staged, string(s.Stage)+" "+number(s.Wave)) }},
		{"ACTION", always, func(s row) string { return string(s.Action) }},
		{"RESULT", always, func(s row) string { return string(s.Result) }},
		{"MESSAGE", ifUsed, func(s row) string { return s.Message }},
	}...))
}
