// Package podlogs keeps the last lines of failed containers in the node's private folder.
//
// A log may hold a secret that reckon does not know of, so logs are encrypted with the node's
// key and never enter the database. The history knows only the id of the cause that a log belongs to.
package podlogs

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// mostFiles bounds the folder. Each file holds two logs of at most 8 KiB.
	mostFiles = 1000
	// newFileAge is how long a file may be without its cause, which is recorded just after it.
	newFileAge = time.Hour
)

// Folder holds a file for each cause that has a log. Calls for different causes may overlap.
type Folder struct {
	Dir string
	Key *secrets.Key
}

// file has the first log of a cause and the latest, so that a crash loop of any length stays small.
type file struct {
	First    string     `json:"first"`
	Latest   string     `json:"latest"`
	LatestAt model.Time `json:"latestAt"`
}

// Add keeps a log that has been read at some time.
func (f Folder) Add(causeID, text string, at model.Time) error {
	stored, err := f.read(causeID)
	if _, isOfDisk := errors.AsType[*fs.PathError](err); isOfDisk && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err != nil {
		// The file is absent or damaged, and this log is the best that there is.
		stored = file{First: text}
	}
	stored.Latest, stored.LatestAt = text, at

	data, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	if err := durable.Mkdir(f.Dir, 0o700); err != nil {
		return err
	}
	return f.Key.WriteFile(filepath.Join(f.Dir, causeID), data)
}

// Read returns a cause's log as of a time or, with zero, the latest. It returns "" if none has been kept.
func (f Folder) Read(causeID string, at model.Time) (string, error) {
	stored, err := f.read(causeID)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case at != 0 && at < stored.LatestAt:
		return stored.First, err
	}
	return stored.Latest, err
}

func (f Folder) read(causeID string) (stored file, err error) {
	// The id comes from a database, which may be someone else's.
	data, err := f.Key.ReadFile(filepath.Join(f.Dir, filepath.Base(causeID)))
	if err != nil {
		return stored, err
	}
	err = json.Unmarshal(data, &stored)
	return stored, err
}

// RemoveAll removes every log.
func (f Folder) RemoveAll() error { return os.RemoveAll(f.Dir) }

// Sweep removes the logs whose cause has left the history, and the oldest of too many.
func (f Folder) Sweep(inHistory func(causeID string) (bool, error)) error {
	files, err := f.newestFirst()
	if err != nil {
		return err
	}
	for i, info := range files {
		keep := i < mostFiles
		if keep && time.Since(info.ModTime()).Abs() > newFileAge {
			if keep, err = inHistory(info.Name()); err != nil {
				return err
			}
		}
		if keep {
			continue
		}
		if err := os.Remove(filepath.Join(f.Dir, info.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (f Folder) newestFirst() (files []fs.FileInfo, err error) {
	entries, err := os.ReadDir(f.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		// A file that is being written goes by another name a moment later.
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return files, err
}
