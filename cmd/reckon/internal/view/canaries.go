package view

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

func pending(c model.Canary) string { return textIf(c.Pending, "yes") }

// Canaries lists canaries, and under the table their conditions.
func (p *Printer) Canaries(canaries []model.Canary) {
	type row = model.Canary
	list(p, canaries, []column[row]{
		{"NAME", always, func(c row) string { return c.Name }},
		{"NAMESPACE", always, func(c row) string { return c.Namespace }},
		{"TARGET", ifWide, func(c row) string { return c.Target }},
		{"APP", always, func(c row) string { return c.App }},
		{"PHASE", always, func(c row) string { return string(c.Phase) }},
		{"WEIGHT", always, func(c row) string { return number(c.Weight) }},
		{"FAILED", always, func(c row) string { return number(c.FailedChecks) }},
		{"REVISION", always, func(c row) string { return p.revision(c.Revision) }},
		{"PENDING", ifUsed, pending},
		{"MESSAGE", ifUsed, func(c row) string { return p.shorten(c.Message) }},
	})
	listConditions(p, canaries, func(c row) (string, []model.Condition) { return c.Name, c.Conditions })
}

// Canary shows one canary with its steps.
func (p *Printer) Canary(c model.Canary) {
	if !p.ForPeople() {
		Data(p, []model.Canary{c})
		return
	}
	p.pairs(
		"Name", c.Namespace+"/"+c.Name,
		"App", c.App,
		"Phase", string(c.Phase),
		"Weight", number(c.Weight),
		"Failed checks", number(c.FailedChecks),
		"Revision", c.Revision,
		"Pending", pending(c),
		"Message", c.Message,
	)
	for _, condition := range c.Conditions {
		p.Line("%s: %s", condition.Type, condition.Message)
	}
	p.Line("")

	type row = model.CanaryStep
	list(p, c.Steps, []column[row]{
		{"TIME", always, func(s row) string { return p.When(s.At) }},
		{"RUN", always, func(s row) string { return number(s.Run) }},
		{"REVISION", always, func(s row) string { return p.revision(s.Revision) }},
		{"PHASE", always, func(s row) string { return string(s.Phase) }},
		{"WEIGHT", always, func(s row) string { return number(s.Weight) }},
		{"CHECK", ifUsed, checkResult},
		{"WHAT", always, func(s row) string { return s.Message }},
	})
}

func checkResult(step model.CanaryStep) string {
	switch {
	case step.Passed == nil:
		return ""
	case *step.Passed:
		return "passed"
	}
	return "failed"
}

// canaryRuns lists the last runs of some timelines, within a number of columns.
func (p *Printer) canaryRuns(timelines []model.Timeline, width int) {
	var runs []model.CanaryRun
	for _, t := range timelines {
		runs = append(runs, t.Canaries...)
	}
	if len(runs) == 0 {
		return
	}
	slices.SortStableFunc(runs, func(a, b model.CanaryRun) int { return cmp.Compare(a.Since, b.Since) })

	p.Line("")
	if len(runs) > maxUnderChart {
		p.Line("Canary runs, the last %d of %d:", maxUnderChart, len(runs))
		runs = runs[len(runs)-maxUnderChart:]
	} else {
		p.Line("Canary runs:")
	}
	for _, r := range runs {
		revision := model.ShortSHA(r.Revision)
		line := fmt.Sprintf("%s  %s %s  %s: %s", p.When(r.Since), r.Name, revision, r.Phase, r.Message)
		p.Line("%s", p.cut(line, width))
	}
}
