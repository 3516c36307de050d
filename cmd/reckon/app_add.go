package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
)

// trialRenderTimeout bounds the render with which 'app add' checks what it has written.
const trialRenderTimeout = 20 * time.Second

// newestChartVersion is the range that every version of a chart fits.
const newestChartVersion = "*"

func appAddCommand() *cli.Command {
	return &cli.Command{
		Name:      "add",
		ArgsUsage: "NAME",
		Usage:     "write an Application into conf.d, and check that it renders",
		Action:    action(addApp),
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "repo", Usage: "the repository's `URL` or folder", Required: true},
			&cli.StringFlag{Name: "path", Usage: "the `DIR` in a git repository that holds the manifests", Value: "."},
			&cli.StringFlag{Name: "chart", Usage: "the `NAME` of a chart in a Helm repository or a registry"},
			&cli.StringFlag{Name: "values", Usage: "a `FILE` of Helm values to copy into the Application"},
			&cli.StringFlag{
				Name:        "revision",
				Usage:       "the `REVISION` to follow: a branch, tag, commit, chart version or semver range",
				Value:       "HEAD",
				DefaultText: "the default branch, or a chart's newest version",
			},
			&cli.StringFlag{
				Name:    "namespace",
				Aliases: []string{"n"},
				Usage:   "the `NAMESPACE` for objects that name none; a sync creates it",
				Value:   "default",
			},
			&cli.BoolFlag{Name: "recurse", Usage: "read plain manifests in subfolders too"},
			&cli.BoolFlag{Name: "auto", Usage: "sync, prune and self-heal; without it, only observe"},
		},
	}
}

func addApp(ctx context.Context, c *call) error {
	app, err := c.newApp()
	if err != nil {
		return err
	}
	file, err := engine.AddApp(c.options, app)
	if err != nil {
		return err
	}

	c.out.Line("Wrote %s", file)
	if app.Auto {
		c.out.Line("reckon will sync, prune and self-heal %s.", app.Name)
	} else {
		c.out.Line("reckon will only observe %s: it changes nothing until you run 'reckon sync %[1]s'. "+
			"--auto would automate it.", app.Name)
	}
	if app.Revision == newestChartVersion {
		c.out.Line("It follows the chart's newest version; --revision would hold it at one.")
	}
	c.tryToRender(ctx, app)
	if !c.state().Held() {
		c.note("No daemon is running here; to deploy on this machine, start one with 'reckon daemon'.")
	}
	return nil
}

// newApp reads the flags of 'app add'.
func (c *call) newApp() (engine.NewApp, error) {
	app := engine.NewApp{
		Name:       c.Args().First(),
		Repo:       c.String("repo"),
		Path:       c.String("path"),
		Chart:      c.String("chart"),
		ValuesFile: c.String("values"),
		Revision:   c.String("revision"),
		Namespace:  c.String("namespace"),
		Recurse:    c.Bool("recurse"),
		Auto:       c.Bool("auto"),
	}
	switch {
	case c.Count("values") > 1:
		return app, errors.New("--values takes one file; merge them, or list more under valueFiles in the Application")
	case app.Recurse && (app.Chart != "" || app.ValuesFile != ""):
		return app, errors.New("--recurse is for plain manifests, and not for a chart; leave it out")
	case strings.Contains(app.Path, `\`):
		return app, errors.New(`--path: separate the folders of a repository with / and not with \`)
	case app.Chart == "":
		return app, nil
	case c.IsSet("path"):
		return app, errors.New("give --chart for a chart in a Helm repository, or --path for one in git, but not both")
	}
	app.Path = ""
	if !c.IsSet("revision") {
		app.Revision = newestChartVersion
	}
	return app, nil
}

// tryToRender says what a new application would deploy, or why it cannot. A failure is only a warning, since a script
// may well add an application before its folder is pushed, or on a node that is not yet connected.
func (c *call) tryToRender(ctx context.Context, app engine.NewApp) {
	tooSlow := fmt.Errorf("there was no answer in %s", trialRenderTimeout)
	ctx, cancel := context.WithTimeoutCause(c.showProgress(ctx), trialRenderTimeout, tooSlow)
	defer cancel()
	objects, _, err := engine.Render(ctx, c.options, app.Name)
	c.stderr.end()

	switch {
	case err != nil:
		c.note("warning: %s cannot be deployed yet: %v", app.Name, err)
		c.note("If that is a mistake in this command, run 'reckon app remove %s', and add it again.", app.Name)
	case len(objects) == 0:
		c.note("warning: %s has no objects; check --path, or add --recurse if they are in subfolders", app.Name)
	default:
		count := view.Count(len(objects), "object")
		c.out.Line("It has %s. Those that name no namespace go into %q.", count, app.Namespace)
	}
}
