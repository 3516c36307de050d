package logonce

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestATroubleIsLoggedWhenItBeginsOrChanges(t *testing.T) {
	full, away := errors.New("the disk is full"), errors.New("git is away")
	tests := map[string]struct {
		outcomes []error
		lines    int
	}{
		"the same again":      {[]error{full, full, full}, 1},
		"another":             {[]error{full, away}, 2},
		"the same after calm": {[]error{full, nil, full}, 2},
		"none":                {[]error{nil}, 0},
	}
	for name, tt := range tests {
		var text strings.Builder
		logger := New(slog.New(slog.NewTextHandler(&text, nil)), slog.LevelWarn, "failed")
		for _, err := range tt.outcomes {
			logger.Report(t.Context(), err)
		}
		check.Equal(t, name, strings.Count(text.String(), "\n"), tt.lines)
	}
}

func TestWhatAStopCausesIsNotLogged(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	stop()
	var text strings.Builder
	New(slog.New(slog.NewTextHandler(&text, nil)), slog.LevelWarn, "failed").Report(ctx, ctx.Err())
	check.Equal(t, "log", text.String(), "")
}
