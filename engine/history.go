package engine

import (
	"errors"
	"io/fs"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/podlogs"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// AddLogs gives some causes the logs that the node has kept of them, as of a time or, with zero, the latest.
// Its error wraps fs.ErrPermission for a user who may read the history but not the logs.
func AddLogs(dir StateDir, causes []model.ExplainedCause, at model.Time) error {
	if len(causes) == 0 {
		return nil
	}
	key, err := secrets.ReadKey(dir.Key())
	if errors.Is(err, fs.ErrNotExist) {
		// The history is a backup from another node.
		return nil
	}
	if err != nil {
		return err
	}

	logs := podlogs.Folder{Dir: dir.Logs(), Key: key}
	for i := range causes {
		text, readErr := logs.Read(causes[i].ID, at)
		causes[i].Log, err = text, errors.Join(err, readErr)
	}
	return err
}

// IsOverdue reports whether an application that was observed at one time should have been again by another.
// clusterSchedule is the one that the history has for it. If that is "", the node's setting is used.
func IsOverdue(configDir, clusterSchedule string, observedAt, now time.Time) (bool, error) {
	polls, err := schedule.Parse(clusterSchedule)
	if clusterSchedule == "" {
		settings, problems := config.LoadSettings(configDir)
		polls, err = settings.Schedules.Cluster, problems.Err()
	}
	if err != nil {
		return false, err
	}
	return polls.IsOverdue(observedAt, now), nil
}

// stallGrace keeps an application with a very short schedule from looking stalled during one slow comparison.
const stallGrace = time.Minute

// HasStalled reports whether a running daemon has ceased to compare an application. It is a store.StallTest.
func HasStalled(clusterSchedule string, observedAt, now model.Time) (bool, error) {
	if clusterSchedule == "" || observedAt == 0 || now.Sub(observedAt).Abs() < stallGrace {
		return false, nil
	}
	polls, err := schedule.Parse(clusterSchedule)
	if err != nil {
		return false, err
	}
	return polls.IsOverdue(observedAt.Std(), now.Std()), nil
}
