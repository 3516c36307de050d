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
	// Reads is what their loads have read besides. Unrendered names the applications that have never got that far.
	Reads      []Read
	Unrendered []string
	// Since is when all this was found out.
	Since time.Time
}

// allReads returns Reads, with those that the sources and the positions imply.
func (n Needs) allReads() map[Read]bool {
	all := map[Read]bool{}
	for _, r := range n.Reads {
		all[r] = true
	}
	for _, src := range n.Sources {
		all[mirrorRead(src.RepoURL)], all[indexRead(src.RepoURL)] = true, true
	}
	for _, at := range n.Positions {
		if identity := at.Source.RepoURL.Identity(); at.Source.Chart == "" {
			all[commitRead(identity, at.Revision)] = true
		} else {
			all[chartRead(identity, at.Source.Chart, at.Revision)] = true
		}
	}
	return all
}

// CollectFetched removes the git mirrors, chart indexes and charts that nothing needs.
func (s *Sources) CollectFetched(needs Needs) error {
	needed := map[string]bool{}
	for r := range needs.allReads() {
		needed[filepath.Join(s.dir, string(r))] = true
	}
	return errors.Join(
		s.collectMirrors(needed),
		removeUnneeded(filepath.Join(s.dir, indexesFolder), needed, needs.Since),
		s.collectCharts(needed, needs.Since),
	)
}

// removeUnneeded spares the files that are being written, which are hidden, and those that have come since a time.
func removeUnneeded(dir string, needed map[string]bool, since time.Time) error {
	return durable.RemoveExcept(dir, func(name string) bool {
		path := filepath.Join(dir, name)
		info, err := os.Stat(path)
		isNew := err == nil && info.ModTime().After(since) && !info.ModTime().After(time.Now())
		return needed[path] || isNew || strings.HasPrefix(name, ".")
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

	root := filepath.Join(s.dir, mirrorsFolder)
	return errors.Join(err, durable.RemoveExcept(root, func(name string) bool {
		path := filepath.Join(root, name)
		if original, isDamaged := strings.CutSuffix(path, damagedSuffix); isDamaged {
			info, err := os.Stat(path)
			return needed[original] && err == nil && time.Since(info.ModTime()).Abs() < damagedMirrorLife
		}
		return needed[path] || slices.ContainsFunc(open, func(m *mirror) bool { return m.dir == path })
	}))
}

func (s *Sources) collectCharts(needed map[string]bool, since time.Time) error {
	root := filepath.Join(s.dir, chartsFolder)
	charts, err := os.ReadDir(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, chart := range charts {
		dir := filepath.Join(root, chart.Name())
		err = errors.Join(err, removeUnneeded(dir, needed, since))
		// This fails, as it should, if the folder still holds a version.
		_ = os.Remove(dir)
	}
	return err
}
