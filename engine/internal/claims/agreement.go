package claims

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// Claimants learn of a commit one by one, and an object may move again between two of them. Then neither claims it,
// though it has been wanted at every commit. So their claims prove something only if all were true at one moment.

// disagreeing names those whose claims on the asker's repositories may be from different moments.
func (g *gathering) disagreeing(entries []entry) []string {
	var readers []entry
	for _, e := range entries {
		if g.counts(e) && sharesRepository(e.claimant, g.question.Asker) {
			readers = append(readers, e)
		}
	}

	differing := differWithin(readers, func(ref string) string { return ref })
	// One branch can be named in several ways, such as HEAD and main. Those who read different commits of a repository
	// may follow different branches, or one of them may be behind. Asking all of them again tells which it is.
	unsure := differWithin(readers, api.RepositoryFollowed)
	if !g.allRepeated(unsure) {
		differing = append(differing, unsure...)
	}

	var ids []string
	for _, e := range differing {
		ids = append(ids, e.claimant.ID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// askAgain lets the named claimants' answers count no longer, so that the next round asks them.
func (g *gathering) askAgain(entries []entry, ids []string) {
	now := time.Now()
	for _, e := range entries {
		if slices.Contains(ids, e.claimant.ID) {
			g.notBefore[e.claimant.ID] = now
			g.earlierRevisions[e.claimant] = e.claim.Revisions
		}
	}
}

// allRepeated reports whether some claimants have all been asked again, and have each named the same commits as before.
func (g *gathering) allRepeated(entries []entry) bool {
	for _, e := range entries {
		earlier, askedAgain := g.earlierRevisions[e.claimant]
		if !askedAgain || !g.isUpToDate(e) || !maps.Equal(earlier, e.claim.Revisions) {
			return false
		}
	}
	return true
}

// differWithin puts the refs that some entries follow in groups. It returns the entries with a ref in a group for
// which they do not all name one commit.
func differWithin(entries []entry, groupOf func(ref string) string) (differing []entry) {
	firstCommit, hasSeveral := map[string]string{}, map[string]bool{}
	for _, e := range entries {
		for ref, commit := range e.claim.Revisions {
			group := groupOf(ref)
			firstCommit[group] = cmp.Or(firstCommit[group], commit)
			hasSeveral[group] = hasSeveral[group] || firstCommit[group] != commit
		}
	}

	for _, e := range entries {
		for ref := range e.claim.Revisions {
			if hasSeveral[groupOf(ref)] {
				differing = append(differing, e)
				break
			}
		}
	}
	return differing
}
