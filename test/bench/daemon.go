package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// peakInterval is the time between two samples of the peak memory.
	peakInterval = 50 * time.Millisecond
	// settleTime is how long after the first sync the worker has exited, the daemon has made its start-up checkpoint,
	// and it is at rest.
	settleTime = 10 * time.Second
)

// daemon is a running reckon daemon.
type daemon struct {
	*site
	process *exec.Cmd
	// syncs counts the syncs that have succeeded.
	syncs atomic.Int64
	ended chan struct{}

	mu   sync.Mutex
	peak memory
}

// start runs the daemon, and returns once every application has been synced.
func (s *site) start() *daemon {
	d := &daemon{site: s, process: s.command("daemon"), ended: make(chan struct{})}
	log := must(d.process.StderrPipe())
	ok(d.process.Start())

	synced := make(chan struct{})
	go d.followLog(log, synced)
	go d.samplePeak()
	select {
	case <-synced:
	case <-d.ended:
		panic("the daemon ended early")
	}
	return d
}

// followLog prints the daemon's errors, and closes synced once there has been a sync for each application.
func (d *daemon) followLog(log io.Reader, synced chan<- struct{}) {
	defer close(d.ended)
	lines := bufio.NewScanner(log)
	for lines.Scan() {
		line := lines.Text()
		if strings.Contains(line, "level=ERROR") || strings.Contains(line, "phase=Failed") {
			fmt.Fprintln(os.Stderr, line)
		}
		if !strings.Contains(line, "phase=Succeeded") {
			continue
		}
		if syncs := d.syncs.Add(1); syncs == int64(d.apps) {
			close(synced)
		}
	}
	if err := lines.Err(); err != nil {
		fmt.Fprintln(os.Stderr, "read the daemon's log:", err)
	}
}

func (d *daemon) stop() {
	// The daemon may have been killed already, by an interrupt of the benchmark.
	_ = d.process.Process.Signal(os.Interrupt)
	<-d.ended
	_ = d.process.Wait()
	d.git.Close()
}

func (d *daemon) samplePeak() {
	tick := time.Tick(peakInterval)
	for {
		select {
		case <-d.ended:
			return
		case <-tick:
		}
		sample := d.memory()
		d.mu.Lock()
		d.peak = d.peak.max(sample)
		d.mu.Unlock()
	}
}

// peakMemory is the most that the daemon and its workers have been seen to hold together.
func (d *daemon) peakMemory() memory {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.peak
}

// restCost is what a daemon costs while nothing changes.
type restCost struct {
	// These hold one sample a second, in MiB.
	private, rss []float64
	// These are for one minute.
	cpuSeconds, requests, gitBytes, diskKiB float64
	// writes counts the requests of the whole window that were writes.
	writes float64
}

// measureRest watches a daemon that has settled.
func (d *daemon) measureRest(window time.Duration) restCost {
	cpuBefore := d.cpu()
	diskBefore := d.bytesWritten()
	gitBefore := d.git.Bytes.Load()
	requestsBefore := len(must(d.user.Requests()))

	var cost restCost
	began := time.Now()
	for time.Since(began) < window {
		sample := d.memory()
		cost.private = append(cost.private, sample.private)
		cost.rss = append(cost.rss, sample.rss)
		d.sleep(time.Second)
	}

	requests := must(d.user.Requests())[requestsBefore:]
	for _, request := range requests {
		if request.Writes() {
			cost.writes++
		}
	}
	minutes := window.Minutes()
	cost.requests = float64(len(requests)) / minutes
	cost.cpuSeconds = (d.cpu() - cpuBefore) / minutes
	cost.gitBytes = float64(d.git.Bytes.Load()-gitBefore) / minutes
	cost.diskKiB = float64(d.bytesWritten()-diskBefore) / 1024 / minutes
	return cost
}
