package children

import (
	"slices"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// Board holds the status that applications, sets and canaries publish for each other, so that
// none has to call or wait for another. It is safe for concurrent use.
type Board struct {
	mu       sync.Mutex
	members  map[string]Member
	statuses map[string]*api.ChildStatus
	grants   map[string]Grant
	parents  map[string]*parentState
	// readiness holds only what applications have said under their present configurations.
	readiness map[string]api.Readiness
}

// Member is a managed application, set or canary. Its functions may be nil, and must not block.
type Member struct {
	// Parent is empty for one that conf.d defines, and DefinedAt is then its place there.
	Parent, DefinedAt string
	// Target is where an application runs.
	Target string

	// Config is that of an application.
	Config *api.AppConfig
	// Wake is called when an application that it waits for has changed, and when a rollout lets it sync.
	Wake func()
	// ValuesWritten is called when a sync has written a ConfigMap or a Secret that its render reads.
	ValuesWritten func()
	// ChildChanged is told of each status that a child publishes. now is nil for a child that has gone.
	ChildChanged func(old, now *api.ChildStatus)
	// Synced is called when a sync may have written a canary's workload.
	Synced func(newRevision bool)
}

// Grant lets a child of a rollout take up one render. After is the number of
// syncs that the child had made by then, so its next sync uses the grant up.
type Grant struct {
	Render string
	After  int64
}

// Allows reports whether a child that has made some attempts may take a render up.
func (g Grant) Allows(render string, attempts int64) bool {
	return g.Render != "" && g.Render == render && g.After >= attempts
}

// NewBoard returns an empty board.
func NewBoard() *Board {
	return &Board{
		members: map[string]Member{}, statuses: map[string]*api.ChildStatus{},
		grants: map[string]Grant{}, parents: map[string]*parentState{}, readiness: map[string]api.Readiness{},
	}
}

// Join adds a member, or replaces what is known of it. A parent that has lost it to another is told.
func (b *Board) Join(id string, m Member) {
	b.mu.Lock()
	old := b.members[id]
	if old.Target != m.Target {
		// Its status on another target says nothing of this one.
		delete(b.statuses, id)
	}
	b.members[id] = m
	delete(b.readiness, id)
	formerParent := b.members[old.Parent]
	b.mu.Unlock()

	if old.Parent != m.Parent && formerParent.ChildChanged != nil {
		formerParent.ChildChanged(&api.ChildStatus{}, nil)
	}
}

// Leave removes a member, and tells its parent and those that wait for it.
func (b *Board) Leave(id string) {
	b.mu.Lock()
	parent := b.members[b.members[id].Parent]
	delete(b.members, id)
	delete(b.statuses, id)
	delete(b.grants, id)
	delete(b.parents, id)
	delete(b.readiness, id)
	waiting := b.appsWhere(func(app *api.App) bool { return app.Parent == id || slices.Contains(app.Awaits(), id) })
	b.mu.Unlock()

	if parent.ChildChanged != nil {
		parent.ChildChanged(&api.ChildStatus{}, nil)
	}
	for _, m := range waiting {
		m.Wake()
	}
}

// Member returns the member with an id, if it is being managed.
func (b *Board) Member(id string) (Member, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	m, managed := b.members[id]
	return m, managed
}

// Has reports whether an application, a set or a canary is being managed.
func (b *Board) Has(id string) bool {
	_, managed := b.Member(id)
	return managed
}

// Status is nil until the child with an id has published one.
func (b *Board) Status(id string) *api.ChildStatus {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.statuses[id]
}

// Publish tells a parent the status of its child.
func (b *Board) Publish(parent, id string, now api.ChildStatus) {
	b.mu.Lock()
	old := b.statuses[id]
	b.statuses[id] = &now
	notify := b.members[parent].ChildChanged
	b.mu.Unlock()

	if notify != nil {
		notify(old, &now)
	}
}

// Grant replaces what a child may take up. A zero grant allows nothing.
func (b *Board) Grant(id string, grant Grant) {
	b.mu.Lock()
	isNew := grant.Render != "" && b.grants[id] != grant
	if grant.Render == "" {
		delete(b.grants, id)
	} else {
		b.grants[id] = grant
	}
	notify := b.members[id].Wake
	b.mu.Unlock()

	if isNew && notify != nil {
		notify()
	}
}

// Granted returns what a child may take up.
func (b *Board) Granted(id string) Grant {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.grants[id]
}
