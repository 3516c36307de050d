// Command bench measures the built binary against a real control plane on loopback.
//
// Memory and CPU are summed over the daemon and its workers. Memory is given in two ways. Private memory is RssAnon,
// which the kernel cannot take back. RSS adds the pages of the program itself, and counts shared pages twice.
// Requests are counted in the API server's audit log.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

// waitLimit bounds a wait for a condition.
const waitLimit = 10 * time.Minute

// bench is one run of the program.
type bench struct {
	ctx    context.Context //nolint:containedctx // It lasts as long as the program.
	binary string
	dir    string

	// These are set by flags.
	rest    time.Duration
	rounds  int
	kubectl bool
	against string

	// folders counts the folders that have been handed out.
	folders int
}

var scenarios = map[string]func(*bench){
	"50":      func(b *bench) { b.workload(smallWorkload) },
	"500":     func(b *bench) { b.workload(largeWorkload) },
	"hour":    (*bench).hour,
	"pods":    (*bench).pods,
	"history": (*bench).history,
	"soak":    (*bench).soak,
	"images":  (*bench).images,
}

func main() {
	b := &bench{}
	flag.DurationVar(&b.rest, "rest", 90*time.Second,
		"how long to watch a daemon at rest; with 0 only first syncs are timed")
	flag.BoolVar(&b.kubectl, "kubectl", true, "time kubectl too, for 50 applications")
	flag.IntVar(&b.rounds, "rounds", 5, "how often to time a first sync")
	flag.StringVar(&b.against, "against", "", "another build, with which the scenarios 50 and 500 then take turns")
	flag.Parse()

	isUnknown := func(name string) bool { return scenarios[name] == nil }
	if flag.NArg() < 2 || slices.ContainsFunc(flag.Args()[1:], isUnknown) {
		names := slices.Sorted(maps.Keys(scenarios))
		fmt.Fprintln(os.Stderr, "usage: bench [FLAGS] BINARY SCENARIO...\nscenarios:", names)
		os.Exit(2)
	}

	if b.against != "" && b.rounds < 2 {
		fmt.Fprintln(os.Stderr, "bench: -against needs -rounds of 2 or more, since one round shows no spread")
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b.ctx = ctx
	b.binary = must(filepath.Abs(flag.Arg(0)))
	b.dir = must(os.MkdirTemp("", "reckon-bench-"))
	defer os.RemoveAll(b.dir)

	fmt.Printf("%d cores, %s\n", runtime.NumCPU(), procField(readProc("/proc/cpuinfo"), "model name"))
	report("Program on disk", mib(must(os.Stat(b.binary)).Size()), 80, "MiB")
	for _, name := range flag.Args()[1:] {
		scenarios[name](b)
	}
}

// ok panics on an error, so that deferred calls stop whatever has been started.
func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

// timed returns the seconds that a call takes.
func timed(do func()) float64 {
	began := time.Now()
	do()
	return time.Since(began).Seconds()
}

func (b *bench) sleep(d time.Duration) {
	select {
	case <-b.ctx.Done():
		panic(context.Cause(b.ctx))
	case <-time.After(d):
	}
}

// until waits for a condition. It checks often, because the wait is being timed.
func (b *bench) until(what string, holds func() bool) {
	deadline := time.Now().Add(waitLimit)
	for !holds() {
		if time.Now().After(deadline) {
			panic("gave up waiting until " + what)
		}
		b.sleep(2 * time.Millisecond)
	}
}

// newFolder returns a path that nothing has used.
func (b *bench) newFolder() string {
	b.folders++
	return filepath.Join(b.dir, fmt.Sprint(b.folders))
}
