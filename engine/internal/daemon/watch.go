package daemon

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

const (
	// saveDelay lets an editor finish the several steps of a save.
	saveDelay = 100 * time.Millisecond
	// pollInterval is how often the folder is read when it cannot be watched.
	pollInterval = 2 * time.Second
	// absenceInterval is how often a folder that does not exist is looked for. The first 'reckon app add' makes it.
	absenceInterval = 250 * time.Millisecond
)

// watchFolder signals each time that the configuration may have changed.
func watchFolder(ctx context.Context, dir string, log *slog.Logger) <-chan struct{} {
	edits := make(chan struct{}, 1)
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		log.Warn("cannot watch the configuration, so it is polled", "error", err)
		go func() {
			for backoff.Sleep(ctx, pollInterval) == nil {
				schedule.Signal(edits)
			}
		}()
		return edits
	}

	timer := time.NewTimer(pollInterval)
	if addWatches(watcher, dir) {
		timer.Stop()
	}
	appeared := whenItAppears(ctx, dir)
	go func() {
		defer watcher.Close()
		for {
			select {
			case <-ctx.Done():
				return
			case <-watcher.Errors: //nolint:errcheck // Whatever it was, an event may have been lost.
				timer.Reset(saveDelay)
			case event := <-watcher.Events:
				// The state folder may be the same one, and its files change all the time.
				if filepath.Dir(event.Name) != dir || isConfig(filepath.Base(event.Name)) {
					timer.Reset(saveDelay)
				}
			case <-appeared:
				timer.Reset(saveDelay)
			case <-timer.C:
				if !addWatches(watcher, dir) {
					timer.Reset(pollInterval)
				}
				schedule.Signal(edits)
			}
		}
	}()
	return edits
}

// whenItAppears signals once a folder that is absent now has been made. It never does for one that exists.
func whenItAppears(ctx context.Context, dir string) <-chan struct{} {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	appeared := make(chan struct{}, 1)
	go func() {
		for backoff.Sleep(ctx, absenceInterval) == nil {
			if _, err := os.Stat(dir); err == nil {
				schedule.Signal(appeared)
				return
			}
		}
	}()
	return appeared
}

// isConfig reports whether a name at the top of the configuration folder matters.
// A mounted ConfigMap is updated by swapping the link ..data.
func isConfig(name string) bool {
	return name == config.SettingsFile || name == "conf.d" || name == "..data"
}

// addWatches watches every folder, and what each linked file leads to. It reports
// whether that is enough to see any edit.
func addWatches(watcher *fsnotify.Watcher, dir string) (complete bool) {
	complete = watcher.Add(dir) == nil
	visit := func(path string, info fs.FileInfo, err error) {
		link, linkErr := os.Lstat(path)
		switch {
		case linkErr != nil:
			// The watch on its folder sees it come.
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
