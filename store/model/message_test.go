package model

import (
	"strings"
	"testing"
)

func TestClip(t *testing.T) {
	head, tail := strings.Repeat("h", 1200), strings.Repeat("t", 300)
	tests := map[string]struct{ message, want string }{
		"a short message stays":              {"denied", "denied"},
		"a message at the limit stays":       {head + tail, head + tail},
		"a long message loses its middle":    {head + "middle" + tail, head + " [...] " + tail},
		"a character that is cut is dropped": {head[1:] + "é" + tail, head[1:] + " [...] " + tail},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			if got := Clip(tt.message); got != tt.want {
				t.Errorf("Clip() = %q, want %q", got, tt.want)
			}
		})
	}
}

func TestAndMore(t *testing.T) {
	for n, want := range map[int]string{-1: "", 0: "", 2: " (and 2 more)"} {
		if got := AndMore(n); got != want {
			t.Errorf("AndMore(%d) = %q, want %q", n, got, want)
		}
	}
}
