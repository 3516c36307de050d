package claims

import (
	"maps"
	"slices"
)

// An object moves to another repository in two commits: one adds it there, and a later one drops it here. So once
// any claimant has reached a newer commit, the earlier answers from the other repositories prove nothing.

// revisionsByID holds the revisions of some claims, by the id of the claimant.
type revisionsByID map[string]map[string]string

// outdated names the claimants that answered before a newer commit of another repository became known.
func (g *gathering) outdated(entries []entry) (ids []string) {
	moved := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !g.hasMoved(e) })
	if len(moved) == 0 {
		return nil
	}
	// Those on the asker's repositories agree with each other by now, so only a commit elsewhere outdates them.
	movedElsewhere := slices.ContainsFunc(moved, g.isElsewhere)
	for _, e := range entries {
		// One that is still being asked has only just had its whole time to answer.
		if (movedElsewhere || g.isElsewhere(e)) && !g.asking[e.claimant] {
			ids = append(ids, e.claimant.ID)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// hasMoved reports whether a claimant has answered with another commit than it had when the others were asked.
func (g *gathering) hasMoved(e entry) bool {
	if !g.isUpToDate(e) {
		return false
	}
	before, known := g.askedAsOf[e.claimant.ID]
	if !known {
		before = g.question.Revisions
	}
	for ref, commit := range e.claim.Revisions {
		if before[ref] != "" && before[ref] != commit {
			return true
		}
	}
	return false
}

// isElsewhere reports whether a claimant reads none of the asker's repositories.
func (g *gathering) isElsewhere(e entry) bool { return !sharesRepository(e.claimant, g.question.Asker) }

// startOver prepares for asking about the newer commits. Those on other repositories get a new deadline,
// unless they have just missed one.
func (g *gathering) startOver(entries []entry) {
	g.askedAsOf = g.answeredRevisions(g.readersOfRepository(entries))
	g.timedOut = maps.Clone(g.asking)
	g.renewDeadline()
}

func (g *gathering) answeredRevisions(entries []entry) revisionsByID {
	answered := revisionsByID{}
	for _, e := range entries {
		if g.isUpToDate(e) {
			answered[e.claimant.ID] = e.claim.Revisions
		}
	}
	return answered
}
