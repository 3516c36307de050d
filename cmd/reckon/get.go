package main

import (
	"cmp"
	"context"
	"encoding/json"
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
			Name:      "get",
			ArgsUsage: "KIND [NAME]",
			Usage:     "show objects that an Upsync has copied from a cluster, now or at a past moment",
			Action:    reading(get),
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "target", Usage: "only those of this `TARGET`"},
				&cli.StringFlag{Name: "namespace", Aliases: []string{"n"}, Usage: "only those in this `NAMESPACE`"},
				&cli.StringFlag{
					Name:    "selector",
					Aliases: []string{"l"},
					Usage:   "only those whose labels fit this `SELECTOR`",
				},
				&cli.BoolFlag{Name: "all-namespaces", Aliases: []string{"A"}, Hidden: true},
				&cli.BoolFlag{Name: "history", Usage: "list each state that they have had, oldest first"},
				atFlag(),
			},
		},
		{
			Name: "upsyncs", Usage: "list the Upsyncs, which copy objects such as pods into the history",
			Action: reading(upsyncs),
		},
	}
}

func upsyncs(ctx context.Context, c *call, db *store.Reader) error {
	all, err := db.Upsyncs(ctx)
	if err != nil {
		return err
	}
	c.out.Upsyncs(all)
	return nil
}

func get(ctx context.Context, c *call, db *store.Reader) error {
	kind, name, _ := strings.Cut(c.Args().First(), "/")
	selector, err := labels.Parse(c.String("selector"))
	if err != nil {
		return fmt.Errorf("--selector: %q is not a label selector; write it like app=till", c.String("selector"))
	}
	filter := store.MirrorFilter{
		MirrorName: model.MirrorName{Namespace: c.String("namespace"), Name: cmp.Or(c.Args().Get(1), name)},
		Now:        model.TimeOf(c.out.Now),
		History:    c.Bool("history"),
	}
	if filter.At, err = c.moment(ctx, db); err != nil {
		return err
	}
	feeds, err := c.feeds(ctx, db, kind)
	if err != nil {
		return err
	}

	var found []model.Mirror
	for _, feed := range feeds {
		filter.Feed = feed
		mirrors, err := db.Mirrors(ctx, filter)
		if err != nil {
			return err
		}
		found = append(found, selectByLabels(mirrors, selector)...)
	}

	c.out.Mirrors(found, filter.History, cmp.Or(filter.At, filter.Now))
	if len(found) == 0 && len(feeds) > 0 {
		c.note("No such object has been copied; --history shows those that have gone.")
	}
	if c.out.ForPeople() && slices.ContainsFunc(found, func(m model.Mirror) bool { return m.Stale }) {
		c.note("What is stale is as it was last seen; see 'reckon targets' and 'reckon upsyncs'.")
	}
	return answer(len(found) > 0 || filter.Name == "")
}

// feeds lists the feeds that match --target and any of some kinds, which are written as for kubectl.
func (c *call) feeds(ctx context.Context, db *store.Reader, kinds string) ([]model.Feed, error) {
	all, err := db.Feeds(ctx, true)
	if err != nil {
		return nil, err
	}
	target := c.String("target")
	if err := checkTarget(ctx, db, target, all); err != nil {
		return nil, err
	}

	var selected []model.Feed
	var mirroredKinds []string
	for _, feed := range all {
		mirroredKinds = append(mirroredKinds, feed.Kind)
		if (target == "" || feed.Target == target) && hasKind(feed, kinds) {
			selected = append(selected, feed)
		}
	}
	if len(selected) == 0 {
		const format = "No Upsync copies %s; see 'reckon upsyncs'. The kinds that are copied: %s."
		c.note(format, kinds, cmp.Or(strings.Join(sortedSet(mirroredKinds), ", "), "none"))
	}
	return selected, nil
}

// checkTarget refuses a name that neither a current target nor a feed in the history has.
func checkTarget(ctx context.Context, db *store.Reader, name string, feeds []model.Feed) error {
	if name == "" {
		return nil
	}
	targets, err := db.Targets(ctx)
	if err != nil {
		return err
	}

	var known []string
	for _, target := range targets {
		known = append(known, target.Name)
	}
	for _, feed := range feeds {
		known = append(known, feed.Target)
	}
	if !slices.Contains(known, name) {
		return fmt.Errorf("--target: no target is called %q; %s", name, engine.Hint(name, sortedSet(known)))
	}
	return nil
}

func hasKind(feed model.Feed, kinds string) bool {
	key := model.ResourceKey{Group: feed.Group, Kind: feed.Kind}
	return slices.ContainsFunc(strings.Split(kinds, ","), func(kind string) bool {
		return model.Selector{Kind: kind}.SelectsKind(key)
	})
}

func sortedSet(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }

// selectByLabels keeps the mirrors whose labels match. In a history, the entry for an object's deletion has no
// labels, so it is kept if the entry before it is.
func selectByLabels(mirrors []model.Mirror, selector labels.Selector) []model.Mirror {
	if selector.Empty() {
		return mirrors
	}
	matches := true
	return slices.DeleteFunc(mirrors, func(m model.Mirror) bool {
		if !m.Gone {
			var object struct{ Metadata struct{ Labels labels.Set } }
			matches = json.Unmarshal(m.Object, &object) == nil && selector.Matches(object.Metadata.Labels)
		}
		return !matches
	})
}
