package children

import (
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// ParentStatus is what a canary sees of its application.
type ParentStatus struct {
	// Revision is the commit that was last taken up.
	Revision  string
	Suspended bool
	// Syncs counts those that have begun, and Writing is set between the first and the last write of a wave.
	Syncs   int
	Writing bool
	// Unwritten lists the objects that a running sync has yet to write, and Awaited those whose health it waits for.
	Unwritten, Awaited []model.ResourceKey
}

// MayStillWrite reports whether a sync is part of the way through some objects. One that waits
// for the canary itself counts as having written all that it will, or neither could go on.
func (p ParentStatus) MayStillWrite(canary model.ResourceKey, objects []model.ResourceKey) bool {
	unwritten := slices.ContainsFunc(objects, func(key model.ResourceKey) bool {
		return slices.Contains(p.Unwritten, key)
	})
	return unwritten && !slices.Contains(p.Awaited, canary)
}

type parentState struct {
	revision  string
	suspended bool
	syncs     int
	running   map[int64]SyncProgress
}

// SyncProgress is how far one sync has come. Its fields are those of ParentStatus.
type SyncProgress struct {
	Writing            bool
	Unwritten, Awaited []model.ResourceKey
}

// parent finds or adds the state of an application. The lock must be held.
func (b *Board) parent(app string) *parentState {
	if b.parents[app] == nil {
		b.parents[app] = &parentState{}
	}
	return b.parents[app]
}

// SetParent notes the applied revision of an application, and whether an operator has suspended it.
func (b *Board) SetParent(app, revision string, suspended bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.parent(app)
	p.revision, p.suspended = revision, suspended
}

// SetProgress notes how far a sync has come, or with nil that it has ended.
func (b *Board) SetProgress(app string, sync int64, progress *SyncProgress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.parent(app)
	if progress == nil {
		delete(p.running, sync)
		if len(p.running) == 0 {
			// An empty map would keep its memory for as long as the application is managed.
			p.running = nil
		}
		return
	}
	if p.running == nil {
		p.running = map[int64]SyncProgress{}
	}
	if _, begun := p.running[sync]; !begun {
		p.syncs++
	}
	p.running[sync] = *progress
}

// Parent returns the status of an application. It is zero for one that is not managed.
func (b *Board) Parent(app string) (status ParentStatus) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.parents[app]
	if p == nil {
		return status
	}
	status = ParentStatus{Revision: p.revision, Suspended: p.suspended, Syncs: p.syncs}
	for _, progress := range p.running {
		status.Writing = status.Writing || progress.Writing
		status.Unwritten = append(status.Unwritten, progress.Unwritten...)
		status.Awaited = append(status.Awaited, progress.Awaited...)
	}
	return status
}

// TellCanaries tells some canaries that a sync may have written their workloads.
func (b *Board) TellCanaries(ids []string, newRevision bool) {
	for _, id := range ids {
		if canary, _ := b.Member(id); canary.Synced != nil {
			canary.Synced(newRevision)
		}
	}
}
