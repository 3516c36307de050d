package source

import (
	"context"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// Read names something that a load has read, so that the collector spares it. It is stored with each render.
type Read string

// The kinds of Read are told by their start. The first three are paths in the sources' folder.
const (
	mirrorsFolder = "mirrors"
	indexesFolder = "indexes"
	chartsFolder  = "charts"
	commitPrefix  = "commit:"
	fileURLPrefix = "download:"
)

func mirrorRead(u api.RepoURL) Read { return Read(hashedPath(mirrorsFolder, u.Identity())) }

func indexRead(u api.RepoURL) Read {
	name := u.Identity()
	if u.Address() != u.String() {
		// Another query or escape may get another index.
		name = u.Address()
	}
	return Read(hashedPath(indexesFolder, name))
}

// chartRead takes the identity of the chart's repository.
func chartRead(identity, name, version string) Read {
	return Read(path.Join(hashedPath(chartsFolder, identity+"/"+name), url.PathEscape(version)+chartExtension))
}

// commitRead takes the identity of the commit's repository.
func commitRead(identity, commit string) Read { return Read(commitPrefix + identity + " " + commit) }

// downloadRead takes the digest of the file's address.
func downloadRead(key string) Read { return Read(fileURLPrefix + key) }

// commit returns the repository's identity and the commit, if the Read is of one.
func (r Read) commit() (identity, commit string, isCommit bool) {
	rest, isCommit := strings.CutPrefix(string(r), commitPrefix)
	if !isCommit {
		return "", "", false
	}
	i := strings.LastIndex(rest, " ")
	return rest[:i], rest[i+1:], true
}

// ReadLog notes what the loads of one application or set read. It is safe for concurrent use.
type ReadLog struct {
	mu sync.Mutex
	// current holds the reads of the newest load, and earlier those of the loads before it, back to the last Settle.
	current, earlier map[Read]bool
}

type readLogKey struct{}

// Begin starts a load, and returns the context to make it under.
func (l *ReadLog) Begin(ctx context.Context) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.earlier == nil {
		l.current, l.earlier = map[Read]bool{}, map[Read]bool{}
	}
	maps.Copy(l.earlier, l.current)
	clear(l.current)
	return context.WithValue(ctx, readLogKey{}, l)
}

// Settle is for a load that has succeeded. It forgets the earlier loads, and returns what to store with the render.
//
// That leaves out the sources' own revisions, which are known anyway and move with every commit. If the load has
// reused a render, it has read none of that one's charts and downloads, so those are taken from reused.
func (l *ReadLog) Settle(revisions []string, reused []Read) []Read {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.earlier)

	all := slices.DeleteFunc(slices.Collect(maps.Keys(l.current)), func(r Read) bool {
		_, commit, isCommit := r.commit()
		return isCommit && slices.Contains(revisions, commit)
	})
	for _, r := range reused {
		if _, _, isCommit := r.commit(); !isCommit {
			all = append(all, r)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// All lists what has been read since the last load that settled began.
func (l *ReadLog) All() []Read {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.AppendSeq(slices.Collect(maps.Keys(l.current)), maps.Keys(l.earlier))
}

// noteReads tells the ReadLog of ctx, if it has one.
func noteReads(ctx context.Context, reads ...Read) {
	l, ok := ctx.Value(readLogKey{}).(*ReadLog)
	if !ok {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range reads {
		l.current[r] = true
	}
}
