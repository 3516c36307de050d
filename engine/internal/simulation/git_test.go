package simulation

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/inputs"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/model"
)

// latency is the least time that a request takes, so that the fake clock puts events in order.
const latency = time.Millisecond

// files holds the content of each by its path.
type files map[string]string

// repository is a model of one with a single branch.
type repository struct {
	url string
	// listing is shared as that of a real remote is: any begun since a question was asked answers it.
	listing schedule.Shared[string]

	mu      sync.Mutex
	commits []*commit
	down    bool
	delay   time.Duration
}

// push makes a commit, unless the files are those of the last.
func (r *repository) push(content files) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := &commit{files: content, sha: fmt.Sprintf("%07d%.33x", len(r.commits), sha256.Sum256([]byte(r.url)))[:40]}
	if n := len(r.commits); n > 0 {
		if maps.Equal(r.commits[n-1].files, content) {
			return
		}
		next.parent = r.commits[n-1].sha
	}
	r.commits = append(r.commits, next)
}

func (r *repository) head() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.commits[len(r.commits)-1].sha
}

func (r *repository) setFault(down bool, delay time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down, r.delay = down, delay
}

// listRefs answers with the head as it was when the request arrived, however slow the answer is.
func (r *repository) listRefs(ctx context.Context) (string, error) {
	head := r.head()
	r.mu.Lock()
	down, delay := r.down, r.delay
	r.mu.Unlock()
	if err := backoff.Sleep(ctx, latency+delay); err != nil {
		return "", err
	}
	if down {
		return "", errors.New(r.url + " answers 503")
	}
	return head, nil
}

// gitModel is the inputs.Git of the simulation. It holds the repositories by address.
type gitModel map[string]*repository

func (g gitModel) Resolve(ctx context.Context, q source.Query) (string, error) {
	r := g[q.RepoURL.String()]
	head, _, err := r.listing.Get(ctx, schedule.After(q.Asked), r.listRefs)
	return head, err
}

func (g gitModel) Open(_ context.Context, repo api.RepoURL, sha string, _ time.Time) (inputs.Snapshot, error) {
	r := g[repo.String()]
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.commits {
		if c.sha == sha {
			return c, nil
		}
	}
	return nil, fmt.Errorf("%s has no commit %s", repo, sha)
}

// commit is an inputs.Snapshot.
type commit struct {
	sha, parent string
	files       files
}

func (c *commit) Commit() model.Commit  { return model.Commit{SHA: c.sha} }
func (c *commit) Parent() string        { return c.parent }
func (c *commit) Repair() (bool, error) { return false, nil }

// below returns the files under a folder, by their paths from there.
func (c *commit) below(folder string) files {
	prefix := strings.TrimPrefix(folder+"/", "./")
	found := files{}
	for name, content := range c.files {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			found[rest] = content
		}
	}
	return found
}

func (c *commit) Stat(name string) (fs.FileMode, string, error) {
	if content, ok := c.files[name]; ok {
		return 0o644, fmt.Sprintf("%x", sha256.Sum256([]byte(content))), nil
	}
	below := c.below(name)
	if len(below) == 0 {
		return 0, "", fs.ErrNotExist
	}
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(below)) {
		fmt.Fprintln(hash, name, below[name])
	}
	return fs.ModeDir, fmt.Sprintf("%x", hash.Sum(nil)), nil
}

func (c *commit) List(folder string) (map[string]fs.FileMode, error) {
	entries := map[string]fs.FileMode{}
	for name := range c.below(folder) {
		if first, _, nested := strings.Cut(name, "/"); nested {
			entries[first] = fs.ModeDir
		} else {
			entries[first] = 0o644
		}
	}
	if len(entries) == 0 {
		return nil, fs.ErrNotExist
	}
	return entries, nil
}

func (c *commit) Read(name string) ([]byte, error) {
	content, ok := c.files[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return []byte(content), nil
}
