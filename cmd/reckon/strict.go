package main

import (
	"context"
	"fmt"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// allInOrder is the check of 'status --strict'. It says on stderr what fails it.
func (c *call) allInOrder(ctx context.Context, db *store.Reader, statuses []model.Status) (bool, error) {
	if len(statuses) == 0 {
		c.note("No application has been compared.")
		return false, nil
	}
	schedules, err := db.ClusterSchedules(ctx)
	if err != nil {
		return false, err
	}
	now := c.out.Now
	if at, _ := c.time("at"); at != 0 {
		// The flag has been checked by now.
		now = at.Std()
	}

	inOrder := true
	for _, s := range statuses {
		overdue, err := engine.IsOverdue(c.options.ConfigDir, schedules[s.Name], s.ObservedAt.Std(), now)
		switch {
		case err != nil:
			return false, fmt.Errorf("find the cluster schedule of %s: %w", s.Name, err)
		case !s.Good():
			c.note("%s is %s and %s; see 'reckon explain %[1]s'.", s.Name, s.Sync, s.Health)
		case overdue:
			c.note("%s has not been observed since %s; see 'reckon doctor'.", s.Name, c.out.When(s.ObservedAt))
		}
		inOrder = inOrder && s.Good() && !overdue
	}
	return inOrder, nil
}
