package source

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

const (
	// objectCache replaces go-git's default of 96 MiB for each repository.
	objectCache = cache.MiByte
	// keptEntries bounds the names in the folders that are kept parsed.
	keptEntries = 5000
	// maxFileSize bounds one file that a render reads.
	maxFileSize = 32 << 20
)

// errTooLarge is about the content, where other errors of a read mean damage.
var errTooLarge = fmt.Errorf("the file is over %d MiB; keep it out of the application's folder", maxFileSize>>20)

var errMismatch = errors.New("its content does not match its hash")

// objects reads one git folder's objects. go-git's storage is not safe for
// concurrent use, nor does it notice new packs, so one is made after each change.
type objects struct {
	mu      sync.Mutex
	storage *filesystem.Storage
	// trees holds the folders last read, which all of a repository's applications pass through.
	trees map[plumbing.Hash]map[string]object.TreeEntry
	// entries is how many names those have.
	entries int
}

// newStorage keeps some packs open, if it is to be closed.
func newStorage(dir billy.Filesystem, openPacks int) *filesystem.Storage {
	return filesystem.NewStorageWithOptions(dir, cache.NewObjectLRU(objectCache),
		filesystem.Options{LargeObjectThreshold: maxFileSize, AlternatesFS: osfs.New("/"), MaxOpenDescriptors: openPacks})
}

func (o *objects) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.storage.Close()
}

func (o *objects) has(hash plumbing.Hash) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.storage.HasEncodedObject(hash) == nil
}

// commit reads a commit, through any tags that lead to it.
func (o *objects) commit(hash plumbing.Hash) (*object.Commit, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return peelIn(o.storage, hash)
}

func peelIn(all storer.EncodedObjectStorer, hash plumbing.Hash) (*object.Commit, error) {
	for {
		found, err := object.GetObject(all, hash)
		if err != nil {
			return nil, fmt.Errorf("read commit %s: %w", hash, err)
		}
		switch found := found.(type) {
		case *object.Commit:
			return found, nil
		case *object.Tag:
			hash = found.Target
		default:
			return nil, advise("%s is a %s, not a commit; check targetRevision", hash, found.Type())
		}
	}
}

// raw returns an object as it is stored, checked against its name.
func (o *objects) raw(hash plumbing.Hash) (kind plumbing.ObjectType, data []byte, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	found, err := o.storage.EncodedObject(plumbing.AnyObject, hash)
	if err != nil {
		return kind, nil, err
	}
	if found.Size() > maxFileSize {
		return kind, nil, errTooLarge
	}
	reader, err := found.Reader()
	if err != nil {
		return kind, nil, err
	}
	defer reader.Close()
	if data, err = io.ReadAll(reader); err == nil && plumbing.ComputeHash(found.Type(), data) != hash {
		err = errMismatch
	}
	return found.Type(), data, err
}

// tree returns a folder's entries by name. They are shared, and not to be changed.
func (o *objects) tree(hash plumbing.Hash) (map[string]object.TreeEntry, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if entries, known := o.trees[hash]; known {
		return entries, nil
	}
	tree, err := object.GetTree(o.storage, hash)
	if err != nil {
		return nil, err
	} else if tree.Hash != hash {
		return nil, errMismatch
	}
	entries := make(map[string]object.TreeEntry, len(tree.Entries))
	for _, entry := range tree.Entries {
		// Only a forged tree has such names, and a walk through one would never end.
		if entry.Name != "." && fs.ValidPath(entry.Name) && !strings.Contains(entry.Name, "/") {
			entries[entry.Name] = entry
		}
	}
	if o.entries += len(entries); o.trees == nil || o.entries > keptEntries {
		o.trees, o.entries = map[plumbing.Hash]map[string]object.TreeEntry{}, len(entries)
	}
	o.trees[hash] = entries
	return entries, nil
}

// expand finds the one commit whose name starts with prefix. It returns the zero
// hash if there is none.
func (o *objects) expand(prefix string) (found plumbing.Hash, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	prefix = strings.ToLower(prefix)
	start, _ := hex.DecodeString(prefix[:len(prefix)&^1])
	hashes, err := o.storage.HashesWithPrefix(start)
	if err != nil {
		return found, err
	}
	for _, hash := range hashes {
		if _, err := o.storage.EncodedObject(plumbing.CommitObject, hash); err != nil || !strings.HasPrefix(hash.String(), prefix) {
			continue
		}
		if !found.IsZero() && found != hash {
			return found, advise("more than one commit starts with %s; give targetRevision more digits", prefix)
		}
		found = hash
	}
	return found, nil
}
