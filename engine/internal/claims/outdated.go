package claims

import (
	"maps"
	"slices"
)

// An object moves between two repositories in two commits: the first adds it to one, and the second drops it from the
// other. A claim from before the first commit and a claim from after the second both lack the object. So once one
// claimant has answered with a newer commit, the others have to be asked again.

// revisionsByID holds the revisions of some claims, by the id of the claimant.
type revisionsByID map[string]map[string]string

// outdated names the claimants that must be asked again, because some claimant has answered with a newer commit.
func (g *gathering) outdated(entries []entry) (ids []string) {
	newer := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !g.hasNewerCommit(e) })
	if len(newer) == 0 {
		return nil
	}
	// The claimants on the asker's repositories agree by now, so a commit of those repositories does not outdate them.
	outdatesAll := slices.ContainsFunc(newer, g.isOnOtherRepository)
	for _, e := range entries {
		if outdatesAll || g.isOnOtherRepository(e) {
			ids = append(ids, e.claimant.ID)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// hasNewerCommit reports whether a claimant has answered with a commit that the others were not asked about.
func (g *gathering) hasNewerCommit(e entry) bool {
	if !g.isUpToDate(e) {
		return false
	}
	// At first, a claimant that names the asker's branch in another way only catches up with the asker.
	var caughtUp []string
	if g.question.Earlier == nil {
		caughtUp = slices.Collect(maps.Values(g.question.Revisions))
	}
	known, hasKnown := g.knownRevisions[e.claimant.ID]
	for ref, commit := range e.claim.Revisions {
		if commit == known[ref] || slices.Contains(caughtUp, commit) {
			continue
		}
		// A claimant's first answer has nothing to be newer than, unless the asker follows the same ref.
		if askers := g.question.Revisions[ref]; hasKnown || askers != "" && askers != commit {
			return true
		}
	}
	return false
}

// isOnOtherRepository reports whether a claimant reads none of the asker's repositories.
func (g *gathering) isOnOtherRepository(e entry) bool {
	return !sharesRepository(e.claimant, g.question.Asker)
}

// noteNewerCommits prepares for asking the outdated claimants. Each has its whole time to answer, even one that has
// missed a deadline before.
func (g *gathering) noteNewerCommits(entries []entry) {
	g.knownRevisions = revisionsOf(entries)
	g.timedOut = nil
	g.renewDeadline()
}

// revisionsOf returns those of each entry's last claim. That includes an entry that has failed to answer, since its
// last claim may be what keeps an object.
func revisionsOf(entries []entry) revisionsByID {
	revisions := revisionsByID{}
	for _, e := range entries {
		revisions[e.claimant.ID] = e.claim.Revisions
	}
	return revisions
}

// revisionsBeforeAsking returns the known revisions for the first gathering about a question.
func revisionsBeforeAsking(entries []entry, q Question) revisionsByID {
	revisions := revisionsByID{}
	for _, e := range entries {
		if e.current {
			known := map[string]string{}
			maps.Copy(known, e.claim.Revisions)
			// A claimant may be ahead of the asker on a ref that both follow.
			maps.Copy(known, q.Revisions)
			revisions[e.claimant.ID] = known
		}
	}
	return revisions
}
