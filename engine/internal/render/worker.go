package render

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// WorkerCommand is the one argument with which reckon runs itself as a worker.
const WorkerCommand = "render-worker"

const (
	// workerGCPercent is high because each collection scans the program's own tables, which outweigh a render's heap.
	// It is set in the environment, so that it already holds while the packages are initialised.
	workerGCPercent = "250"
	// workerOOMScore makes the kernel end a worker, and not the daemon, if memory runs out.
	workerOOMScore = "900"
	// memoryCheckInterval is how often a worker compares its memory with the limit.
	memoryCheckInterval = 20 * time.Millisecond
	// fatalPrefix starts the line with which a worker gives up. The Go runtime uses the same words.
	fatalPrefix = "fatal error: "
)

// request goes to a worker. It replies with messages, of which the last has the result.
type request struct {
	Job    Job
	Memory int64
}

// message is a question, unless it has a result.
type message struct {
	Question question
	Result   *result
}

type result struct {
	Output Output
	Err    string
}

// jobError is a failure of the job itself, as opposed to its worker.
type jobError string

func (e jobError) Error() string { return string(e) }

func (r result) unpack() (Output, error) {
	if r.Err != "" {
		return Output{}, jobError(r.Err)
	}
	return r.Output, nil
}

// ServeIfWorker turns the process into a worker, and never returns, if it was
// started as one. A binary that renders calls it first of all.
func ServeIfWorker() {
	if len(os.Args) != 2 || os.Args[1] != WorkerCommand {
		return
	}
	send := gob.NewEncoder(os.Stdout)
	receive := gob.NewDecoder(os.Stdin)

	// A library that prints must not corrupt the stream to the daemon.
	os.Stdout = os.Stderr
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte(workerOOMScore), 0) // Not every system has the file.

	if err := serve(send, receive); err != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// serve runs jobs until the daemon closes the stream.
func serve(send *gob.Encoder, receive *gob.Decoder) error {
	ask := func(q question) answer {
		// Without its daemon, a worker has nothing left to do.
		if err := send.Encode(message{Question: q}); err != nil {
			os.Exit(1)
		}
		var a answer
		if err := receive.Decode(&a); err != nil {
			os.Exit(1)
		}
		return a
	}

	for {
		var req request
		err := receive.Decode(&req)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}

		files := newFiles(ask)
		http.DefaultTransport = daemonTransport{session: files.session}
		stopWatching := limitMemory(req.Memory)
		done := work(req.Job, files)
		stopWatching()
		if err := send.Encode(message{Result: &done}); err != nil {
			return err
		}
	}
}

// work runs one job. It turns a panic into an error, and keeps secrets out of every error.
func work(job Job, files *files) (done result) {
	defer func() {
		if cause := recover(); cause != nil {
			done = result{Err: fmt.Sprintf("the renderer crashed on these files: %v", cause)}
		}
		if done.Err != "" && job.Set == nil {
			done.Err = secrets.RedactParts(done.Err, files.secretValues(job))
		}
	}()

	output, err := build(job, files)
	if err != nil {
		return result{Err: err.Error()}
	}
	return result{Output: output}
}

// limitMemory ends the process if it outgrows limit, or outlives its parent.
func limitMemory(limit int64) (stop func()) {
	// The collector works harder near the limit, so garbage alone never reaches it.
	debug.SetMemoryLimit(limit * 3 / 4)
	debug.SetMaxStack(int(limit / 4))

	parent := os.Getppid()
	stopped := make(chan struct{})
	go func() {
		ticks := time.Tick(memoryCheckInterval)
		for {
			select {
			case <-stopped:
				return
			case <-ticks:
			}

			if float64(memoryInUse()) > float64(limit) || os.Getppid() != parent {
				const format = "\n%sit needed over %d MiB of memory; look for a loop, or split the application\n"
				fmt.Fprintf(os.Stderr, format, fatalPrefix, limit>>20)
				os.Exit(1)
			}
		}
	}()
	return func() { close(stopped) }
}

// memoryInUse returns the bytes that the runtime has mapped and not given back.
func memoryInUse() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}
