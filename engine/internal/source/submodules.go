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

// maxSubmodules bounds a snapshot's submodules, nested ones included.
const maxSubmodules = 64

// mounter fills a snapshot with a commit and its submodules.
type mounter struct {
	sources  *Sources
	snapshot *Snapshot
	asked    time.Time
}

// mount adds a commit to the snapshot at dir, and then the submodules that it names.
func (m mounter) mount(ctx context.Context, dir string, from origin, hash plumbing.Hash) error {
	if len(m.snapshot.mounts) > maxSubmodules {
		return fmt.Errorf("there are over %d submodules; use fewer", maxSubmodules)
	}
	repo, err := m.sources.repository(from, false)
	if err != nil {
		return err
	}

	m.sources.usage.addCommit(from, hash)
	held, err := repo.objectsWith(ctx, hash, m.asked)
	if err != nil {
		return err
	}
	mounted := &mount{repo: repo, objects: held}
	mounted.commit, err = held.commit(hash)
	if err != nil {
		return m.snapshot.recordDamage(mounted, err)
	}
	m.snapshot.mounts[dir] = mounted

	modules, err := m.snapshot.submodulesIn(dir)
	if err != nil {
		return err
	}
	for _, module := range modules {
		name := path.Join(dir, module.Path)
		if err := m.mountSubmodule(ctx, name, from, module); err != nil {
			return fmt.Errorf("submodule %s: %w", name, err)
		}
	}
	return nil
}

func (m mounter) mountSubmodule(ctx context.Context, name string, parent origin, module *config.Submodule) error {
	// Like git, this skips an entry whose submodule is not in the tree.
	// If the path cannot be read, a render that needs it gets that error.
	link, err := m.snapshot.find(name)
	isInTree := err == nil && link.mode == modeSubmodule
	if !isInTree {
		return nil
	}

	from, err := m.sources.submoduleOrigin(parent, module, link.hash)
	if err != nil {
		return err
	}
	return m.mount(ctx, name, from, link.hash)
}

// submodulesIn returns the entries of a folder's .gitmodules, ordered by path.
func (s *Snapshot) submodulesIn(dir string) ([]*config.Submodule, error) {
	const format = "read %s: %w; correct it in git"
	name := path.Join(dir, ".gitmodules")
	data, err := s.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf(format, name, err)
	}

	modules := config.NewModules()
	if err := modules.Unmarshal(data); err != nil {
		return nil, fmt.Errorf(format, name, err)
	}
	byPath := func(a, b *config.Submodule) int { return strings.Compare(a.Path, b.Path) }
	return slices.SortedFunc(maps.Values(modules.Submodules), byPath), nil
}

// submoduleOrigin decides where a submodule is read from. Its address comes from git,
// so it may neither reach into this node nor draw credentials to another server.
func (s *Sources) submoduleOrigin(parent origin, module *config.Submodule, commit plumbing.Hash) (origin, error) {
	// A bundle must carry a submodule under the address by which a node with no clone will ask for it.
	makingBundle := s.usage != nil
	if checkout, ok := findCheckout(parent.url, module, commit); ok && !makingBundle {
		return origin{url: checkout}, nil
	}

	u, err := submoduleURL(parent.url, module.URL)
	if err != nil {
		return origin{}, err
	}
	if u.Local() && !parent.url.Local() {
		return origin{}, errors.New("a remote repository may not name a folder of this node; " +
			"give the submodule a remote URL")
	}

	child := s.originOf(u)
	sameServer := u.Scheme == parent.url.Scheme && u.Host == parent.url.Host
	if child.access.From == "" && sameServer {
		child.access = parent.access
	}
	return child, nil
}

func submoduleURL(parent api.RepoURL, address string) (api.RepoURL, error) {
	if strings.HasPrefix(address, "./") || strings.HasPrefix(address, "../") {
		return parent.Join(address), nil
	}
	return api.ParseRepoURL(address)
}

// findCheckout finds a submodule's commit inside a local clone, which needs no network.
func findCheckout(parent api.RepoURL, module *config.Submodule, commit plumbing.Hash) (api.RepoURL, bool) {
	if !parent.Local() || !filepath.IsLocal(module.Path) {
		return api.RepoURL{}, false
	}
	checkout := parent.Join(module.Path)
	o, err := openLocal(checkout.Path)
	return checkout, err == nil && o.has(commit)
}
