// Command bench measures the built binary against a real control plane on loopback.
//
// Memory is the summed RSS of the daemon and its workers, and CPU is theirs too.
// Requests are counted in the API server's audit log.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

// bench is one run of the program.
type bench struct {
	ctx          context.Context //nolint:containedctx // The program's.
	binary, dir  string
	rest         time.Duration
	rounds, runs int
	kubectl      bool
}

func main() {
	b := &bench{}
	flag.DurationVar(&b.rest, "rest", 90*time.Second, "how long to watch a daemon at rest; with 0 only first syncs are timed")
	flag.BoolVar(&b.kubectl, "kubectl", true, "time kubectl too")
	flag.IntVar(&b.rounds, "rounds", 5, "how often to time a first sync of 50 applications")
	scenarios := map[string]func(){"50": func() { b.workload(50) }, "500": func() { b.workload(500) }, "pods": b.pods, "history": b.history, "soak": b.soak}
	flag.Parse()
	if flag.NArg() < 2 || slices.ContainsFunc(flag.Args()[1:], func(name string) bool { return scenarios[name] == nil }) {
		fmt.Fprintln(os.Stderr, "usage: bench [FLAGS] BINARY SCENARIO...\nscenarios:", slices.Sorted(maps.Keys(scenarios)))
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b.ctx, b.binary, b.dir = ctx, must(filepath.Abs(flag.Arg(0))), must(os.MkdirTemp("", "reckon-bench-"))
	defer os.RemoveAll(b.dir)
	fmt.Printf("%d cores, %s\n", runtime.NumCPU(), procField("/proc/cpuinfo", "model name"))
	report("Program on disk", mib(must(os.Stat(b.binary)).Size()), 75, "MiB")
	for _, name := range flag.Args()[1:] {
		scenarios[name]()
	}
}

// ok panics, so that what has been started is stopped on the way out.
func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

// none is the target of a figure that has none.
var none = math.Inf(1)

func report(what string, figure, target float64, unit string) {
	verdict := ""
	if target != none {
		verdict = fmt.Sprintf("%s (at most %.4g)", map[bool]string{true: "met", false: "MISSED"}[figure <= target], target)
	}
	fmt.Printf("  %-52s %9.4g %-6s %s\n", what, figure, unit, verdict)
}

func mib(bytes int64) float64 { return float64(bytes) / (1 << 20) }

func median(figures []float64) float64 { return slices.Sorted(slices.Values(figures))[len(figures)/2] }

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

// until looks often, since what it waits for is being timed.
func (b *bench) until(what string, holds func() bool) {
	for deadline := time.Now().Add(10 * time.Minute); !holds(); b.sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic("gave up waiting until " + what)
		}
	}
}

// folder returns a path that nothing has used.
func (b *bench) folder() string {
	b.runs++
	return filepath.Join(b.dir, fmt.Sprint(b.runs))
}
