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
	// Total and AttentionTotal count all applications, whatever the filters leave.
	Total, AttentionTotal int
	States, Targets       []menuItem
	LengthChoices         []menuItem
	Pager                 pager
	Sets, FailingSets     []model.AppSet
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
	{"unhealthy", "Not Healthy", func(a appLine) bool {
		return a.Health != model.Healthy && a.Health != model.HealthUnknown
	}},
	{"out-of-sync", "OutOfSync", func(a appLine) bool { return a.Sync == model.OutOfSync }},
	{"unknown", "Unknown", func(a appLine) bool { return a.Sync == model.SyncUnknown }},
}

func overviewPage(ctx context.Context, v *nodeView) error {
	lines, err := v.appLines(ctx, "")
	if err != nil {
		return err
	}
	page := overview{
		Total: len(lines), AttentionTotal: countFunc(lines, appLine.NeedsAttention), Begins: v.known.Since,
		States: v.stateChoices(lines), Targets: v.targetChoices(lines),
	}
	if page.Former, err = v.formerApps(ctx, lines); err != nil {
		return err
	}
	if err := v.addSets(ctx, &page, lines); err != nil {
		return err
	}

	lines = slices.DeleteFunc(lines, func(line appLine) bool { return !v.selects(line) })
	sortByUrgency(lines)
	lines, page.Pager = pageOf(v.pageView, lines, appsPerPage)
	if err := v.addSince(ctx, lines); err != nil {
		return err
	}
	length, choices := v.stripLength(listStripLengths)
	period := v.stripPeriod(length, v.known)
	timelines, err := v.db.TimelinesOf(ctx, func(app string) bool { return hasLine(lines, app) }, period)
	if err != nil {
		return err
	}
	page.appList, page.LengthChoices = v.newAppList(lines, timelines, period, listCells), choices
	return v.show("overview", "Overview", page)
}

// addSets lists the ApplicationSets. The history does not keep their past, so a past moment has those of which some
// application existed then.
func (v *nodeView) addSets(ctx context.Context, page *overview, lines []appLine) error {
	sets, err := v.db.AppSets(ctx)
	existed := func(child model.SetChild) bool { return hasLine(lines, child.Name) }
	for _, set := range sets {
		if v.At == 0 || slices.ContainsFunc(set.Applications, existed) {
			page.Sets = append(page.Sets, set)
		}
		if v.At == 0 && !set.OK() {
			page.FailingSets = append(page.FailingSets, set)
		}
	}
	return err
}

// selects reports whether the search and the filters of the address leave an application in the list.
func (v *nodeView) selects(line appLine) bool {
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

func (v *nodeView) stateChoices(lines []appLine) (choices []menuItem) {
	for _, filter := range stateFilters {
		text := fmt.Sprintf("%s %d", filter.text, countFunc(lines, filter.selects))
		choices = append(choices, v.choice(text, "state", filter.param))
	}
	return choices
}

// targetChoices is empty on a node that has one target.
func (v *nodeView) targetChoices(lines []appLine) []menuItem {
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
func (v *nodeView) addSince(ctx context.Context, lines []appLine) error {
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

// formerApps names the applications that have been removed. It returns nothing for a past moment, at which a missing
// application may not have been created yet.
func (v *nodeView) formerApps(ctx context.Context, managed []appLine) ([]string, error) {
	if v.Pinned {
		return nil, nil
	}
	names, err := v.db.Names(ctx)
	former := slices.DeleteFunc(names, func(name string) bool {
		return hasLine(managed, name) || !containsFold(v.param("q"), name)
	})
	return former[:min(len(former), appsPerPage)], err
}
