package main

import (
	"context"
	"os"
	"slices"

	"golang.org/x/term"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

func timeline(ctx context.Context, c *call, db *store.Reader) error {
	period, err := c.period(ctx, db, 7*day)
	if err != nil {
		return err
	}
	timelines, err := db.Timelines(ctx, c.Args().First(), period)
	if err != nil {
		return err
	}
	width := chartWidth()
	c.out.Timelines(timelines, period, width)
	if !c.out.ForPeople() {
		return nil
	}

	// The timelines lack the events of a target that has no application, so all are read here.
	notices, err := db.Notices(ctx, period, 0)
	if err != nil {
		return err
	}
	var moves []model.Notice
	for _, notice := range notices {
		isMove := notice.Type == model.TargetMoved || notice.Type == model.AppMoved
		if isMove && (!c.Args().Present() || inTimelines(notice, timelines)) {
			moves = append(moves, notice)
		}
	}
	c.out.TargetEvents(moves, width)
	return nil
}

func inTimelines(notice model.Notice, timelines []model.Timeline) bool {
	return slices.ContainsFunc(timelines, func(t model.Timeline) bool { return slices.Contains(t.Events, notice) })
}

// chartWidth is the terminal's width, within limits that keep a chart readable.
func chartWidth() int {
	const minWidth, defaultWidth, maxWidth = 60, 80, 160
	columns, _, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || columns <= 0 {
		return defaultWidth
	}
	return min(max(columns, minWidth), maxWidth)
}
