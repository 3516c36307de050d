package store

import (
	"context"

	"github.com/reckon-cd/reckon/store/model"
)

// Gauges is the state that a monitor reads.
type Gauges struct {
	Apps     []AppGauges
	Sets     []model.AppSet
	Canaries []model.Canary
	Targets  []model.Target
	Queued   int
}

// AppGauges is the part of Gauges that is about one application.
type AppGauges struct {
	Name string
	model.Outcome
	ReconciledAt, ObservedAt model.Time
	OpenDrift                int
}

// Gauges reads the state of every application, without its resources.
func (r *Reader) Gauges(ctx context.Context) (Gauges, error) {
	return read(ctx, r, "the state", func(s *session) (g Gauges, err error) {
		if g.Apps, err = s.appGauges(); err != nil {
			return g, err
		}
		if g.Sets, err = s.appSets(); err != nil {
			return g, err
		}
		if g.Canaries, err = s.canaries(); err != nil {
			return g, err
		}
		if g.Targets, err = s.targets(); err != nil {
			return g, err
		}
		err = s.scan(`SELECT count(*) FROM outbox`, nil, &g.Queued)
		return g, err
	})
}

func (s *session) appGauges() ([]AppGauges, error) {
	const query = `
		SELECT ` + runColumns + `, (
			SELECT count(*) FROM drifts d INDEXED BY drifts_open JOIN resources x ON x.id = d.resource
			WHERE d.resolved_at IS NULL AND x.app = a.id)
		FROM apps a JOIN heads h ON h.app = a.id JOIN _runs r ON r.id = h.run
		WHERE a.managed ORDER BY a.name`
	var apps []AppGauges
	var current run
	var openDrift int
	err := s.each(query, nil, append(current.columns(), &openDrift), func() error {
		outcome, err := current.decodeOutcome()
		if err != nil {
			return err
		}
		apps = append(apps, AppGauges{
			Name:         current.app,
			Outcome:      outcome,
			ReconciledAt: current.reconciledAt,
			ObservedAt:   current.observedAt,
			OpenDrift:    openDrift,
		})
		return nil
	})
	return apps, err
}
