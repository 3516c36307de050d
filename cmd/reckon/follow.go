package main

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	followInterval = 250 * time.Millisecond
	// followBacklog is how many earlier lines --follow begins with.
	followBacklog = 10
)

// pause waits before a command reads the database again. It returns false if the command has been interrupted.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(followInterval):
		return true
	}
}

// follow prints the newest lines, and then each comparison whose outcome is new. With --all it prints every one.
func follow(ctx context.Context, c *call, db *store.Reader, f store.HistoryFilter) error {
	if f.Until != 0 {
		return errors.New("--follow has no end; leave out --until")
	}
	if !c.IsSet("limit") && f.Since == 0 {
		f.Limit = followBacklog
	}

	shown := map[string]model.Outcome{}
	for first := true; ; first = false {
		lines, err := db.History(ctx, f)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // An interrupt is how following ends.
		}
		if err != nil {
			return err
		}

		var changed []model.Comparison
		for _, line := range slices.Backward(lines) {
			if first || c.Bool("all") || !reflect.DeepEqual(shown[line.App], line.Outcome) {
				changed = append(changed, line)
			}
			shown[line.App] = line.Outcome
			f.After = line.ID
		}
		c.out.Follow(changed)
		if c.out.Err() != nil || !pause(ctx) {
			return nil //nolint:nilerr // The caller reports the printer's error.
		}
		f.Limit = 0
		f.All = true
	}
}
