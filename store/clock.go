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

// The daemon calls Pulse every PulseInterval. If longestPause goes by with no pulse, the process has been frozen, as by
// a signal, a paused virtual machine or heavy swapping. It has seen nothing meanwhile, just as if it had not run.
const (
	PulseInterval = 20 * time.Second
	longestPause  = 3 * PulseInterval
)

// Pulse tells the store that the process is running. It writes nothing.
func (s *Store) Pulse() {
	w := s.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stamper.next()
	w.stamper.hasPulse = true
}

// stamp is the moment of one write.
type stamp struct {
	now model.Time
	// epoch counts the jumps and the freezes so far.
	epoch int
	// before is the time at which the newest jump began. It is zero if a freeze has come since.
	before model.Time
}

// stamper hands out times that never go back within an epoch.
type stamper struct {
	clock  Clock
	wall   model.Time
	steady time.Duration
	last   stamp
	// hasPulse is set once silence means that the process is frozen.
	hasPulse bool
}

func (s *stamper) next() stamp {
	now, steady := s.clock()
	wall := model.TimeOf(now)
	expected := s.wall.Add(steady - s.steady)
	switch {
	case s.hasPulse && steady-s.steady > longestPause:
		s.last = stamp{now: wall, epoch: s.last.epoch + 1}
	case s.last.now != 0 && wall.Sub(expected).Abs() > jumpTolerance:
		s.last = stamp{now: wall, epoch: s.last.epoch + 1, before: max(expected, s.last.now)}
	default:
		s.last.now = max(s.last.now, wall)
	}
	s.wall = wall
	s.steady = steady
	return s.last
}
