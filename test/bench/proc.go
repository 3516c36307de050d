package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// memory is what some processes hold, in MiB.
type memory struct {
	// private is RssAnon, and rss is VmRSS.
	private, rss float64
}

// max returns the higher of each figure.
func (m memory) max(other memory) memory {
	return memory{private: max(m.private, other.private), rss: max(m.rss, other.rss)}
}

// memoryOf sums the memory of processes, which are given by their folders in /proc.
func memoryOf(processes ...string) memory {
	var sum memory
	for _, process := range processes {
		status := readProc(process + "/status")
		sum.private += mib(procNumber(status, "RssAnon") << 10)
		sum.rss += mib(procNumber(status, "VmRSS") << 10)
	}
	return sum
}

// cpuOf sums the seconds of CPU that processes have used, with those of their children that have ended.
func cpuOf(processes ...string) (seconds float64) {
	const (
		ticksPerSecond = 100
		// These are the positions of utime and cstime in the file stat. stime and cutime lie between them.
		firstField, lastField = 13, 16
	)
	for _, process := range processes {
		fields := strings.Fields(readProc(process + "/stat"))
		if len(fields) <= lastField {
			continue
		}
		for _, field := range fields[firstField : lastField+1] {
			seconds += must(strconv.ParseFloat(field, 64)) / ticksPerSecond
		}
	}
	return seconds
}

// processDir is the daemon's folder in /proc.
func (d *daemon) processDir() string { return fmt.Sprint("/proc/", d.process.Process.Pid) }

// processDirs lists the folders in /proc of the daemon and its workers.
func (d *daemon) processDirs() []string {
	all := []string{d.processDir()}
	for _, file := range must(filepath.Glob(d.processDir() + "/task/*/children")) {
		for child := range strings.FieldsSeq(readProc(file)) {
			// Until it has called exec, a child has the daemon's arguments and shares its memory.
			if !strings.HasSuffix(readProc("/proc/"+child+"/cmdline"), "daemon\x00") {
				all = append(all, "/proc/"+child)
			}
		}
	}
	return all
}

func (d *daemon) memory() memory { return memoryOf(d.processDirs()...) }

func (d *daemon) cpu() float64 { return cpuOf(d.processDirs()...) }

func (d *daemon) bytesWritten() int64 {
	return procNumber(readProc(d.processDir()+"/io"), "write_bytes")
}

// readProc reads a file in /proc. The text is empty if its process has just ended.
func readProc(file string) string {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
		return ""
	}
	return string(must(text, err))
}

// procField returns the value of a line such as "VmRSS: 12 kB", or "" if the text has no such line.
func procField(text, name string) string {
	for line := range strings.Lines(text) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// procNumber returns a field's number without its unit. It is 0 if the field is missing, as it is for a zombie.
func procNumber(text, name string) int64 {
	value := procField(text, name)
	if value == "" {
		return 0
	}
	return must(strconv.ParseInt(strings.TrimSuffix(value, " kB"), 10, 64))
}
