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

// localRepo is a repository on this node. It is read in place and never written.
type localRepo struct {
	path    string
	listing schedule.Shared[refs]
}

func openLocal(path string) (*objects, error) {
	dir, err := openGitDir(path)
	if err != nil {
		return nil, err
	}
	return openObjects(&packNamingFS{Filesystem: dir}, 0), nil
}

// openGitDir opens the folder that holds a repository's objects and refs.
func openGitDir(path string) (billy.Filesystem, error) {
	if isMissing(path) && !isMissing(path+".git") {
		// Like git, this tries the name with the suffix too.
		path += ".git"
	}
	if isMissing(path) {
		return nil, fmt.Errorf("there is no folder %s; check repoURL, and that its disk is mounted", path)
	}

	dir := findGitDir(path)
	_, err := os.Stat(filepath.Join(dir, head))
	if errors.Is(err, fs.ErrPermission) {
		return nil, errors.New("permission denied; let reckon's user read the folder")
	}
	if err != nil {
		return nil, errors.New("the folder is not a git repository; " +
			"name the repository's top folder, or run 'git init' and commit there")
	}

	// A linked work tree has its own HEAD, and shares the rest with the main one.
	if common, err := os.ReadFile(filepath.Join(dir, "commondir")); err == nil {
		return dotgit.NewRepositoryFilesystem(osfs.New(dir), osfs.New(resolvePath(dir, string(common)))), nil
	}
	if err := checkRepoFormat(dir); err != nil {
		return nil, err
	}
	return osfs.New(dir), nil
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// findGitDir returns a work tree's .git, the folder that a .git file points at, or for a bare repository path itself.
func findGitDir(path string) string {
	dotGit := filepath.Join(path, ".git")
	if pointer, err := os.ReadFile(dotGit); err == nil {
		return resolvePath(path, strings.TrimPrefix(string(pointer), "gitdir:"))
	}
	if _, err := os.Stat(dotGit); err == nil {
		return dotGit
	}
	return path
}

// checkRepoFormat only improves on go-git's error, so it passes a repository whose config cannot be read.
func checkRepoFormat(dir string) error {
	config, _ := os.ReadFile(filepath.Join(dir, "config"))
	for _, format := range []string{"objectformat = sha256", "refstorage = reftable"} {
		if strings.Contains(strings.ToLower(string(config)), format) {
			return fmt.Errorf("the repository has %s, which is not supported; use git's default formats", format)
		}
	}
	return nil
}

// resolvePath reads a path from one of git's files, which may be relative to base.
func resolvePath(base, path string) string {
	path = strings.TrimSpace(path)
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}

func (r *localRepo) refs(ctx context.Context, asked time.Time, _ []string) (refs, error) {
	all, _, err := r.listing.Get(ctx, schedule.After(asked), func(context.Context) (refs, error) {
		o, err := openLocal(r.path)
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

// readRefs leaves tags unpeeled, since peeling would read an object for each.
func readRefs(o *objects) (refs, error) {
	iterator, err := o.storage.IterReferences()
	if err != nil {
		return nil, err
	}

	all := refs{}
	symbolic := map[string]string{}
	err = iterator.ForEach(func(ref *plumbing.Reference) error {
		name := ref.Name().String()
		switch {
		case ref.Type() == plumbing.SymbolicReference:
			symbolic[name] = ref.Target().String()
		case strings.HasPrefix(name, refTags):
			all[name] = tip{object: ref.Hash()}
		default:
			all[name] = tipAt(ref.Hash())
		}
		return nil
	})

	for name, target := range symbolic {
		if t, ok := all[target]; ok {
			all[name] = t
		}
	}
	return all, err
}

func (r *localRepo) peel(t tip) (plumbing.Hash, error) {
	if !t.commit.IsZero() {
		return t.commit, nil
	}

	o, err := openLocal(r.path)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	commit, err := o.commit(t.object)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	return commit.Hash, nil
}

func (r *localRepo) expand(_ context.Context, prefix string, _ time.Time) (plumbing.Hash, error) {
	o, err := openLocal(r.path)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	return o.expand(prefix)
}

func (r *localRepo) objectsWith(_ context.Context, commit plumbing.Hash, _ time.Time) (*objects, error) {
	o, err := openLocal(r.path)
	if err != nil {
		return nil, err
	}

	// Unlike has, commit also looks in the repositories that a shared clone borrows from.
	// Any other error comes up again when the caller reads the commit.
	if _, err := o.commit(commit); errors.Is(err, plumbing.ErrObjectNotFound) {
		return nil, noSuchRevisionf("the repository has no commit %s; check targetRevision", commit)
	}
	return o, nil
}

func (r *localRepo) discard(*objects) (bool, error) { return false, nil }
