package source

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// Snapshot is the files of one commit. Paths are clean and relative to its root,
// which is ".". It follows no symbolic link, and never looks at the host's files.
// It is not safe for concurrent use.
type Snapshot struct {
	url api.RepoURL
	// parts holds the repository at ".", and each submodule at its path.
	parts   map[string]*part
	folders map[string]folder
	damage  *damage
}

type part struct {
	repo    repository
	objects *objects
	commit  *object.Commit
}

type node struct {
	part *part
	mode fs.FileMode
	hash plumbing.Hash
}

type folder struct {
	part    *part
	entries map[string]object.TreeEntry
}

// damage is a git object that should have been readable.
type damage struct {
	part  *part
	cause error
}

func (s *Snapshot) damaged(p *part, err error) error {
	if _, advised := errors.AsType[advice](err); !advised && !errors.Is(err, errTooLarge) {
		s.damage = &damage{p, err}
	}
	return err
}

// Commit describes the snapshot's commit.
func (s *Snapshot) Commit() model.Commit { return describe(s.parts["."].commit) }

// Parent returns the commit's first parent, or "" if that is not on this node.
func (s *Snapshot) Parent() string {
	if top := s.parts["."]; len(top.commit.ParentHashes) > 0 && top.objects.has(top.commit.ParentHashes[0]) {
		return top.commit.ParentHashes[0].String()
	}
	return ""
}

func describe(c *object.Commit) model.Commit {
	const longest = 200
	subject, _, _ := strings.Cut(strings.TrimSpace(c.Message), "\n")
	clip := func(text string) string { return strings.ToValidUTF8(text[:min(len(text), longest)], "") }
	return model.Commit{SHA: c.Hash.String(), Author: clip(c.Author.Name), Subject: clip(strings.TrimSpace(subject))}
}

func (s *Snapshot) find(name string) (node, error) {
	if p := s.parts[name]; p != nil {
		return node{p, fs.ModeDir, p.commit.TreeHash}, nil
	}
	if !fs.ValidPath(name) {
		return node{}, fs.ErrNotExist
	}
	siblings, err := s.folder(path.Dir(name))
	if err != nil {
		return node{}, err
	}
	if found, ok := siblings.entries[path.Base(name)]; ok {
		return node{siblings.part, modeOf(found.Mode), found.Hash}, nil
	}
	return node{}, fs.ErrNotExist
}

func (s *Snapshot) folder(name string) (f folder, _ error) {
	if children, ok := s.folders[name]; ok {
		return children, nil
	}
	n, err := s.find(name)
	switch {
	case err != nil:
		return f, err
	case n.mode == modeSubmodule:
		return f, fmt.Errorf("%s is a submodule that .gitmodules does not list; add it there, or commit its files", name)
	case !n.mode.IsDir():
		return f, fs.ErrNotExist
	}
	entries, err := n.part.objects.tree(n.hash)
	if err != nil {
		return f, s.damaged(n.part, fmt.Errorf("read the folder %s: %w", name, err))
	}
	s.folders[name] = folder{n.part, entries}
	return s.folders[name], nil
}

const modeSubmodule = fs.ModeDir | fs.ModeIrregular

func modeOf(mode filemode.FileMode) fs.FileMode {
	switch mode {
	case filemode.Dir:
		return fs.ModeDir
	case filemode.Submodule:
		return modeSubmodule
	case filemode.Symlink:
		return fs.ModeSymlink
	case filemode.Executable:
		return 0o755
	default:
		return 0o644
	}
}

// Stat returns a path's mode, and an id that changes whenever its content does.
func (s *Snapshot) Stat(name string) (fs.FileMode, string, error) {
	n, err := s.find(name)
	return n.mode &^ fs.ModeIrregular, n.hash.String(), err
}

// List returns a folder's names with their modes.
func (s *Snapshot) List(name string) (map[string]fs.FileMode, error) {
	children, err := s.folder(name)
	modes := make(map[string]fs.FileMode, len(children.entries))
	for child, entry := range children.entries {
		modes[child] = modeOf(entry.Mode) &^ fs.ModeIrregular
	}
	return modes, err
}

// Read returns a file's content, or a link's target.
func (s *Snapshot) Read(name string) ([]byte, error) {
	n, err := s.find(name)
	if err != nil {
		return nil, err
	}
	if n.mode.IsDir() {
		return nil, fmt.Errorf("%s is a folder", name)
	}
	_, data, err := n.part.objects.raw(n.hash)
	if err != nil {
		return nil, s.damaged(n.part, fmt.Errorf("read %s: %w", name, err))
	}
	return data, nil
}
