package hub

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/logonce"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store"
)

// piecePause leaves the node's disk and the hub time for other work during a backlog.
const piecePause = 200 * time.Millisecond

// retries paces the attempts between two scheduled reports, so that a site that reports daily does not lose a day.
var retries = backoff.Policy{First: 20 * time.Second, Longest: time.Hour}

// Reporter is the part of a daemon that reports to the hub. It reads the database through a connection of its own
// and never writes it, so whatever the hub does, nothing else on the node waits.
type Reporter struct {
	Dir      statedir.Dir
	Settings api.Settings
	Version  string
	Log      *slog.Logger

	// These are nil until they could be made.
	db     *store.Reader
	client *Client
	sender *Sender
}

// Run reports at once, and then on the schedule until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	defer r.close()
	trouble := logonce.New(r.Log, slog.LevelWarn, "the report to the hub has to wait")
	unfinished := 0
	for {
		complete, err := r.report(ctx)
		if ctx.Err() != nil {
			return
		}
		trouble.Report(ctx, errors.Join(err, r.saveLastError(err)))

		now := time.Now()
		pause := r.Settings.Hub.Schedule.AfterRuns(now, 1).Sub(now)
		if complete {
			unfinished = 0
		} else {
			unfinished++
			pause = min(pause, backoff.Jitter(retries.After(unfinished)))
		}
		if backoff.Sleep(ctx, pause) != nil {
			return
		}
	}
}

func (r *Reporter) report(ctx context.Context) (complete bool, err error) {
	if err := r.open(ctx); err != nil {
		return false, err
	}
	defer r.client.HangUp()

	// The files are read each time, so that mending one needs no restart.
	id := Identity{Name: r.Settings.Site.Name}
	if id.Key, err = LoadKey(r.Dir.SiteKey()); err != nil {
		return false, err
	}
	// A site that has enrolled needs no token, so trouble with it is told only if the report fails.
	var tokenErr error
	id.Token, tokenErr = ReadToken(r.Settings.Hub.TokenFile)

	complete, err = r.sender.Send(ctx, id)
	if errors.Is(err, errUntrusted) {
		// The next attempt reads hub.caFile again. Otherwise the client stays, with its TLS session and any pause.
		r.client = nil
	}
	if err != nil {
		return false, errors.Join(tokenErr, err)
	}
	return complete, nil
}

func (r *Reporter) open(ctx context.Context) (err error) {
	if r.db == nil {
		if r.db, err = store.OpenReader(ctx, r.Dir.Database()); err != nil {
			return err
		}
	}
	if r.client == nil {
		if r.client, err = NewClient(r.Settings.Hub); err != nil {
			return err
		}
		history := NodeHistory{Reader: r.db, Settings: r.Settings, Version: r.Version, Now: time.Now}
		r.sender = &Sender{History: history, Hub: r.client, Schedule: r.Settings.Hub.Schedule, Pause: piecePause}
	}
	return nil
}

func (r *Reporter) close() {
	if r.db != nil {
		// Nothing was written through it.
		_ = r.db.Close()
	}
}

// saveLastError keeps the error of the last report in a file, for 'reckon doctor'. It writes only when that changes.
func (r *Reporter) saveLastError(trouble error) error {
	text := ""
	if trouble != nil {
		text = trouble.Error()
	}
	if before, err := LastError(r.Dir); err == nil && before == text {
		return nil
	}
	return durable.WriteFile(r.Dir.HubError(), []byte(text), 0o600)
}

// ErrNoReport means that no daemon has tried to report yet.
var ErrNoReport = errors.New("no report has been sent yet")

// LastError returns why the daemon's last report failed, or "" if it did not.
func LastError(dir statedir.Dir) (string, error) {
	text, err := os.ReadFile(dir.HubError())
	if errors.Is(err, fs.ErrNotExist) {
		return "", ErrNoReport
	}
	return string(text), err
}
