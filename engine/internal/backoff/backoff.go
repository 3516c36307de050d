// Package backoff says how long to wait before another attempt. Everything in
// reckon that retries or polls with a growing pause takes the pause from here.
package backoff

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// Policy is a pause that starts at First and grows by Factor up to Longest. A zero Factor means 2.
type Policy struct {
	First, Longest time.Duration
	Factor         float64
}

// After returns the pause that follows a number of attempts in a row, counted from 1.
func (p Policy) After(attempts int) time.Duration {
	pause := float64(p.First) * math.Pow(cmp.Or(p.Factor, 2), float64(attempts-1))
	return time.Duration(min(pause, float64(p.Longest)))
}

// Jitter lengthens a pause by up to a fifth, so that those who failed together do not try again together.
func Jitter(d time.Duration) time.Duration {
	return d + rand.N(d/5+1) //nolint:gosec // It guards nothing.
}

// Sleep pauses, and returns an error if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
