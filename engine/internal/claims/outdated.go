package claims

import "slices"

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

// hasNewerCommit compares a claimant's answer with its known revisions or, if it has none, with the asker's.
func (g *gathering) hasNewerCommit(e entry) bool {
	if !g.isUpToDate(e) {
		return false
	}
	before, known := g.knownRevisions[e.claimant.ID]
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

// isOnOtherRepository reports whether a claimant reads none of the asker's repositories.
func (g *gathering) isOnOtherRepository(e entry) bool {
	return !sharesRepository(e.claimant, g.question.Asker)
}

// noteNewerCommits prepares for asking the outdated claimants. Each has its whole time to answer, even one that has
// missed a deadline before.
func (g *gathering) noteNewerCommits(entries []entry) {
	g.knownRevisions = g.answeredRevisions(entries)
	g.timedOut = nil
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
