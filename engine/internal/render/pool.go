package render

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Limits bound one render, and how long a worker waits for the next.
type Limits struct {
	Time, Idle time.Duration
	Memory     int64
}

// DefaultLimits are far above what real applications need.
var DefaultLimits = Limits{Time: 90 * time.Second, Idle: 5 * time.Second, Memory: 512 << 20}

const (
	// One worker serves a burst. A render that takes longer than patience lets
	// the next one have a worker of its own, up to maxWorkers.
	patience   = 2 * time.Second
	maxWorkers = 3
)

type pool struct {
	limits     Limits
	turn, room chan struct{}

	mu   sync.Mutex
	idle *worker
}

func newPool(limits Limits) *pool {
	return &pool{limits: limits, turn: make(chan struct{}, 1), room: make(chan struct{}, maxWorkers)}
}

func acquire(ctx context.Context, slots chan struct{}) (release func(), err error) {
	select {
	case slots <- struct{}{}:
		return sync.OnceFunc(func() { <-slots }), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (p *pool) run(ctx context.Context, job Job, files *recorder) (Output, error) {
	endTurn, err := acquire(ctx, p.turn)
	if err != nil {
		return Output{}, err
	}
	defer endTurn()
	leave, err := acquire(ctx, p.room)
	if err != nil {
		return Output{}, err
	}
	defer leave()
	defer time.AfterFunc(patience, endTurn).Stop()

	w := p.take(nil)
	if w == nil {
		if w, err = startWorker(); err != nil {
			return Output{}, err
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	spare := context.AfterFunc(ctx, w.kill)
	done, err := w.converse(order{Job: job, Memory: p.limits.Memory}, files, p.limits.Time, func() {
		cancel(fmt.Errorf("the render was stopped at the time limit of %s; look for a loop, or split the application", p.limits.Time))
	})
	if killed := !spare(); killed || err != nil {
		lastWords := w.stop()
		if killed {
			return Output{}, context.Cause(ctx)
		}
		return Output{}, errors.New(lastWords)
	}
	p.park(w)
	if done.Err != "" {
		return Output{}, errors.New(done.Err)
	}
	return done.Output, nil
}

// take removes the idle worker, if it is the given one or that is nil.
func (p *pool) take(only *worker) *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.idle
	if w == nil || only != nil && only != w {
		return nil
	}
	p.idle = nil
	w.retire.Stop()
	return w
}

func (p *pool) park(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle != nil {
		w.stop()
		return
	}
	p.idle = w
	w.retire = time.AfterFunc(p.limits.Idle, func() {
		if p.take(w) != nil {
			w.stop()
		}
	})
}

func (p *pool) close() {
	if w := p.take(nil); w != nil {
		w.stop()
	}
}

// worker is the parent's handle on a worker process.
type worker struct {
	command *exec.Cmd
	send    *gob.Encoder
	receive *gob.Decoder
	// lastWords gets the reason for the process's end once its stderr closes.
	lastWords chan string
	retire    *time.Timer
}

// ownProgram says how to run this very binary again.
func ownProgram() (program string, arguments []string, err error) {
	// This name still means the running binary after an upgrade has replaced the file.
	const running = "/proc/self/exe"
	seen, err := os.Readlink(running)
	if err != nil {
		program, err = os.Executable()
		return program, []string{"reckon"}, err
	}
	// A user-mode emulator fakes that link but not a thread's, and must run the worker too.
	if emulator, err := os.Readlink("/proc/thread-self/exe"); err == nil && emulator != seen {
		return emulator, []string{emulator, seen}, nil
	}
	return running, []string{"reckon"}, nil
}

func startWorker() (*worker, error) {
	program, arguments, err := ownProgram()
	if err != nil {
		return nil, fmt.Errorf("find reckon's own binary: %w", err)
	}
	command := &exec.Cmd{
		Path: program, Args: append(arguments, WorkerCommand), Dir: "/",
		// With no PATH, a library that tries to run git or helm finds neither.
		Env: []string{"PATH="},
		// A Ctrl-C is the parent's to handle.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	noise, errErr := command.StderrPipe()
	if err := errors.Join(inErr, outErr, errErr); err != nil {
		return nil, fmt.Errorf("start a render worker: %w", err)
	}
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("start a render worker: %w", err)
	}
	w := &worker{command: command, send: gob.NewEncoder(in), receive: gob.NewDecoder(out), lastWords: make(chan string, 1)}
	go func() { w.lastWords <- findFatal(noise) }()
	return w, nil
}

// findFatal drains a worker's stderr, of which only a fatal error is safe and
// useful to pass on.
func findFatal(stderr io.Reader) string {
	reason := "the worker ended without a result; check that the node has memory to spare"
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if fatal, ok := strings.CutPrefix(lines.Text(), fatalPrefix); ok {
			reason = "the render was stopped: " + fatal
		}
	}
	_, _ = io.Copy(io.Discard, stderr)
	return reason
}

// converse calls expire if the worker takes longer than limit. A fetch on its
// behalf does not count: it has deadlines of its own.
func (w *worker) converse(o order, files *recorder, limit time.Duration, expire func()) (*result, error) {
	if err := w.send.Encode(o); err != nil {
		return nil, err
	}
	for {
		var m message
		began, timer := time.Now(), time.AfterFunc(limit, expire)
		err := w.receive.Decode(&m)
		timer.Stop()
		if limit -= time.Since(began); err != nil || m.Result != nil {
			return m.Result, err
		}
		if err := w.send.Encode(files.answer(m.Question)); err != nil {
			return nil, err
		}
	}
}

func (w *worker) kill() { _ = w.command.Process.Kill() }

func (w *worker) stop() (lastWords string) {
	w.kill()
	lastWords = <-w.lastWords
	_ = w.command.Wait()
	return lastWords
}
