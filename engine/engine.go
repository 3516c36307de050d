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

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/daemon"
	"github.com/reckon-cd/reckon/engine/internal/install"
	"github.com/reckon-cd/reckon/engine/internal/manager"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
)

// The values that pass between the commands and the engine.
type (
	Options      = manager.Options
	Report       = manager.Report
	StateDir     = statedir.Dir
	Installation = install.Node
	Operator     = control.Operator
	Refresh      = control.Refresh
	Sync         = control.Sync
	Suspend      = control.Suspend
	Import       = control.Import
	Canary       = control.Canary
	Wait         = control.Wait
	Remove       = control.Remove
	Accept       = control.Accept
	Cordon       = control.Cordon
	Compact      = control.Compact
)

// DefaultTimeout bounds a sync or a wait.
const DefaultTimeout = manager.DefaultTimeout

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
	return daemon.Run(ctx, options, hangups)
}

// Once compares, syncs what that calls for, and compares again.
func Once(ctx context.Context, options Options, timeout time.Duration) (report Report, err error) {
	err = withManager(ctx, options, func(m *manager.Manager) (err error) {
		report, err = m.Once(ctx, timeout)
		return err
	})
	return report, err
}

func withManager(ctx context.Context, options Options, use func(*manager.Manager) error) error {
	m, err := manager.Open(ctx, options)
	if err != nil {
		return err
	}
	return errors.Join(use(m), m.Close(ctx))
}

// Operate calls use with the running daemon. If there is none, this process
// takes the state folder and does the work itself.
func Operate(ctx context.Context, options Options, use func(Operator) error) error {
	// Whoever holds the folder without answering is starting, stopping, or another command.
	deadline := time.Now().Add(time.Minute)
	socket := StateDir(options.StateDir).Socket()
	for {
		client, err := control.Dial(ctx, socket)
		if err == nil {
			return use(client)
		}
		if errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%s is for the state folder's owner alone; use sudo", socket)
		}

		err = withManager(ctx, options, func(m *manager.Manager) error { return use(m) })
		if !errors.Is(err, statedir.ErrBusy) || time.Now().After(deadline) {
			return err
		}
		progress.Report(ctx, "waiting for another reckon to finish")
		if err := backoff.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}
