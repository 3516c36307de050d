// Package statedir knows the state folder's layout, and who holds it.
package statedir

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/store"
)

// Dir is a state folder.
type Dir string

// Database is the path of the history.
func (d Dir) Database() string { return filepath.Join(string(d), store.FileName) }

// Socket is the path of the control socket.
func (d Dir) Socket() string { return filepath.Join(string(d), "reckon.sock") }

// Private is a path in the folder that only the owner may open.
func (d Dir) Private(name string) string { return filepath.Join(string(d), "private", name) }

// Renders is the folder of kept renders.
func (d Dir) Renders() string { return d.Private("renders") }

func (d Dir) lockFile() string { return filepath.Join(string(d), "reckon.lock") }

// ErrBusy means that another process holds the folder.
var ErrBusy = errors.New("in use by another reckon")

// Lock creates the folder if need be, and holds it until the result is closed
// or the process ends.
func (d Dir) Lock() (io.Closer, error) {
	file, err := d.create()
	if err != nil {
		return nil, fmt.Errorf("open the state folder: %w; run reckon as the folder's owner, or choose another with --state", err)
	}
	// A record lock, unlike flock, can be looked at without being taken.
	err = syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		pid, _ := holder(file)
		err = fmt.Errorf("the state folder %s is %w (process %d); stop that one, or choose another folder with --state", d, ErrBusy, pid)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (d Dir) create() (*os.File, error) {
	if err := os.MkdirAll(string(d), 0o750); err != nil {
		return nil, err
	}
	for _, dir := range []string{d.Private(""), d.Renders()} {
		if err := durable.Mkdir(dir, 0o700); err != nil {
			return nil, err
		}
	}
	if err := os.Chmod(d.Private(""), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(d.lockFile(), os.O_RDWR|os.O_CREATE, 0o640)
}

// Held reports whether another process holds the folder. The holder itself must
// not ask: closing the file would release its lock.
func (d Dir) Held() bool {
	file, err := os.Open(d.lockFile())
	if err != nil {
		return false
	}
	defer file.Close()
	_, held := holder(file)
	return held
}

func holder(file *os.File) (pid int, held bool) {
	lock := syscall.Flock_t{Type: syscall.F_RDLCK}
	err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock)
	return int(lock.Pid), err == nil && lock.Type != syscall.F_UNLCK
}
