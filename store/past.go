package store

import (
	"context"
	"errors"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// StatusesAt returns the state that the named application, or each one managed
// then, had at a time. Where the clock has shown that time twice, the later counts.
func (r *Reader) StatusesAt(ctx context.Context, name string, at model.Time) ([]model.Status, error) {
	return read(ctx, r, "past status", func(s *session) ([]model.Status, error) {
		p, err := s.past(at)
		if err != nil {
			return nil, err
		}
		apps, err := s.apps()
		if err != nil {
			return nil, err
		}
		statuses := []model.Status{}
		for _, app := range apps {
			if name != "" && app.name != name {
				continue
			}
			status, managed, err := p.status(app)
			if err != nil {
				return nil, err
			}
			if managed || name != "" {
				statuses = append(statuses, status)
			}
		}
		return statuses, nil
	})
}

// past is a time, together with its epoch and the last sequence number that had been used by then.
type past struct {
	*session
	at model.Time
	// epoch holds the time, or else is the last to end before it.
	epoch epoch
	// inside is set in the first case.
	inside bool
	seq    int64
	// dropped is set if retention may have taken what was recorded then.
	dropped bool
}

func (s *session) past(at model.Time) (*past, error) {
	all, err := s.epochs()
	if err != nil {
		return nil, err
	}
	p := &past{session: s, at: at}
	for _, e := range slices.Backward(all) {
		if e.startedAt <= at && at <= e.endedAt {
			p.inside = true
			p.epoch = e
			break
		}
		if e.endedAt < at && e.endedAt > p.epoch.endedAt {
			p.epoch = e
		}
	}

	if p.seq, err = s.seqAt(p.epoch, at); err != nil {
		return nil, err
	}
	err = s.scan(`SELECT dropped > 0 AND dropped >= ? FROM node`, args{p.seq}, &p.dropped)
	return p, err
}

// status returns an application's status at the time, and whether it was managed then.
func (p *past) status(app storedApp) (status model.Status, managed bool, err error) {
	const dropped = "retention has dropped what was recorded then; see history.keep and history.maxSize"
	status, r, err := p.statusAt(app, p.seq)
	switch {
	case err != nil:
		return status, false, err
	case r.id == 0 && p.dropped:
		return asGap(status, dropped), true, nil
	case r.id == 0:
		return asGap(status, "nothing had been recorded of the application yet"), false, nil
	}

	if err := p.rewindTimes(app, r, &status); err != nil {
		return status, false, err
	}
	if status.LastHealthy != nil && r.id >= p.epoch.first && status.LastHealthy.At == r.observedAt {
		// The run may have gone on after the time.
		status.LastHealthy.At = status.ObservedAt
	}
	if status.SyncedRevision, err = p.syncedRevision(app); err != nil {
		return status, false, err
	}

	switch {
	case r.final && (r.id < p.epoch.first || p.at > r.observedAt):
		return asGap(status, "the application had left the configuration"), false, nil
	case !p.inside:
		return asGap(status, "reckon was not running; it had stopped at "+p.epoch.endedAt.String()), true, nil
	case r.id < p.epoch.first:
		return asGap(status, "reckon had not compared it since starting at "+p.epoch.startedAt.String()), true, nil
	}

	stalledAt, err := p.stalledAt(app, r.id)
	if p.at > stalledAt {
		status = asGap(status, "reckon had not compared it since "+stalledAt.String())
	}
	return status, true, err
}

// stalledAt returns the last comparison of a run that a running daemon has ceased to continue, or else endOfTime.
func (s *session) stalledAt(app storedApp, run int64) (model.Time, error) {
	if s.hasStalled == nil {
		return endOfTime, nil
	}
	var schedule string
	var observedAt model.Time
	err := s.scan(`
		SELECT a.state ->> 'clusterSchedule', h.observed_at FROM heads h JOIN apps a ON a.id = h.app
		WHERE h.app = ? AND h.run = ? AND h.run >= `+firstOfOpenEpoch+` AND a.state ->> 'clusterSchedule' <> ''`,
		args{app.id, run}, &schedule, &observedAt)
	if errors.Is(err, ErrNotFound) {
		return endOfTime, nil
	}
	if err != nil {
		return endOfTime, err
	}
	stalled, err := s.hasStalled(schedule, observedAt, s.aliveAt)
	if !stalled {
		return endOfTime, err
	}
	return observedAt, nil
}

// asGap turns the last status before a gap into the status during the gap.
func asGap(last model.Status, reason string) model.Status {
	last.Outcome = model.Outcome{
		Target:     last.Target,
		Sync:       model.SyncUnknown,
		Health:     model.HealthUnknown,
		Revisions:  []string{},
		Error:      reason,
		Conditions: []model.Condition{{Type: model.Gap, Message: reason}},
		Unobserved: true,
	}
	last.Causes = []model.Cause{}
	for i, r := range last.Resources {
		last.Resources[i] = last.Mask(r)
	}
	return last
}

// rewindTimes sets ObservedAt and ReconciledAt to what they were at the time, if the run went on after it.
// Of folded comparisons only the first and the last are known, so the result may be earlier than the true one.
func (p *past) rewindTimes(app storedApp, r run, status *model.Status) error {
	if r.id < p.epoch.first || r.observedAt <= p.at {
		return nil
	}
	const checksSoFar = `SELECT at FROM checks WHERE id BETWEEN ?1 AND ?2 AND run = ?1`
	err := p.scan(`
		SELECT coalesce(
			(`+checksSoFar+` ORDER BY id DESC LIMIT 1),
			(SELECT observed_at FROM folds WHERE run = ?1 AND observed_at <= ?3),
			?4)`,
		args{r.id, p.seq, p.at, r.startedAt}, &status.ObservedAt)
	if err != nil {
		return err
	}

	reconciledLater := r.latest > 0 && r.outcome.Error == "" && r.reconciledAt > p.at
	if !reconciledLater {
		return nil
	}
	var beforeRun model.Time
	err = p.scan(`
		SELECT coalesce(max(reconciled_at), 0) FROM _runs
		WHERE id = (SELECT max(id) FROM runs WHERE app = ? AND id < ?)`,
		args{app.id, r.id}, &beforeRun)
	if err != nil {
		return err
	}
	return p.scan(`
		SELECT coalesce(
			(`+checksSoFar+` AND kind = 1 ORDER BY id DESC LIMIT 1),
			(SELECT reconciled_at FROM folds WHERE run = ?1 AND reconciled_at <= ?3),
			?4)`,
		args{r.id, p.seq, p.at, beforeRun}, &status.ReconciledAt)
}

// syncedRevision returns the revision of the last full sync that had ended by the time.
func (p *past) syncedRevision(app storedApp) (revision string, err error) {
	// A sync that had ended by then began before the application's next run.
	err = p.scan(`
		SELECT coalesce((
			SELECT v.sha FROM operations o LEFT JOIN revisions v ON v.id = o.revision
			WHERE o.app = ?1
				AND o.after <= min(?2, coalesce((SELECT min(id) FROM runs WHERE app = ?1 AND id > ?3), ?2))
				AND o.whole AND (o.after < ?4 OR o.started_at + o.took <= ?5)
			ORDER BY o.after DESC, o.id DESC LIMIT 1), '')`,
		args{app.id, p.epoch.last, p.seq, p.epoch.first, p.at}, &revision)
	return revision, err
}
