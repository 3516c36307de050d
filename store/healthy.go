package store

import (
	"errors"

	"github.com/reckon-cd/reckon/store/model"
)

// runningRevision is the id of the revision that the cluster had during the run r, or NULL if that is not known.
// If the cluster matched no revision, it is that of the last full sync.
const runningRevision = `CASE
	WHEN r.sync = 0 THEN r.revision
	WHEN r.last_good_sync = 0 THEN r.last_good
	ELSE (SELECT revision FROM operations WHERE app = r.app AND after < r.id AND whole
		ORDER BY after DESC, id DESC LIMIT 1) END`

// lastHealthy returns the last revision that was Healthy by some run, or nil.
func (s *session) lastHealthy(app, run int64) (*model.LastHealthy, error) {
	var last model.LastHealthy
	err := s.scan(`
		SELECT v.sha, (SELECT observed_at FROM _runs WHERE id = r.id)
		FROM runs r CROSS JOIN revisions v ON v.id = `+runningRevision+`
		WHERE r.app = ? AND r.id <= ? AND r.health = 0 AND NOT `+s.column(causesSchema, `r.revoked`, `0`)+`
		ORDER BY r.id DESC LIMIT 1`, args{app, run}, &last.Revision, &last.At)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return &last, err
}

// revokeHealth keeps the runs since an application's last full sync out of lastHealthy.
func (t *tx) revokeHealth(app int64) error {
	return t.exec(`
		UPDATE runs SET revoked = 1
		WHERE app = ?1 AND health = 0 AND id > (
			SELECT after FROM operations WHERE app = ?1 AND whole ORDER BY after DESC, id DESC LIMIT 1)`, app)
}
