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

// Tell sends systemd a line such as READY=1. Under anything else it does nothing.
func Tell(state string) { _, _ = daemon.SdNotify(false, state) }

// Waiting tells systemd that a daemon which cannot open its state folder is no hang.
func Waiting(cause error) {
	Tell("EXTEND_TIMEOUT_USEC=60000000\n" + daemon.SdNotifyWatchdog + "\nSTATUS=" + oneLine(cause.Error()))
}

// Supervise keeps systemd's status line current, and feeds its watchdog for as
// long as the loop is alive, until ctx ends.
func Supervise(ctx context.Context, n Node, changed <-chan struct{}, log *slog.Logger) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}
	var feed <-chan time.Time
	limit, _ := daemon.SdWatchdogEnabled(false)
	if limit > 0 {
		feed = time.Tick(limit / 4)
	}
	status, failing := time.After(0), false
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			if status == nil {
				// Changes come in bursts.
				status = time.After(250 * time.Millisecond)
			}
		case <-status:
			if err := n.Failure(); err != nil {
				Tell("STATUS=" + oneLine(err.Error()))
			} else if g, err := n.Gauges(ctx); err == nil {
				Tell("STATUS=" + StatusLine(g))
			}
			status = nil
		case <-feed:
			if now := n.Failure() != nil; now != failing {
				failing, status = now, time.After(0)
			}
			limited, cancel := context.WithTimeout(ctx, limit/2)
			if err := n.Alive(limited); err == nil {
				Tell(daemon.SdNotifyWatchdog)
			} else if ctx.Err() == nil {
				log.Error("the watchdog is not fed", "error", err)
			}
			cancel()
		}
	}
}

// StatusLine sums up the applications in a line.
func StatusLine(g store.Gauges) string {
	ailing := slices.DeleteFunc(slices.Clone(g.Apps), func(app store.AppGauges) bool { return app.Good() })
	line := fmt.Sprintf("%d of %d applications Synced and Healthy", len(g.Apps)-len(ailing), len(g.Apps))
	if len(ailing) > 0 {
		first := ailing[0]
		line += strings.TrimSuffix(fmt.Sprintf("; %s is %s and %s: %.120s", first.Name, first.Sync, first.Health, first.Error), ": ")
	}
	return oneLine(line)
}

func oneLine(line string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, line)
}
