package node

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/reckon-cd/reckon/engine/internal/config"
)

const (
	// settle lets an editor finish the several steps of a save.
	settle = 100 * time.Millisecond
	// fallback is how often the folder is read when it cannot be watched.
	fallback = 2 * time.Second
)

// watchFolder signals each time that the configuration may have changed.
func watchFolder(ctx context.Context, dir string, log *slog.Logger) <-chan struct{} {
	edits := make(chan struct{}, 1)
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		log.Warn("cannot watch the configuration, so it is polled", "error", err)
		watcher = &fsnotify.Watcher{}
	}
	timer := time.NewTimer(fallback)
	rewatch := func() {
		if err != nil || !addWatches(watcher, dir) {
			timer.Reset(fallback)
		}
	}
	timer.Stop()
	rewatch()
	go func() {
		if err == nil {
			defer watcher.Close()
		}
		for {
			select {
			case <-ctx.Done():
				return
			case <-watcher.Errors: //nolint:errcheck // Whatever it was, an event may have been lost.
				timer.Reset(settle)
			case event := <-watcher.Events:
				// The state folder may be the same one, and its files change all the time.
				if filepath.Dir(event.Name) != dir || concerns(filepath.Base(event.Name)) {
					timer.Reset(settle)
				}
			case <-timer.C:
				rewatch()
				select {
				case edits <- struct{}{}:
				default:
				}
			}
		}
	}()
	return edits
}

// concerns reports whether a name at the top of the configuration folder matters.
// A mounted ConfigMap is updated by swapping the link ..data.
func concerns(name string) bool {
	return name == config.SettingsFile || name == "conf.d" || name == "..data"
}

// addWatches watches every folder, and what each linked file leads to. It reports
// whether that is enough to see any edit.
func addWatches(watcher *fsnotify.Watcher, dir string) (complete bool) {
	complete = watcher.Add(dir) == nil
	visit := func(path string, info fs.FileInfo, err error) {
		link, absent := os.Lstat(path)
		switch {
		case absent != nil:
		case err != nil:
			complete = false
		case info.IsDir() || link.Mode()&fs.ModeSymlink != 0:
			complete = watcher.Add(path) == nil && complete
		}
	}
	config.Walk(filepath.Join(dir, config.SettingsFile), visit)
	config.Walk(config.Folder(dir), visit)
	return complete
}
