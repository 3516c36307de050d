package hub

import (
	"context"
	"errors"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// maxResumes bounds how often one round follows a hub that keeps asking it to begin elsewhere.
const maxResumes = 3

var errTooManyResumes = errors.New("the hub keeps asking to begin again; see whether a copy of this node reports too")

// Poster delivers a sealed report. A Client is one.
type Poster interface {
	Post(ctx context.Context, frame []byte) (Reply, error)
}

// Sender is a site's end of the exchange. All that it remembers can be asked of the hub again.
// It is not safe for concurrent use.
type Sender struct {
	History  History
	Hub      Poster
	Schedule schedule.Schedule
	// Pause lies between the pieces of a backlog.
	Pause time.Duration

	// ticket is empty while the hub has to be asked where to go on.
	ticket string
	cursor model.Cursor
	status sentStatus
	// fork is set from when the sender finds one until the hub has accepted it.
	fork *Fork
}

// Send reports the status, and then the history that the hub lacks. It reports whether the hub now has all.
func (s *Sender) Send(ctx context.Context, id Identity) (complete bool, err error) {
	complete, err = s.send(ctx, id)
	if err != nil {
		// The hub may or may not have stored the last report.
		s.ticket = ""
	}
	return complete, err
}

func (s *Sender) send(ctx context.Context, id Identity) (bool, error) {
	resumes := 0
	// After a silence the status goes by itself, so that it does not wait for history on a slow link.
	statusOnly := false
	for {
		report, status, err := s.compose(ctx, id, statusOnly)
		if err != nil {
			return false, err
		}
		frame, err := seal(report, id.Key)
		if err != nil {
			return false, err
		}
		reply, err := s.Hub.Post(ctx, frame)
		if err != nil {
			return false, err
		}

		s.ticket = reply.Ticket
		if reply.Resume != nil || report.Ticket == "" {
			resumes++
			if resumes > maxResumes || reply.Resume == nil {
				return false, errTooManyResumes
			}
			if err := s.resume(ctx, *reply.Resume); err != nil {
				return false, err
			}
			statusOnly = true
			continue
		}

		s.status, s.fork = status, nil
		if report.Batch != nil {
			s.cursor = report.Batch.Through.Head()
		}
		statusOnly = report.Status.Partial
		if !statusOnly && (!report.Behind || reply.Busy) {
			return !report.Behind, nil
		}
		if err := backoff.Sleep(ctx, s.Pause); err != nil {
			return false, err
		}
	}
}

// compose returns the next report, and the status that the hub has once it accepts that.
func (s *Sender) compose(ctx context.Context, id Identity, statusOnly bool) (Report, sentStatus, error) {
	if s.ticket == "" {
		return Report{Site: id.Name, Enrolment: id.enrolment()}, sentStatus{}, nil
	}
	status, err := s.History.Status(ctx)
	if err != nil {
		return Report{}, sentStatus{}, err
	}
	batch, err := nextBatch(ctx, s.History, s.cursor)
	if err != nil {
		return Report{}, sentStatus{}, err
	}
	lineage, err := s.History.Lineage(ctx)
	if err != nil {
		return Report{}, sentStatus{}, err
	}

	report := Report{
		Site: id.Name, Ticket: s.ticket, Fork: s.fork,
		Head: lineage.Head(), SentAt: model.TimeOf(status.At), Due: nextReports(s.Schedule, status.At),
	}
	var sent sentStatus
	report.Status, sent = s.status.updateTo(status)
	switch {
	case batch.Through.Head() == s.cursor:
		// Nothing has happened.
	case statusOnly || report.Status.Partial:
		report.Behind = true
	default:
		report.Batch, report.Behind = &batch, batch.More
	}
	if s.fork != nil || report.Batch != nil && batch.Loss != nil {
		report.Open, err = listOpen(ctx, s.History)
	}
	return report, sent, err
}

// resume makes the sender go on from what the hub has.
func (s *Sender) resume(ctx context.Context, hub Resume) error {
	lineage, err := s.History.Lineage(ctx)
	if err != nil {
		return err
	}
	status, err := s.History.Status(ctx)
	if err != nil {
		return err
	}

	s.cursor = lineage.Shared(hub.Cursors)
	s.status = allOf(status)
	if s.status.digest() != hub.Digest {
		s.status = sentStatus{}
	}
	s.fork = forkOf(lineage, hub.Head, hub.FormerHead)
	return nil
}

// nextReports returns the seconds from now to each of a schedule's next runs.
func nextReports(reports schedule.Schedule, now time.Time) []int32 {
	due := make([]int32, MaxMissedReports)
	at := now
	for i := range due {
		at = reports.AfterRuns(at, 1)
		due[i] = int32(min(at.Sub(now), longestDue).Round(time.Second).Seconds())
	}
	return due
}
