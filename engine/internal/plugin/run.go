package plugin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// Invocation is one run of a plugin. It crosses a sidecar's socket as JSON under its field names.
type Invocation struct {
	// Match asks only whether the plugin is for the folder.
	Match   bool
	Folder  string
	Env     []string
	Timeout time.Duration
}

// Runner runs one plugin as a child of this process.
type Runner struct {
	api.Plugin
	// Env is what the plugin gets besides the invocation's variables.
	Env []string
	// Scratch is where the copies of repositories go.
	Scratch string
}

// Run unpacks a copy of the repository and runs the plugin in it. For a match, any output means yes.
func (r Runner) Run(ctx context.Context, invocation Invocation, archive io.Reader) ([]byte, error) {
	dir, err := os.MkdirTemp(r.Scratch, "plugin-")
	if err != nil {
		return nil, err
	}
	w := workspace(dir)
	defer w.remove()

	timedOut := fmt.Errorf("it was stopped after %s; look for a hang, or raise plugins.timeout", invocation.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, invocation.Timeout, timedOut)
	defer cancel()
	if err := w.fill(archive, r.PreserveFileMode); err != nil {
		return nil, fmt.Errorf("copy the repository: %w", err)
	}

	p := r.processIn(w, invocation)
	if invocation.Match {
		output, err := p.run(ctx, stepDiscover, r.Discover.Command)
		if _, failed := errors.AsType[exitError](err); failed {
			// A command such as grep says no by its exit status.
			return nil, nil
		}
		return bytes.TrimSuffix(output, []byte("\n")), err
	}

	if len(r.Init) > 0 {
		if _, err := p.run(ctx, stepInit, r.Init); err != nil {
			return nil, err
		}
	}
	return p.run(ctx, stepGenerate, r.Generate)
}

func (r Runner) processIn(w workspace, invocation Invocation) process {
	sensitive := slices.Clone(r.Env)
	for _, variable := range invocation.Env {
		if strings.HasPrefix(variable, envPrefix) || strings.HasPrefix(variable, parameterPrefix) {
			sensitive = append(sensitive, variable)
		}
	}

	return process{
		dir:       filepath.Join(w.repository(), filepath.Clean("/"+invocation.Folder)),
		env:       slices.Concat([]string{"HOME=" + w.home(), "TMPDIR=" + w.home()}, r.Env, invocation.Env),
		sensitive: sensitive,
	}
}

// workspace is the temporary folder of one run.
type workspace string

// workspacePath matches the path of a workspace, which differs from run to run.
var workspacePath = regexp.MustCompile(`/\S*/plugin-\d+/(repository/?)?`)

func (w workspace) home() string       { return string(w) + "/home" }
func (w workspace) repository() string { return string(w) + "/repository" }

func (w workspace) fill(archive io.Reader, preserveModes bool) error {
	for _, dir := range []string{w.home(), w.repository()} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	return unpack(archive, w.repository(), preserveModes)
}

// remove cleans up as far as it can. The run's result stands even if something is left.
func (w workspace) remove() {
	dir := string(w)
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	killProcessesIn(dir)

	// Some tools make their caches read-only.
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) //nolint:gosec // It is a folder of this run's own.
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}

// killProcessesIn ends the processes that a run has started and that have left its process group.
// They are known by their working folder or, since a daemon changes that, by their HOME.
func killProcessesIn(dir string) {
	homeVariableEnd := []byte("/" + filepath.Base(dir) + "/home\x00")
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}

		// These fail for a process that has ended or is another user's.
		cwd, _ := os.Readlink(filepath.Join("/proc", entry.Name(), "cwd"))
		env, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "environ"))
		if strings.HasPrefix(cwd, dir+"/") || bytes.Contains(env, homeVariableEnd) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}
