package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// ledger says what has been imported. Replacing its file is the one step that
// makes an import count: all else is only added, and under names of its content.
type ledger struct {
	// Repositories is by identity.
	Repositories map[string]carriedRepo `json:"repositories"`
	Charts       []bundle.Chart         `json:"charts"`
	Downloads    map[string]string      `json:"downloads"`
	// Bundles holds the ids of the last ones.
	Bundles []string `json:"bundles"`
}

type carriedRepo struct {
	Refs map[string]bundle.Ref `json:"refs"`
	// Outdated is set once the remote itself has answered since the import.
	Outdated bool `json:"outdated,omitempty"`
}

// imports holds what bundles have brought. It may be the node's only copy.
type imports struct {
	dir      string
	readOnly bool
	// changing lets one change run at a time.
	changing sync.Mutex

	mu      sync.Mutex
	ledger  *ledger
	objects map[string]*objects
}

func (im *imports) ledgerFile() string  { return filepath.Join(im.dir, "ledger.json") }
func (im *imports) blobs() bundle.Parts { return bundle.Parts(filepath.Join(im.dir, "blobs")) }

// read returns the ledger, which is never changed in place.
func (im *imports) read() (*ledger, error) {
	im.mu.Lock()
	defer im.mu.Unlock()
	if im.ledger != nil {
		return im.ledger, nil
	}
	l := &ledger{}
	data, err := os.ReadFile(im.ledgerFile())
	if err == nil {
		err = json.Unmarshal(data, l)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && (!im.readOnly || !errors.Is(err, fs.ErrPermission)) {
		return &ledger{}, fmt.Errorf("read %s: %w; remove its folder, and import a full bundle", im.ledgerFile(), err)
	}
	im.ledger = l
	return l, nil
}

func (im *imports) write(l *ledger) error {
	data, err := json.Marshal(l)
	if err == nil {
		err = durable.WriteFile(im.ledgerFile(), data, 0o600)
	}
	if err != nil {
		return err
	}
	im.mu.Lock()
	defer im.mu.Unlock()
	im.ledger, im.objects = l, nil
	return nil
}

func (im *imports) objectsOf(u api.RepoURL) *objects {
	im.mu.Lock()
	defer im.mu.Unlock()
	if im.objects == nil {
		im.objects = map[string]*objects{}
	}
	if im.objects[u.Identity()] == nil {
		im.objects[u.Identity()] = &objects{storage: newStorage(osfs.New(folderFor(im.dir, u.Identity())), 0)}
	}
	return im.objects[u.Identity()]
}

// outdate notes that a remote has answered, and so knows better than the last import.
func (im *imports) outdate(u api.RepoURL) {
	im.changing.Lock()
	defer im.changing.Unlock()
	l, err := im.read()
	if repo := l.Repositories[u.Identity()]; err == nil && !repo.Outdated && !im.readOnly {
		next := *l
		next.Repositories, repo.Outdated = maps.Clone(l.Repositories), true
		next.Repositories[u.Identity()] = repo
		// If this fails, the next listing tries again.
		_ = im.write(&next)
	}
}

func (im *imports) chartVersions(c Chart) (digests map[string]string) {
	l, _ := im.read()
	digests = map[string]string{}
	for _, carried := range l.Charts {
		if carried.Repo == c.Repo.Identity() && carried.Name == c.Name {
			digests[carried.Version] = carried.Digest
		}
	}
	return digests
}

func refsFrom(carried map[string]bundle.Ref) refs {
	all := refs{}
	for name, ref := range carried {
		all[name] = tip{plumbing.NewHash(ref.Object), plumbing.NewHash(ref.Commit)}
	}
	return all
}

// imported is a repository that a bundle has brought, in front of the real one.
type imported struct {
	repository
	url     api.RepoURL
	imports *imports
	carried carriedRepo
	// only is set when the real one is not to be asked for its refs.
	only bool
}

func (r *imported) refs(ctx context.Context, asked time.Time) (refs, error) {
	if r.only {
		return refsFrom(r.carried.Refs), nil
	}
	all, err := r.repository.refs(ctx, asked)
	if err == nil && !r.carried.Outdated {
		r.imports.outdate(r.url)
	}
	return all, err
}

func (r *imported) expand(ctx context.Context, prefix string, asked time.Time) (plumbing.Hash, error) {
	if found, err := r.imports.objectsOf(r.url).expand(prefix); err != nil || !found.IsZero() || r.only {
		return found, err
	}
	return r.repository.expand(ctx, prefix, asked)
}

func (r *imported) obtain(ctx context.Context, commit plumbing.Hash, asked time.Time) (*objects, error) {
	if held := r.imports.objectsOf(r.url); held.has(commit) {
		return held, nil
	}
	return r.repository.obtain(ctx, commit, asked)
}

func (r *imported) discard(damaged *objects) (bool, error) {
	if damaged == r.imports.objectsOf(r.url) {
		return false, fmt.Errorf("what a bundle brought is damaged; remove %s, and import a full one", r.imports.dir)
	}
	return r.repository.discard(damaged)
}

// repository returns a repository with whatever has been imported of it. With
// stale set, an import answers for a remote that has not answered since.
func (s *Sources) repository(u api.RepoURL, access api.Access, stale bool) (repository, error) {
	actual := s.realRepository(u, access)
	l, err := s.imports.read()
	carried, known := l.Repositories[u.Identity()]
	if !known {
		return actual, err
	}
	only := s.isOffline() || stale && !carried.Outdated
	if u.Local() {
		_, absent := os.Stat(u.Path)
		only = absent != nil
	}
	return &imported{actual, u, s.imports, carried, only}, nil
}

// ImportedChart reports whether a bundle brought the highest version on this node that is in a range.
func (s *Sources) ImportedChart(c Chart, wanted string) bool {
	version, err := highestVersion(s.keptVersions(c), wanted)
	return err == nil && s.imports.chartVersions(c)[version] != ""
}

// HasImports reports whether any bundle has been imported.
func (s *Sources) HasImports() bool {
	l, _ := s.imports.read()
	return len(l.Bundles) > 0
}

// Imported reports whether a bundle is among the last that were imported.
func (s *Sources) Imported(id string) bool {
	l, _ := s.imports.read()
	return slices.Contains(l.Bundles, id)
}
