package web

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

const appsPerPage = 50

type overview struct {
	appList
	// Total and WrongTotal count all applications, whatever the filters leave.
	Total, WrongTotal int
	States, Targets   []menuItem
	Spans             []menuItem
	Pager             pager
	Sets              []model.AppSet
	// Former names the applications that have a history, and are not managed at this moment.
	Former []string
	Begins model.Time
}

// stateFilter is a value of the parameter "state".
type stateFilter struct {
	param, text string
	selects     func(appLine) bool
}

var stateFilters = []stateFilter{
	{"", "All", func(appLine) bool { return true }},
	{"attention", "Need attention", appLine.NeedsAttention},
	{"unhealthy", "Not Healthy", func(a appLine) bool { return a.Health != model.Healthy }},
	{"out-of-sync", "OutOfSync", func(a appLine) bool { return a.Sync == model.OutOfSync }},
	{"unknown", "Unknown", func(a appLine) bool { return a.Sync == model.SyncUnknown }},
}

func overviewPage(ctx context.Context, v *nodeVisit) error {
	statuses, err := v.statuses(ctx, "")
	if err != nil {
		return err
	}
	lines, err := v.appLines(ctx, statuses)
	if err != nil {
		return err
	}
	page := overview{
		Total: len(lines), WrongTotal: countFunc(lines, appLine.NeedsAttention), Begins: v.known.Since,
		States: v.stateChoices(lines), Targets: v.targetChoices(lines),
	}

	lines = slices.DeleteFunc(lines, func(line appLine) bool { return !v.selects(line) })
	sortByUrgency(lines)
	lines, page.Pager = pageOf(v.visit, lines, appsPerPage)
	if err := v.addSince(ctx, lines); err != nil {
		return err
	}
	length, spans := v.stripLength()
	period := v.stripPeriod(length, v.known)
	timelines, err := v.db.TimelinesOf(ctx, func(app string) bool {
		return slices.ContainsFunc(lines, func(line appLine) bool { return line.Name == app })
	}, period)
	if err != nil {
		return err
	}
	page.appList, page.Spans = v.newAppList(lines, timelines, period, listCells), spans

	if page.Sets, err = v.db.AppSets(ctx); err != nil {
		return err
	}
	if page.Former, err = v.formerApps(ctx, statuses); err != nil {
		return err
	}
	return v.show("overview", "Overview", page)
}

// selects reports whether the search and the filters of the address leave an application in the list.
func (v *nodeVisit) selects(line appLine) bool {
	for _, filter := range stateFilters {
		if filter.param == v.param("state") && !filter.selects(line) {
			return false
		}
	}
	if target := v.param("target"); target != "" && line.Target != target {
		return false
	}
	texts := slices.Concat([]string{line.Name}, line.Revisions, line.Images, line.Reasons())
	for _, r := range line.Resources {
		texts = append(texts, r.String())
	}
	return containsFold(v.param("q"), texts...)
}

func (v *nodeVisit) stateChoices(lines []appLine) (choices []menuItem) {
	for _, filter := range stateFilters {
		text := fmt.Sprintf("%s %d", filter.text, countFunc(lines, filter.selects))
		choices = append(choices, v.choice(text, "state", filter.param))
	}
	return choices
}

// targetChoices is empty on a node that has one target.
func (v *nodeVisit) targetChoices(lines []appLine) []menuItem {
	targets := map[string]bool{}
	for _, line := range lines {
		if line.Target != "" {
			targets[line.Target] = true
		}
	}
	if len(targets) < 2 && v.param("target") == "" {
		return nil
	}
	choices := []menuItem{v.choice("All targets", "target", "")}
	for _, target := range slices.Sorted(maps.Keys(targets)) {
		choices = append(choices, v.choice(target, "target", target))
	}
	return choices
}

// addSince finds out for how long each line that is not Synced and Healthy has been so.
func (v *nodeVisit) addSince(ctx context.Context, lines []appLine) error {
	var wrong []model.Status
	var places []int
	for i, line := range lines {
		if !line.Good() {
			wrong, places = append(wrong, line.Status), append(places, i)
		}
	}
	times, err := v.db.StateSince(ctx, wrong, v.At)
	for i, since := range times {
		lines[places[i]].Since = since
	}
	return err
}

// formerApps leads to the history of applications that have left. In the past the others may be yet to come.
func (v *nodeVisit) formerApps(ctx context.Context, statuses []model.Status) ([]string, error) {
	if v.Pinned {
		return nil, nil
	}
	names, err := v.db.Names(ctx)
	former := slices.DeleteFunc(names, func(name string) bool {
		isManaged := slices.ContainsFunc(statuses, func(s model.Status) bool { return s.Name == name })
		return isManaged || !containsFold(v.param("q"), name)
	})
	return former[:min(len(former), appsPerPage)], err
}
