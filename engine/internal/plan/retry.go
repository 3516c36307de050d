package plan

import (
	"cmp"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
)

// RetryPause is the pause after a number of failed syncs in a row.
func RetryPause(retry api.Retry, failures int) time.Duration {
	policy := backoff.Policy{
		First:   cmp.Or(retry.First, 5*time.Second),
		Longest: cmp.Or(retry.Longest, 3*time.Minute),
		Factor:  float64(retry.Factor),
	}
	return max(time.Second, policy.After(failures))
}

// Streak counts events that have come in quick succession, such as the heals of one object.
type Streak struct {
	Count int
	Last  time.Time
}

// Damping spaces out an event that keeps coming back.
type Damping struct {
	// free is how many in a row go ahead at once.
	free  int
	pause backoff.Policy
}

// A person makes a few edits, and only a program goes on for ever.
var (
	// Heals keeps reckon from fighting another controller at full speed.
	Heals = Damping{free: 5, pause: backoff.Policy{First: 2 * time.Second, Factor: 3, Longest: 5 * time.Minute}}
	// RepeatedDrift keeps a field that is rewritten all the time from wearing out the disk.
	RepeatedDrift = Damping{free: 2, pause: backoff.Policy{First: 2 * time.Second, Longest: 30 * time.Second}}
)

// streakGap is how long after its pause a streak ends if nothing comes.
const streakGap = 2 * time.Minute

func (d Damping) pauseAfter(s Streak) time.Duration {
	if s.Count < d.free {
		return 0
	}
	return d.pause.After(s.Count - d.free + 1)
}

// Wait is how long the next event must wait.
func (d Damping) Wait(s Streak, now time.Time) time.Duration {
	if s.Count == 0 {
		return 0
	}
	return max(0, d.pauseAfter(s)-now.Sub(s.Last))
}

// Over reports whether a streak has ended.
func (d Damping) Over(s Streak, now time.Time) bool {
	return s.Count == 0 || now.Sub(s.Last) > d.pauseAfter(s)+streakGap
}

// Slowed reports whether a streak is long enough to have pauses, and has not ended.
func (d Damping) Slowed(s Streak, now time.Time) bool { return d.pauseAfter(s) > 0 && !d.Over(s, now) }

// Next counts one more event.
func (d Damping) Next(s Streak, now time.Time) Streak {
	if d.Over(s, now) {
		return Streak{Count: 1, Last: now}
	}
	return Streak{Count: s.Count + 1, Last: now}
}
