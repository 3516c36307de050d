package monitor

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/reckon-cd/reckon/store"
)

const (
	// statusDelay gathers a burst of changes into one update of the status line.
	statusDelay = 250 * time.Millisecond
	// startExtension is how much longer systemd is asked to wait for a daemon that cannot start yet.
	startExtension = time.Minute
	// pingsPerTimeout is how often the watchdog is pinged within its timeout.
	pingsPerTimeout = 4
)

// NotifySystemd sends systemd a line such as READY=1. Outside systemd it does nothing.
// It has no error, because the daemon must run on whether or not systemd hears it.
func NotifySystemd(state string) { _, _ = daemon.SdNotify(false, state) }

// Waiting tells systemd that a daemon which cannot open its state folder has not hung.
func Waiting(cause error) {
	const format = "EXTEND_TIMEOUT_USEC=%d\n%s\nSTATUS=%s"
	NotifySystemd(fmt.Sprintf(format, startExtension.Microseconds(), daemon.SdNotifyWatchdog, oneLine(cause.Error())))
}

// Supervise keeps systemd's status line current, and pings its watchdog
// for as long as the daemon's main loop is alive, until ctx ends.
func Supervise(ctx context.Context, n Node, changed <-chan struct{}, log *slog.Logger) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}

	// Without a watchdog the timeout is zero, and the channel nil.
	timeout, _ := daemon.SdWatchdogEnabled(false)
	pings := time.Tick(timeout / pingsPerTimeout)
	// statusDue is nil while the status line is current.
	statusDue := time.After(0)
	wasFailing := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			if statusDue == nil {
				statusDue = time.After(statusDelay)
			}
		case <-statusDue:
			tellStatus(ctx, n)
			statusDue = nil
		case <-pings:
			// A database that cannot be written announces no change, so it is polled here.
			failing := n.Failure() != nil
			if failing != wasFailing {
				wasFailing = failing
				statusDue = time.After(0)
			}
			pingIfAlive(ctx, n, timeout/2, log)
		}
	}
}

// tellStatus leaves the line as it is if the database cannot be read. The next change tries again.
func tellStatus(ctx context.Context, n Node) {
	if err := n.Failure(); err != nil {
		NotifySystemd("STATUS=" + oneLine(err.Error()))
		return
	}
	if gauges, err := n.Gauges(ctx); err == nil {
		NotifySystemd("STATUS=" + StatusLine(gauges))
	}
}

func pingIfAlive(ctx context.Context, n Node, timeout time.Duration, log *slog.Logger) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	err := n.Alive(limited)
	switch {
	case err == nil:
		NotifySystemd(daemon.SdNotifyWatchdog)
	case ctx.Err() == nil:
		log.Error("the watchdog is not fed", "error", err)
	}
}

// StatusLine sums up the applications in a line, and names the first that is not Synced and Healthy.
func StatusLine(g store.Gauges) string {
	notGood := slices.DeleteFunc(slices.Clone(g.Apps), store.AppGauges.Good)
	line := fmt.Sprintf("%d of %d applications Synced and Healthy", len(g.Apps)-len(notGood), len(g.Apps))
	if len(notGood) == 0 {
		return line
	}

	first := notGood[0]
	line += fmt.Sprintf("; %s is %s and %s", first.Name, first.Sync, first.Health)
	if first.Error != "" {
		line += fmt.Sprintf(": %.120s", first.Error)
	}
	return oneLine(line)
}

// oneLine replaces control characters, since a line break would start another message to systemd.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
