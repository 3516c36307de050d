package source

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

const (
	// objectCacheSize replaces go-git's default of 96 MiB for each repository.
	objectCacheSize = cache.MiByte
	// maxCachedEntries bounds the names in the folders that are kept parsed.
	maxCachedEntries = 5000
	// cacheLife is how long the caches outlast a read. The renders of one commit follow each other faster than that.
	cacheLife = 2 * time.Second
	// maxFileSize bounds one file that a render reads.
	maxFileSize = 32 << 20
)

var (
	// errTooLarge is about the content, where other errors of a read mean damage.
	errTooLarge = fmt.Errorf("the file is over %d MiB; keep it out of the application's folder", maxFileSize>>20)
	errMismatch = errors.New("its content does not match its hash")
)

// treeEntries is the entries of a git tree by name.
type treeEntries = map[string]object.TreeEntry

// objects reads one git folder's objects, and is safe for concurrent use.
// go-git's storage does not notice new packs, so a new one is made after each change.
type objects struct {
	// imported is set for those that bundles have brought.
	imported bool

	mu      sync.Mutex
	storage *filesystem.Storage
	// trees caches the folders last read, since all of a repository's applications pass through the same ones.
	trees map[plumbing.Hash]treeEntries
	// cachedEntries is how many names those have.
	cachedEntries int
	// cached is the storage's cache. expiry empties both caches, so that a repository at rest holds no memory.
	cached cache.Object
	expiry *time.Timer
}

// openObjects opens a git folder. Unless openPacks is 0, it must be closed.
func openObjects(dir billy.Filesystem, openPacks int) *objects {
	cached := cache.NewObjectLRU(objectCacheSize)
	return &objects{cached: cached, storage: openStorage(dir, cached, openPacks)}
}

// newStorage opens a git folder for one piece of work. It keeps no file open.
func newStorage(dir billy.Filesystem) *filesystem.Storage {
	return openStorage(dir, cache.NewObjectLRU(objectCacheSize), 0)
}

func openStorage(dir billy.Filesystem, cached cache.Object, openPacks int) *filesystem.Storage {
	return filesystem.NewStorageWithOptions(dir, cached, filesystem.Options{
		LargeObjectThreshold: maxFileSize,
		AlternatesFS:         &packNamingFS{Filesystem: osfs.New("/")},
		MaxOpenDescriptors:   openPacks,
	})
}

// keepCaches puts the expiry of the caches off. The lock must be held.
func (o *objects) keepCaches() {
	if o.expiry != nil {
		o.expiry.Reset(cacheLife)
		return
	}
	o.expiry = time.AfterFunc(cacheLife, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.cached.Clear()
		o.trees = nil
	})
}

func (o *objects) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.storage.Close() // It was only read.
}

// has reports whether an object can be found. One that cannot, for whatever reason, is fetched again.
func (o *objects) has(hash plumbing.Hash) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.storage.HasEncodedObject(hash) == nil
}

// commit reads a commit, through any tags that lead to it.
func (o *objects) commit(hash plumbing.Hash) (*object.Commit, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return peelToCommit(o.storage, hash)
}

func peelToCommit(storage storer.EncodedObjectStorer, hash plumbing.Hash) (*object.Commit, error) {
	for {
		found, err := object.GetObject(storage, hash)
		if err != nil {
			return nil, fmt.Errorf("read commit %s: %w", hash, err)
		}
		switch found := found.(type) {
		case *object.Commit:
			return found, nil
		case *object.Tag:
			hash = found.Target
		default:
			return nil, explainedf("%s is a %s, not a commit; check targetRevision", hash, found.Type())
		}
	}
}

// rawObject is an object as git stores it.
type rawObject struct {
	hash plumbing.Hash
	kind plumbing.ObjectType
	data []byte
}

func (o *objects) raw(hash plumbing.Hash) (rawObject, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.keepCaches()
	return readRaw(o.storage, hash)
}

// readRaw reads an object, and checks it against its hash.
func readRaw(storage storer.EncodedObjectStorer, hash plumbing.Hash) (rawObject, error) {
	found, err := storage.EncodedObject(plumbing.AnyObject, hash)
	if err != nil {
		return rawObject{}, err
	}
	if found.Size() > maxFileSize {
		return rawObject{}, errTooLarge
	}

	reader, err := found.Reader()
	if err != nil {
		return rawObject{}, err
	}
	defer reader.Close()
	data, err := io.ReadAll(reader)
	if err != nil {
		return rawObject{}, err
	}

	if plumbing.ComputeHash(found.Type(), data) != hash {
		return rawObject{}, errMismatch
	}
	return rawObject{hash: hash, kind: found.Type(), data: data}, nil
}

// tree returns a folder's entries. They are shared, and must not be changed.
func (o *objects) tree(hash plumbing.Hash) (treeEntries, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.keepCaches()
	if entries, cached := o.trees[hash]; cached {
		return entries, nil
	}

	tree, err := object.GetTree(o.storage, hash)
	if err != nil {
		return nil, err
	}
	if tree.Hash != hash {
		return nil, errMismatch
	}

	entries := make(treeEntries, len(tree.Entries))
	for _, entry := range tree.Entries {
		// Only a forged tree has other names, and a walk through one would never end.
		if entry.Name != "." && fs.ValidPath(entry.Name) && !strings.Contains(entry.Name, "/") {
			entries[entry.Name] = entry
		}
	}

	if o.trees == nil || o.cachedEntries+len(entries) > maxCachedEntries {
		o.trees = map[plumbing.Hash]treeEntries{}
		o.cachedEntries = 0
	}
	o.trees[hash] = entries
	o.cachedEntries += len(entries)
	return entries, nil
}

// expand finds the one commit whose hash starts with prefix. It returns the zero hash if there is none.
func (o *objects) expand(prefix string) (plumbing.Hash, error) {
	o.mu.Lock()
	defer o.mu.Unlock()

	// The storage searches by whole bytes, so an odd last digit is compared below.
	prefix = strings.ToLower(prefix)
	wholeBytes, err := hex.DecodeString(prefix[:len(prefix)/2*2])
	if err != nil {
		return plumbing.ZeroHash, err
	}
	candidates, err := o.storage.HashesWithPrefix(wholeBytes)
	if err != nil {
		return plumbing.ZeroHash, err
	}

	found := plumbing.ZeroHash
	for _, hash := range candidates {
		if !strings.HasPrefix(hash.String(), prefix) || !hasCommit(o.storage, hash) {
			continue
		}
		if !found.IsZero() && found != hash {
			return found, explainedf("more than one commit starts with %s; give targetRevision more digits", prefix)
		}
		found = hash
	}
	return found, nil
}

func hasCommit(storage storer.EncodedObjectStorer, hash plumbing.Hash) bool {
	_, err := storage.EncodedObject(plumbing.CommitObject, hash)
	return err == nil
}
