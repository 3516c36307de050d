package source

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// damagedMirrorLife is how long a damaged mirror is kept for inspection.
const damagedMirrorLife = 7 * 24 * time.Hour

// Needs is what the node's applications and sets need of the sources.
type Needs struct {
	// Applications names those that are managed, and Removed those that once were.
	Applications, Removed []string
	// Sources lists those of the applications, and Positions where each was last read and last applied.
	Sources   []api.SourceRef
	Positions []Position
	// Reads is what their loads have read besides.
	Reads []string
}

// CollectFetched removes the git mirrors, chart indexes and charts that nothing needs.
func (s *Sources) CollectFetched(needs Needs) error {
	needed := map[string]bool{}
	for _, path := range needs.Reads {
		needed[filepath.Join(s.dir, path)] = true
	}
	for _, src := range needs.Sources {
		needed[s.mirrorDir(src.RepoURL)] = true
		needed[s.indexFile(src.RepoURL)] = true
	}
	for _, at := range needs.Positions {
		needed[chartFile(s.dir, Chart{Repo: at.Source.RepoURL, Name: at.Source.Chart}, at.Revision)] = true
	}
	return errors.Join(
		s.collectMirrors(needed),
		removeUnneeded(filepath.Join(s.dir, "indexes"), needed),
		s.collectCharts(needed),
	)
}

// removeUnneeded spares hidden files, since those are being written.
func removeUnneeded(dir string, needed map[string]bool) error {
	return durable.RemoveExcept(dir, func(name string) bool {
		return needed[filepath.Join(dir, name)] || strings.HasPrefix(name, ".")
	})
}

func (s *Sources) collectMirrors(needed map[string]bool) error {
	// A mirror that is open must forget what it has, and must not be in the middle of a fetch.
	var err error
	s.mu.Lock()
	open := slices.Collect(maps.Values(s.mirrors))
	s.mu.Unlock()
	for _, m := range open {
		if !needed[m.dir] {
			err = errors.Join(err, m.empty())
		}
	}

	root := filepath.Join(s.dir, "mirrors")
	return errors.Join(err, durable.RemoveExcept(root, func(name string) bool {
		path := filepath.Join(root, name)
		if original, isDamaged := strings.CutSuffix(path, damagedSuffix); isDamaged {
			info, err := os.Stat(path)
			return needed[original] && err == nil && time.Since(info.ModTime()).Abs() < damagedMirrorLife
		}
		return needed[path] || slices.ContainsFunc(open, func(m *mirror) bool { return m.dir == path })
	}))
}

func (s *Sources) collectCharts(needed map[string]bool) error {
	root := filepath.Join(s.dir, "charts")
	charts, err := os.ReadDir(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, chart := range charts {
		dir := filepath.Join(root, chart.Name())
		err = errors.Join(err, removeUnneeded(dir, needed))
		// This fails, as it should, if the folder still holds a version.
		_ = os.Remove(dir)
	}
	return err
}
