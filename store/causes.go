package store

import (
	"context"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

const causeColumns = `api_group, kind, namespace, name,
	token, fingerprint, hook, pod, container, reason, message, exit_code, first_seen_at`

func scanCause(c *model.Cause) []any {
	return append(keyColumns(&c.ResourceKey),
		&c.ID, &c.Fingerprint, &c.Hook, &c.Pod, &c.Container, &c.Reason, &c.Message, &c.ExitCode, &c.FirstSeenAt)
}

// recordCauses makes some causes the open ones of an application, as of a run.
func (t *tx) recordCauses(app, run int64, causes []model.Cause) error {
	open, err := collect(t.session, `SELECT token FROM cause_records WHERE app = ? AND until IS NULL`,
		args{app}, single[string])
	if err != nil {
		return err
	}
	for _, c := range causes {
		if i := slices.Index(open, c.ID); i >= 0 {
			open = slices.Delete(open, i, i+1)
			continue
		}
		err := t.exec(`
			INSERT INTO cause_records (app, `+causeColumns+`, since)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
			ON CONFLICT DO UPDATE SET until = NULL, ended_at = NULL`,
			append(keyArgs(app, c.ResourceKey),
				c.ID, c.Fingerprint, c.Hook, c.Pod, c.Container, c.Reason, c.Message, c.ExitCode,
				c.FirstSeenAt, run)...)
		if err != nil {
			return err
		}
	}
	for _, ended := range open {
		err := t.exec(`UPDATE cause_records SET until = ?, ended_at = ? WHERE token = ?`, run, t.now, ended)
		if err != nil {
			return err
		}
	}
	return nil
}

// causesAt returns the causes that held at a sequence number, when the application's resources had some states.
func (s *session) causesAt(app, seq int64, states []storedState) ([]model.Cause, error) {
	if s.schema < causesSchema {
		return []model.Cause{}, nil
	}
	causes, err := collect(s, `
		SELECT `+causeColumns+` FROM (
			SELECT * FROM cause_records WHERE app = ?1 AND until IS NULL
			UNION ALL SELECT * FROM cause_records WHERE app = ?1 AND until > ?2)
		WHERE since <= ?2 ORDER BY id`, args{app, seq}, scanCause)

	// A record that has been opened again also spans the time between its repeats.
	return slices.DeleteFunc(causes, func(c model.Cause) bool {
		return !c.Hook && !slices.ContainsFunc(states, func(state storedState) bool {
			return state.ResourceKey == c.ResourceKey && state.Health != model.Healthy
		})
	}), err
}

// OpenCauses lists the causes that held at an application's last comparison.
func (s *Store) OpenCauses(ctx context.Context, app string) ([]model.Cause, error) {
	return read(ctx, s.Reader, "the causes of "+app, func(s *session) ([]model.Cause, error) {
		return collect(s, `
			SELECT `+causeColumns+` FROM cause_records
			WHERE app = (SELECT id FROM apps WHERE name = ?) AND until IS NULL ORDER BY id`, args{app}, scanCause)
	})
}

// HasCause reports whether the history still has the cause with an id.
func (s *Store) HasCause(ctx context.Context, id string) (bool, error) {
	return read(ctx, s.Reader, "a cause", func(s *session) (found bool, err error) {
		err = s.scan(`SELECT EXISTS (SELECT 1 FROM cause_records WHERE token = ?)`, args{id}, &found)
		return found, err
	})
}
