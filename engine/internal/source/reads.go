package source

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Reads notes which git mirrors, chart indexes and charts the loads of one application or set have read, so that the
// collector spares those. Each is a path within the sources' folder. It is safe for concurrent use.
type Reads struct {
	mu sync.Mutex
	// current holds those of the newest load, and earlier those of the loads before it, back to the last that rendered.
	current, earlier map[string]bool
}

type readsKey struct{}

// Begin starts a load, and returns the context to make it under.
func (r *Reads) Begin(ctx context.Context) context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.earlier == nil {
		r.current, r.earlier = map[string]bool{}, map[string]bool{}
	}
	maps.Copy(r.earlier, r.current)
	clear(r.current)
	return context.WithValue(ctx, readsKey{}, r)
}

// Settle is for a load that has read all that it needs. It forgets the earlier loads, and returns what this one read.
func (r *Reads) Settle() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.earlier)
	return slices.Sorted(maps.Keys(r.current))
}

// All lists what has been read since the last load that settled began.
func (r *Reads) All() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.AppendSeq(slices.Collect(maps.Keys(r.current)), maps.Keys(r.earlier))
}

// noteRead tells the Reads of ctx, if it has any, of a path.
func (s *Sources) noteRead(ctx context.Context, path string) {
	r, ok := ctx.Value(readsKey{}).(*Reads)
	if !ok {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current[s.relative(path)] = true
}

// relative takes a path within the sources' folder. It leaves that folder out, since a state folder may be moved.
func (s *Sources) relative(path string) string {
	return strings.TrimPrefix(path, filepath.Clean(s.dir)+string(filepath.Separator))
}
