package statedir

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

// lockAsTheFirstRelease takes only the record lock.
func lockAsTheFirstRelease(d Dir) (io.Closer, error) {
	file, err := os.OpenFile(d.lockFile(), os.O_RDWR|os.O_CREATE, 0o640)
	if err != nil {
		return nil, err
	}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

var releases = map[string]func(Dir) (io.Closer, error){"this": Dir.Lock, "first": lockAsTheFirstRelease}

// TestMain lets the test binary act as a daemon that holds a folder, since record locks only work between processes.
func TestMain(m *testing.M) {
	lock, ok := releases[os.Getenv("HOLDER_RELEASE")]
	if !ok {
		os.Exit(m.Run())
	}
	held, err := lock(Dir(os.Getenv("HOLDER_FOLDER")))
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Println("held")
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = held.Close()
}

// startHolder returns once another process holds the folder. Calling kill ends that process.
func startHolder(t *testing.T, d Dir, release string) (pid int, kill func()) {
	t.Helper()
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env = append(os.Environ(), "HOLDER_RELEASE="+release, "HOLDER_FOLDER="+string(d))
	check.Must(child.StdinPipe())(t)
	output := check.Must(child.StdoutPipe())(t)
	check.OK(t, child.Start())
	kill = sync.OnceFunc(func() {
		_ = child.Process.Kill()
		_ = child.Wait()
	})
	t.Cleanup(kill)
	check.Equal(t, "what the holder says", check.Must(bufio.NewReader(output).ReadString('\n'))(t), "held\n")
	return child.Process.Pid, kill
}

func TestASecondDaemonIsRefused(t *testing.T) {
	tests := map[string]struct {
		holder     string
		deleteFile bool
	}{
		"beside this release":            {holder: "this"},
		"beside the first release":       {holder: "first"},
		"after the lock file is deleted": {holder: "this", deleteFile: true},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			d := Dir(t.TempDir())
			pid, kill := startHolder(t, d, tt.holder)
			want := fmt.Sprintf("in use by another reckon (process %d); stop", pid)
			if tt.deleteFile {
				check.OK(t, os.Remove(d.lockFile()))
				want = "in use by another reckon; stop"
			}

			_, err := d.Lock()
			check.Fails(t, err, want)
			check.Equal(t, "whether the error is ErrBusy", errors.Is(err, ErrBusy), true)
			check.Equal(t, "whether the folder is held", d.Held(), true)

			kill()
			check.Equal(t, "whether it is held after a kill", d.Held(), false)
			check.OK(t, check.Must(d.Lock())(t).Close())
		})
	}
}

func TestTheFirstReleaseIsRefusedBesideThisOne(t *testing.T) {
	d := Dir(t.TempDir())
	startHolder(t, d, "this")
	_, err := lockAsTheFirstRelease(d)
	check.Fails(t, err)
}

func TestCloseReleasesTheFolder(t *testing.T) {
	d := Dir(filepath.Join(t.TempDir(), "state"))
	check.Equal(t, "whether a missing folder is held", d.Held(), false)
	check.OK(t, check.Must(d.Lock())(t).Close())
	check.Equal(t, "whether a released folder is held", d.Held(), false)
	startHolder(t, d, "this")
}

func TestACommandThatAsksHeldDoesNotKeepADaemonOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := Dir(t.TempDir())
		folder := check.Must(os.Open(string(d)))(t)
		check.OK(t, flock(folder, syscall.LOCK_SH))
		check.Equal(t, "whether a shared lock counts as held", d.Held(), false)

		time.AfterFunc(100*time.Millisecond, func() { _ = folder.Close() })
		check.OK(t, check.Must(d.Lock())(t).Close())
	})
}
