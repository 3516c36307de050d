package store

import (
	"context"
	"errors"

	"github.com/reckon-cd/reckon/store/model"
)

// OutcomeEnds says up to when the outcome of each of some folded lines of history held, by the line's ID.
// An outcome lasts until the next one is found, or until its last comparison if reckon stopped before that.
func (r *Reader) OutcomeEnds(ctx context.Context, lines []model.Comparison) (map[int64]model.OutcomeEnd, error) {
	return read(ctx, r, "history", func(s *session) (map[int64]model.OutcomeEnd, error) {
		all, epochsErr := s.epochs()
		apps, appsErr := s.apps()
		if err := errors.Join(epochsErr, appsErr); err != nil {
			return nil, err
		}

		ends := map[int64]model.OutcomeEnd{}
		for _, app := range apps {
			for _, line := range lines {
				if line.App != app.name {
					continue
				}
				end, err := s.outcomeEnd(app, line, all)
				if err != nil {
					return nil, err
				}
				ends[line.ID] = end
			}
		}
		return ends, nil
	})
}

func (s *session) outcomeEnd(app storedApp, line model.Comparison, all epochs) (model.OutcomeEnd, error) {
	var run, nextRun int64
	var wasRemoved bool
	var nextStartedAt model.Time
	err := s.scan(`
		SELECT r.id, r.final, coalesce(next.id, 0), coalesce(next.started_at, 0)
		FROM _runs r LEFT JOIN runs next ON next.id = (SELECT min(id) FROM runs WHERE app = ?1 AND id > ?2)
		WHERE r.id = (SELECT max(id) FROM runs WHERE app = ?1 AND id <= ?2)`,
		args{app.id, line.ID}, &run, &wasRemoved, &nextRun, &nextStartedAt)

	lastSeen := model.OutcomeEnd{At: line.ObservedAt}
	epoch := all.of(line.ID)
	switch {
	case errors.Is(err, ErrNotFound):
		// Retention has taken the run since the line was read.
		return lastSeen, nil
	case err != nil || wasRemoved:
		return lastSeen, err
	case nextRun != 0 && all.of(nextRun) == epoch:
		return model.OutcomeEnd{At: nextStartedAt}, nil
	case nextRun != 0 || s.aliveAt == 0 || epoch != len(all)-1 || !all[epoch].open:
		return lastSeen, nil
	}

	stalledAt, err := s.stalledAt(app, run)
	if stalledAt != endOfTime {
		return lastSeen, err
	}
	return model.OutcomeEnd{At: s.aliveAt, StillHolds: true}, err
}
