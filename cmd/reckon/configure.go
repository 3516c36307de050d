package main

import (
	"context"
	"errors"
	"fmt"
	"os"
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
			Usage:     "print an application's objects or a set's applications, with secret values masked",
			Action:    action(render),
			Flags:     []cli.Flag{atFlag()},
		},
	}
}

func appCommand() *cli.Command {
	return &cli.Command{Name: "app", Usage: "add or remove an application", Commands: []*cli.Command{
		{
			Name:      "add",
			ArgsUsage: "NAME",
			Usage:     "write an Application into conf.d",
			Action:    action(addApp),
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "repo", Usage: "the repository's `URL` or folder", Required: true},
				&cli.StringFlag{Name: "path", Usage: "the `DIR` in it that holds the manifests", Value: "."},
				&cli.StringFlag{Name: "revision", Usage: "a branch, tag, commit or semver range", Value: "HEAD"},
				&cli.StringFlag{
					Name:    "namespace",
					Aliases: []string{"n"},
					Usage:   "where objects that name none go; a sync creates it",
					Value:   "default",
				},
				&cli.BoolFlag{Name: "recurse", Usage: "read plain manifests in subfolders too"},
				&cli.BoolFlag{Name: "auto", Usage: "sync, prune and self-heal; without it, only observe"},
			},
		},
		{
			Name:      "remove",
			ArgsUsage: "NAME",
			Usage:     "remove an application's file; its objects and history stay",
			Action:    onApp(removeApp),
			Flags: []cli.Flag{
				&cli.BoolFlag{Name: "cascade", Usage: "delete its objects too"},
				&cli.BoolFlag{Name: "force", Usage: "with --cascade, delete those marked Delete=confirm too"},
				&cli.StringFlag{
					Name:  "transfer-to",
					Usage: "give its objects to another tool's field `MANAGER`, such as helm or kubectl",
				},
				timeoutFlag(engine.DefaultTimeout),
			},
		},
	}}
}

func repoCommand() *cli.Command {
	return &cli.Command{Name: "repo", Usage: "give reckon access to a repository", Commands: []*cli.Command{{
		Name:      "add",
		ArgsUsage: "URL",
		Usage:     "test the access, then write a repository Secret into conf.d",
		Action:    action(addRepo),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "helm", Usage: "it is a chart repository or a registry, not git"},
			&cli.StringFlag{Name: "token-file", Usage: "a `FILE` with the token or password"},
			&cli.StringFlag{Name: "username", Usage: "the `NAME` that goes with it, if the server needs one"},
			&cli.StringFlag{Name: "ca-file", Usage: "a `FILE` with the CA of the server's certificate"},
			&cli.StringFlag{Name: "ssh-key-file", Usage: "a `FILE` with the private key"},
			&cli.StringFlag{Name: "known-hosts", Usage: "a `FILE` with the server's host key"},
			&cli.StringFlag{Name: "proxy", Usage: "the `URL` of a proxy"},
		},
	}}}
}

func addApp(_ context.Context, c *call) error {
	name := c.Args().First()
	file, err := engine.AddApp(c.options.ConfigDir, engine.NewApp{
		Name:      name,
		Repo:      c.String("repo"),
		Path:      c.String("path"),
		Revision:  c.String("revision"),
		Namespace: c.String("namespace"),
		Recurse:   c.Bool("recurse"),
		Auto:      c.Bool("auto"),
	})
	if err != nil {
		return err
	}

	c.out.Line("Wrote %s", file)
	if c.Bool("auto") {
		c.out.Line("reckon will sync, prune and self-heal %s.", name)
	} else {
		c.out.Line("reckon will only observe %s: it changes nothing until you run 'reckon sync %[1]s'. "+
			"--auto would automate it.", name)
	}
	if !c.state().Held() {
		c.note("No daemon is running; start one with 'reckon daemon'.")
	}
	return nil
}

func removeApp(ctx context.Context, c *call) error {
	request := engine.Remove{
		App:     c.Args().First(),
		Cascade: c.Bool("cascade"),
		Force:   c.Bool("force"),
		Timeout: c.Duration("timeout"),

		TransferTo: c.String("transfer-to"),
	}
	if err := request.Check(); err != nil {
		return err
	}
	defined, problems, err := engine.Validate(c.options)
	if err != nil {
		return err
	}
	file, err := engine.RemoveApp(c.options.ConfigDir, request.App)
	if err != nil {
		return err
	}
	request.Defined = file != ""

	_, err = os.Stat(c.state().Database())
	neverRan := errors.Is(err, os.ErrNotExist)
	switch {
	case request.Defined:
		c.out.Line("Removed %s", file)
	case neverRan || !request.Cascade && problems.Err() != nil:
		// The application may be in a file that does not parse.
		return errors.Join(problems.Err(), engine.NoSuchApp(c.options.ConfigDir, request.App, defined))
	}
	if neverRan {
		return nil
	}
	return finishRemoval(ctx, c, request)
}

// finishRemoval tells the daemon that an application's file has gone, and shows what became of its objects.
func finishRemoval(ctx context.Context, c *call, request engine.Remove) error {
	sync, err := operate(ctx, c, engine.Operator.Remove, request)
	switch {
	case err != nil && request.Cascade && request.Defined:
		return fmt.Errorf("%w; its objects are still there, so run this command again", err)
	case err != nil && request.TransferTo != "" && request.Defined:
		return fmt.Errorf("%w; reckon still owns some of its objects, so run this command again", err)
	case err != nil:
		return err
	case request.TransferTo != "":
		c.out.Line("Its objects now belong to %s, and its history stays.", request.TransferTo)
		return nil
	case sync == nil && request.Cascade:
		return nil
	case sync == nil:
		const format = "Its objects and history stay; 'reckon app remove %s --cascade' would delete the objects."
		c.out.Line(format, request.App)
		return nil
	}
	c.out.Sync(*sync)
	return answer(sync.Phase == model.Succeeded)
}

func addRepo(ctx context.Context, c *call) error {
	file, err := engine.AddRepo(c.showProgress(ctx), c.options, engine.NewRepo{
		URL:            c.Args().First(),
		Helm:           c.Bool("helm"),
		Username:       c.String("username"),
		Proxy:          c.String("proxy"),
		TokenFile:      c.String("token-file"),
		SSHKeyFile:     c.String("ssh-key-file"),
		KnownHostsFile: c.String("known-hosts"),
		CAFile:         c.String("ca-file"),
	})
	if err != nil {
		return err
	}
	c.out.Line("The repository answered. Wrote %s", file)
	return nil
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
