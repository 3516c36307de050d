package model

import "time"

// Uptime tells apart the time in which an application was down and the time in which nobody could see it.
type Uptime struct {
	// Up and Down make up the time in which its health was known. To be suspended on purpose is not to be down.
	Up, Down time.Duration
	// NotRunning is the time in which reckon was not running, and Unreadable that in which it could not tell
	// the health.
	NotRunning, Unreadable time.Duration
	// NoSource is the part of Up and Down in which the source could not be loaded.
	NoSource time.Duration
	// LongestDown is the longest that it was seen to be down without a break.
	LongestDown Period
}

// Uptime sums up the timeline as far as a moment.
func (t Timeline) Uptime(until Time) (u Uptime) {
	var down Period
	for _, span := range t.Spans {
		part := span.Within(Period{Since: t.Since, Until: until})
		length := part.Length()
		switch {
		case span.Gap:
			u.NotRunning += length
			continue
		case span.Health == HealthUnknown:
			u.Unreadable += length
			continue
		case span.Health == Healthy || span.Health == Suspended:
			u.Up += length
		default:
			u.Down += length
			if down.Until != part.Since {
				down.Since = part.Since
			}
			down.Until = part.Until
			if down.Length() > u.LongestDown.Length() {
				u.LongestDown = down
			}
		}
		if span.Sync == SyncUnknown {
			u.NoSource += length
		}
	}
	return u
}

// Plus adds the times of another application.
func (u Uptime) Plus(other Uptime) Uptime {
	u.Up += other.Up
	u.Down += other.Down
	u.NotRunning += other.NotRunning
	u.Unreadable += other.Unreadable
	u.NoSource += other.NoSource
	if other.LongestDown.Length() > u.LongestDown.Length() {
		u.LongestDown = other.LongestDown
	}
	return u
}

// Availability is the share of the time in which its health was known that it was up. It is NaN if that was never.
func (u Uptime) Availability() float64 { return float64(u.Up) / float64(u.Up+u.Down) }

// Connectivity is the share of all the time in which reckon ran, could tell the health and could load the source.
// It is NaN if there was no time at all.
func (u Uptime) Connectivity() float64 {
	return float64(u.Up+u.Down-u.NoSource) / float64(u.Up+u.Down+u.NotRunning+u.Unreadable)
}
