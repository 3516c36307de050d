package plan

import (
	"cmp"
	"math"
	"time"
)

// Backoff paces the attempts after a failed sync. Zero fields take Argo CD's defaults.
type Backoff struct {
	First, Longest time.Duration
	Factor         int
}

// After returns the wait that follows a number of failures in a row.
func (b Backoff) After(failures int) time.Duration {
	first, longest := cmp.Or(b.First, 5*time.Second), cmp.Or(b.Longest, 3*time.Minute)
	wait := float64(first) * math.Pow(float64(cmp.Or(b.Factor, 2)), float64(failures-1))
	return time.Duration(min(wait, float64(longest)))
}

// freeHeals is how often in a row an object is healed at once. A person makes a
// few edits; only another controller goes on for ever.
const freeHeals = 5

// HealPause is how long an object is left alone after a streak of heals.
func HealPause(streak int) time.Duration {
	if streak < freeHeals {
		return 0
	}
	return Backoff{First: 2 * time.Second, Factor: 3, Longest: 5 * time.Minute}.After(streak - freeHeals + 1)
}

// NextStreak counts a heal that comes some time after the last. A streak ends
// once the object has stayed as git has it for a while.
func NextStreak(streak int, sinceLast time.Duration) int {
	if sinceLast > HealPause(streak)+2*time.Minute {
		return 1
	}
	return streak + 1
}
