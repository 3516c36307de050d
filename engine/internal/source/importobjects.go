package source

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
)

// importStorage reads a repository's objects from every place that an import can draw on.
// It writes to the embedded storage in memory, which takes the objects of a thin pack.
type importStorage struct {
	*memory.ObjectStorage
	// staged holds the packs that the import will add, and kept those of earlier imports.
	staged, kept, mirror *filesystem.Storage
}

// EncodedObject returns an object from the first place that can read it.
func (s importStorage) EncodedObject(kind plumbing.ObjectType, hash plumbing.Hash) (plumbing.EncodedObject, error) {
	for _, storage := range []storer.EncodedObjectStorer{s.ObjectStorage, s.staged, s.kept} {
		if found, err := storage.EncodedObject(kind, hash); err == nil {
			return found, nil
		}
	}
	return s.mirror.EncodedObject(kind, hash)
}

// stageObjects writes packs to stagingDir that hold all that a delivered repository needs and keptDir lacks.
func stageObjects(
	repo bundle.Repository, d ImportRequest, stagingDir, keptDir, mirrorDir string,
) (importStorage, error) {
	s := importStorage{
		ObjectStorage: &memory.NewStorage().ObjectStorage,
		staged:        newStorage(osfs.New(stagingDir)),
		kept:          newStorage(osfs.New(keptDir)),
		mirror:        newStorage(osfs.New(mirrorDir)),
	}
	for _, commit := range repo.Requires {
		if _, err := object.GetCommit(s, plumbing.NewHash(commit)); err != nil {
			return s, d.Lacks("the commit " + commit)
		}
	}

	if repo.Pack != "" {
		thin := d.Plain && len(repo.Requires) > 0
		if err := s.addPack(d.Files.Path(repo.Pack), thin); err != nil {
			return s, fmt.Errorf("its git objects are unreadable (%w); make the bundle again", err)
		}
	}

	unpacked, err := s.unpackedObjects(repo, d)
	if err != nil || len(unpacked) == 0 {
		return s, err
	}
	pack, err := s.staged.PackfileWriter()
	if err != nil {
		return s, err
	}
	return s, errors.Join(writePack(pack, s, unpacked), pack.Close())
}

func (s importStorage) addPack(name string, thin bool) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := checkPack(file); err != nil {
		return err
	}

	if thin {
		return storeThinPack(s, file)
	}
	return packfile.WritePackfileToObjectStorage(s.staged, file)
}

// unpackedObjects checks that the repository's commits and refs have all their files. It returns the
// objects that are only in memory or only in the git mirror, which is disposable.
func (s importStorage) unpackedObjects(repo bundle.Repository, d ImportRequest) ([]plumbing.Hash, error) {
	starts := slices.Clone(repo.Commits)
	for _, ref := range repo.Refs {
		starts = append(starts, ref.Object)
	}
	walk := newObjectWalk(s)
	for _, start := range starts {
		if err := walk.add(plumbing.NewHash(start)); err != nil {
			return nil, d.Lacks("some files of " + start)
		}
	}

	hashes := slices.Collect(maps.Keys(s.Objects))
	for _, hash := range walk.found {
		_, inMemory := s.Objects[hash]
		if !inMemory && s.staged.HasEncodedObject(hash) != nil && s.kept.HasEncodedObject(hash) != nil {
			hashes = append(hashes, hash)
		}
	}
	return hashes, nil
}
