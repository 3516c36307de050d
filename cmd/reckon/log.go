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
	// If it cannot be told where stderr leads, plain lines are right for any destination.
	if toJournal, _ := journal.StderrIsJournalStream(); toJournal {
		out = journalWriter{Writer: out}
		options.ReplaceAttr = omitTime
	}
	return slog.New(slog.NewTextHandler(out, options))
}

// omitTime leaves the time out of a log line, since the journal adds its own.
func omitTime(groups []string, a slog.Attr) slog.Attr {
	if len(groups) == 0 && a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}

// journalWriter starts each line of the log with the priority that the journal reads.
type journalWriter struct{ io.Writer }

var priorities = map[string]journal.Priority{
	"level=DEBUG": journal.PriDebug,
	"level=INFO":  journal.PriInfo,
	"level=WARN":  journal.PriWarning,
	"level=ERROR": journal.PriErr,
}

func (w journalWriter) Write(line []byte) (int, error) {
	level, rest, _ := bytes.Cut(line, []byte(" "))
	_, err := fmt.Fprintf(w.Writer, "<%d>%s", priorities[string(level)], rest)
	return len(line), err
}
