package source

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// maxRememberedBundles is how many earlier bundles the ledger keeps the ids of.
const maxRememberedBundles = 100

// ImportRequest is a bundle whose parts have been checked.
type ImportRequest struct {
	bundle.Manifest
	ID string
	// Name is what its file is called, and Dropped is set if that is in the drop folder.
	Name    string
	Dropped bool
	Files   bundle.Parts
	// Plain is set for git's own bundle. Its pack may be thin, and its refs are not peeled.
	Plain bool
	// Force lets refs go backwards.
	Force bool
	// Current is where each source of this node's applications stands.
	Current []Position
	// BeforeCommit, if set, is called once the sources have been accepted, and before they count.
	// If it fails, they never do. If they then cannot be made to count, its undo is called.
	BeforeCommit func() (undo func() error, err error)
}

// Position is the commit, or the version of a chart, that a source is at.
type Position struct {
	Source   api.SourceRef
	Revision string
}

// Import makes a delivery the newest that is known, and says what it has changed.
// If it returns an error, it has changed nothing.
func (s *Sources) Import(d ImportRequest) (changes []string, err error) {
	s.imports.writeMu.Lock()
	defer s.imports.writeMu.Unlock()
	old, err := s.imports.read()
	if err != nil {
		return nil, err
	}

	p := &importPlan{sources: s, delivery: d, old: old, next: old.cloneWith(receiptFor(d)), moves: map[string]string{}}
	for i, repo := range d.Repositories {
		if err := p.addRepository(repo, d.Files.Path(fmt.Sprint("repository-", i))); err != nil {
			return nil, err
		}
	}
	if err := p.addChartsAndDownloads(); err != nil {
		return nil, err
	}

	if err := moveFiles(p.moves); err != nil {
		return nil, err
	}
	undo := func() error { return nil }
	if d.BeforeCommit != nil {
		if undo, err = d.BeforeCommit(); err != nil {
			return nil, err
		}
	}
	if err := s.imports.write(p.next); err != nil {
		return nil, errors.Join(err, undo())
	}
	return p.changes, nil
}

// cloneWith returns a copy of the ledger that may be changed, and that lists one more bundle.
func (l *ledger) cloneWith(added Receipt) *ledger {
	remembered := l.Bundles[max(0, len(l.Bundles)-maxRememberedBundles):]
	isSame := func(r Receipt) bool { return r.ID == added.ID }
	next := &ledger{
		Repositories:     map[string]ledgerRepo{},
		Charts:           slices.Clone(l.Charts),
		Downloads:        map[string]string{},
		Bundles:          append(slices.Clone(remembered), added.ID),
		Receipts:         append(slices.DeleteFunc(slices.Clone(l.Receipts), isSame), added),
		PredatesReceipts: l.PredatesReceipts || len(l.Bundles) > 0 && len(l.Receipts) == 0,
	}
	maps.Copy(next.Repositories, l.Repositories)
	maps.Copy(next.Downloads, l.Downloads)
	return next
}

// importPlan is all that an import will change, worked out before any of it is done.
type importPlan struct {
	sources   *Sources
	delivery  ImportRequest
	old, next *ledger
	// moves maps each file of the delivery to its place among the imports.
	moves   map[string]string
	changes []string
}

func (p *importPlan) addRepository(repo bundle.Repository, stagingDir string) error {
	u, err := api.ParseRepoURL(repo.URL)
	if err != nil {
		return err
	}
	last, wasImported := p.old.Repositories[u.Identity()]
	before := last.Refs
	keptDir := p.sources.imports.repoDir(u)

	storage, err := stageObjects(repo, p.delivery, stagingDir, keptDir, p.sources.mirrorDir(u))
	if err != nil {
		return fmt.Errorf("%s: %w", u, err)
	}
	update := refUpdate{
		repo: repo, url: u, delivery: p.delivery, storage: storage, signers: p.sources.nodeSigners(), before: before,
		remoteIsAhead: !wasImported || last.Outdated,
	}
	after, err := update.refsAfter()
	if err != nil {
		return fmt.Errorf("%s: %w", u, err)
	}

	p.next.Repositories[u.Identity()] = ledgerRepo{Refs: after}
	p.changes = append(p.changes, describeRefChanges(u, before, after)...)
	moves, err := packMoves(stagingDir, keptDir)
	maps.Copy(p.moves, moves)
	return err
}

// packMoves maps each pack and index of one git folder to its place in another.
func packMoves(fromDir, toDir string) (map[string]string, error) {
	entries, err := os.ReadDir(filepath.Join(fromDir, packDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}

	moves := map[string]string{}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, "pack-") {
			moves[filepath.Join(fromDir, packDir, name)] = filepath.Join(toDir, packDir, name)
		}
	}
	return moves, nil
}

// addChartsAndDownloads reports every file that is missing, not only the first.
func (p *importPlan) addChartsAndDownloads() error {
	var errs []error
	for _, c := range p.delivery.Charts {
		name := "chart " + c.Name + " " + c.Version
		errs = append(errs, p.addBlob(c.Digest, "the "+name))
		if !slices.Contains(p.next.Charts, c) {
			p.next.Charts = append(p.next.Charts, c)
			p.changes = append(p.changes, name)
		}
	}

	for key, digest := range p.delivery.Downloads {
		errs = append(errs, p.addBlob(digest, "a file from a URL"))
		p.next.Downloads[key] = digest
	}
	if p.delivery.Config != "" {
		errs = append(errs, p.addBlob(p.delivery.Config, "its Applications"))
	}
	return errors.Join(errs...)
}

// addBlob takes a file from the delivery, or checks that an earlier one brought it.
func (p *importPlan) addBlob(digest, what string) error {
	kept := p.sources.imports.blobs().Path(digest)
	if _, delivered := p.delivery.Parts[digest]; delivered {
		p.moves[p.delivery.Files.Path(digest)] = kept
		return nil
	}

	_, err := os.Stat(kept)
	if errors.Is(err, fs.ErrNotExist) {
		return p.delivery.Lacks(what)
	}
	return err
}

// moveFiles moves files durably. By the order of their names, a pack's
// index goes before the pack, which is what readers look for.
func moveFiles(moves map[string]string) error {
	for _, from := range slices.Sorted(maps.Keys(moves)) {
		to := moves[from]
		if err := durable.MkdirAll(filepath.Dir(to), 0o700); err != nil {
			return err
		}
		if err := durable.Move(from, to); err != nil {
			return err
		}
	}
	return nil
}
