package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-git/go-billy/v5/osfs"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// ledger says what has been imported. Replacing its file is the one step that makes an
// import count: all other files are added before that, under names that derive from their content.
type ledger struct {
	// Repositories is keyed by the identity of the URL.
	Repositories map[string]ledgerRepo `json:"repositories"`
	Charts       []bundle.Chart        `json:"charts"`
	// Downloads holds the digest of each file by the digest of its URL.
	Downloads map[string]string `json:"downloads"`
	// Bundles holds the ids of the latest bundles.
	Bundles []string `json:"bundles"`
	// Receipts describes the bundles that are kept, in the order of their import.
	Receipts []Receipt `json:"receipts,omitempty"`
	// PredatesReceipts is set while some of what is here may have come with a bundle that has no receipt.
	PredatesReceipts bool `json:"predatesReceipts,omitempty"`
}

type ledgerRepo struct {
	Refs map[string]bundle.Ref `json:"refs"`
	// Outdated is set once the remote itself has answered since the import.
	Outdated bool `json:"outdated,omitempty"`
}

// imports holds what bundles have brought. It may be the node's only copy.
type imports struct {
	dir      string
	readOnly bool
	// writeMu lets one change of the ledger run at a time.
	writeMu sync.Mutex

	mu     sync.Mutex
	ledger *ledger
	// objects is keyed like ledger.Repositories, and dropped with each change.
	objects map[string]*objects
}

func (im *imports) ledgerFile() string           { return filepath.Join(im.dir, "ledger.json") }
func (im *imports) blobs() bundle.Parts          { return bundle.Parts(filepath.Join(im.dir, "blobs")) }
func (im *imports) repoDir(u api.RepoURL) string { return hashedPath(im.dir, u.Identity()) }

// read returns the ledger, which must not be changed in place.
func (im *imports) read() (*ledger, error) {
	im.mu.Lock()
	defer im.mu.Unlock()
	if im.ledger != nil {
		return im.ledger, nil
	}

	l, err := im.load()
	if err != nil {
		return nil, fmt.Errorf("read %s: %w; remove its folder, and import a full bundle", im.ledgerFile(), err)
	}
	im.ledger = l
	return l, nil
}

func (im *imports) load() (*ledger, error) {
	l := &ledger{}
	data, err := os.ReadFile(im.ledgerFile())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return l, nil
	case errors.Is(err, fs.ErrPermission) && im.readOnly:
		// A user who may not read the daemon's folder works without its imports.
		return l, nil
	case err != nil:
		return nil, err
	}
	return l, json.Unmarshal(data, l)
}

func (im *imports) write(l *ledger) error {
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if err := durable.WriteFile(im.ledgerFile(), data, 0o600); err != nil {
		return err
	}

	im.mu.Lock()
	defer im.mu.Unlock()
	im.ledger = l
	im.objects = nil
	return nil
}

// forgetObjects makes readers see what has changed on disk.
func (im *imports) forgetObjects() {
	im.mu.Lock()
	defer im.mu.Unlock()
	im.objects = nil
}

func (im *imports) objectsOf(u api.RepoURL) *objects {
	im.mu.Lock()
	defer im.mu.Unlock()

	if im.objects == nil {
		im.objects = map[string]*objects{}
	}
	identity := u.Identity()
	if im.objects[identity] == nil {
		im.objects[identity] = openObjects(osfs.New(im.repoDir(u)), 0)
		im.objects[identity].imported = true
	}
	return im.objects[identity]
}

// markOutdated records that a remote has answered, and so knows better than the last import.
func (im *imports) markOutdated(u api.RepoURL) error {
	im.writeMu.Lock()
	defer im.writeMu.Unlock()

	l, err := im.read()
	if err != nil {
		return err
	}
	repo := l.Repositories[u.Identity()]
	if repo.Outdated || im.readOnly {
		return nil
	}

	repo.Outdated = true
	next := *l
	next.Repositories = maps.Clone(l.Repositories)
	next.Repositories[u.Identity()] = repo
	return im.write(&next)
}

// chartDigests returns the digest of each imported version of a chart.
func (im *imports) chartDigests(c Chart) (map[string]string, error) {
	l, err := im.read()
	if err != nil {
		return nil, err
	}

	digests := map[string]string{}
	for _, imported := range l.Charts {
		if imported.Repo == c.Repo.Identity() && imported.Name == c.Name {
			digests[imported.Version] = imported.Digest
		}
	}
	return digests, nil
}

// download returns an imported file by the digest of its URL.
func (im *imports) download(key string) (data []byte, imported bool, err error) {
	l, err := im.read()
	if err != nil || l.Downloads[key] == "" {
		return nil, false, err
	}
	data, err = im.readBlob(l.Downloads[key])
	return data, true, err
}

// readBlob reads a file that the ledger lists. Its error never matches fs.ErrNotExist,
// which a render would take for a file that the server does not have.
func (im *imports) readBlob(digest string) ([]byte, error) {
	data, err := os.ReadFile(im.blobs().Path(digest))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", err.Error(), im.errDamaged())
	}
	return data, nil
}

func (im *imports) errDamaged() error {
	return fmt.Errorf("what a bundle brought is damaged; remove %s, and import a full one", im.dir)
}

// ImportedChart reports whether a bundle brought the highest version on this node that is in a range.
// If that cannot be told, it returns false and ResolveChart returns the error.
func (s *Sources) ImportedChart(c Chart, wanted string) bool {
	stored, err := s.storedVersions(c)
	if err != nil {
		return false
	}
	version, err := highestVersion(stored, wanted)
	if err != nil {
		return false
	}
	imported, err := s.imports.chartDigests(c)
	return err == nil && imported[version] != ""
}

// HasImports reports whether any bundle has been imported.
// If the ledger cannot be read, it returns false and every Resolve returns the error.
func (s *Sources) HasImports() bool {
	l, err := s.imports.read()
	return err == nil && len(l.Bundles) > 0
}

// Imported reports whether a bundle is among the latest that were imported.
// If the ledger cannot be read, it returns false and Import returns the error.
func (s *Sources) Imported(id string) bool {
	l, err := s.imports.read()
	return err == nil && slices.Contains(l.Bundles, id)
}
