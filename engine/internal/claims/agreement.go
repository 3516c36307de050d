package claims

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// Applications load at different times. If an object moves from A to B and back, A's older claim and B's newer one
// both lack it, though git has wanted it at every commit. So claims prove something only if all were true at one
// moment.

// disagreeing names those whose claims on the asker's repositories may be from different moments.
func (g *gathering) disagreeing(entries []entry) []string {
	readers := g.readersOfRepository(entries)
	conflicts := conflictsWithin(readers, func(ref string) string { return ref })

	// One branch can be named in several ways, such as HEAD and main. Those who read different commits of a repository
	// may follow different branches, or one of them may be behind. Asking all of them again tells which it is.
	sameRepoConflicts := conflictsWithin(readers, api.RepositoryKey)
	if !g.allRepeated(sameRepoConflicts) {
		conflicts = append(conflicts, sameRepoConflicts...)
	}

	var ids []string
	for _, e := range conflicts {
		ids = append(ids, e.claimant.ID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// newestRevisions returns the commit that was answered for each ref of the asker's.
// If the answers disagree it takes any of them, since such evidence proves nothing.
func (g *gathering) newestRevisions(entries []entry) map[string]string {
	newest := maps.Clone(g.question.Revisions)
	for _, e := range entries {
		for ref, commit := range e.claim.Revisions {
			if g.isUpToDate(e) && newest[ref] != "" {
				newest[ref] = commit
			}
		}
	}
	return newest
}

// readersOfRepository returns the entries that have answered, and that share a repository with the asker.
func (g *gathering) readersOfRepository(entries []entry) (readers []entry) {
	for _, e := range entries {
		if g.counts(e) && sharesRepository(e.claimant, g.question.Asker) {
			readers = append(readers, e)
		}
	}
	return readers
}

// expireClaims marks the claims of the named claimants as stale, so that the next round asks them again.
func (g *gathering) expireClaims(entries []entry, ids []string) {
	now := time.Now()
	for _, e := range entries {
		if slices.Contains(ids, e.claimant.ID) {
			g.notBefore[e.claimant.ID] = now
			g.earlierRevisions[e.claimant] = e.claim.Revisions
		}
	}
}

// allRepeated reports whether some claimants have all been asked again, and have each named the same commits as before.
// Then all their claims were true when that round began.
func (g *gathering) allRepeated(entries []entry) bool {
	for _, e := range entries {
		earlier, askedAgain := g.earlierRevisions[e.claimant]
		if !askedAgain || !g.isUpToDate(e) || !maps.Equal(earlier, e.claim.Revisions) {
			return false
		}
	}
	return true
}

// conflictsWithin groups the refs that can move, and returns the entries of any group that has more than one commit.
func conflictsWithin(entries []entry, groupOf func(ref string) string) (conflicts []entry) {
	firstCommit, hasSeveral := map[string]string{}, map[string]bool{}
	for _, e := range entries {
		for ref, commit := range e.movingRefs() {
			group := groupOf(ref)
			firstCommit[group] = cmp.Or(firstCommit[group], commit)
			hasSeveral[group] = hasSeveral[group] || firstCommit[group] != commit
		}
	}

	for _, e := range entries {
		for ref := range e.movingRefs() {
			if hasSeveral[groupOf(ref)] {
				conflicts = append(conflicts, e)
				break
			}
		}
	}
	return conflicts
}

// movingRefs returns the revisions of a claim without the pinned ones, which are true at every moment.
func (e entry) movingRefs() map[string]string {
	moving := maps.Clone(e.claim.Revisions)
	for _, src := range e.claimant.Sources {
		if ref := src.Follows(); src.IsPinnedTo(moving[ref]) {
			delete(moving, ref)
		}
	}
	return moving
}
