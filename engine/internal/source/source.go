// Package source turns a repository and a revision into a read-only snapshot.
//
// It never runs the git program. Applications that share a repository share its
// mirror and its ref listing, and nothing is fetched unless a ref has moved.
package source

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/reckon-cd/reckon/engine/internal/spec"
)

// repository is a local or a mirrored one. asked is when the caller's question
// was put: any listing begun since then will do.
type repository interface {
	refs(ctx context.Context, asked time.Time) (refs, error)
	peel(tip) (plumbing.Hash, error)
	// expand returns the zero hash if no commit starts with prefix.
	expand(ctx context.Context, prefix string, asked time.Time) (plumbing.Hash, error)
	obtain(ctx context.Context, commit plumbing.Hash, asked time.Time) (*objects, error)
	// discard drops damaged objects, and reports whether obtain can replace them.
	discard(*objects) (bool, error)
}

// Sources holds every repository in use. It is safe for concurrent use.
type Sources struct {
	dir, borrowed string
	deadlines     Deadlines

	mu          sync.Mutex
	credentials spec.Credentials
	offline     bool
	locals      map[string]*local
	remotes     map[remoteKey]*mirrored
	mirrors     map[string]*guardedMirror
	servers     map[remoteKey]chartServer
	closers     []func()
}

type remoteKey struct {
	url    string
	access spec.Access
}

// New returns sources that keep their mirrors and charts under dir.
func New(dir string, deadlines Deadlines) *Sources {
	return &Sources{
		dir: dir, deadlines: deadlines,
		locals: map[string]*local{}, remotes: map[remoteKey]*mirrored{}, mirrors: map[string]*guardedMirror{},
		servers: map[remoteKey]chartServer{},
	}
}

// Borrow lets charts be read from another's folder too, which is never written. Call it before all else.
func (s *Sources) Borrow(dir string) { s.borrowed = dir }

// Configure replaces the credentials. With offline set, no remote is dialled.
func (s *Sources) Configure(credentials spec.Credentials, offline bool) {
	s.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.credentials, s.offline = credentials, offline
}

// Close drops the connections that are kept open between polls.
func (s *Sources) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, closeRemote := range s.closers {
		closeRemote()
	}
	s.remotes, s.servers, s.closers = map[remoteKey]*mirrored{}, map[remoteKey]chartServer{}, nil
}

func (s *Sources) access(u spec.RepoURL) spec.Access {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.credentials.For(u)
}

func (s *Sources) repository(u spec.RepoURL, access spec.Access) repository {
	s.mu.Lock()
	defer s.mu.Unlock()
	if u.Local() {
		if s.locals[u.Path] == nil {
			s.locals[u.Path] = &local{path: u.Path}
		}
		return s.locals[u.Path]
	}
	key := remoteKey{u.Identity(), access}
	if s.remotes[key] == nil {
		if s.mirrors[key.url] == nil {
			s.mirrors[key.url] = &guardedMirror{mirror: openMirror(folderFor(filepath.Join(s.dir, "mirrors"), key.url))}
		}
		remote, err := newRemote(u, access)
		if err == nil {
			s.closers = append(s.closers, remote.close)
		}
		s.remotes[key] = &mirrored{
			url: u, access: access, deadlines: s.deadlines, offline: s.offline, guardedMirror: s.mirrors[key.url],
			remote: remote, unusable: err,
		}
	}
	return s.remotes[key]
}

// Probe checks that a repository can be listed with the given access.
func (s *Sources) Probe(ctx context.Context, u spec.RepoURL, access spec.Access) error {
	if _, err := s.repository(u, access).refs(ctx, time.Now()); err != nil {
		return fmt.Errorf("fetch %s: %w", u, err)
	}
	return nil
}

// Resolve returns the commit that a source's targetRevision means now. A full
// SHA means itself, and needs no network.
func (s *Sources) Resolve(ctx context.Context, src spec.Source, asked time.Time) (string, error) {
	commit, err := resolve(ctx, s.repository(src.RepoURL, s.access(src.RepoURL)), src, asked)
	if err != nil {
		return "", fmt.Errorf("fetch %s: %w", src.RepoURL, err)
	}
	return commit.String(), nil
}

func resolve(ctx context.Context, repo repository, src spec.Source, asked time.Time) (plumbing.Hash, error) {
	if fullSHA.MatchString(src.TargetRevision) {
		return plumbing.NewHash(src.TargetRevision), nil
	}
	all, err := repo.refs(ctx, asked)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	found, noRef := all.pick(src.TargetRevision, src.TagPrefix)
	if noRef == nil {
		return repo.peel(found)
	}
	if shortSHA.MatchString(src.TargetRevision) {
		if commit, err := repo.expand(ctx, src.TargetRevision, asked); err != nil || !commit.IsZero() {
			return commit, err
		}
	}
	return plumbing.ZeroHash, noRef
}

// Open returns a snapshot of a commit, submodules included. Once it has been used,
// or if there is an error, call its Mend.
func (s *Sources) Open(ctx context.Context, u spec.RepoURL, commit string, asked time.Time) (*Snapshot, error) {
	snapshot := &Snapshot{url: u}
	if err := s.mount(ctx, snapshot, origin{url: u, access: s.access(u)}, plumbing.NewHash(commit), asked); err != nil {
		return snapshot, fmt.Errorf("fetch %s: %w", u, err)
	}
	return snapshot, nil
}

// Mend reports damage that the snapshot has met, which a renderer may have taken
// for an absent file. With again set, the mirror is gone and another Open fetches it anew.
func (s *Snapshot) Mend() (again bool, damage error) {
	if s == nil || s.damage == nil {
		return false, nil
	}
	again, err := s.damage.part.repo.discard(s.damage.part.objects)
	return again && err == nil, errors.Join(fmt.Errorf("read %s: %w; check the repository with 'git fsck'", s.url, s.damage.cause), err)
}

// Named returns the repository whose Secret has a name.
func (s *Sources) Named(name string) (spec.RepoURL, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.credentials.Named(name)
}

func (s *Sources) isOffline() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offline
}
