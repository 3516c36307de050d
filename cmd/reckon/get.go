package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

func mirrorCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name: "get", ArgsUsage: "KIND [NAME]", Usage: "show mirrored objects, now or at a past moment", Action: reading(get),
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "target", Usage: "only those of this `TARGET`"},
				&cli.StringFlag{Name: "namespace", Aliases: []string{"n"}, Usage: "only those in this `NAMESPACE`"},
				&cli.StringFlag{Name: "selector", Aliases: []string{"l"}, Usage: "only those whose labels fit this `SELECTOR`"},
				&cli.BoolFlag{Name: "all-namespaces", Aliases: []string{"A"}, Hidden: true},
				&cli.BoolFlag{Name: "history", Usage: "list each state that they have had, oldest first"}, atFlag(),
			},
		},
		{Name: "upsyncs", Usage: "show what is being mirrored", Action: reading(func(ctx context.Context, c *call, db *store.Reader) error {
			all, err := db.Upsyncs(ctx)
			if err == nil {
				c.out.Upsyncs(all)
			}
			return err
		})},
	}
}

func get(ctx context.Context, c *call, db *store.Reader) error {
	kind, name, _ := strings.Cut(c.Args().First(), "/")
	selector, err := labels.Parse(c.String("selector"))
	if err != nil {
		return fmt.Errorf("--selector: %q is not a label selector; write it like app=till", c.String("selector"))
	}
	f := store.MirrorFilter{Now: model.TimeOf(c.out.Now), History: c.Bool("history")}
	f.Namespace, f.Name = c.String("namespace"), cmp.Or(c.Args().Get(1), name)
	if f.At, err = c.moment(ctx, db); err != nil {
		return err
	}
	feeds, err := c.feeds(ctx, db, kind)
	if err != nil {
		return err
	}
	var found []model.Mirror
	for _, f.Feed = range feeds {
		mirrors, err := db.Mirrors(ctx, f)
		if err != nil {
			return err
		}
		found = append(found, fitting(mirrors, selector)...)
	}
	if c.out.Mirrors(found, f.History, cmp.Or(f.At, f.Now)); len(found) == 0 && len(feeds) > 0 {
		c.note("No such object is mirrored; --history shows those that have gone.")
	}
	if c.out.ForPeople() && slices.ContainsFunc(found, func(m model.Mirror) bool { return m.Stale }) {
		c.note("What is stale is as it was last seen; see 'reckon targets' and 'reckon upsyncs'.")
	}
	return answer(len(found) > 0 || f.Name == "")
}

// feeds lists those that a kind, as kubectl spells it, and --target mean.
func (c *call) feeds(ctx context.Context, db *store.Reader, kind string) ([]model.Feed, error) {
	all, err := db.Feeds(ctx, true)
	targets, targetsErr := db.Targets(ctx)
	if err := errors.Join(err, targetsErr); err != nil {
		return nil, err
	}
	var kinds, names []string
	for _, t := range targets {
		names = append(names, t.Name)
	}
	for _, f := range all {
		kinds, names = append(kinds, f.Kind), append(names, f.Target)
	}
	distinct := func(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }
	target := c.String("target")
	if target != "" && !slices.Contains(names, target) {
		return nil, fmt.Errorf("--target: no target is called %q; %s", target, engine.Hint(target, distinct(names)))
	}
	all = slices.DeleteFunc(all, func(f model.Feed) bool {
		return target != "" && f.Target != target || !slices.ContainsFunc(strings.Split(kind, ","), func(one string) bool {
			return model.Selector{Kind: one}.SelectsKind(model.ResourceKey{Group: f.Group, Kind: f.Kind})
		})
	})
	if len(all) == 0 {
		c.note("No %s has been mirrored; 'reckon upsyncs' shows what is asked for. Mirrored kinds: %s.", kind, cmp.Or(strings.Join(distinct(kinds), ", "), "none"))
	}
	return all, nil
}

// fitting keeps the mirrors whose labels fit, and in a history the ends of those.
func fitting(mirrors []model.Mirror, selector labels.Selector) []model.Mirror {
	fits := true
	return slices.DeleteFunc(mirrors, func(m model.Mirror) bool {
		var o struct{ Metadata struct{ Labels labels.Set } }
		if !m.Gone && !selector.Empty() {
			fits = json.Unmarshal(m.Object, &o) == nil && selector.Matches(o.Metadata.Labels)
		}
		return !fits
	})
}
