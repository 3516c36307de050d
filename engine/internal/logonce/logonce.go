// Package logonce keeps a trouble that repeats, such as a full disk met at every
// poll, from filling the log.
package logonce

import (
	"context"
	"log/slog"
)

// Logger logs the errors of one recurring task. It is not safe for concurrent use.
type Logger struct {
	log     *slog.Logger
	level   slog.Level
	message string
	last    string
}

// New returns a Logger that writes message at a level.
func New(log *slog.Logger, level slog.Level, message string) *Logger {
	return &Logger{log: log, level: level, message: message}
}

// Report takes the outcome of each attempt, nil included. It logs an error unless
// the attempt before met the same one, or ctx has ended and so caused it.
func (l *Logger) Report(ctx context.Context, err error) {
	if err == nil {
		l.last = ""
		return
	}
	if ctx.Err() != nil || err.Error() == l.last {
		return
	}
	l.last = err.Error()
	l.log.Log(ctx, l.level, l.message, "error", err)
}
