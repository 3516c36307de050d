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
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/trust"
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
	imports       *imports
	tally         *tally

	mu          sync.Mutex
	credentials api.Credentials
	offline     bool
	keys        trust.Keys
	// verified holds the refs and objects whose signatures have held under keys.
	verified *sync.Map
	meters   map[string]*atomic.Int64
	locals   map[string]*local
	remotes  map[remoteKey]*mirrored
	mirrors  map[string]*guardedMirror
	servers  map[remoteKey]chartServer
	closers  []func()
}

type remoteKey struct {
	url    string
	access api.Access
}

// New returns sources that keep their mirrors and charts under dir.
func New(dir string, deadlines Deadlines) *Sources {
	return &Sources{
		dir: dir, deadlines: deadlines, imports: &imports{dir: filepath.Join(dir, "imports")}, verified: &sync.Map{}, meters: map[string]*atomic.Int64{},
		locals: map[string]*local{}, remotes: map[remoteKey]*mirrored{}, mirrors: map[string]*guardedMirror{},
		servers: map[remoteKey]chartServer{},
	}
}

// Borrow lets charts and imports be read from another's folder too, which is never written. Call it before all else.
func (s *Sources) Borrow(dir string) {
	s.borrowed, s.imports = dir, &imports{dir: filepath.Join(dir, "imports"), readOnly: true}
}

// Configure replaces the credentials, and the settings that say what may be dialled and must be signed.
func (s *Sources) Configure(credentials api.Credentials, settings api.Settings) {
	s.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.credentials, s.offline, s.keys, s.verified = credentials, settings.Offline, settings.Trust.ForCommits(), &sync.Map{}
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

func (s *Sources) access(u api.RepoURL) api.Access {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.credentials.For(u)
}

func (s *Sources) realRepository(u api.RepoURL, access api.Access) repository {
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
		remote, err := newRemote(u, access, s.meter(u))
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
func (s *Sources) Probe(ctx context.Context, u api.RepoURL, access api.Access) error {
	if _, err := s.realRepository(u, access).refs(ctx, time.Now()); err != nil {
		return fmt.Errorf("fetch %s: %w", u, err)
	}
	return nil
}

// Question is a request for a source's revision.
type Question struct {
	api.SourceRef
	// Asked is when it was put: any listing begun since then will do.
	Asked time.Time
	// Imported lets a bundle answer for a remote that has not been heard from since.
	Imported bool
	// Vouched is set for a commit that a signed one names in full.
	Vouched bool
}

// Resolve returns the commit that a source's targetRevision means now, if it is
// signed as the node demands. A full SHA means itself, and needs no network.
func (s *Sources) Resolve(ctx context.Context, q Question) (string, error) {
	from := origin{url: q.RepoURL, access: s.access(q.RepoURL)}
	repo, err := s.repository(from.url, from.access, q.Imported)
	var ref string
	var found tip
	if err == nil {
		ref, found, err = resolve(ctx, repo, q)
	}
	if err == nil && (!q.Vouched || !fullSHA.MatchString(q.TargetRevision)) {
		err = s.verify(ctx, repo, ref, found.object, q.Asked)
	}
	if err != nil {
		return "", fmt.Errorf("fetch %s: %w", q.RepoURL, err)
	}
	if remote, ok := s.realRepository(from.url, from.access).(*mirrored); ok {
		remote.mirror.use(q.TagPrefix+"\x00"+q.TargetRevision, found)
	}
	s.tally.note(func() {
		used := s.tally.repo(from)
		if used.commits = append(used.commits, found.commit.String()); ref != "" {
			used.refs[ref] = bundle.Ref{Object: found.object.String(), Commit: found.commit.String()}
		}
	})
	return found.commit.String(), nil
}

func resolve(ctx context.Context, repo repository, q Question) (ref string, found tip, err error) {
	if commit := plumbing.NewHash(q.TargetRevision); fullSHA.MatchString(q.TargetRevision) {
		return "", tip{commit, commit}, nil
	}
	all, err := repo.refs(ctx, q.Asked)
	if err != nil {
		return "", found, err
	}
	ref, found, noRef := all.pick(q.TargetRevision, q.TagPrefix)
	if noRef == nil {
		found.commit, err = repo.peel(found)
		return ref, found, err
	}
	if shortSHA.MatchString(q.TargetRevision) {
		if commit, err := repo.expand(ctx, q.TargetRevision, q.Asked); err != nil || !commit.IsZero() {
			return "", tip{commit, commit}, err
		}
	}
	return "", found, noRef
}

// Fetched returns the bytes received from each repository.
func (s *Sources) Fetched() map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	fetched := map[string]int64{}
	for name, meter := range s.meters {
		fetched[name] = meter.Load()
	}
	return fetched
}

// meter returns a repository's count of bytes. mu must be held.
func (s *Sources) meter(u api.RepoURL) *atomic.Int64 {
	if s.meters[u.String()] == nil {
		s.meters[u.String()] = &atomic.Int64{}
	}
	return s.meters[u.String()]
}

// Open returns a snapshot of a commit, submodules included. Once it has been used,
// or if there is an error, call its Mend.
func (s *Sources) Open(ctx context.Context, u api.RepoURL, commit string, asked time.Time) (*Snapshot, error) {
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
func (s *Sources) Named(name string) (api.RepoURL, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.credentials.Named(name)
}

func (s *Sources) isOffline() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offline
}
