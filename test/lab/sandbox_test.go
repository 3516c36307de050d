package lab

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"
)

// must stops the test on an error, as check.OK does. That package imports this one, so it cannot be used here.
func must(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, ErrMissing) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func startSandbox(t *testing.T) *sandbox {
	t.Helper()
	must(t, checkDebianPrograms())
	netns, err := NewNetNamespace()
	must(t, err)
	t.Cleanup(netns.Close)
	s, err := newSandbox(t.Context(), netns, t.TempDir())
	must(t, err)
	return s
}

func TestASandboxKeepsTheHostOutOfReach(t *testing.T) {
	before, err := os.ReadFile("/proc/mounts")
	must(t, err)
	s := startSandbox(t)
	defer func() { must(t, s.close()) }()

	tests := map[string]struct{ script, want string }{
		"no cgroup can be written":    {script: "find /sys/fs/cgroup -maxdepth 2 -name cgroup.procs -writable"},
		"no setting can be written":   {script: "find /proc/sys/vm/swappiness /sys/kernel -maxdepth 0 -writable"},
		"the kubelet sees its values": {script: "cat /proc/sys/kernel/panic", want: "10"},
		"the host's state is hidden":  {script: "ls /var/lib"},
		"there is only loopback":      {script: "ip -brief link show up | cut -c 1-3", want: "lo"},
	}
	for name, tt := range tests {
		output, err := s.command(t.Context(), "sh", "-c", tt.script).CombinedOutput()
		if err != nil || strings.TrimSpace(string(output)) != tt.want {
			t.Errorf("%s: %s prints %q, %v; want %q", name, tt.script, output, err, tt.want)
		}
	}

	after, err := os.ReadFile("/proc/mounts")
	must(t, err)
	// Another test may mount a small disk meanwhile, so only the mounts that the sandbox changes are compared.
	if got, want := systemMounts(after), systemMounts(before); got != want {
		t.Errorf("the host's mounts are now\n%s\nand were\n%s", got, want)
	}
}

func systemMounts(mounts []byte) string {
	var kept strings.Builder
	for line := range strings.Lines(string(mounts)) {
		if strings.Contains(line, " /sys") || strings.Contains(line, " /proc") || strings.Contains(line, " /var/l") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// Closing a sandbox only closes a pipe, as the kernel does for a test that is killed.
func TestAProcessThatHasLeftItsParentEndsWithTheSandbox(t *testing.T) {
	s := startSandbox(t)
	reader, writer, err := os.Pipe()
	must(t, err)
	defer reader.Close()

	// The pipe stays open for as long as sleep runs.
	command := s.command(t.Context(), "setsid", "--fork", "sleep", "60")
	command.Stdout = writer
	must(t, command.Run())
	must(t, writer.Close())
	awaitEnd := func(limit time.Duration) error {
		must(t, reader.SetReadDeadline(time.Now().Add(limit)))
		_, err := io.ReadAll(reader)
		return err
	}
	if awaitEnd(100*time.Millisecond) == nil {
		t.Fatal("the process ended before the sandbox did")
	}

	must(t, s.close())
	must(t, awaitEnd(10*time.Second))
}
