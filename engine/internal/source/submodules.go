package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// maxParts bounds a snapshot's submodules, nested ones included.
const maxParts = 64

// origin is where a part of a snapshot comes from, and where it goes in it.
type origin struct {
	url    api.RepoURL
	access api.Access
	path   string
}

// mount adds a commit to a snapshot, and then the submodules that it names.
func (s *Sources) mount(ctx context.Context, snapshot *Snapshot, from origin, commit plumbing.Hash, asked time.Time) (err error) {
	if snapshot.parts == nil {
		snapshot.parts, snapshot.folders, from.path = map[string]*part{}, map[string]folder{}, "."
	}
	if len(snapshot.parts) > maxParts {
		return fmt.Errorf("there are over %d submodules; use fewer", maxParts)
	}
	p := &part{}
	if p.repo, err = s.repository(from.url, from.access, false); err != nil {
		return err
	}
	s.tally.note(func() { s.tally.repo(from).commits = append(s.tally.repo(from).commits, commit.String()) })
	if p.objects, err = p.repo.obtain(ctx, commit, asked); err != nil {
		return err
	}
	if p.commit, err = p.objects.commit(commit); err != nil {
		return snapshot.damaged(p, err)
	}
	snapshot.parts[from.path] = p

	modules, err := snapshot.modules(from.path)
	if err != nil {
		return err
	}
	for _, module := range modules {
		name := path.Join(from.path, module.Path)
		link, err := snapshot.find(name)
		if err != nil || link.mode != modeSubmodule {
			// Git too passes over an entry whose submodule has gone from the tree.
			continue
		}
		child, err := s.submodule(from, module, link.hash)
		if child.path = name; err == nil {
			err = s.mount(ctx, snapshot, child, link.hash, asked)
		}
		if err != nil {
			return fmt.Errorf("submodule %s: %w", name, err)
		}
	}
	return nil
}

func (s *Snapshot) modules(dir string) ([]*config.Submodule, error) {
	name := path.Join(dir, ".gitmodules")
	data, err := s.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	modules := config.NewModules()
	if err == nil {
		err = modules.Unmarshal(data)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w; correct it in git", name, err)
	}
	return slices.SortedFunc(maps.Values(modules.Submodules), func(a, b *config.Submodule) int { return strings.Compare(a.Path, b.Path) }), nil
}

// submodule decides where a submodule is read from. Its address comes from git,
// so it may neither reach into this node nor draw credentials to another server.
func (s *Sources) submodule(parent origin, module *config.Submodule, commit plumbing.Hash) (child origin, err error) {
	// A bundle must carry it under the address by which a node with no clone will ask.
	if checkout, ok := checkedOut(parent.url, module, commit); ok && s.tally == nil {
		return origin{url: checkout}, nil
	}
	if strings.HasPrefix(module.URL, "./") || strings.HasPrefix(module.URL, "../") {
		child.url = parent.url.Join(module.URL)
	} else if child.url, err = api.ParseRepoURL(module.URL); err != nil {
		return child, err
	}
	if child.url.Local() && !parent.url.Local() {
		return child, errors.New("a remote repository may not name a folder of this node; give the submodule a remote URL")
	}
	child.access = s.access(child.url)
	if child.access.From == "" && child.url.Scheme == parent.url.Scheme && child.url.Host == parent.url.Host {
		child.access = parent.access
	}
	return child, nil
}

// checkedOut finds a submodule in a local clone that has it, which needs no network.
func checkedOut(parent api.RepoURL, module *config.Submodule, commit plumbing.Hash) (api.RepoURL, bool) {
	if !parent.Local() || !filepath.IsLocal(module.Path) {
		return api.RepoURL{}, false
	}
	checkout := parent.Join(module.Path)
	o, err := (&local{path: checkout.Path}).open()
	return checkout, err == nil && o.has(commit)
}
