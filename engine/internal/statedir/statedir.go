// Package statedir knows the state folder's layout, and who holds it.
package statedir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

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

// Backup is the path of the automatic one.
func (d Dir) Backup() string { return d.Private("backup.db") }

// Renders is the folder of kept renders.
func (d Dir) Renders() string { return d.Private("renders") }

// Scratch is a folder on the same disk, for what a crash may leave behind.
func (d Dir) Scratch() string { return d.Private("scratch") }

// Doorbell is the file by which the service asks root for a copy of the kubeconfig.
func (d Dir) Doorbell() string { return filepath.Join(string(d), "kubeconfig.wanted") }

// Receive copies a file to where the folder's holder can read it.
func (d Dir) Receive(from io.Reader) (string, error) {
	if err := d.makeFolders(); err != nil {
		return "", fmt.Errorf("open the state folder: %w; use sudo, or choose another with --state", err)
	}
	file, err := os.CreateTemp(d.Scratch(), "received-")
	if err != nil {
		return "", fmt.Errorf("%w; use sudo", err)
	}
	if _, err = io.Copy(file, from); errors.Join(err, file.Close()) != nil {
		return "", errors.Join(fmt.Errorf("copy it to the state folder: %w; check the file, and the free space", err), os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// Sweep removes what has lain in the scratch folder for long, and the files that a crash left half written.
func (d Dir) Sweep() {
	for _, pattern := range []string{"private/.reckon-backup-*", "private/.tmp-*", "private/*/.tmp-*", "private/*/*/.tmp-*", "private/mirrors/*/objects/pack/tmp_*"} {
		names, _ := fs.Glob(os.DirFS(string(d)), pattern)
		for _, name := range names {
			_ = os.Remove(filepath.Join(string(d), name))
		}
	}
	entries, _ := os.ReadDir(d.Scratch())
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && (entry.IsDir() || time.Since(info.ModTime()).Abs() > time.Hour) {
			_ = os.RemoveAll(filepath.Join(d.Scratch(), entry.Name()))
		}
	}
}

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
	if err := d.makeFolders(); err != nil {
		return nil, err
	}
	return os.OpenFile(d.lockFile(), os.O_RDWR|os.O_CREATE, 0o640)
}

func (d Dir) makeFolders() error {
	if err := os.MkdirAll(string(d), 0o750); err != nil {
		return err
	}
	for _, dir := range []string{d.Private(""), d.Renders(), d.Scratch()} {
		if err := durable.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	return os.Chmod(d.Private(""), 0o700)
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
