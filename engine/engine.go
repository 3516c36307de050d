// Package engine is the facade through which reckon's commands load the
// configuration, run the daemon, and call it.
//
// reckon is a program: this package is not a Go API, and changes without notice.
package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/install"
	"github.com/reckon-cd/reckon/engine/internal/monitor"
	"github.com/reckon-cd/reckon/engine/internal/node"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// The values that commands pass to the engine.
type (
	Options      = node.Options
	StateDir     = statedir.Dir
	Operator     = control.Operator
	Refresh      = control.Refresh
	Sync         = control.Sync
	Suspend      = control.Suspend
	Import       = control.Import
	Canary       = control.Canary
	Installation = install.Node
	Wait         = control.Wait
	Remove       = control.Remove
	Accept       = control.Accept
	Cordon       = control.Cordon
	Compact      = control.Compact
)

// DefaultTimeout bounds a sync or a wait.
const DefaultTimeout = node.DefaultTimeout

// ServeIfWorker never returns if the process was started to render. Call it first of all.
func ServeIfWorker() { render.ServeIfWorker() }

// ShareKubeconfig is run as root, and gives the service's user a copy of the kubeconfig.
func ShareKubeconfig(configDir string) error { return install.ShareKubeconfig(configDir) }

// WithProgress returns a context under which long work reports to show, from any goroutine.
func WithProgress(ctx context.Context, show func(line string)) context.Context {
	return progress.To(ctx, show)
}

// Daemon runs until ctx ends, and reloads on each signal from hangups.
func Daemon(ctx context.Context, options Options, hangups <-chan os.Signal) error {
	for complaint := ""; ; {
		served := false
		err := withNode(ctx, options, func(n *node.Node) error {
			served = true
			return n.Serve(ctx, hangups)
		})
		// Nobody is on site, so it waits for a disk that is full or read-only, and starts again after damage.
		if ctx.Err() != nil && served || !errors.Is(err, node.ErrSuspect) && !store.Unwritable(err) {
			return err
		}
		if err.Error() != complaint {
			options.Log.Error("waiting to open the state folder again", "error", err)
		}
		complaint = err.Error()
		monitor.Waiting(err)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(schedule.Jitter(time.Second)):
		}
	}
}

// Once compares, syncs what that calls for, and compares again. valid reports
// whether the configuration was free of errors.
func Once(ctx context.Context, options Options, timeout time.Duration) (statuses []model.Status, sets []model.AppSet, valid bool, err error) {
	err = withNode(ctx, options, func(n *node.Node) (err error) {
		statuses, sets, valid, err = n.Once(ctx, timeout)
		return err
	})
	return statuses, sets, valid, err
}

func withNode(ctx context.Context, options Options, use func(*node.Node) error) error {
	n, err := node.Open(ctx, options)
	if err != nil {
		return err
	}
	return errors.Join(use(n), n.Close(ctx))
}

// Operate calls use with the running daemon. If there is none, this process
// takes the state folder and does the work itself.
func Operate(ctx context.Context, options Options, use func(Operator) error) error {
	// Whoever holds the folder without answering is starting, stopping, or another command.
	const patience = time.Minute
	socket := StateDir(options.StateDir).Socket()
	for deadline := time.Now().Add(patience); ; {
		client, err := control.Dial(ctx, socket)
		if err == nil {
			return use(client)
		}
		if errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%s is for the state folder's owner alone; use sudo", socket)
		}
		err = withNode(ctx, options, func(n *node.Node) error { return use(n) })
		if !errors.Is(err, statedir.ErrBusy) || time.Now().After(deadline) {
			return err
		}
		progress.Report(ctx, "waiting for another reckon to finish")
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
