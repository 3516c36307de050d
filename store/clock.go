package store

import (
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// Clock reads the wall clock, which may jump, and a monotonic one, which may not.
type Clock func() (wall time.Time, steady time.Duration)

// SystemClock returns the machine's clocks.
func SystemClock() Clock {
	start := time.Now()
	return func() (time.Time, time.Duration) {
		now := time.Now()
		return now, now.Sub(start)
	}
}

// jumpTolerance is how far the two clocks may diverge between two writes before
// that counts as a jump.
const jumpTolerance = 2 * time.Second

// stamp is the moment of one write.
type stamp struct {
	now model.Time
	// epoch counts the jumps so far, and before is the time at which the newest jump began.
	epoch  int
	before model.Time
}

// stamper hands out times that never go back within an epoch.
type stamper struct {
	clock  Clock
	wall   model.Time
	steady time.Duration
	last   stamp
}

func (s *stamper) next() stamp {
	now, steady := s.clock()
	wall := model.TimeOf(now)
	expected := s.wall.Add(steady - s.steady)
	if s.last.now != 0 && wall.Sub(expected).Abs() > jumpTolerance {
		s.last = stamp{now: wall, epoch: s.last.epoch + 1, before: max(expected, s.last.now)}
	} else {
		s.last.now = max(s.last.now, wall)
	}
	s.wall = wall
	s.steady = steady
	return s.last
}
