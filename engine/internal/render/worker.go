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

const workerGCPercent = 250

// fatalPrefix is how the Go runtime, too, starts its last line.
const fatalPrefix = "fatal error: "

// order goes to a worker. It replies with messages, of which the last has the result.
type order struct {
	Job    Job
	Memory int64
}

type message struct {
	Question question
	Result   *result
}

type result struct {
	Output Output
	Err    string
}

// ServeIfWorker turns the process into a worker, and never returns, if it was
// started as one. A binary that renders calls it first of all.
func ServeIfWorker() {
	if len(os.Args) != 2 || os.Args[1] != WorkerCommand {
		return
	}
	send, receive := gob.NewEncoder(os.Stdout), gob.NewDecoder(os.Stdin)
	os.Stdout = os.Stderr
	http.DefaultTransport = noNetwork{}
	// If memory runs out, the kernel is to end this process and not the daemon.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("900"), 0)
	// Each collection scans the program's own tables, which outweigh a render's heap.
	debug.SetGCPercent(workerGCPercent)
	ask := func(q question) (a answer) {
		if send.Encode(message{Question: q}) != nil || receive.Decode(&a) != nil {
			os.Exit(1)
		}
		return a
	}
	for {
		var o order
		if err := receive.Decode(&o); errors.Is(err, io.EOF) {
			os.Exit(0)
		} else if err != nil {
			os.Exit(1)
		}
		stop := limitMemory(o.Memory)
		done := work(o.Job, newFiles(ask))
		stop()
		if send.Encode(message{Result: &done}) != nil {
			os.Exit(1)
		}
	}
}

type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("a render may not use the network; commit a copy of the file")
}

func work(job Job, files *files) (done result) {
	defer func() {
		if cause := recover(); cause != nil {
			done = result{Err: fmt.Sprintf("the renderer crashed on these files: %v", cause)}
		}
		if done.Err != "" && job.Set == nil {
			done.Err = secrets.Redact(done.Err, files.secretValues(job))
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
	parent, done := os.Getppid(), make(chan struct{})
	go func() {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		for tick := time.Tick(20 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-tick:
			}
			metrics.Read(samples)
			if used := samples[0].Value.Uint64() - samples[1].Value.Uint64(); float64(used) > float64(limit) || os.Getppid() != parent {
				fmt.Fprintf(os.Stderr, "\n%sit needed over %d MiB of memory; look for a loop, or split the application\n", fatalPrefix, limit>>20)
				os.Exit(1)
			}
		}
	}()
	return func() { close(done) }
}
