package backoff

import (
	"fmt"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

func TestAPauseGrowsToItsLongest(t *testing.T) {
	doubling := Policy{First: time.Second, Longest: time.Minute}
	for attempts, want := range map[int]time.Duration{1: time.Second, 3: 4 * time.Second, 1 << 30: time.Minute} {
		check.Equal(t, fmt.Sprint("pause after ", attempts), doubling.After(attempts), want)
	}
	check.Equal(t, "with a factor", Policy{First: time.Second, Longest: time.Minute, Factor: 3}.After(3), 9*time.Second)
}

func TestJitterAddsAFifthAtMost(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 1000 {
		seen[Jitter(10)] = true
	}
	check.Equal(t, "pauses", seen, map[time.Duration]bool{10: true, 11: true, 12: true})
}
