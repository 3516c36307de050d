package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine"
	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

func hubStatus(ctx context.Context, c *call, db *hubstore.DB) error {
	if c.IsSet("without-revision") {
		if err := engine.CheckRevision(c.String("without-revision")); err != nil {
			return fmt.Errorf("--without-revision: %w", err)
		}
	}
	filter, err := c.hubFilter(ctx, db)
	if err != nil {
		return err
	}
	statuses, err := db.Statuses(ctx, filter)
	if err != nil {
		return err
	}
	// With --without-revision, the sites that lack the application are the answer.
	if len(statuses) == 0 && filter.App != "" && !c.IsSet("without-revision") {
		known, err := db.AppNames(ctx)
		if err != nil {
			return err
		}
		if !slices.Contains(known, filter.App) {
			// An empty list would read as "nothing fails".
			const format = "no site has reported an application called %q; %s"
			return fmt.Errorf(format, filter.App, engine.Hint(filter.App, known))
		}
	}

	wanted := statusFilter{
		withoutRevision: c.String("without-revision"), image: c.String("image"), failing: c.Bool("failing"),
	}
	if wanted.withoutRevision != "" || wanted.failing {
		sites, err := db.Sites(ctx, filter.Sites)
		if err != nil {
			return err
		}
		statuses = withUnreported(statuses, sites, filter.App, wanted.withoutRevision != "")
	}
	c.out.SiteStatuses(slices.DeleteFunc(statuses, func(s model.SiteStatus) bool { return !wanted.matches(s) }),
		wanted.image)
	return nil
}

// statusFilter holds the flags of 'hub status'. A state must match all that are set.
type statusFilter struct {
	withoutRevision, image string
	failing                bool
}

func (f statusFilter) matches(s model.SiteStatus) bool {
	hasImage := slices.ContainsFunc(s.Images, func(name string) bool { return strings.Contains(name, f.image) })
	switch {
	case f.image != "" && !hasImage:
		return false
	case s.Stale:
		// It may be failing, and may run any revision.
		return true
	case f.failing && s.Good():
		return false
	}
	return f.withoutRevision == "" || !engine.RunsRevision(s.AppSummary, f.withoutRevision)
}

// withUnreported adds a line for each site that has none, so that a question for trouble does not pass over it.
// It does so for the sites that have never reported, or with everySite for all.
func withUnreported(statuses []model.SiteStatus, sites []model.Site, app string, everySite bool) []model.SiteStatus {
	listed := map[string]bool{}
	for _, s := range statuses {
		listed[s.Site] = true
	}
	for _, site := range sites {
		if listed[site.Name] || !everySite && site.LastReportAt != 0 {
			continue
		}
		outcome := model.Outcome{
			Sync: model.SyncUnknown, Health: model.Missing, Revisions: []string{},
			Conditions: []model.Condition{{Type: "NotReported", Message: "the site has reported no such application"}},
		}
		statuses = append(statuses, model.SiteStatus{
			FromSite:   model.FromSite{Site: site.Name, Stale: site.Stale, LastReportAt: site.LastReportAt},
			AppSummary: model.AppSummary{Name: app, Outcome: outcome, Images: []string{}, Causes: []model.Cause{}},
		})
	}
	slices.SortStableFunc(statuses, func(a, b model.SiteStatus) int { return strings.Compare(a.Site, b.Site) })
	return statuses
}
