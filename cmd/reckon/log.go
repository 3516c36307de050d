package main

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"

	"github.com/coreos/go-systemd/v22/journal"
)

func newLogger(out io.Writer, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if toJournal, _ := journal.StderrIsJournalStream(); toJournal {
		out, options.ReplaceAttr = prioritised{out}, func(groups []string, a slog.Attr) slog.Attr {
			if len(groups) == 0 && a.Key == slog.TimeKey {
				// The journal has its own.
				return slog.Attr{}
			}
			return a
		}
	}
	return slog.New(slog.NewTextHandler(out, options))
}

// prioritised starts each line of the log with the priority that the journal reads.
type prioritised struct{ io.Writer }

var priorities = map[string]journal.Priority{
	"level=DEBUG": journal.PriDebug, "level=INFO": journal.PriInfo, "level=WARN": journal.PriWarning, "level=ERROR": journal.PriErr,
}

func (p prioritised) Write(line []byte) (int, error) {
	level, rest, _ := bytes.Cut(line, []byte(" "))
	_, err := fmt.Fprintf(p.Writer, "<%d>%s", priorities[string(level)], rest)
	return len(line), err
}
