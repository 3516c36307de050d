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
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/store/disk"
)

const (
	// maxPackSize bounds one fetch.
	maxPackSize = 2 << 30
	// maxShallowTips is how many fetched commits the next fetch may build on.
	maxShallowTips = 8
	// mirrorOpenPacks is how many pack files a mirror keeps open between reads.
	mirrorOpenPacks = 2
	// progressStep is how many bytes of a fetch pass between two reports of its progress.
	progressStep  = 256 << 10
	damagedSuffix = ".damaged"
)

// mirror is a folder of fetched git objects. It outlives a change of credentials.
// Nothing in it is synced to disk, so it is disposable: a damaged one is set aside.
type mirror struct {
	dir     string
	current atomic.Pointer[objects]
	// used maps each revision to the usedTip that it last meant.
	used   sync.Map
	sweeps atomic.Int64

	// mu lets one fetch run at a time. It must be held for every method but objects, markUsed and empty.
	mu   sync.Mutex
	tips tips
}

// tips is what a fetch tells the server that the mirror has. It is stored as JSON under its field names.
type tips struct {
	// Shallow are commits that are here with their files, newest first.
	Shallow []plumbing.Hash
	// Deep are objects that are here with all their history.
	Deep []plumbing.Hash
	// Fetches counts the fetches since the last sweep.
	Fetches int
}

func openMirror(dir string) *mirror {
	m := &mirror{dir: dir}
	m.reopen()
	m.tips = m.loadTips()
	_ = os.RemoveAll(m.spoolFile()) // If it stays, the next fetch overwrites it.
	return m
}

func (m *mirror) tipsFile() string  { return filepath.Join(m.dir, "tips.json") }
func (m *mirror) spoolFile() string { return filepath.Join(m.dir, "incoming.pack") }
func (m *mirror) objects() *objects { return m.current.Load() }

// reopen makes readers see what has changed on disk.
func (m *mirror) reopen() {
	fresh := openObjects(osfs.New(m.dir), mirrorOpenPacks)
	if old := m.current.Swap(fresh); old != nil {
		old.close()
	}
}

// setAside keeps the last damaged mirror for inspection, and starts an empty one.
func (m *mirror) setAside() error {
	m.tips = tips{}
	defer m.reopen()

	aside := m.dir + damagedSuffix
	err := errors.Join(os.RemoveAll(aside), os.Rename(m.dir, aside))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("set the damaged mirror aside: %w", err)
	}
	return nil
}

// empty removes all that has been fetched, unless a fetch is running and so someone wants it after all.
func (m *mirror) empty() error {
	if !m.mu.TryLock() {
		return nil
	}
	defer m.mu.Unlock()
	m.tips = tips{}
	m.used.Clear()
	defer m.reopen()
	return os.RemoveAll(m.dir)
}

// loadTips and saveTips ignore errors, because a lost or torn list only makes the next fetch larger.
func (m *mirror) loadTips() tips {
	data, err := os.ReadFile(m.tipsFile())
	if err != nil {
		return tips{}
	}
	var loaded tips
	if err := json.Unmarshal(data, &loaded); err != nil {
		return tips{}
	}
	return loaded
}

func (m *mirror) saveTips() {
	if data, err := json.Marshal(m.tips); err == nil {
		_ = os.WriteFile(m.tipsFile(), data, 0o600)
	}
}

// addShallowTip takes a commit, or a tag of one, that has just been fetched.
func (m *mirror) addShallowTip(hash plumbing.Hash) {
	if commit, err := m.objects().commit(hash); err == nil {
		hash = commit.Hash
	}
	shallow := slices.Insert(m.tips.Shallow, 0, hash)
	m.tips.Shallow = shallow[:min(len(shallow), maxShallowTips)]
	m.tips.Fetches++
	m.saveTips()
}

// presentShallowTips leaves out the tips whose commits have been lost.
func (m *mirror) presentShallowTips() []plumbing.Hash {
	isLost := func(commit plumbing.Hash) bool { return !m.objects().has(commit) }
	return slices.DeleteFunc(slices.Clone(m.tips.Shallow), isLost)
}

func (m *mirror) setDeepTips(hashes []plumbing.Hash) {
	m.tips.Deep = hashes
	m.saveTips()
}

// spool downloads a whole pack to a file, so that a broken link never leaves half of one among the objects.
func (m *mirror) spool(ctx context.Context, repoName string, pack io.Reader) error {
	if err := os.MkdirAll(m.dir, 0o700); err != nil {
		return explainedf("%w; check the state folder", err)
	}
	file, err := os.Create(m.spoolFile())
	if err != nil {
		return explainedf("%w; check the state folder", err)
	}
	defer file.Close()

	for total := int64(0); total <= maxPackSize; {
		n, err := io.CopyN(file, pack, progressStep)
		_, isDiskError := errors.AsType[*os.PathError](err)
		switch {
		case isDiskError:
			return explainedf("%w; check the state folder's disk", err)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}

		total += n
		progress.Report(ctx, "fetching %s: %.1f MiB", repoName, float64(total)/(1<<20))
	}
	return explainedf("the fetch is over %d GiB; keep the manifests in a smaller repository", maxPackSize>>30)
}

// storeSpooled adds the spooled pack's objects to the mirror.
func (m *mirror) storeSpooled(thin bool) error {
	file, err := os.Open(m.spoolFile())
	if err != nil {
		return err
	}
	defer file.Close()
	if err := checkPack(file); err != nil {
		return err
	}

	defer m.reopen()
	storage := &undoableStorage{Storage: newStorage(osfs.New(m.dir))}
	if thin {
		err = storeThinPack(storage, file)
	} else {
		err = packfile.WritePackfileToObjectStorage(storage, file)
	}
	if disk.IsFull(err) {
		storage.undo()
	}
	return err
}

// storeThinPack stores a pack's objects one by one. A thin pack refers to objects outside it, so it cannot be kept.
func storeThinPack(storage storer.EncodedObjectStorer, pack io.Reader) error {
	parser, err := packfile.NewParserWithStorage(packfile.NewScanner(pack), storage)
	if err != nil {
		return err
	}
	_, err = parser.Parse()
	return err
}
