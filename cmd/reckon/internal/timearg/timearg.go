// Package timearg reads a time as people write it, in a flag or in a page's address.
package timearg

import (
	"fmt"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store/model"
)

// layouts are the forms of a time that are accepted. One without a zone is local.
var layouts = []string{
	time.RFC3339,
	"2006-01-02T15:04Z07:00",
	"2006-01-02T15:04:05Z0700",
	"2006-01-02T15:04:05",
	"2006-01-02T15:04",
	time.DateOnly,
}

// Parse reads RFC 3339, a local date with an optional time, or an age.
func Parse(text string, now time.Time) (model.Time, error) {
	trimmed := strings.TrimSpace(text)
	if strings.EqualFold(trimmed, "now") {
		return model.TimeOf(now), nil
	}
	if age, err := engine.ParseDuration(strings.TrimSuffix(trimmed, " ago")); err == nil {
		return model.TimeOf(now.Add(-age)), nil
	}

	normalized := strings.Replace(strings.ToUpper(trimmed), " ", "T", 1)
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, normalized, now.Location()); err == nil {
			return model.TimeOf(t), nil
		}
	}
	return 0, fmt.Errorf(`%q is not a time; write RFC 3339 (2026-03-14T03:10:00Z), `+
		`a local date with optional time (2026-03-14 or "2026-03-14 03:10"), or an age (90m, 3d)`, text)
}
