package render

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// worker is the daemon's handle on a worker process.
type worker struct {
	command *exec.Cmd
	send    *gob.Encoder
	receive *gob.Decoder
	// exitReason gets the reason for the process's end once its stderr closes.
	exitReason chan string
}

// ownProgram returns the path of this very binary.
func ownProgram() (string, error) {
	// This name still means the running binary after an upgrade has replaced the file.
	const running = "/proc/self/exe"
	if _, err := os.Lstat(running); err != nil {
		return os.Executable()
	}
	return running, nil
}

func startWorker() (*worker, error) {
	program, err := ownProgram()
	if err != nil {
		return nil, fmt.Errorf("find reckon's own binary: %w", err)
	}
	command := &exec.Cmd{
		Path: program,
		Args: []string{"reckon", WorkerCommand},
		Dir:  "/",
		// With no PATH, a library that tries to run git or helm finds neither.
		Env: []string{"PATH=", "GOGC=" + workerGCPercent},
		// In a process group of its own, the worker leaves a Ctrl-C to the daemon.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}

	stdin, stdinErr := command.StdinPipe()
	stdout, stdoutErr := command.StdoutPipe()
	stderr, stderrErr := command.StderrPipe()
	if err := errors.Join(stdinErr, stdoutErr, stderrErr); err != nil {
		return nil, fmt.Errorf("start a render worker: %w", err)
	}
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("start a render worker: %w", err)
	}

	w := &worker{
		command:    command,
		send:       gob.NewEncoder(stdin),
		receive:    gob.NewDecoder(stdout),
		exitReason: make(chan string, 1),
	}
	go func() { w.exitReason <- readExitReason(stderr) }()
	return w, nil
}

// readExitReason drains a worker's stderr. Only a fatal error is passed on, since the rest may quote secrets.
func readExitReason(stderr io.Reader) string {
	reason := "the worker ended without a result; check that the node has memory to spare"
	lines := bufio.NewScanner(stderr)
	for lines.Scan() {
		if fatal, ok := strings.CutPrefix(lines.Text(), fatalPrefix); ok {
			reason = "the render was stopped: " + fatal
		}
	}

	// The scanner gives up at a very long line, and the worker must not block on the rest.
	_, _ = io.Copy(io.Discard, stderr)
	return reason
}

// exchange sends a request and answers the worker's questions until it has a result. It calls onTimeout if
// the worker takes longer than limit. The time for an answer does not count, as a fetch has its own deadlines.
func (w *worker) exchange(req request, rec *recorder, limit time.Duration, onTimeout func()) (*result, error) {
	if err := w.send.Encode(req); err != nil {
		return nil, err
	}

	remaining := limit
	for {
		began := time.Now()
		timer := time.AfterFunc(remaining, onTimeout)
		var m message
		err := w.receive.Decode(&m)
		timer.Stop()
		remaining -= time.Since(began)
		if err != nil || m.Result != nil {
			return m.Result, err
		}

		if err := w.send.Encode(rec.answer(m.Question)); err != nil {
			return nil, err
		}
	}
}

// hasEnded reports whether the process is known to have ended.
func (w *worker) hasEnded() bool { return len(w.exitReason) > 0 }

// kill fails only if the process has already ended.
func (w *worker) kill() { _ = w.command.Process.Kill() }

// stop ends the process and waits for it. The reason is of use if the process had ended by itself.
func (w *worker) stop() (exitReason string) {
	w.kill()
	exitReason = <-w.exitReason
	_ = w.command.Wait() // It reports the kill.
	return exitReason
}
