package source

import (
	"sync"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
)

// usage records all that has been read, which is what a bundle must carry. A nil usage records nothing.
type usage struct {
	mu sync.Mutex
	// repos is keyed by the identity of the URL, and downloads by the digest of the URL.
	repos     map[string]*usedRepo
	charts    map[bundle.Chart][]byte
	downloads map[string][]byte
}

type usedRepo struct {
	origin
	refs    map[string]bundle.Ref
	commits []string
}

// RecordUsage makes the sources record all that is read, for Pack. Call it before anything is read.
func (s *Sources) RecordUsage() {
	s.usage = &usage{
		repos:     map[string]*usedRepo{},
		charts:    map[bundle.Chart][]byte{},
		downloads: map[string][]byte{},
	}
}

func (u *usage) addCommit(from origin, commit plumbing.Hash) {
	u.update(func() {
		repo := u.repoLocked(from)
		repo.commits = append(repo.commits, commit.String())
	})
}

func (u *usage) addRef(from origin, name string, t tip) {
	u.update(func() {
		u.repoLocked(from).refs[name] = bundle.Ref{Object: t.object.String(), Commit: t.commit.String()}
	})
}

func (u *usage) addChart(c Chart, version string, data []byte) {
	u.update(func() {
		entry := bundle.Chart{Repo: c.Repo.Identity(), Name: c.Name, Version: version, Digest: bundle.Digest(data)}
		u.charts[entry] = data
	})
}

func (u *usage) addDownload(key string, data []byte) {
	u.update(func() { u.downloads[key] = data })
}

func (u *usage) update(change func()) {
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	change()
}

func (u *usage) repoLocked(from origin) *usedRepo {
	identity := from.url.Identity()
	if u.repos[identity] == nil {
		u.repos[identity] = &usedRepo{origin: from, refs: map[string]bundle.Ref{}}
	}
	return u.repos[identity]
}
