package plugin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

const (
	maxOutput = 64 << 20
	maxStderr = 64 << 10
	// grace is the time between SIGTERM and SIGKILL.
	grace = 2 * time.Second
)

// Order is one run of a plugin, as it crosses a sidecar's socket too.
type Order struct {
	// Match asks only whether the plugin is for the folder.
	Match   bool
	Folder  string
	Env     []string
	Timeout time.Duration
}

// Runner runs one plugin in this process's name.
type Runner struct {
	api.Plugin
	// Env is what the plugin gets besides the order's, and Scratch where its copies go.
	Env     []string
	Scratch string
}

// Run unpacks a copy of the repository and runs the plugin in it. For a match, any output means yes.
func (r Runner) Run(ctx context.Context, order Order, archive io.Reader) (output []byte, err error) {
	dir, err := os.MkdirTemp(r.Scratch, "plugin-")
	if err != nil {
		return nil, err
	}
	defer discard(dir)
	ctx, cancel := context.WithTimeoutCause(ctx, order.Timeout, fmt.Errorf("it was stopped after %s; look for a hang, or raise plugins.timeout", order.Timeout))
	defer cancel()
	if err := errors.Join(os.Mkdir(dir+"/home", 0o700), os.Mkdir(dir+"/repository", 0o700), unpack(archive, dir+"/repository", r.PreserveFileMode)); err != nil {
		return nil, fmt.Errorf("copy the repository: %w", err)
	}
	p := process{dir: filepath.Join(dir, "repository", filepath.Clean("/"+order.Folder)), own: slices.Concat(r.Env, slices.DeleteFunc(slices.Clone(order.Env), func(variable string) bool {
		return !strings.HasPrefix(variable, "ARGOCD_ENV_") && !strings.HasPrefix(variable, "PARAM_")
	}))}
	p.env = slices.Concat([]string{"HOME=" + dir + "/home", "TMPDIR=" + dir + "/home"}, r.Env, order.Env)
	if order.Match {
		output, err = p.run(ctx, "discover", r.Discover.Command)
		if _, ran := errors.AsType[exitError](err); ran {
			return nil, nil
		}
		return bytes.TrimSuffix(output, []byte("\n")), err
	}
	if len(r.Init) > 0 {
		if _, err := p.run(ctx, "init", r.Init); err != nil {
			return nil, err
		}
	}
	return p.run(ctx, "generate", r.Generate)
}

// discard ends whatever a run has started, having left its process group, and removes the folder.
func discard(dir string) {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		cwd, _ := os.Readlink(link)
		// A daemon leaves its folder, but keeps its environment.
		if env, _ := os.ReadFile(filepath.Dir(link) + "/environ"); strings.HasPrefix(cwd, dir+"/") || bytes.Contains(env, []byte("/"+filepath.Base(dir)+"/home\x00")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(link)))
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	// Some tools make their caches read-only.
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) //nolint:gosec // It is a folder of this run's own.
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}

type process struct {
	dir string
	// own is the part of env that may hold the plugin's credentials.
	env, own []string
}

// exitError means that a command ran to its end, and failed.
type exitError struct{ error }

// capped keeps what is written to it up to a limit, and then calls full.
type capped struct {
	data  []byte
	limit int
	full  func()
}

func (c *capped) Write(p []byte) (int, error) {
	if c.data = append(c.data, p...); len(c.data) > c.limit {
		c.data = slices.Clone(c.data[len(c.data)-maxStderr/2:])
		c.full()
	}
	return len(p), nil
}

func (p process) run(ctx context.Context, step string, words api.Command) ([]byte, error) {
	program, err := p.find(words[0])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", step, err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdout := &capped{limit: maxOutput, full: func() { cancel(fmt.Errorf("it was stopped after %d MiB of output; look for a loop", maxOutput>>20)) }}
	stderr := &capped{limit: maxStderr, full: func() {}}
	command := exec.CommandContext(ctx, program, words[1:]...)
	command.Dir, command.Env, command.Stdout, command.Stderr, command.WaitDelay = p.dir, p.env, stdout, stderr, grace
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGTERM) }
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("%s: %s cannot be run: %w; a script in git needs preserveFileMode", step, words[0], cmp.Or(context.Cause(ctx), errors.Unwrap(err), err))
	}
	err = command.Wait()
	_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%s: %w", step, context.Cause(ctx))
	case errors.Is(err, exec.ErrWaitDelay) && step == "generate":
		return nil, errors.New("generate: it left a process running that may have had more to write; make it wait for its children")
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, exitError{fmt.Errorf("%s: %w%s; run its command by hand in the application's folder", step, err, p.lastWords(stderr.data))}
	}
	return stdout.data, nil
}

// find looks a program up on the plugin's own PATH.
func (p process) find(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var folders []string
	for _, variable := range p.env {
		if list, ok := strings.CutPrefix(variable, "PATH="); ok {
			folders = filepath.SplitList(list)
		}
	}
	for _, folder := range folders {
		if program, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(folder) {
			return program, nil
		}
	}
	return "", fmt.Errorf("%s is not on the plugin's PATH; install it, or give its whole path", name)
}

// lastWords is the end of stderr, less any value of the plugin's own environment.
func (p process) lastWords(stderr []byte) string {
	const most, distinctive = 600, 6
	var values []string
	for _, variable := range p.own {
		if name, value, _ := strings.Cut(variable, "="); name != "PATH" && name != "HOME" && len(value) >= distinctive {
			values = append(values, value)
		}
	}
	text := strings.Join(strings.Fields(secrets.Redact(string(stderr), values)), " ")
	// The scratch folder has another name each time, and the message should not.
	text = scratchName.ReplaceAllString(text, "")
	return strings.TrimSuffix(": "+strings.ToValidUTF8(text[max(0, len(text)-most):], ""), ": ")
}

var scratchName = regexp.MustCompile(`/\S*/plugin-\d+/(repository/?)?`)
