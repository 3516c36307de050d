package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

func configureCommands() []*cli.Command {
	return []*cli.Command{
		appCommand(),
		repoCommand(),
		pluginCommand(),
		{Name: "validate", Usage: "check the configuration", Action: action(validate)},
		{
			Name:      "render",
			ArgsUsage: "APP",
			Usage:     "print the objects that an application would deploy, with secret values masked",
			Action:    action(render),
			Flags:     []cli.Flag{atFlag()},
		},
	}
}

func validate(_ context.Context, c *call) error {
	defined, problems, err := engine.Validate(c.options)
	if err != nil {
		return err
	}
	if !c.out.ForPeople() {
		view.Data(c.out, problems)
		return answer(problems.Err() == nil)
	}

	for _, problem := range problems {
		c.note("%s: %s", problem.Severity, problem)
	}
	if problems.Err() != nil {
		return errNo
	}
	c.out.Line("%s is valid: %s", c.options.ConfigDir, countDefinitions(defined))
	return nil
}

// countDefinitions says how many applications and sets there are. Only the id of a set has a slash in it.
func countDefinitions(ids []string) string {
	sets := 0
	for _, id := range ids {
		if strings.Contains(id, "/") {
			sets++
		}
	}
	summary := view.Count(len(ids)-sets, "application")
	if sets > 0 {
		summary += ", " + view.Count(sets, "ApplicationSet")
	}
	return summary
}

func render(ctx context.Context, c *call) error {
	if c.out.Format == view.CSV {
		return errors.New("objects do not fit in CSV; use -o yaml or -o json")
	}
	if c.IsSet("at") {
		return c.withHistory(ctx, renderPast)
	}
	objects, conditions, err := engine.Render(c.showProgress(ctx), c.options, c.Args().First())
	if err != nil {
		return err
	}
	for _, condition := range conditions {
		c.note("warning: %s", condition.Message)
	}
	c.out.Documents(objects)
	failed := slices.ContainsFunc(conditions, func(c model.Condition) bool { return c.Type == model.ErrorOccurred })
	return answer(!failed)
}

// renderPast prints what an application's syncs had deployed at the time of --at.
func renderPast(ctx context.Context, c *call, db *store.Reader) error {
	at, err := c.moment(ctx, db)
	if err != nil {
		return err
	}
	name := c.Args().First()
	objects, err := db.DeployedAt(ctx, name, at)
	if errors.Is(err, store.ErrNothingDeployed) {
		const format = "the history has no objects of %s at %s: it had not been synced yet or had been removed, " +
			"or that time is beyond the retention or from an older release; 'reckon status %[1]s --at' has its revision"
		return fmt.Errorf(format, name, c.out.When(at))
	}
	if err != nil {
		return err
	}
	c.out.Documents(objects)
	return nil
}
