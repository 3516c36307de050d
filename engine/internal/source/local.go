package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

// local is a repository on this node. It is read in place and never written.
type local struct {
	path    string
	listing schedule.Shared[refs]
}

// gitDir finds the folder that holds a repository's objects: a bare one, a work
// tree's, or the one that a linked work tree or a submodule points at.
func gitDir(path string) (billy.Filesystem, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no folder %s; check repoURL, and that its disk is mounted", path)
	}
	dir := filepath.Join(path, ".git")
	if pointer, err := os.ReadFile(dir); err == nil {
		dir = relativeTo(path, strings.TrimPrefix(string(pointer), "gitdir:"))
	} else if _, err := os.Stat(dir); err != nil {
		dir = path
	}
	if _, err := os.Stat(filepath.Join(dir, "HEAD")); errors.Is(err, fs.ErrPermission) {
		return nil, errors.New("permission denied; let reckon's user read the folder")
	} else if err != nil {
		return nil, errors.New("the folder is not a git repository; name the repository's top folder, or run 'git init' and commit there")
	}
	if common, err := os.ReadFile(filepath.Join(dir, "commondir")); err == nil {
		return dotgit.NewRepositoryFilesystem(osfs.New(dir), osfs.New(relativeTo(dir, string(common)))), nil
	}
	config, _ := os.ReadFile(filepath.Join(dir, "config"))
	for _, format := range []string{"objectformat = sha256", "refstorage = reftable"} {
		if strings.Contains(strings.ToLower(string(config)), format) {
			return nil, fmt.Errorf("the repository has %s, which is not supported; use git's default formats", format)
		}
	}
	return osfs.New(dir), nil
}

func relativeTo(base, path string) string {
	if path = strings.TrimSpace(path); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}

func (r *local) open() (*objects, error) {
	dir, err := gitDir(r.path)
	if err != nil {
		return nil, err
	}
	return &objects{storage: newStorage(dir, 0)}, nil
}

func (r *local) refs(ctx context.Context, asked time.Time) (refs, error) {
	all, _, err := r.listing.Get(ctx, schedule.After(asked), func(context.Context) (refs, error) {
		o, err := r.open()
		if err != nil {
			return nil, err
		}
		all, err := readRefs(o)
		if err != nil {
			return nil, fmt.Errorf("read the refs: %w; check the repository with 'git fsck'", err)
		}
		if len(all) == 0 {
			return nil, errors.New("the repository is empty; commit to it")
		}
		return all, nil
	})
	return all, err
}

// readRefs leaves tags unpeeled, since that would read an object for each.
func readRefs(o *objects) (refs, error) {
	iterator, err := o.storage.IterReferences()
	if err != nil {
		return nil, err
	}
	all, aliases := refs{}, map[string]string{}
	err = iterator.ForEach(func(ref *plumbing.Reference) error {
		switch name := ref.Name().String(); {
		case ref.Type() == plumbing.SymbolicReference:
			aliases[name] = ref.Target().String()
		case strings.HasPrefix(name, tags):
			all[name] = tip{object: ref.Hash()}
		default:
			all[name] = tip{ref.Hash(), ref.Hash()}
		}
		return nil
	})
	for name, target := range aliases {
		if t, ok := all[target]; ok {
			all[name] = t
		}
	}
	return all, err
}

func (r *local) peel(t tip) (plumbing.Hash, error) {
	if !t.commit.IsZero() {
		return t.commit, nil
	}
	o, err := r.open()
	if err != nil {
		return plumbing.ZeroHash, err
	}
	commit, err := o.commit(t.object)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	return commit.Hash, nil
}

func (r *local) expand(_ context.Context, prefix string, _ time.Time) (plumbing.Hash, error) {
	o, err := r.open()
	if err != nil {
		return plumbing.ZeroHash, err
	}
	return o.expand(prefix)
}

func (r *local) obtain(_ context.Context, commit plumbing.Hash, _ time.Time) (*objects, error) {
	o, err := r.open()
	if err != nil {
		return nil, err
	}
	// Unlike has, this looks in the repositories that a shared clone borrows from.
	if _, err := o.commit(commit); errors.Is(err, plumbing.ErrObjectNotFound) {
		return nil, fmt.Errorf("the repository has no commit %s; check targetRevision", commit)
	}
	return o, nil
}

func (r *local) discard(*objects) (bool, error) { return false, nil }
