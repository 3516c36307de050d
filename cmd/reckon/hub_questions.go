package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-cd/reckon/engine"
	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

// siteFlags narrow a command to some sites. They are not passed on to its subcommands.
func siteFlags(more ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		&cli.StringFlag{
			Name:    "selector",
			Aliases: []string{"l"},
			Usage:   "only the sites whose labels fit this `SELECTOR`, such as ring=1",
			Local:   true,
			// A second one would silently take the place of the first.
			OnlyOnce: true,
		},
		&cli.StringSliceFlag{Name: "site", Usage: "only the site with this `NAME`", Local: true},
	}, more...)
}

func hubQuestionCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name:   "sites",
			Usage:  "list the sites, and when each last reported",
			Action: withHub(hubSites),
			Flags:  siteFlags(&cli.BoolFlag{Name: "stale", Usage: "only those that are stale", Local: true}),
			Commands: []*cli.Command{{
				Name:      "revoke",
				ArgsUsage: "NAME",
				Usage:     "refuse a site's reports from now on, and free its name",
				Action:    withHub(revokeSite),
			}},
		},
		{
			Name:      "status",
			ArgsUsage: "[APP]",
			Usage:     "show the last known state of the applications at each site",
			Action:    withHub(hubStatus),
			Flags: siteFlags(
				&cli.StringFlag{Name: "without-revision", Usage: "only where this `REVISION` is not known to run"},
				&cli.StringFlag{Name: "image", Usage: "only where an image's name has this `TEXT` in it"},
				&cli.BoolFlag{Name: "failing", Usage: "only those that are stale, or not Synced and Healthy"},
			),
		},
		{
			Name:      "syncs",
			ArgsUsage: "[APP]",
			Usage:     "list the sites' syncs, newest first",
			Action:    withHub(hubSyncs),
			Flags:     siteFlags(append(rangeFlags(), limitFlag())...),
		},
		{
			Name:      "drift",
			ArgsUsage: "[APP]",
			Usage:     "list the changes in the sites' clusters that git did not bring, newest first",
			Action:    withHub(hubDrift),
			Flags: siteFlags(append(rangeFlags(), limitFlag(),
				&cli.BoolFlag{Name: "open", Usage: "only those that have not ended"})...),
		},
		{
			Name:      "query",
			ArgsUsage: "SQL",
			Usage:     "run a read-only SQL statement",
			Action:    withHub(hubQuery),
			Flags:     []cli.Flag{timeoutFlag(30 * time.Second)},
		},
	}
}

// selectSites returns the sites that --selector and --site leave, the revoked ones too.
func (c *call) selectSites(ctx context.Context, db *hubstore.DB) ([]hubstore.SiteLabels, error) {
	selector, err := labels.Parse(c.String("selector"))
	if err != nil {
		// The parser's own message quotes a regular expression, and helps nobody.
		const format = "--selector: %q is not a label selector; write it like ring=1 or 'region in (north,east)'"
		return nil, fmt.Errorf(format, c.String("selector"))
	}
	all, err := db.SiteLabels(ctx)
	if err != nil {
		return nil, err
	}

	named, known := c.StringSlice("site"), siteNames(all)
	for _, name := range named {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no site is called %q; %s", name, engine.Hint(name, known))
		}
	}
	return slices.DeleteFunc(all, func(site hubstore.SiteLabels) bool {
		return !selector.Matches(labels.Set(site.Labels)) || len(named) > 0 && !slices.Contains(named, site.Name)
	}), nil
}

func siteNames(sites []hubstore.SiteLabels) []string {
	names := make([]string, len(sites))
	for i, site := range sites {
		names[i] = site.Name
	}
	return names
}

// hubFilter reads the application and the flags that choose sites.
func (c *call) hubFilter(ctx context.Context, db *hubstore.DB) (hubstore.Filter, error) {
	if c.Args().Present() {
		known, err := db.AppNames(ctx)
		if err := cmp.Or(err, c.completeName(known)); err != nil {
			return hubstore.Filter{}, err
		}
	}
	filter := hubstore.Filter{App: c.Args().First()}
	if !c.IsSet("selector") && !c.IsSet("site") {
		return filter, nil
	}
	sites, err := c.selectSites(ctx, db)
	if err == nil && len(sites) == 0 {
		c.note("No site is selected; 'reckon hub sites' shows their labels.")
	}
	filter.Sites = siteNames(sites)
	return filter, err
}

// hubRecordFilter is hubFilter with the flags of a listing of history.
func (c *call) hubRecordFilter(ctx context.Context, db *hubstore.DB) (hubstore.Filter, error) {
	period, err := c.timeRange()
	if err != nil {
		return hubstore.Filter{}, err
	}
	filter, err := c.hubFilter(ctx, db)
	filter.Since, filter.Until, filter.Limit = period.Since, period.Until, c.limit()
	return filter, err
}

func hubSites(ctx context.Context, c *call, db *hubstore.DB) error {
	filter, err := c.hubFilter(ctx, db)
	if err != nil {
		return err
	}
	sites, err := db.Sites(ctx, filter.Sites)
	if err != nil {
		return err
	}
	if len(sites) == 0 && filter.Sites == nil {
		c.note("No site has enrolled yet; begin with 'reckon hub token create'.")
	}
	c.out.Sites(slices.DeleteFunc(sites, func(s model.Site) bool { return c.Bool("stale") && !s.Stale }))
	return nil
}

func revokeSite(ctx context.Context, c *call, db *hubstore.DB) error {
	name := c.Args().First()
	err := db.RevokeSite(ctx, name)
	if errors.Is(err, hubstore.ErrNotFound) {
		return fmt.Errorf("no site is enrolled as %q; 'reckon hub sites' lists them", name)
	}
	if err != nil {
		return err
	}
	c.out.Line("Revoked %s. Its history stays, and a node with a new key may enrol under that name.", name)
	c.note("If the node is in the wrong hands, revoke the token on it too, with 'reckon hub token revoke'.")
	return nil
}

func hubSyncs(ctx context.Context, c *call, db *hubstore.DB) error {
	filter, err := c.hubRecordFilter(ctx, db)
	if err != nil {
		return err
	}
	syncs, err := db.Syncs(ctx, filter)
	if err != nil {
		return err
	}
	c.out.SiteSyncs(syncs)
	c.noteIfCut(len(syncs))
	return c.noteMissingHistory(ctx, db, filter)
}

func hubDrift(ctx context.Context, c *call, db *hubstore.DB) error {
	filter, err := c.hubRecordFilter(ctx, db)
	if err != nil {
		return err
	}
	filter.Open = c.Bool("open")
	drifts, err := db.Drifts(ctx, filter)
	if err != nil {
		return err
	}
	c.out.SiteDrifts(drifts)
	c.noteIfCut(len(drifts))
	return c.noteMissingHistory(ctx, db, filter)
}

// noteMissingHistory keeps a short listing from being taken for a quiet fleet.
func (c *call) noteMissingHistory(ctx context.Context, db *hubstore.DB, filter hubstore.Filter) error {
	sites, err := db.Sites(ctx, filter.Sites)
	incomplete := slices.DeleteFunc(sites, func(s model.Site) bool {
		return !s.Stale && !s.CatchingUp && len(s.Gaps) == 0
	})
	if len(incomplete) > 0 {
		const format = "The hub may lack some history of %s%s: a site is stale, is catching up or has a gap. " +
			"See 'reckon hub sites'."
		c.note(format, incomplete[0].Name, model.AndMore(len(incomplete)-1))
	}
	return err
}

func hubQuery(ctx context.Context, c *call, db *hubstore.DB) error { return c.runQuery(ctx, db.Query) }
