package hub

import (
	"context"
	"fmt"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// History is what a site reports from.
type History interface {
	Status(ctx context.Context) (Status, error)
	Lineage(ctx context.Context) (model.Lineage, error)
	Feed(ctx context.Context, after model.Cursor, take func(*model.Record) (full bool)) (model.Batch, error)
	OpenRecords(ctx context.Context) ([]model.RecordKey, error)
}

// overdueGrace keeps a node with a very short schedule from looking stuck during one slow comparison.
const overdueGrace = 5 * time.Minute

// NodeHistory is the History in a node's database. That holds no secret value and no log, so no report can.
type NodeHistory struct {
	*store.Reader
	Settings api.Settings
	Version  string
	Now      func() time.Time
}

// Status returns the state of the node's applications.
func (h NodeHistory) Status(ctx context.Context) (Status, error) {
	// The time is read first, so that an application which the status lacks has no older record that is still to come.
	now := h.Now()
	statuses, err := h.Statuses(ctx, "")
	if err != nil {
		return Status{}, err
	}
	schedules, err := h.ClusterSchedules(ctx)
	if err != nil {
		return Status{}, err
	}

	status := Status{At: now, Profile: model.SiteProfile{Labels: h.Settings.Site.Labels, Version: h.Version}}
	for _, s := range statuses {
		polls := h.Settings.Schedules.Cluster
		if own := schedules[s.Name]; own != "" {
			if polls, err = schedule.Parse(own); err != nil {
				return Status{}, fmt.Errorf("the cluster schedule of %s: %w", s.Name, err)
			}
		}
		observedAt := s.ObservedAt.Std()
		status.Apps = append(status.Apps, model.AppSummary{
			Name: s.Name, Outcome: s.Outcome, SyncedRevision: s.SyncedRevision,
			ReconciledAt: s.ReconciledAt, ObservedAt: s.ObservedAt,
			LastHealthy: s.LastHealthy, Images: s.Images, Causes: s.Causes,
			Overdue: s.ObservedAt != 0 && polls.IsOverdue(observedAt, now) && now.Sub(observedAt).Abs() > overdueGrace,
		})
	}
	return status, nil
}

// nextBatch reads as much of the history after a cursor as one report holds.
func nextBatch(ctx context.Context, history History, after model.Cursor) (model.Batch, error) {
	weight := 0
	return history.Feed(ctx, after, func(record *model.Record) bool {
		weight += shortenRecord(record)
		return weight >= pieceWeight
	})
}

// listOpen returns the records that have not ended, or nil if there are too many for a report.
func listOpen(ctx context.Context, history History) ([]model.RecordKey, error) {
	open, err := history.OpenRecords(ctx)
	if err != nil || len(open) > maxListed {
		return nil, err
	}
	return append([]model.RecordKey{}, open...), nil
}
