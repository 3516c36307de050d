package source

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/store/disk"
)

// errDiskFull is the same each time, so that a full disk is one row of history.
var errDiskFull = errors.New("the state folder's disk is full or read-only; make room there")

// fullDiskRetries paces the downloads of something that has not fitted. On a metered link each one costs money.
var fullDiskRetries = backoff.Policy{First: 10 * time.Minute, Longest: 12 * time.Hour}

// fullDisk remembers the downloads that have not fitted on the disk. It is safe for concurrent use.
type fullDisk struct {
	// dir is any folder on that disk.
	dir string

	mu sync.Mutex
	// failures is keyed by where the download was to go.
	failures map[string]diskFailure
}

type diskFailure struct {
	// what tells apart two downloads to one place, such as those of two commits.
	what    string
	count   int
	retryAt time.Time
	// room is the most that has been free after a failure.
	room int64
}

// try calls download, unless the same download has not fitted a short while ago and no room has been made since.
func (f *fullDisk) try(place, what string, download func() error) error {
	f.mu.Lock()
	last := f.failures[place]
	f.mu.Unlock()
	if last.what != what {
		last = diskFailure{what: what}
	}
	if time.Now().Before(last.retryAt) && disk.Writable(f.dir)-last.room < disk.NoticeableRoom {
		return errDiskFull
	}

	err := download()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !disk.IsFull(err) && !errors.Is(err, errDiskFull) {
		delete(f.failures, place)
		return err
	}
	last.count++
	last.retryAt = time.Now().Add(fullDiskRetries.After(last.count))
	last.room = max(last.room, disk.Writable(f.dir))
	f.failures[place] = last
	return errDiskFull
}

// undoableStorage notes the loose objects that it adds, so that a pack which fits only in part can be taken out again.
// That must be done, since a commit that is in a mirror is taken to have all its files.
type undoableStorage struct {
	*filesystem.Storage
	added []plumbing.Hash
}

// SetEncodedObject stores an object, unless it is there already.
func (s *undoableStorage) SetEncodedObject(o plumbing.EncodedObject) (plumbing.Hash, error) {
	if s.HasEncodedObject(o.Hash()) == nil {
		return o.Hash(), nil
	}
	s.added = append(s.added, o.Hash())
	return s.Storage.SetEncodedObject(o)
}

// undo removes the objects that were added, and what go-git leaves of a pack or an object that it could not finish.
// It ignores errors: the last object may never have been written, and the next sweep takes what is left.
func (s *undoableStorage) undo() {
	for _, hash := range s.added {
		_ = s.DeleteLooseObject(hash)
	}
	dir := filepath.Join(s.Filesystem().Root(), packDir)
	// go-git does not close an object that it could not write, and an open file keeps its room though it is removed.
	unfinished, _ := filepath.Glob(filepath.Join(dir, "tmp_obj_*"))
	for _, file := range unfinished {
		_ = os.Truncate(file, 0)
	}
	_ = durable.RemoveExcept(dir, func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, strings.TrimSuffix(name, filepath.Ext(name))+".pack"))
		return strings.HasPrefix(name, "pack-") && err == nil
	})
}
