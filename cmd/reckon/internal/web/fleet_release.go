package web

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	maxListedRevisions = 8
	maxLabelKeys       = 12
	maxLabelValues     = 100
)

type releaseList struct {
	Apps  []string
	Pager pager
}

func releasesPage(ctx context.Context, v *fleetView) error {
	const namesPerPage = 200
	names, err := v.db.AppNamesAt(ctx, v.At)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !containsFold(v.param("q"), name) })
	var page releaseList
	page.Apps, page.Pager = pageOf(v.pageView, names, namesPerPage)
	return v.show("releases", "Releases", page)
}

// release is how far one revision of an application has come.
type release struct {
	App, Revision        string
	Revisions, LabelKeys []menuItem
	All                  progress
	Groups               []progress
	OmittedGroups        int
	Waiting              []engine.PendingSite
	Pager                pager
}

// progress counts the sites that have one value of a label, by how they stand with a revision.
type progress struct {
	Name, Link string
	// Ready sites run it and are Healthy, and Unhealthy ones run it and are not. Behind are those that are not known
	// to match it.
	Ready, Unhealthy, Behind, Stale int
}

// Sites counts all of them.
func (p progress) Sites() int { return p.Ready + p.Unhealthy + p.Behind + p.Stale }

// Blocks draws the counts as a bar.
func (p progress) Blocks() (blocks []block) {
	position := func(sites int) string { return fmt.Sprintf("%.4g%%", 100*float64(sites)/float64(p.Sites())) }
	before := 0
	for _, part := range []struct {
		class string
		sites int
	}{{"ready", p.Ready}, {"unhealthy", p.Unhealthy}, {"behind", p.Behind}, {"stale", p.Stale}} {
		if part.sites > 0 {
			blocks = append(blocks, block{
				stateStyle: stateStyle{Class: part.class}, X: position(before), Width: position(part.sites),
			})
		}
		before += part.sites
	}
	return blocks
}

// add counts a site. Its state is nil if it has not reported the application.
func (p *progress) add(site model.SiteSummary, state *model.SiteStatus, revision string) {
	switch {
	case site.Stale || state != nil && state.Stale:
		p.Stale++
	case state == nil || !engine.RunsRevision(state.AppSummary, revision):
		p.Behind++
	case state.Health == model.Healthy:
		p.Ready++
	default:
		p.Unhealthy++
	}
}

func releasePage(ctx context.Context, v *fleetView) error {
	app := v.request.PathValue("app")
	sites, _, err := v.selectedSites(ctx)
	if err != nil {
		return err
	}
	states, err := v.db.States(ctx, v.At, hubstore.StateFilter{App: app})
	if err != nil {
		return err
	}
	if len(states) == 0 {
		return notFound("No site is known to have an application called %q at this moment.", app)
	}

	revisions, counts := revisionsByAge(states)
	if typed := v.param("revision"); typed != "" && counts[typed] == 0 {
		if err := engine.CheckRevision(typed); err != nil {
			return badAddress("%v.", err)
		}
	}
	page := release{App: app, Revision: cmp.Or(v.param("revision"), revisions[0]), All: progress{Name: "All"}}
	revisions, _ = firstOf(revisions, maxListedRevisions)
	for _, revision := range revisions {
		text := cmp.Or(model.ShortSHA(revision), "no revision") + " at " + view.Count(counts[revision], "site")
		isShown := revision == page.Revision || model.ShortSHA(revision) == page.Revision
		page.Revisions = append(page.Revisions,
			menuItem{Text: text, Link: v.linkWith("revision", revision), Current: isShown})
	}
	v.groupByLabel(&page, sites, states)
	page.Waiting, page.Pager = pageOf(v.pageView, v.waitingSites(page, sites, states), sitesPerPage)
	return v.show("release", "Release of "+app, page)
}

// revisionsByAge counts the sites at each revision, and puts first the revision that was the last to appear.
// The hub does not read git, so that is its only way to tell which is the newest.
func revisionsByAge(states []model.SiteStatus) (revisions []string, counts map[string]int) {
	counts = map[string]int{}
	appeared := map[string]model.Time{}
	for _, s := range states {
		revision := s.Revision
		if s.LastGood != nil && revision == "" {
			revision = s.LastGood.Revision
		}
		counts[revision]++
		if revision != "" && (appeared[revision] == 0 || s.ObservedAt < appeared[revision]) {
			appeared[revision] = s.ObservedAt
		}
	}
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(appeared[b], appeared[a]), cmp.Compare(a, b))
	}), counts
}

// labelKeys returns the keys of the sites' labels, those with few values first, since they make the clearest groups.
func labelKeys(sites []model.SiteSummary) []string {
	values := map[string]map[string]bool{}
	for _, site := range sites {
		for key, value := range site.Labels {
			if values[key] == nil {
				values[key] = map[string]bool{}
			}
			values[key][value] = true
		}
	}
	groups := func(key string) int {
		if len(values[key]) == 1 {
			// One group tells nothing, so that key comes last.
			return len(sites) + 1
		}
		return len(values[key])
	}
	return slices.SortedFunc(maps.Keys(values), func(a, b string) int {
		return cmp.Or(cmp.Compare(groups(a), groups(b)), cmp.Compare(a, b))
	})
}

func (v *fleetView) groupByLabel(page *release, sites []model.SiteSummary, states []model.SiteStatus) {
	keys, _ := firstOf(labelKeys(sites), maxLabelKeys)
	by := v.param("by")
	if by == "" && len(keys) > 0 {
		by = keys[0]
	}
	for _, key := range keys {
		page.LabelKeys = append(page.LabelKeys, menuItem{Text: key, Link: v.linkWith("by", key), Current: key == by})
	}

	stateOf := map[string]*model.SiteStatus{}
	for i := range states {
		stateOf[states[i].Site] = &states[i]
	}
	groups := map[string]*progress{}
	for _, site := range sites {
		selector := "!" + by
		if value, labelled := site.Labels[by]; labelled {
			selector = by + "=" + value
		}
		if groups[selector] == nil {
			narrower := strings.TrimPrefix(v.param("l")+","+selector, ",")
			name := strings.Replace(selector, "!", "no ", 1)
			groups[selector] = &progress{Name: name, Link: v.linkWith("l", narrower, "revision", page.Revision)}
		}
		groups[selector].add(site, stateOf[site.Name], page.Revision)
		page.All.add(site, stateOf[site.Name], page.Revision)
	}
	if by == "" {
		return
	}

	var selectors []string
	selectors, page.OmittedGroups = firstOf(slices.Sorted(maps.Keys(groups)), maxLabelValues)
	for _, selector := range selectors {
		page.Groups = append(page.Groups, *groups[selector])
	}
}

// waitingSites lists the sites that 'reckon hub wait' would wait for.
func (v *fleetView) waitingSites(
	page release, sites []model.SiteSummary, states []model.SiteStatus,
) []engine.PendingSite {
	names := make([]string, len(sites))
	unknownThen := map[string]bool{}
	for i, site := range sites {
		names[i] = site.Name
		unknownThen[site.Name] = site.Stale && v.At != 0
	}
	waiting := engine.JudgeRollout(page.App, page.Revision, names, states, engine.Minimum{}).Waiting
	for i, pending := range waiting {
		if unknownThen[pending.Site] {
			waiting[i].Why = "is not known at this moment"
		}
	}
	return waiting
}
