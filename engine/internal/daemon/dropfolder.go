package daemon

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// dropInterval is how often the drop folder is looked at. A mount sends no event that a watch would see.
const dropInterval = 2 * time.Second

// droppedFile is a bundle in the drop folder, with all that shows a change of it.
type droppedFile struct {
	path           string
	size, modified int64
	readable       bool
}

// watchDropFolder imports each signed bundle that appears there.
func (d *daemon) watchDropFolder(ctx context.Context) {
	var last, tried []droppedFile
	// retryAbove is the free space above which what did not fit is tried again.
	retryAbove := int64(math.MaxInt64)
	for {
		settings, replaced := d.manager.Settings()
		var tick <-chan time.Time
		if settings.DropFolder != "" {
			tick = time.After(dropInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-replaced:
			tried = nil
			continue
		case <-tick:
		}

		files := findDropped(settings.DropFolder)
		// A file that is still being copied has changed since the last look.
		complete := slices.Equal(files, last)
		last = files
		free, readOnly := store.FreeSpace(d.options.StateDir)
		if complete && (!slices.Equal(files, tried) || !readOnly && free > retryAbove) {
			tried, retryAbove = files, math.MaxInt64
			if hadRoom := d.importDropped(ctx, files); !hadRoom {
				retryAbove = free + 1<<20
			}
		}
	}
}

// findDropped lists the bundles down to two folders below dir, where a stick may be mounted.
func findDropped(dir string) (files []droppedFile) {
	for _, pattern := range []string{"*.bundle", "*/*.bundle", "*/*/*.bundle"} {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // It fails only for a malformed pattern.
		for _, name := range names {
			path := filepath.Join(dir, name)
			info, err := os.Stat(path)
			if err != nil || !info.Mode().IsRegular() || strings.HasPrefix(info.Name(), ".") {
				continue
			}
			files = append(files, droppedFile{
				path: path, size: info.Size(), modified: info.ModTime().UnixNano(),
				readable: unix.Access(path, unix.R_OK) == nil,
			})
		}
	}
	return files
}

// importDropped takes the bundles in, oldest first, since one may build on another.
func (d *daemon) importDropped(ctx context.Context, files []droppedFile) (hadRoom bool) {
	var paths []string
	created := map[string]model.Time{}
	for _, file := range files {
		paths = append(paths, file.path)
		created[file.path] = createdAt(file.path)
	}
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(created[a], created[b]) })

	hadRoom = true
	for _, path := range paths {
		if err := d.manager.ImportDropped(ctx, path); err != nil {
			message := fmt.Sprintf("%s was not imported: %v", path, err)
			d.log.Warn(message)
			// The log has it even if the history cannot.
			_ = d.manager.Store().AddNotice(model.Notice{Type: model.BundleRefused, Message: message})
			hadRoom = hadRoom && !store.Unwritable(err)
		}
	}
	d.manager.PollAll()
	return hadRoom
}

// createdAt is zero for a bundle that cannot be read. Its import will say why.
func createdAt(path string) model.Time {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	b, err := bundle.Open(file)
	if err != nil {
		return 0
	}
	return b.CreatedAt
}
