package hub

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/reckon-cd/reckon/store/model"
)

// This file writes the table states, and moment.go reads it.

// closeStates ends the last states of the site $1. They were seen to hold until $2, and were the last known until $3.
// A condition on app must follow. A time before a state's start, which a restore can bring, leaves it no time at all.
const closeStates = `
	UPDATE reckon_hub.states
	SET known_until = greatest(began_at, $2), during = tstzrange(began_at, greatest(began_at, $2, $3)),
		closed_at = now()
	WHERE site = $1 AND closed_at IS NULL AND `

// AddStates makes each outcome among some records, which are in the site's order, its application's last state.
func (t Tx) AddStates(ctx context.Context, site Site, records []model.Record) error {
	var batch pgx.Batch
	for _, record := range records {
		change := record.Outcome
		if change == nil {
			continue
		}
		previousUntil := change.PreviousUntil
		if previousUntil == 0 {
			// Retention has deleted the end of the state before.
			previousUntil = min(site.Progress.CaughtUpAt, change.At)
		}
		batch.Queue(closeStates+`app = $4 AND (began_at, id) <> ($3, $5)`,
			site.ID, timestamp(previousUntil), change.At.Std(), change.App, change.ID)

		// A site may send an outcome a second time after a restore. What came after it then comes again too.
		batch.Queue(`
			INSERT INTO reckon_hub.states (site, app, began_at, id, during, category, outcome, images)
			VALUES ($1, $2, $3, $4, tstzrange($3, NULL), $5, $6, $7)
			ON CONFLICT (site, app, began_at, id) DO UPDATE
			SET during = excluded.during, known_until = NULL, closed_at = NULL`,
			site.ID, change.App, change.At.Std(), change.ID, change.Category(), briefOutcome(change.Outcome),
			append([]string{}, change.Images...))
	}
	if batch.Len() == 0 {
		return nil
	}
	return t.tx.SendBatch(ctx, &batch).Close()
}

// briefOutcome leaves out the messages, which the outcome's record has.
func briefOutcome(o model.Outcome) model.Outcome {
	brief := model.Outcome{
		Sync: o.Sync, Health: o.Health, Revision: o.Revision, Revisions: o.Revisions, LastGood: o.LastGood,
	}
	for _, c := range o.Conditions {
		brief.Conditions = append(brief.Conditions, model.Condition{Type: c.Type})
	}
	return brief
}

// CloseStatesOfRemoved ends the last states of the applications that were no longer in a site's status at a time.
// They end when the hub last had all of the site's history, since it is not told when an application leaves.
func (t Tx) CloseStatesOfRemoved(ctx context.Context, site Site, statusAt model.Time) error {
	_, err := t.tx.Exec(ctx,
		closeStates+`began_at < $4 AND app NOT IN (SELECT name FROM reckon_hub.applications WHERE site = $1)`,
		site.ID, timestamp(site.Progress.CaughtUpAt), nil, statusAt.Std())
	return err
}
