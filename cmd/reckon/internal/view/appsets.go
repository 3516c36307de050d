package view

import (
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
		{"PASSES", always, func(s row) string { return number(s.Reconciles) }},
		{"STEPS", ifUsed, stepProgress},
	})
	p.SetConditions(sets)
}

// SetConditions lists the conditions of ApplicationSets, if the format is a table.
func (p *Printer) SetConditions(sets []model.AppSet) {
	listConditions(p, sets, func(set model.AppSet) (string, []model.Condition) {
		conditions := slices.Clone(set.Conditions)
		for i, c := range conditions {
			// The line begins with the set's name already.
			conditions[i].Message = strings.TrimPrefix(c.Message, set.Name+": ")
		}
		return set.Name, conditions
	})
}

// stepProgress reads "1: 2/2, 2: 0/5", for the children of each step that are Healthy.
func stepProgress(set model.AppSet) string {
	healthy := map[int]int{}
	all := map[int]int{}
	for _, child := range set.Applications {
		all[child.Step]++
		if child.Status == model.StepHealthy {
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
	p.pairs("Name", set.Name, "Passes", number(set.Reconciles))
	p.SetConditions([]model.AppSet{set})
	p.Line("")

	byName := map[string]model.Status{}
	for _, s := range statuses {
		byName[s.Name] = s
	}
	type row = model.SetChild
	list(p, set.Applications, []column[row]{
		{"STEP", ifUsed, stepOf},
		{"APP", always, func(c row) string { return c.Name }},
		{"ROLLOUT", ifUsed, func(c row) string { return string(c.Status) }},
		{"SYNC", always, func(c row) string { return string(byName[c.Name].Sync) }},
		{"HEALTH", always, func(c row) string { return string(byName[c.Name].Health) }},
		{"REVISION", always, func(c row) string { return p.revisions(byName[c.Name].Revisions) }},
	})
}

func stepOf(child model.SetChild) string {
	switch {
	case child.Step > 0:
		return number(child.Step)
	case child.Step < 0:
		return "none"
	}
	return ""
}
