package daemon

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/disk"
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

// dropAttempt is the state of things when the files in the drop folder were last tried.
type dropAttempt struct {
	files []droppedFile
	// lastImport is the id of the bundle that was then the last to be imported.
	lastImport string
	// lackedRoom is set if a bundle did not fit, with free bytes on the disk.
	lackedRoom bool
	free       int64
}

// isWorthRetrying reports whether another attempt is worth making. A bundle that
// has been imported by hand may be the one that a refused bundle builds on.
func (before dropAttempt) isWorthRetrying(now dropAttempt) bool {
	hasMoreRoom := before.lackedRoom && now.free-before.free >= disk.NoticeableRoom
	return !slices.Equal(now.files, before.files) || now.lastImport != before.lastImport || hasMoreRoom
}

// watchDropFolder imports each signed bundle that appears there.
func (d *daemon) watchDropFolder(ctx context.Context) {
	var lastSeen []droppedFile
	tried := dropAttempt{lastImport: d.manager.LastImport()}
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
			// Another key may be trusted now.
			tried.files = nil
			if next, _ := d.manager.Settings(); next.DropFolder != settings.DropFolder {
				d.manager.SetConditions(model.BundleRefused)
			}
			continue
		case <-tick:
		}

		now := dropAttempt{
			files: findDropped(settings.DropFolder), lastImport: d.manager.LastImport(),
			free: disk.Writable(d.options.StateDir),
		}
		// A file that is still being copied has changed since the last look.
		isComplete := slices.Equal(now.files, lastSeen)
		lastSeen = now.files
		if isComplete && (tried.isWorthRetrying(now) || len(now.files) == 0 && len(d.refusals) > 0) {
			now.lackedRoom = !d.importDropped(ctx, now.files)
			now.lastImport = d.manager.LastImport()
			tried = now
		}
	}
}

// findDropped lists the bundles down to two folders below dir, where a stick may be mounted.
func findDropped(dir string) (files []droppedFile) {
	// A stick that has been through Windows may have its names in capitals.
	const name = "*.[bB][uU][nN][dD][lL][eE]"
	for _, pattern := range []string{name, "*/" + name, "*/*/" + name} {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // It fails only for a malformed pattern.
		for _, name := range names {
			path := filepath.Join(dir, name)
			info, err := os.Stat(path)
			if err == nil && info.Mode().IsRegular() && !strings.HasPrefix(info.Name(), ".") {
				files = append(files, describeDropped(path))
			}
		}
	}
	return files
}

func describeDropped(path string) droppedFile {
	file := droppedFile{path: path, readable: true}
	for _, piece := range bundle.Pieces(path) {
		// The import says why a piece cannot be examined.
		if info, err := os.Stat(piece); err == nil {
			file.size += info.Size()
			file.modified = max(file.modified, info.ModTime().UnixNano())
		}
		file.readable = file.readable && unix.Access(piece, unix.R_OK) == nil
	}
	return file
}

// importDropped takes the bundles in. Each one that is refused is a condition until its file changes or goes.
func (d *daemon) importDropped(ctx context.Context, files []droppedFile) (hadRoom bool) {
	var headers []droppedHeader
	for _, file := range files {
		headers = append(headers, readHeader(file.path))
	}

	hadRoom = true
	var refusals []string
	for _, path := range importOrder(headers) {
		err := d.manager.ImportDropped(ctx, path)
		if ctx.Err() != nil {
			return true
		}
		if err == nil {
			continue
		}
		message := model.Clip(fmt.Sprintf("%s was not imported: %v", path, err))
		refusals = append(refusals, message)
		hadRoom = hadRoom && !store.Unwritable(err)
		if !slices.Contains(d.refusals, message) {
			d.log.Warn(message)
			// The log has it even if the history cannot.
			_ = d.manager.Store().AddNotice(model.Notice{Type: model.ImportRefused, Message: message})
		}
	}
	d.refusals = refusals
	d.manager.SetConditions(model.BundleRefused, refusals...)
	d.manager.PollAll()
	return hadRoom
}

// droppedHeader is what a bundle says of its place among the others. Nothing of it has been verified.
type droppedHeader struct {
	path, id, follows string
	createdAt         model.Time
}

// readHeader gives only the path of a bundle that cannot be read. Its import will say why.
func readHeader(path string) droppedHeader {
	file, err := bundle.OpenFile(path)
	if err != nil {
		return droppedHeader{path: path}
	}
	defer file.Close()
	b, err := bundle.Open(file.Peek())
	if err != nil {
		return droppedHeader{path: path}
	}
	return droppedHeader{path: path, id: b.ID, follows: b.Follows.ID, createdAt: b.CreatedAt}
}

// importOrder puts the oldest bundle first, and each after the one that it follows, whatever their clocks said.
func importOrder(headers []droppedHeader) (paths []string) {
	slices.SortStableFunc(headers, func(a, b droppedHeader) int { return cmp.Compare(a.createdAt, b.createdAt) })
	var add func(droppedHeader)
	add = func(h droppedHeader) {
		if slices.Contains(paths, h.path) {
			return
		}
		// An id is the digest of a text that holds the id before it, so the chain has no loop.
		for _, earlier := range headers {
			if h.follows != "" && earlier.id == h.follows {
				add(earlier)
			}
		}
		paths = append(paths, h.path)
	}
	for _, h := range headers {
		add(h)
	}
	return paths
}
