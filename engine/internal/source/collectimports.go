package source

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/store/disk"
)

// maxImportedPacks is how many packs a repository may have before they are made one, however small they are.
const maxImportedPacks = 20

// CollectImports removes what bundles have brought and nothing needs any more. It may have been the node's only
// copy, so whole bundles are spared; see neededReceipts.
func (s *Sources) CollectImports(needs Needs) error {
	im := s.imports
	im.writeMu.Lock()
	defer im.writeMu.Unlock()
	old, err := im.read()
	if err != nil || old.lacksReceiptsFor(needs.Unrendered) {
		return err
	}

	// The ledger goes first, so that it never lists what has gone.
	reads := needs.allReads()
	next := old.keeping(neededReceipts(old.Receipts, needs), reads)
	if !reflect.DeepEqual(next, old) {
		if err := im.write(next); err != nil {
			return err
		}
	}

	files, dirs := next.files(), []string{filepath.Base(im.ledgerFile()), filepath.Base(string(im.blobs()))}
	err = durable.RemoveExcept(string(im.blobs()), func(name string) bool { return slices.Contains(files, name) })
	for identity := range next.Repositories {
		dirs = append(dirs, filepath.Base(hashedPath(im.dir, identity)))
		err = errors.Join(err, im.repackIfGrown(next, identity, reads))
	}
	return errors.Join(err, durable.RemoveExcept(im.dir, func(name string) bool { return slices.Contains(dirs, name) }))
}

// lacksReceiptsFor reports whether an application that has never rendered may rest on a bundle that the first release
// imported. That release kept no receipts, so nothing tells what the application is going to read.
func (l *ledger) lacksReceiptsFor(unrendered []string) bool {
	hasNoReceipt := func(app string) bool {
		isFor := func(r Receipt) bool { return slices.Contains(r.Manifest.Applications, app) }
		return !slices.ContainsFunc(l.Receipts, isFor)
	}
	return len(l.Receipts) == 0 || l.PredatesReceipts && slices.ContainsFunc(unrendered, hasNoReceipt)
}

// keeping returns a ledger that lists only what some receipts do, and what has been read.
// So it no longer has anything that predates receipts.
func (l *ledger) keeping(receipts []Receipt, reads map[Read]bool) *ledger {
	next := &ledger{
		Repositories: map[string]ledgerRepo{}, Downloads: map[string]string{}, Bundles: l.Bundles, Receipts: receipts,
	}
	for _, c := range l.Charts {
		hasIt := func(r Receipt) bool { return slices.Contains(r.Manifest.Charts, c) }
		if reads[chartRead(c.Repo, c.Name, c.Version)] || slices.ContainsFunc(receipts, hasIt) {
			next.Charts = append(next.Charts, c)
		}
	}
	for key, digest := range l.Downloads {
		hasIt := func(r Receipt) bool { return r.Manifest.Downloads[key] != "" }
		if reads[downloadRead(key)] || slices.ContainsFunc(receipts, hasIt) {
			next.Downloads[key] = digest
		}
	}

	for identity, repo := range l.Repositories {
		wanted := next.wantedCommits(identity, reads)
		if len(wanted) == 0 {
			continue
		}
		// A repository has few branches, and gets a new tag with every release.
		repo.Refs = maps.Clone(repo.Refs)
		maps.DeleteFunc(repo.Refs, func(name string, ref bundle.Ref) bool {
			isWanted := slices.Contains(wanted, ref.Commit) || slices.Contains(wanted, ref.Object)
			return strings.HasPrefix(name, refTags) && !isWanted
		})
		next.Repositories[identity] = repo
	}
	return next
}

// wantedCommits lists the commits and tags of a repository that the receipts name, or that have been read.
func (l *ledger) wantedCommits(identity string, reads map[Read]bool) (wanted []string) {
	l.eachDelivery(identity, func(r Receipt, repo bundle.Repository) {
		wanted = slices.Concat(wanted, r.tips(repo), repo.Requires)
	})
	for r := range reads {
		if of, commit, isCommit := r.commit(); isCommit && of == identity {
			wanted = append(wanted, commit)
		}
	}
	return wanted
}

// eachDelivery visits what each receipt says of one repository.
func (l *ledger) eachDelivery(identity string, visit func(Receipt, bundle.Repository)) {
	for _, r := range l.Receipts {
		for _, repo := range r.Manifest.Repositories {
			if identityOf(repo) == identity {
				visit(r, repo)
			}
		}
	}
}

// files lists the digests of the charts, downloads and configurations.
func (l *ledger) files() []string {
	files := slices.Collect(maps.Values(l.Downloads))
	for _, c := range l.Charts {
		files = append(files, c.Digest)
	}
	for _, r := range l.Receipts {
		// The next bundle may leave out a file as it was in any of these.
		files = slices.AppendSeq(append(files, r.Manifest.Config), maps.Values(r.Manifest.Downloads))
	}
	return files
}

// repackIfGrown replaces a repository's packs by one that has only what is needed. To spare the disk, it waits until
// the smaller packs together have half the size of the largest.
func (im *imports) repackIfGrown(l *ledger, identity string, reads map[Read]bool) error {
	dir := hashedPath(im.dir, identity)
	packs, err := fs.Glob(os.DirFS(dir), packDir+"/pack-*.pack")
	if err != nil {
		return err
	}
	var total, largest int64
	for _, pack := range packs {
		size, err := disk.Used(filepath.Join(dir, pack))
		if err != nil {
			return err
		}
		total, largest = total+size, max(largest, size)
	}
	if total-largest <= largest/2 && len(packs) <= maxImportedPacks {
		return nil
	}

	storage := newStorage(osfs.New(dir))
	needed, err := l.neededObjects(storage, identity, reads)
	if err != nil {
		return fmt.Errorf("%w: %w", err, im.errDamaged())
	}
	return im.repack(dir, storage, needed)
}

// neededObjects lists the objects of the refs and the wanted commits, and those of the commits that came between.
func (l *ledger) neededObjects(
	storage storer.EncodedObjectStorer, identity string, reads map[Read]bool,
) ([]plumbing.Hash, error) {
	walk := newObjectWalk(storage)
	for _, ref := range l.Repositories[identity].Refs {
		if err := walk.add(plumbing.NewHash(ref.Object)); err != nil {
			return nil, err
		}
	}

	starts := l.wantedCommits(identity, reads)
	l.eachDelivery(identity, func(r Receipt, repo bundle.Repository) {
		for _, ref := range repo.Refs {
			if r.Plain {
				starts = append(starts, ancestors(storage, ref.Object, repo.Requires, math.MaxInt)...)
			} else {
				starts = append(starts, intermediateCommits(storage, ref.Commit, repo.Requires)...)
			}
		}
	})
	for _, start := range starts {
		// A commit may be absent, or here in part, if the rest of it came from the remote. That one is left out.
		if err := walk.addIfWhole(plumbing.NewHash(start)); err != nil {
			return nil, err
		}
	}
	return walk.found, nil
}

// repack writes a pack of some objects, and only then removes the other packs.
func (im *imports) repack(dir string, storage storer.EncodedObjectStorer, objects []plumbing.Hash) error {
	// A folder that a crash leaves here is not in the ledger, and so goes with the next collection.
	stagingDir, err := os.MkdirTemp(im.dir, "repack-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stagingDir)
	pack, err := newStorage(osfs.New(stagingDir)).PackfileWriter()
	if err != nil {
		return err
	}
	if err := errors.Join(writePack(pack, storage, objects), pack.Close()); err != nil {
		return err
	}
	moves, err := packMoves(stagingDir, dir)
	if err != nil {
		return err
	}
	if err := moveFiles(moves); err != nil {
		return err
	}

	// A reader that finds a pack gone tries again with the folder as it is then.
	im.forgetObjects()
	defer im.forgetObjects()
	isNew := func(name string) bool { return moves[filepath.Join(stagingDir, packDir, name)] != "" }
	// A pack without its index would look like damage, so the packs go first.
	isNewOrIndex := func(name string) bool { return isNew(name) || filepath.Ext(name) != ".pack" }
	if err := durable.RemoveExcept(filepath.Join(dir, packDir), isNewOrIndex); err != nil {
		return err
	}
	return durable.RemoveExcept(filepath.Join(dir, packDir), isNew)
}
