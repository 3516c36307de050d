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

	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/progress"
)

// maxSubmodules bounds a snapshot's submodules, nested ones included.
const maxSubmodules = 64

// SubmoduleError means that a path lies in a submodule that could not be fetched. It does not
// wrap its cause, because a repository that is missing must not be taken for a missing file.
type SubmoduleError struct{ text string }

func (e SubmoduleError) Error() string { return e.text }

// enterSubmodule returns the top folder of the submodule that link stands for.
func (s *Snapshot) enterSubmodule(name string, link node) (node, error) {
	if s.mounts[name] == nil && s.unmountable[name] == nil {
		if err := s.mountSubmodule(name, link); err != nil {
			s.unmountable[name] = SubmoduleError{text: fmt.Sprintf("submodule %s at %.7s: %v", name, link.hash, err)}
		}
	}
	if err := s.unmountable[name]; err != nil {
		return node{}, err
	}
	return s.mounts[name].root(), nil
}

func (s *Snapshot) mountSubmodule(name string, link node) error {
	if len(s.mounts) > maxSubmodules {
		return fmt.Errorf("there are over %d submodules; use fewer", maxSubmodules)
	}
	parent := link.mount
	modules, err := s.submodulesIn(parent.dir)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(modules, func(m *config.Submodule) bool { return path.Join(parent.dir, m.Path) == name })
	if i < 0 {
		return errors.New(".gitmodules does not list it; add it there, or commit its files")
	}

	from, err := s.sources.submoduleOrigin(parent.from, modules[i], link.hash)
	if err != nil {
		return err
	}
	return s.mount(name, from, link.hash)
}

// enterAllSubmodules fetches the submodules below a mount, so that a bundle carries them for a plugin,
// which is given the whole commit. One that cannot be had fails only the renders that read it.
func (s *Snapshot) enterAllSubmodules(ctx context.Context, dir string) {
	modules, err := s.submodulesIn(dir)
	if err != nil {
		progress.Report(ctx, "leaving out submodules: %v", err)
	}
	for _, module := range modules {
		name := path.Join(dir, module.Path)
		link, err := s.find(name)
		// Like git, this skips an entry whose submodule is not in the tree.
		if err != nil || link.mode != modeSubmodule || link.mount.dir != dir {
			continue
		}
		if _, err := s.enterSubmodule(name, link); err != nil {
			progress.Report(ctx, "leaving out the %v", err)
			continue
		}
		s.enterAllSubmodules(ctx, name)
	}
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
	if u.Scheme == "oci" {
		return origin{}, errors.New("its address is that of a registry; give it a git URL")
	}
	if u.Local() && !parent.url.Local() {
		return origin{}, errors.New("a remote repository may not name a folder of this node; " +
			"give the submodule a remote URL")
	}

	child := s.originOf(u)
	if child.access.From == "" && u.SameServer(parent.url) {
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
