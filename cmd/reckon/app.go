package main

import (
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

func appCommand() *cli.Command {
	return &cli.Command{Name: "app", Usage: "add, list or remove applications", Commands: []*cli.Command{
		appAddCommand(),
		{Name: "list", Usage: "list the applications, and what each deploys", Action: reading(listApps)},
		appRemoveCommand(),
	}}
}

func listApps(ctx context.Context, c *call, db *store.Reader) error {
	all, problems, err := engine.Definitions(c.options)
	if err != nil {
		return err
	}
	statuses, err := db.Statuses(ctx, "")
	if err != nil {
		return err
	}

	c.noteIfStopped(len(statuses))
	listed := withStatuses(all, statuses)
	c.out.Definitions(listed)
	if len(listed) > len(all) && c.out.ForPeople() {
		c.note("An application with no repository here is not in conf.d; a parent or an ApplicationSet defines it.")
	}
	if len(listed) == 0 && c.out.ForPeople() {
		c.note("%s defines no application; add one with 'reckon app add'.", c.options.ConfigDir)
	}
	if problems.Err() != nil {
		c.note("warning: the configuration has errors, so some may be missing; see 'reckon validate'")
	}
	return nil
}

// withStatuses gives each definition its state, and adds the managed applications that have no definition.
func withStatuses(all []model.Definition, statuses []model.Status) []model.Definition {
	for i := range all {
		all[i].Sync, all[i].Health = model.SyncUnknown, model.HealthUnknown
	}
	for _, status := range statuses {
		i := slices.IndexFunc(all, func(d model.Definition) bool { return d.Name == status.Name })
		if i < 0 {
			i = len(all)
			all = append(all, model.Definition{Name: status.Name, Sources: []model.DefinedSource{}})
		}
		all[i].Sync, all[i].Health = status.Sync, status.Health
		for _, condition := range status.Conditions {
			if condition.Type == model.Pinned || condition.Type == model.SyncSuspended {
				all[i].PausedBy = condition.Type
			}
		}
	}
	slices.SortFunc(all, func(a, b model.Definition) int { return strings.Compare(a.Name, b.Name) })
	return all
}
