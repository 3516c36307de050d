package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	rolloutPoll = time.Second
	// rolloutReadTimeout bounds one look at the fleet. A look that has begun may outlast --timeout by this much.
	rolloutReadTimeout = 30 * time.Second
	// maxPendingShown is how many of the sites that are waited for a table names.
	maxPendingShown = 20
)

func hubWaitCommand() *cli.Command {
	return &cli.Command{
		Name:      "wait",
		ArgsUsage: "APP",
		Usage:     "wait until enough sites run a revision and are Healthy, or exit with 1",
		Action:    withHub(hubWait),
		Flags: siteFlags(
			&cli.StringFlag{
				Name:     "revision",
				Usage:    "the `REVISION`: seven or more digits of a commit, or a chart's version",
				Required: true,
			},
			&cli.StringFlag{Name: "min", Usage: "the `SHARE` or number of the sites that is enough", Value: "100%"},
			timeoutFlag(engine.DefaultTimeout),
		),
	}
}

func hubWait(ctx context.Context, c *call, db *hubstore.DB) error {
	minimum, err := engine.ParseMinimum(c.String("min"))
	if err != nil {
		return fmt.Errorf("--min: %w", err)
	}
	if strings.TrimSpace(c.String("revision")) == "" || c.Args().First() == "" {
		return errors.New("the application or --revision is empty; name both")
	}
	if err := engine.CheckRevision(strings.TrimSpace(c.String("revision"))); err != nil {
		return fmt.Errorf("--revision: %w", err)
	}
	// The first look finds any mistake in the flags. After it, an outage of the database is waited out.
	rollout, err := c.readRollout(ctx, db, minimum)
	if err != nil {
		return err
	}

	timeout := time.After(c.Duration("timeout"))
	for expired := false; !expired && !rollout.Done(); {
		c.stderr.show(fmt.Sprintf("%d of %d sites are ready", rollout.Ready, rollout.Sites))
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timeout:
			expired = true
		case <-time.After(rolloutPoll):
		}
		var latest engine.Rollout
		if latest, err = c.readRollout(ctx, db, minimum); err == nil {
			rollout = latest
		}
	}
	c.stderr.end()
	if err != nil {
		return err
	}
	c.printRollout(rollout)
	return answer(rollout.Done())
}

func (c *call) readRollout(ctx context.Context, db *hubstore.DB, minimum engine.Minimum) (engine.Rollout, error) {
	ctx, cancel := context.WithTimeout(ctx, rolloutReadTimeout)
	defer cancel()
	sites, err := c.selectSites(ctx, db)
	if err != nil {
		return engine.Rollout{}, err
	}
	names := siteNames(slices.DeleteFunc(sites, func(site hubstore.SiteLabels) bool { return site.Revoked }))
	app := c.Args().First()
	statuses, err := db.Statuses(ctx, hubstore.Filter{App: app, Sites: names})
	return engine.JudgeRollout(app, strings.TrimSpace(c.String("revision")), names, statuses, minimum), err
}

func (c *call) printRollout(r engine.Rollout) {
	if !c.out.ForPeople() {
		view.Data(c.out, []engine.Rollout{r})
		return
	}
	verdict := "Timed out"
	if r.Done() {
		verdict = "Done"
	}
	c.out.Line("%s: %s is ready with %s at %d of %s; %d needed.",
		verdict, r.App, model.ShortSHA(r.Revision), r.Ready, view.Count(r.Sites, "site"), r.Needed)
	if r.Sites == 0 {
		c.note("No site is selected; 'reckon hub sites' shows their labels.")
	}
	for i, pending := range r.Waiting {
		if i == maxPendingShown && c.out.Format != view.Wide {
			c.out.Line("There are %d more; -o wide names all.", len(r.Waiting)-i)
			break
		}
		c.out.Line("%s %s", pending.Site, pending.Why)
	}
}
