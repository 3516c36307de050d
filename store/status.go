package store

import (
	"context"
	"errors"

	"github.com/reckon-cd/reckon/store/model"
)

// Statuses returns the state of the named application, or of all, as last
// recorded. It leaves out those that are no longer managed.
func (r *Reader) Statuses(ctx context.Context, name string) ([]model.Status, error) {
	return read(ctx, r, "status", func(s *session) ([]model.Status, error) {
		apps, err := s.apps()
		if err != nil {
			return nil, err
		}
		statuses := []model.Status{}
		for _, app := range apps {
			if !app.managed || name != "" && app.name != name {
				continue
			}
			status, _, err := s.statusAt(app, newest)
			if err != nil {
				return nil, err
			}
			status.SyncedRevision = app.synced
			statuses = append(statuses, status)
		}
		return statuses, nil
	})
}

// statusAt returns an application's state at a sequence number, and the run
// that held then. Before the first comparison it is Unknown, and the run zero.
func (s *session) statusAt(app storedApp, seq int64) (model.Status, run, error) {
	status := model.Status{
		Name: app.name,
		Outcome: model.Outcome{
			Sync:       model.SyncUnknown,
			Health:     model.HealthUnknown,
			Conditions: []model.Condition{},
			Revisions:  []string{},
		},
		Resources: []model.Resource{},
		Images:    []string{},
		Causes:    []model.Cause{},
	}
	var r run
	err := s.scan(`
		SELECT `+runColumns+` FROM _runs r
		WHERE r.id = (SELECT max(id) FROM runs WHERE app = ? AND id <= ?)`,
		args{app.id, seq}, r.columns()...)
	if errors.Is(err, ErrNotFound) {
		return status, r, nil
	}
	if err != nil {
		return status, r, err
	}

	if status.Outcome, err = r.decodeOutcome(); err != nil {
		return status, r, err
	}
	status.ObservedAt = r.observedAt
	status.ReconciledAt = r.reconciledAt

	states, err := s.statesAt(app.id, seq)
	if err != nil {
		return status, r, err
	}
	for _, state := range states {
		status.Resources = append(status.Resources, status.Mask(state.Resource))
	}
	if status.LastHealthy, err = s.lastHealthy(app.id, r.id); err != nil {
		return status, r, err
	}
	if status.Images, err = s.imagesAt(app.id, seq); err != nil || status.Unobserved {
		return status, r, err
	}
	status.Causes, err = s.causesAt(app.id, seq, states)
	return status, r, err
}

// ClusterSchedules returns the schedule on which each application was last being compared, where that is known.
func (r *Reader) ClusterSchedules(ctx context.Context) (map[string]string, error) {
	return read(ctx, r, "the schedules", func(s *session) (map[string]string, error) {
		schedules := map[string]string{}
		var name, schedule string
		err := s.each(`SELECT name, coalesce(state ->> 'clusterSchedule', '') FROM apps`, nil, []any{&name, &schedule},
			func() error {
				schedules[name] = schedule
				return nil
			})
		return schedules, err
	})
}
