package statedir

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// The holder of a state folder takes two locks. One is a flock on the folder itself, which stays in force whatever
// files are deleted. The other is a record lock on reckon.lock: the first release knows only that one, and it tells
// which process holds it.

// ErrBusy means that another process holds the folder.
var ErrBusy = errors.New("in use by another reckon")

// Held takes a shared lock on the folder for a moment. These say how long Lock waits for such a lock to go.
const (
	lockAttempts   = 400
	lockRetryDelay = 5 * time.Millisecond
)

func (d Dir) lockFile() string { return filepath.Join(string(d), "reckon.lock") }

// Lock creates the folder if necessary, and holds it until the result is closed or the process ends.
func (d Dir) Lock() (io.Closer, error) {
	if err := d.makeFolders(); err != nil {
		return nil, cannotOpen(err)
	}
	folder, err := os.Open(string(d))
	if err != nil {
		return nil, cannotOpen(err)
	}
	if err := lockFolder(folder); err != nil {
		return nil, errors.Join(d.cannotLock(err), folder.Close())
	}

	file, err := os.OpenFile(d.lockFile(), os.O_RDWR|os.O_CREATE, 0o640)
	if err != nil {
		return nil, errors.Join(cannotOpen(err), folder.Close())
	}
	held := &lock{folder: folder, file: file}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		return nil, errors.Join(d.cannotLock(err), held.Close())
	}
	return held, nil
}

// lock is the pair of open files that carry the two locks.
type lock struct{ folder, file *os.File }

// Close releases both locks. The folder is unlocked explicitly, because a child process that is just starting shares
// the descriptor and would keep the lock alive.
func (l *lock) Close() error {
	return errors.Join(l.file.Close(), flock(l.folder, syscall.LOCK_UN), l.folder.Close())
}

// lockFolder takes the exclusive lock. It fails at once if another process has that, but waits for a shared one.
func lockFolder(folder *os.File) (err error) {
	for range lockAttempts {
		err = flock(folder, syscall.LOCK_EX)
		if !errors.Is(err, syscall.EWOULDBLOCK) || lockedExclusively(folder) {
			return err
		}
		time.Sleep(lockRetryDelay)
	}
	return err
}

// lockedExclusively tries a shared lock, since a flock cannot be examined without taking it.
func lockedExclusively(folder *os.File) bool {
	if err := flock(folder, syscall.LOCK_SH); err != nil {
		return errors.Is(err, syscall.EWOULDBLOCK)
	}
	// If this fails, closing the folder releases the lock.
	_ = flock(folder, syscall.LOCK_UN)
	return false
}

func flock(file *os.File, how int) error { return syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB) }

func cannotOpen(err error) error {
	const format = "open the state folder: %w; run reckon as the folder's owner, or choose another with --state"
	return fmt.Errorf(format, err)
}

// cannotLock explains why one of the locks was refused.
func (d Dir) cannotLock(err error) error {
	if !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, syscall.EACCES) {
		return fmt.Errorf("lock the state folder %s: %w", d, err)
	}
	process := ""
	if pid, held := d.fileHolder(); held {
		process = fmt.Sprintf(" (process %d)", pid)
	}
	const format = "the state folder %s is %w%s; stop that one, or choose another folder with --state"
	return fmt.Errorf(format, d, ErrBusy, process)
}

// Held reports whether a process holds the folder. It is only a hint, and false if the folder cannot be read: whoever
// is going to write must call Lock.
func (d Dir) Held() bool {
	folder, err := os.Open(string(d))
	if err != nil {
		return false
	}
	defer folder.Close()
	if lockedExclusively(folder) {
		return true
	}
	_, held := d.fileHolder()
	return held
}

// fileHolder returns the process that has locked reckon.lock. That process must not call it, because closing any
// descriptor of a file releases the caller's record lock.
func (d Dir) fileHolder() (pid int, held bool) {
	file, err := os.Open(d.lockFile())
	if err != nil {
		return 0, false
	}
	defer file.Close()
	record := syscall.Flock_t{Type: syscall.F_RDLCK}
	err = syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &record)
	return int(record.Pid), err == nil && record.Type != syscall.F_UNLCK
}
