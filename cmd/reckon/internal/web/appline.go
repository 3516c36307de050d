package web

import (
	"cmp"
	"slices"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/chart"
	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/store/model"
)

// appLine is an application in a list, on a node, at a site or in the report.
type appLine struct {
	model.Status
	// Stale is set if the state is too old to be trusted.
	Stale bool
	// Since is when it ceased to be Synced and Healthy. It is zero if that is not known.
	Since model.Time
	Strip *strip
}

// NeedsAttention reports whether the application goes before those that are in order.
func (a appLine) NeedsAttention() bool { return a.Stale || a.Category() != model.CategoryOK }

// maxReasons is how many reasons a line in a list gives.
const maxReasons = 2

// Reasons says what is wrong, the most telling first.
func (a appLine) Reasons() (reasons []string) {
	for _, cause := range a.Causes {
		reasons = append(reasons, cause.String())
	}
	for _, c := range a.Conditions {
		reasons = append(reasons, string(c.Type)+": "+c.Message)
	}
	if len(a.Causes) == 0 && !a.Unobserved {
		for _, r := range a.Resources {
			if r.HasProblem() {
				reasons = append(reasons, r.String()+" "+view.DescribeResource(r))
			}
		}
	}
	if len(reasons) > maxReasons {
		reasons[maxReasons-1] += model.AndMore(len(reasons) - maxReasons)
	}
	return reasons[:min(len(reasons), maxReasons)]
}

// urgency is highest for an application that is known to be broken, and lowest for one that is in order.
func (a appLine) urgency() chart.Severity {
	switch {
	case !a.NeedsAttention():
		return chart.NoRecord
	case len(a.Causes) > 0:
		return chart.Degraded
	}
	return severityOf(a.Outcome)
}

// appList is the applications of a node or a site, with what is wrong first.
type appList struct {
	NeedAttention, OK []appLine
	model.Period
}

func hasLine(lines []appLine, app string) bool {
	return slices.ContainsFunc(lines, func(line appLine) bool { return line.Name == app })
}

func sortByUrgency(lines []appLine) {
	slices.SortFunc(lines, func(a, b appLine) int {
		return cmp.Or(cmp.Compare(b.urgency(), a.urgency()), cmp.Compare(a.Name, b.Name))
	})
}

// newAppList gives each of some sorted lines its strip.
func (v *pageView) newAppList(lines []appLine, timelines []model.Timeline, period model.Period, cells int) appList {
	list := appList{Period: period}
	for _, line := range lines {
		line.Strip = v.newStrip(timelineOf(timelines, line.Name), period, cells)
		if line.NeedsAttention() {
			list.NeedAttention = append(list.NeedAttention, line)
		} else {
			list.OK = append(list.OK, line)
		}
	}
	return list
}

// timelineOf returns an empty timeline for an application that has none.
func timelineOf(timelines []model.Timeline, app string) model.Timeline {
	if i := slices.IndexFunc(timelines, func(t model.Timeline) bool { return t.Name == app }); i >= 0 {
		return timelines[i]
	}
	return model.Timeline{Name: app}
}

// gapLine stands for an application whose state is not known.
func gapLine(name, why string) appLine {
	return appLine{Status: model.Status{Name: name, Outcome: model.Outcome{
		Sync: model.SyncUnknown, Health: model.HealthUnknown,
		Conditions: []model.Condition{{Type: model.Gap, Message: why}},
	}}}
}
