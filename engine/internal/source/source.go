// Package source turns a repository and a revision into a read-only snapshot.
//
// It never runs the git program. Applications that share a repository share its
// git mirror and its ref listing, and nothing is fetched unless a ref has moved.
package source

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/trust"
)

// repository is a git repository on this node or across the network. In each method, asked is
// when the caller's question was put: any listing of refs that began since then is new enough.
type repository interface {
	// refs returns at least those whose names start with one of some prefixes. With nil it returns all.
	refs(ctx context.Context, asked time.Time, prefixes []string) (refs, error)
	// peel returns the commit that a ref leads to.
	peel(tip) (plumbing.Hash, error)
	// expand returns the commit whose hash starts with prefix, or the zero hash.
	expand(ctx context.Context, prefix string, asked time.Time) (plumbing.Hash, error)
	// objectsWith returns objects that include a commit and its files, and fetches them if needed.
	objectsWith(ctx context.Context, commit plumbing.Hash, asked time.Time) (*objects, error)
	// discard drops damaged objects, and reports whether objectsWith can replace them.
	discard(*objects) (bool, error)
}

// Sources holds every repository in use. It is safe for concurrent use.
type Sources struct {
	dir string
	// borrowedDir, if set, is another process's folder, which is only read.
	borrowedDir string
	deadlines   Deadlines
	imports     *imports
	usage       *usage
	fullDisk    *fullDisk
	// dockerLogins is set if images may be pulled with the logins of Docker's configuration.
	dockerLogins bool
	// onChartStored, if set, is called when a chart has been downloaded. It must not block.
	onChartStored func()
	// verified holds a digest of each list of keys, ref and object whose signature has been checked.
	verified sync.Map

	mu          sync.Mutex
	credentials api.Credentials
	offline     bool
	// siteMirrors says where things are fetched from. The git mirrors on this node's disk are in mirrors.
	siteMirrors api.Mirrors
	keys        trust.Keys
	// ignoredDigests lists the chart repositories whose index is not trusted to have the right digests.
	ignoredDigests []api.RepoURL
	// received counts the bytes from each URL.
	received map[string]*atomic.Int64
	// locals is keyed by path, and mirrors by the identity of the URL.
	locals  map[string]*localRepo
	mirrors map[string]*mirror
	// These clients and their closers are dropped when the credentials change.
	remotes         map[remoteKey]*remoteRepo
	chartServers    map[remoteKey]chartServer
	imageRegistries map[remoteKey]*registry
	closers         []func()
}

// remoteKey tells apart two spellings of one repository, since a server may know only one of them.
type remoteKey struct {
	address string
	access  api.Access
}

// origin is a repository with the credentials for it.
type origin struct {
	url    api.RepoURL
	access api.Access
	// isMirror is set if url is the site's mirror of the address that was asked for.
	isMirror bool
}

// New returns sources that keep their git mirrors and charts under dir.
func New(dir string, deadlines Deadlines) *Sources {
	return &Sources{
		dir:             dir,
		deadlines:       deadlines,
		imports:         &imports{dir: filepath.Join(dir, "imports")},
		received:        map[string]*atomic.Int64{},
		locals:          map[string]*localRepo{},
		mirrors:         map[string]*mirror{},
		remotes:         map[remoteKey]*remoteRepo{},
		chartServers:    map[remoteKey]chartServer{},
		imageRegistries: map[remoteKey]*registry{},
		fullDisk:        &fullDisk{dir: dir, failures: map[string]diskFailure{}},
	}
}

// ReadAlsoFrom lets charts and imports be read from another process's folder, which is never written.
// Call it before any other method.
func (s *Sources) ReadAlsoFrom(dir string) {
	s.borrowedDir = dir
	s.imports = &imports{dir: filepath.Join(dir, "imports"), readOnly: true}
}

// OnChartStored has a function called whenever a chart has been downloaded. Call it before any other method.
func (s *Sources) OnChartStored(call func()) { s.onChartStored = call }

// Configure replaces the credentials, and the settings that say what may be dialled and must be signed.
func (s *Sources) Configure(credentials api.Credentials, settings api.Settings) {
	s.Close()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.credentials = credentials
	s.offline = settings.Offline
	s.siteMirrors = settings.Mirrors
	s.ignoredDigests = settings.IgnoreIndexDigests
	s.keys = settings.Trust.ForCommits()
	s.verified.Clear()
}

// Close drops the connections that are kept open between polls.
func (s *Sources) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()

	for _, closeConnections := range s.closers {
		closeConnections()
	}
	s.closers = nil
	clear(s.remotes)
	clear(s.chartServers)
	clear(s.imageRegistries)
}

// Named returns the repository whose Secret has a name.
func (s *Sources) Named(name string) (api.RepoURL, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.credentials.Named(name)
}

// Fetched returns the bytes received from each repository.
func (s *Sources) Fetched() map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()

	fetched := map[string]int64{}
	for url, counter := range s.received {
		fetched[url] = counter.Load()
	}
	return fetched
}

// Probe checks that a repository can be listed with the given access.
func (s *Sources) Probe(ctx context.Context, u api.RepoURL, access api.Access) error {
	if _, err := s.upstream(origin{url: u, access: access}).refs(ctx, time.Now(), everyRef); err != nil {
		return fmt.Errorf("fetch %s: %w", u, err)
	}
	return nil
}

func (s *Sources) originOf(u api.RepoURL) origin {
	s.mu.Lock()
	defer s.mu.Unlock()
	return origin{url: u, access: s.credentials.For(u)}
}

func (s *Sources) isOffline() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offline
}

// upstream returns the repository itself, without what bundles have brought of it.
func (s *Sources) upstream(from origin) repository {
	s.mu.Lock()
	defer s.mu.Unlock()

	original := from.url
	key := remoteKey{address: original.Address(), access: from.access}
	from = s.redirectLocked(from)
	if from.url.Local() {
		path := from.url.Path
		if s.locals[path] == nil {
			s.locals[path] = &localRepo{path: path}
		}
		return s.locals[path]
	}

	if s.remotes[key] == nil {
		s.remotes[key] = s.newRemoteLocked(original, from)
	}
	return s.remotes[key]
}

// newRemoteLocked returns the repository that has an address, and that is fetched from an origin.
func (s *Sources) newRemoteLocked(address api.RepoURL, from origin) *remoteRepo {
	identity := address.Identity()
	if s.mirrors[identity] == nil {
		s.mirrors[identity] = openMirror(s.mirrorDir(address))
	}

	client, err := newGitClient(from.url, from.access, s.counterLocked(from.url))
	if err == nil {
		s.closers = append(s.closers, client.close)
	}
	return &remoteRepo{
		origin:    from,
		deadlines: s.deadlines,
		offline:   s.offline,
		fullDisk:  s.fullDisk,
		mirror:    s.mirrors[identity],
		client:    client,
		clientErr: err,
	}
}

// counterLocked returns the count of the bytes received from a URL.
func (s *Sources) counterLocked(u api.RepoURL) *atomic.Int64 {
	if s.received[u.String()] == nil {
		s.received[u.String()] = &atomic.Int64{}
	}
	return s.received[u.String()]
}

func (s *Sources) mirrorDir(u api.RepoURL) string {
	return filepath.Join(s.dir, string(mirrorRead(u)))
}

// hashedPath returns a path below root with a name that is safe for any identity.
func hashedPath(root, identity string) string {
	const nameBytes = 10
	sum := sha256.Sum256([]byte(identity))
	return filepath.Join(root, hex.EncodeToString(sum[:nameBytes]))
}
