package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/reckon-cd/reckon/engine/internal/progress"
)

const (
	// maxPackSize bounds one fetch.
	maxPackSize = 2 << 30
	// keptTips is how many fetched commits the next fetch may build on.
	keptTips = 8
)

// mirror is a folder of fetched git objects. Nothing in it is synced to disk, so
// it is disposable: a damaged one is set aside. Only objects and use are safe for concurrent use.
type mirror struct {
	dir     string
	current atomic.Pointer[objects]
	tips    tips
	// used holds the tip that each revision last meant.
	used   sync.Map
	sweeps atomic.Int64
}

// tips says what a mirror holds, for the server's sake.
type tips struct {
	// Shallow are commits that are here with their files, newest first.
	Shallow []plumbing.Hash
	// Deep are objects that are here with all their history.
	Deep []plumbing.Hash
	// Fetches counts those since the last sweep.
	Fetches int
}

func openMirror(dir string) *mirror {
	m := &mirror{dir: dir}
	m.reopen()
	// A lost or torn list only makes the next fetch larger.
	if data, err := os.ReadFile(m.tipsFile()); err != nil || json.Unmarshal(data, &m.tips) != nil {
		m.tips = tips{}
	}
	_ = os.RemoveAll(m.spoolFile())
	return m
}

func (m *mirror) tipsFile() string  { return filepath.Join(m.dir, "tips.json") }
func (m *mirror) spoolFile() string { return filepath.Join(m.dir, "incoming.pack") }
func (m *mirror) objects() *objects { return m.current.Load() }

func (m *mirror) reopen() {
	const openPacks = 2
	if old := m.current.Swap(&objects{storage: newStorage(osfs.New(m.dir), openPacks)}); old != nil {
		old.close()
	}
}

// setAside keeps the last damaged mirror for a post-mortem, and starts afresh.
func (m *mirror) setAside() error {
	m.tips = tips{}
	defer m.reopen()
	aside := m.dir + ".damaged"
	if err := errors.Join(os.RemoveAll(aside), os.Rename(m.dir, aside)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("set the damaged mirror aside: %w", err)
	}
	return nil
}

func (m *mirror) noteShallow(commit plumbing.Hash) {
	if peeled, err := m.objects().commit(commit); err == nil {
		commit = peeled.Hash
	}
	m.tips.Shallow = slices.Insert(m.tips.Shallow, 0, commit)
	m.tips.Shallow = m.tips.Shallow[:min(len(m.tips.Shallow), keptTips)]
	m.tips.Fetches++
	m.saveTips()
}

func (m *mirror) noteDeep(objects []plumbing.Hash) {
	m.tips.Deep = objects
	m.saveTips()
}

func (m *mirror) saveTips() {
	if data, err := json.Marshal(m.tips); err == nil {
		_ = os.WriteFile(m.tipsFile(), data, 0o600)
	}
}

// spool downloads a pack whole, so that a broken link never leaves half of one.
func (m *mirror) spool(ctx context.Context, name string, pack io.Reader) error {
	if err := os.MkdirAll(m.dir, 0o700); err != nil {
		return advise("%w; check the state folder", err)
	}
	file, err := os.Create(m.spoolFile())
	if err != nil {
		return advise("%w; check the state folder", err)
	}
	defer file.Close()
	for total := int64(0); total <= maxPackSize; {
		n, err := io.CopyN(file, pack, 256<<10)
		if _, local := errors.AsType[*os.PathError](err); local {
			return advise("%w; check the state folder's disk", err)
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		total += n
		progress.Report(ctx, "fetching %s: %.1f MiB", name, float64(total)/(1<<20))
	}
	return advise("the fetch is over %d GiB; keep the manifests in a smaller repository", maxPackSize>>30)
}

// absorb adds the spooled pack's objects. A thin pack cannot stand alone, so
// its objects are stored loose.
func (m *mirror) absorb(thin bool) error {
	file, err := os.Open(m.spoolFile())
	if err != nil {
		return err
	}
	defer file.Close()
	if err := checkPack(file); err != nil {
		return err
	}
	defer m.reopen()
	storage := newStorage(osfs.New(m.dir), 0)
	if !thin {
		return packfile.WritePackfileToObjectStorage(storage, file)
	}
	parser, err := packfile.NewParserWithStorage(packfile.NewScanner(file), storage)
	if err != nil {
		return err
	}
	_, err = parser.Parse()
	return err
}
