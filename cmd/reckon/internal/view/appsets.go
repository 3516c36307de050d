package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// AppSets lists ApplicationSets, and under the table their conditions.
func (p *Printer) AppSets(sets []model.AppSet) {
	type row = model.AppSet
	list(p, sets, []column[row]{
		{"NAME", always, func(s row) string { return s.Name }},
		{"APPS", always, func(s row) string { return number(len(s.Applications)) }},
		{"PASSES", always, func(s row) string { return number(s.Passes) }},
		{"STEPS", ifUsed, stepTally},
	})
	p.SetConditions(sets)
}

// SetConditions says, to people, what needs attention in ApplicationSets.
func (p *Printer) SetConditions(sets []model.AppSet) {
	var statuses []model.Status
	for _, set := range sets {
		status := model.Status{Name: set.Name}
		for _, c := range set.Conditions {
			status.Conditions = append(status.Conditions, model.Condition{Type: c.Type, Message: strings.TrimPrefix(c.Message, set.Name+": ")})
		}
		statuses = append(statuses, status)
	}
	if p.ForPeople() {
		p.sharedConditions(statuses)
	}
}

// stepTally reads "1: 2/2, 2: 0/5", for the children of each step that are Healthy.
func stepTally(set model.AppSet) string {
	healthy, all := map[int]int{}, map[int]int{}
	for _, child := range set.Applications {
		if all[child.Step]++; child.Status == model.StepHealthy {
			healthy[child.Step]++
		}
	}
	var parts []string
	for _, step := range slices.Sorted(maps.Keys(all)) {
		if step > 0 {
			parts = append(parts, fmt.Sprintf("%d: %d/%d", step, healthy[step], all[step]))
		}
	}
	return strings.Join(parts, ", ")
}

// AppSet shows one set with its children, whose states are among statuses.
func (p *Printer) AppSet(set model.AppSet, statuses []model.Status) {
	if !p.ForPeople() {
		Data(p, []model.AppSet{set})
		return
	}
	p.pairs("Name", set.Name, "Passes", number(set.Passes))
	p.SetConditions([]model.AppSet{set})
	p.Line("")
	of := map[string]model.Status{}
	for _, s := range statuses {
		of[s.Name] = s
	}
	type row = model.SetChild
	list(p, set.Applications, []column[row]{
		{"STEP", ifUsed, func(c row) string {
			return cmp.Or(map[bool]string{true: number(c.Step)}[c.Step > 0], map[int]string{-1: "none"}[c.Step])
		}},
		{"APP", always, func(c row) string { return c.Name }},
		{"ROLLOUT", ifUsed, func(c row) string { return string(c.Status) }},
		{"SYNC", always, func(c row) string { return string(of[c.Name].Sync) }},
		{"HEALTH", always, func(c row) string { return string(of[c.Name].Health) }},
		{"REVISION", always, func(c row) string { return p.revisions(of[c.Name].Revisions) }},
	})
}
