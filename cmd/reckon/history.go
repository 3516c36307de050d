package main

import (
	"context"
	"errors"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// eventsUnderHistory is how many events follow the table of the command history.
const eventsUnderHistory = 5

func historyCommand() *cli.Command {
	return &cli.Command{
		Name:      "history",
		ArgsUsage: "[APP]",
		Usage:     "list the states that the applications have been in, newest first",
		Action:    reading(history),
		Flags: append(rangeFlags(), limitFlag(),
			&cli.StringFlag{
				Name:  "level",
				Usage: "only the comparisons of a `LEVEL`: latest for those that asked git, recent for the others",
			},
			&cli.StringFlag{Name: "sync", Usage: "only those with this sync `STATUS`"},
			&cli.StringFlag{Name: "health", Usage: "only those with this `HEALTH`"},
			&cli.BoolFlag{Name: "all", Usage: "list every comparison, not only those that found something new"},
			&cli.BoolFlag{
				Name:    "follow",
				Aliases: []string{"f"},
				Usage:   "list oldest first, and go on as more are recorded",
			},
		),
	}
}

func history(ctx context.Context, c *call, db *store.Reader) error {
	filter, err := c.historyFilter()
	if err != nil {
		return err
	}
	if c.Bool("follow") {
		return follow(ctx, c, db, filter)
	}

	lines, err := db.History(ctx, filter)
	if err != nil {
		return err
	}
	if filter.All || !c.out.ForPeople() {
		c.out.History(lines)
	} else if err := c.showStates(ctx, db, lines, filter.Until); err != nil {
		return err
	}
	c.noteIfCut(len(lines))
	if !c.out.ForPeople() {
		return nil
	}
	return c.showEventsOf(ctx, db, lines, filter)
}

// showStates prints folded lines with how long each held. until is the end of the range that was asked for, or zero.
func (c *call) showStates(ctx context.Context, db *store.Reader, lines []model.Comparison, until model.Time) error {
	ends, err := db.OutcomeEnds(ctx, lines)
	if err != nil {
		return err
	}
	for id, end := range ends {
		if until != 0 && end.At > until {
			ends[id] = model.OutcomeEnd{At: until}
		}
	}
	c.out.FoldedHistory(lines, ends)
	return nil
}

// showEventsOf prints the last events of the time that some lines cover.
// An import, say, tells where a revision came from.
func (c *call) showEventsOf(
	ctx context.Context, db *store.Reader, lines []model.Comparison, filter store.HistoryFilter,
) error {
	if len(lines) == 0 && (filter.Sync != "" || filter.Health != "") {
		// There was no such time.
		return nil
	}
	period := model.Period{Since: filter.Since, Until: filter.Until}
	if len(lines) > 0 && len(lines) == filter.Limit {
		period.Since = lines[len(lines)-1].Since
	}
	notices, err := db.Notices(ctx, period, 0)
	if err != nil {
		return err
	}
	if filter.App != "" {
		var targets []string
		for _, line := range lines {
			targets = append(targets, line.Target)
		}
		notices = slices.DeleteFunc(notices, func(n model.Notice) bool { return !n.Concerns(filter.App, targets) })
	}
	if len(notices) > 0 {
		c.out.Line("")
		c.out.Notices(notices[:min(len(notices), eventsUnderHistory)])
	}
	return nil
}

// historyFilter reads the flags of the command history, and reports all that are wrong at once.
func (c *call) historyFilter() (store.HistoryFilter, error) {
	period, periodErr := c.timeRange()
	level, levelErr := choice(c, "level", model.Levels)
	sync, syncErr := choice(c, "sync", model.SyncStatuses)
	health, healthErr := choice(c, "health", model.Healths)
	filter := store.HistoryFilter{
		App:    c.Args().First(),
		Since:  period.Since,
		Until:  period.Until,
		Level:  level,
		Sync:   sync,
		Health: health,
		Limit:  c.limit(),
		All:    c.Bool("all"),
	}
	return filter, errors.Join(periodErr, levelErr, syncErr, healthErr)
}
