package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// These are the steps of a plugin, as errors name them.
const (
	stepDiscover = "discover"
	stepInit     = "init"
	stepGenerate = "generate"
)

const (
	maxOutput = 64 << 20
	maxStderr = 64 << 10
	// maxQuotedStderr is how many bytes from the end of stderr go into an error.
	maxQuotedStderr = 600
	// minSecretLength is the length below which a variable's value is too ordinary to redact.
	minSecretLength = 6
	// killDelay is the time between SIGTERM and SIGKILL.
	killDelay = 2 * time.Second
)

// process is where and with what environment a plugin's commands run.
type process struct {
	dir string
	env []string
	// sensitive is the part of env that may hold credentials.
	sensitive []string
}

// exitError means that a command ran to its end, and failed.
type exitError struct{ error }

// boundedBuffer keeps what is written to it. Past its limit it keeps only the end, and calls onFull if that is set.
type boundedBuffer struct {
	data   []byte
	limit  int
	onFull func()
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	const tail = maxStderr / 2

	b.data = append(b.data, p...)
	if len(b.data) > b.limit {
		b.data = slices.Clone(b.data[len(b.data)-tail:])
		if b.onFull != nil {
			b.onFull()
		}
	}
	return len(p), nil
}

// run runs one step's command, and returns its output.
func (p process) run(ctx context.Context, step string, words api.Command) ([]byte, error) {
	program, err := p.lookPath(words[0])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", step, err)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopForOutput := func() {
		cancel(fmt.Errorf("it was stopped after %d MiB of output; look for a loop", maxOutput>>20))
	}
	stdout := &boundedBuffer{limit: maxOutput, onFull: stopForOutput}
	stderr := &boundedBuffer{limit: maxStderr}

	command := p.command(ctx, program, words[1:])
	command.Stdout = stdout
	command.Stderr = stderr
	if err := command.Start(); err != nil {
		const format = "%s: %s cannot be run: %w; a script in git needs preserveFileMode"
		return nil, fmt.Errorf(format, step, words[0], cmp.Or(context.Cause(ctx), errors.Unwrap(err), err))
	}
	err = command.Wait()
	// This ends any children that are left. It fails if there are none.
	_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)

	childKeptOutput := errors.Is(err, exec.ErrWaitDelay)
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%s: %w", step, context.Cause(ctx))
	case childKeptOutput && step == stepGenerate:
		return nil, errors.New("generate: it left a process running that may have had more to write; " +
			"make it wait for its children")
	case err != nil && !childKeptOutput:
		const format = "%s: %w%s; run its command by hand in the application's folder"
		return nil, exitError{error: fmt.Errorf(format, step, err, p.quoteStderr(stderr.data))}
	default:
		return stdout.data, nil
	}
}

// command prepares a program to run in a process group of its own, which is signalled as a whole.
func (p process) command(ctx context.Context, program string, arguments []string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, arguments...)
	command.Dir = p.dir
	command.Env = p.env
	command.WaitDelay = killDelay
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGTERM) }
	return command
}

// lookPath finds a program on the plugin's own PATH. It skips relative folders, which git could fill.
func (p process) lookPath(name string) (string, error) {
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

// quoteStderr returns ": " and the end of stderr on one line, without any sensitive value, or "" if stderr is empty.
func (p process) quoteStderr(stderr []byte) string {
	var values []string
	for _, variable := range p.sensitive {
		name, value, _ := strings.Cut(variable, "=")
		if name != "PATH" && name != "HOME" && len(value) >= minSecretLength {
			values = append(values, value)
		}
	}

	text := secrets.Redact(string(stderr), values)
	text = strings.Join(strings.Fields(text), " ")
	// The same failure must give the same message each time.
	text = workspacePath.ReplaceAllString(text, "")
	text = strings.ToValidUTF8(text[max(0, len(text)-maxQuotedStderr):], "")
	if text == "" {
		return ""
	}
	return ": " + text
}
