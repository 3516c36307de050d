// Package footprint gives back the memory that a start or a burst of work has taken.
package footprint

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"syscall"
	"time"
)

const (
	// A burst is so many bytes of allocation, and is over once a glance finds less than calm.
	burst, calm = 24 << 20, 1 << 20
	glance      = 3 * time.Second
)

// Keep sheds memory after the start and after each burst, until ctx ends. It calls started the first time.
func Keep(ctx context.Context, started func()) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var last, next uint64
	for tick := time.Tick(glance); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		metrics.Read(sample)
		now := sample[0].Value.Uint64()
		if now-last < calm && now > next {
			if next == 0 {
				started()
			}
			// The first collection only sets the pools' contents aside.
			runtime.GC()
			debug.FreeOSMemory()
			Shed()
			next = now + burst
		}
		last = now
	}
}

// Shed unmaps the program's own code and tables, most of which only the libraries'
// initialisation has touched. What is used again comes back from the page cache.
func Shed() {
	regions, _ := os.ReadFile("/proc/self/smaps")
	program, _ := os.Readlink("/proc/self/exe")
	var start, end uintptr
	for line := range strings.Lines(string(regions)) {
		switch fields := strings.Fields(line); {
		case len(fields) > 4 && !strings.HasSuffix(fields[0], ":"):
			if _, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end); err != nil || fields[1][1] != '-' || program == "" || !strings.HasSuffix(line, program+"\n") {
				start = end
			}
		// A region with pages of its own, such as relocations, has what the file lacks.
		case len(fields) == 3 && fields[0] == "Anonymous:" && fields[1] == "0" && start < end:
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_DONTNEED)
		}
	}
}
