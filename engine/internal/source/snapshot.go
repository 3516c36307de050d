package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// modeSubmodule marks a submodule. Callers see it as a folder.
	modeSubmodule = fs.ModeDir | fs.ModeIrregular
	// maxCommitText bounds the bytes of a commit's author and of its subject.
	maxCommitText = 200
)

// Snapshot is the files of one commit. Paths are clean and relative to its root,
// which is ".". It follows no symbolic link, and never looks at the host's files.
// It is not safe for concurrent use.
type Snapshot struct {
	url api.RepoURL
	// mounts holds the repository at ".", and each submodule that has been entered at its path.
	mounts map[string]*mount
	// mount adds a commit to mounts, and fetches it if need be.
	mount func(dir string, from origin, commit plumbing.Hash) error
	// unmountable holds the error of each submodule that could not be entered, so that it is tried only once.
	unmountable map[string]error
	sources     *Sources
	// folders caches the folders that have been read, by path.
	folders map[string]folder
	damage  *damage
}

// mount is one repository's commit in a snapshot.
type mount struct {
	// dir is its path in the snapshot.
	dir     string
	from    origin
	repo    repository
	objects *objects
	commit  *object.Commit
}

// node is a file, folder, link or submodule.
type node struct {
	mount *mount
	mode  fs.FileMode
	hash  plumbing.Hash
}

type folder struct {
	mount   *mount
	entries treeEntries
}

// damage is a git object that should have been readable.
type damage struct {
	mount *mount
	cause error
}

// Open returns a snapshot of a commit. A submodule is fetched, under ctx, when a path in it is first asked for.
// Once the snapshot has been used, or if there is an error, call its Repair.
func (s *Sources) Open(ctx context.Context, u api.RepoURL, commit string, asked time.Time) (*Snapshot, error) {
	snapshot := &Snapshot{
		url:         u,
		sources:     s,
		mounts:      map[string]*mount{},
		unmountable: map[string]error{},
		folders:     map[string]folder{},
	}
	snapshot.mount = func(dir string, from origin, commit plumbing.Hash) error {
		return snapshot.addMount(ctx, dir, from, commit, asked)
	}
	if err := snapshot.mount(".", s.originOf(u), plumbing.NewHash(commit)); err != nil {
		return snapshot, fmt.Errorf("fetch %s: %w", u, err)
	}

	makingBundle := s.usage != nil
	if makingBundle {
		snapshot.enterAllSubmodules(ctx, ".")
	}
	return snapshot, nil
}

func (s *Snapshot) addMount(ctx context.Context, dir string, from origin, hash plumbing.Hash, asked time.Time) error {
	noteReads(ctx, mirrorRead(from.url), commitRead(from.url.Identity(), hash.String()))
	repo, err := s.sources.repository(from, false)
	if err != nil {
		return err
	}
	held, err := repo.objectsWith(ctx, hash, asked)
	if err != nil {
		return err
	}

	mounted := &mount{dir: dir, from: from, repo: repo, objects: held}
	mounted.commit, err = held.commit(hash)
	if err != nil {
		return s.recordDamage(mounted, err)
	}
	s.mounts[dir] = mounted
	s.sources.usage.addCommit(from, hash)
	return nil
}

// Repair reports any damage that the snapshot has met, which a renderer may have taken for a missing
// file. If again is set, the damaged git mirror has been discarded, and another Open fetches a new one.
func (s *Snapshot) Repair() (again bool, damage error) {
	if s == nil || s.damage == nil {
		return false, nil
	}

	damage = fmt.Errorf("read %s: %w; check the repository with 'git fsck'", s.url, s.damage.cause)
	again, err := s.damage.mount.repo.discard(s.damage.mount.objects)
	return again && err == nil, errors.Join(damage, err)
}

// recordDamage keeps a read error for Repair, unless the content itself is the cause. It returns err.
func (s *Snapshot) recordDamage(m *mount, err error) error {
	if !isExplained(err) && !errors.Is(err, errTooLarge) {
		s.damage = &damage{mount: m, cause: err}
	}
	return err
}

// Commit describes the snapshot's commit.
func (s *Snapshot) Commit() model.Commit {
	c := s.mounts["."].commit
	subject, _, _ := strings.Cut(strings.TrimSpace(c.Message), "\n")
	return model.Commit{
		SHA:     c.Hash.String(),
		Author:  truncate(c.Author.Name),
		Subject: truncate(strings.TrimSpace(subject)),
	}
}

func truncate(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxCommitText)], "")
}

// Parent returns the commit's first parent, or "" if that is not on this node.
func (s *Snapshot) Parent() string {
	root := s.mounts["."]
	parents := root.commit.ParentHashes
	if len(parents) == 0 || !root.objects.has(parents[0]) {
		return ""
	}
	return parents[0].String()
}

// Stat returns a path's mode, and an id that changes whenever its content does.
func (s *Snapshot) Stat(name string) (fs.FileMode, string, error) {
	n, err := s.find(name)
	return n.mode &^ fs.ModeIrregular, n.hash.String(), err
}

// List returns a folder's names with their modes.
func (s *Snapshot) List(name string) (map[string]fs.FileMode, error) {
	f, err := s.folder(name)
	modes := make(map[string]fs.FileMode, len(f.entries))
	for child, entry := range f.entries {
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

	blob, err := n.mount.objects.raw(n.hash)
	if err != nil {
		return nil, s.recordDamage(n.mount, fmt.Errorf("read %s: %w", name, err))
	}
	return blob.data, nil
}

func (m *mount) root() node { return node{mount: m, mode: fs.ModeDir, hash: m.commit.TreeHash} }

func (s *Snapshot) find(name string) (node, error) {
	if name == "." {
		return s.mounts[name].root(), nil
	}
	if !fs.ValidPath(name) {
		return node{}, fs.ErrNotExist
	}

	parent, err := s.folder(path.Dir(name))
	if err != nil {
		return node{}, err
	}
	entry, ok := parent.entries[path.Base(name)]
	if !ok {
		return node{}, fs.ErrNotExist
	}
	return node{mount: parent.mount, mode: modeOf(entry.Mode), hash: entry.Hash}, nil
}

func (s *Snapshot) folder(name string) (folder, error) {
	if f, cached := s.folders[name]; cached {
		return f, nil
	}

	n, err := s.find(name)
	if err == nil && n.mode == modeSubmodule {
		n, err = s.enterSubmodule(name, n)
	}
	if err != nil {
		return folder{}, err
	}
	if !n.mode.IsDir() {
		return folder{}, fs.ErrNotExist
	}

	entries, err := n.mount.objects.tree(n.hash)
	if err != nil {
		return folder{}, s.recordDamage(n.mount, fmt.Errorf("read the folder %s: %w", name, err))
	}
	s.folders[name] = folder{mount: n.mount, entries: entries}
	return s.folders[name], nil
}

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
