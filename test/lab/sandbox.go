package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// kubeletSettings holds the kernel settings that a kubelet changes unless they already have these values.
var kubeletSettings = Files{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// sandbox adds mount, UTS and PID namespaces to a network namespace, so that containerd and a kubelet can run
// without changing the host. In it the host's cgroups and kernel settings are read-only, and the folders that those
// programs write to are empty and in memory.
type sandbox struct {
	netns *NetNamespace
	// init is the first process of the PID namespace. When it ends, the kernel kills all others and drops the mounts.
	init *exec.Cmd
	// initInput keeps init alive. The kernel closes it if this process is killed, so nothing outlives a test.
	initInput io.Closer
}

// newSandbox makes a sandbox that keeps its few files in dir.
func newSandbox(ctx context.Context, netns *NetNamespace, dir string) (*sandbox, error) {
	s := &sandbox{netns: netns}
	if err := s.startInit(); err != nil {
		return nil, err
	}
	if err := s.protectHost(ctx, dir); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *sandbox) startInit() (err error) {
	// The shell reaps orphans while it waits for cat. The second command keeps it from replacing itself with cat.
	s.init = &exec.Cmd{Path: "/bin/sh", Args: []string{"sh", "-c", "cat; exit"}}
	s.init.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS,
		// With this flag in Unshareflags, Go also makes every mount private, so that no change reaches the host.
		Unshareflags: syscall.CLONE_NEWNS,
	}
	s.initInput, err = s.init.StdinPipe()
	if err != nil {
		return err
	}

	err = s.netns.Do(s.init.Start)
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w: mount and PID namespaces need root: %w", ErrMissing, err)
	}
	return err
}

func (s *sandbox) protectHost(ctx context.Context, dir string) error {
	if err := kubeletSettings.Write(dir); err != nil {
		return err
	}
	cgroupSteps, err := protectCgroups()
	if err != nil {
		return err
	}

	steps := [][]string{
		{"mount", "-t", "proc", "proc", "/proc"},
		{"mount", "-t", "tmpfs", "tmpfs", "/run"},
		{"mount", "-t", "tmpfs", "tmpfs", "/var/lib"},
		{"mount", "-t", "tmpfs", "tmpfs", "/var/log"},
		{"mount", "--bind", "/proc/sys", "/proc/sys"},
		// The settings under net belong to the network namespace, and the CNI plugins change them.
		{"mount", "--bind", "/proc/sys/net", "/proc/sys/net"},
		makeReadOnly("/proc/sys"),
		makeReadOnly("/sys"),
	}
	for name := range kubeletSettings {
		steps = append(steps, []string{"mount", "--bind", filepath.Join(dir, name), "/proc/sys/" + name})
	}
	return s.run(ctx, slices.Concat(steps, cgroupSteps)...)
}

// protectCgroups returns the commands that make each of the host's cgroup hierarchies read-only.
func protectCgroups() (steps [][]string, err error) {
	mounts, err := os.ReadFile("/proc/mounts")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(mounts)) {
		fields := strings.Fields(line)
		path, kind := fields[1], fields[2]
		switch {
		case path == "/sys/fs/cgroup/unified":
			// crun refuses to run where it sees both versions of cgroups.
			steps = append(steps, []string{"umount", path})
		case kind == "cgroup" || kind == "cgroup2":
			steps = append(steps, makeReadOnly(path))
		}
	}
	return steps, nil
}

// makeReadOnly returns a command that changes one mount. Without "bind" it would change the host's file system too.
func makeReadOnly(path string) []string { return []string{"mount", "-o", "remount,bind,ro", path} }

// command returns a command that runs in the sandbox.
func (s *sandbox) command(ctx context.Context, line ...string) *exec.Cmd {
	enter := []string{"--target", strconv.Itoa(s.init.Process.Pid), "--net", "--mount", "--uts", "--pid", "--"}
	return exec.CommandContext(ctx, "nsenter", slices.Concat(enter, line)...)
}

// run runs commands in the sandbox, and stops at the first that fails.
func (s *sandbox) run(ctx context.Context, lines ...[]string) error {
	for _, line := range lines {
		if err := run(s.command(ctx, line...)); err != nil {
			return err
		}
	}
	return nil
}

// close returns once every process in the sandbox has ended.
func (s *sandbox) close() error { return errors.Join(s.initInput.Close(), s.init.Wait()) }
