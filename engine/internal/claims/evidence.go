package claims

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

// Evidence is what all who could want an object of the asker's have said, as of one commit. It is never changed.
type Evidence struct {
	// Awaited names the claimants that still disagreed, or were outdated, after the last round.
	// With any, the evidence proves nothing.
	Awaited []string
	// Version is the registry's at the time.
	Version int64

	asker   *Claimant
	entries []entry
	guesses []guess
	// timedOut holds the claimants on other repositories that did not answer in time.
	// They are not waited for again until there is a newer commit.
	timedOut map[*Claimant]bool
	// knownRevisions lets the next gathering tell which claimants have reached a newer commit.
	knownRevisions revisionsByID
}

// guess is what a claimant that cannot be loaded may want.
type guess struct {
	claimant *Claimant
	desired.Guess
}

// ClaimOn returns the surest claim on an object of the asker's. e may be nil.
func (e *Evidence) ClaimOn(key model.ResourceKey) (surest plan.Claim) {
	if e == nil {
		return surest
	}
	for _, other := range e.entries {
		surest = surest.Stronger(other.claimOn(e.asker, key))
	}
	for _, g := range e.guesses {
		if g.MayWant(key) {
			surest = surest.Stronger(plan.Claim{App: g.claimant.ID, Kind: plan.Possible})
		}
	}
	return surest
}

// WantedBesides is like Registry.WantedBesides, and knows of the children that do not exist yet. e may be nil.
func (e *Evidence) WantedBesides(child string, key model.ResourceKey) bool {
	return e != nil && slices.ContainsFunc(e.entries, func(other entry) bool {
		return other.wantsBesides(child, e.asker, key)
	})
}

// previews returns a copy of the entries of the children that do not exist yet, by digest. e may be nil.
func (e *Evidence) previews() map[string]*entry {
	previews := map[string]*entry{}
	if e == nil {
		return previews
	}
	for _, other := range e.entries {
		if other.preview {
			previews[other.claimant.Digest] = &other
		}
	}
	return previews
}

// conclude keeps the answers, and looks at the files of those that have given none.
func (g *gathering) conclude(ctx context.Context, entries []entry, awaited []string) *Evidence {
	q := g.question
	evidence := &Evidence{
		Awaited: awaited, asker: q.Asker, entries: entries,
		timedOut: map[*Claimant]bool{}, knownRevisions: g.knownRevisions,
	}
	if len(awaited) == 0 {
		evidence.knownRevisions = revisionsOf(entries)
	}
	change := g.change(entries)
	for _, e := range entries {
		c := e.claimant
		switch {
		case g.counts(e), isDroppedBy(q.Asker, c, entries):
		case g.isOnOtherRepository(e):
			// A claimant that has answered with an error was in time, so it is asked again at the next poll.
			evidence.timedOut[c] = !e.failed || g.timedOut[c]
		default:
			if guessed := g.guess(ctx, e, entries, change); sameCluster(c, q.Asker) || guessed.MayAddChildren {
				evidence.guesses = append(evidence.guesses, guess{claimant: c, Guess: guessed})
			}
		}
	}
	return evidence
}

// isDroppedBy reports whether a claimant is, or is below, a child that the asker no longer renders.
// If it could hold the asker's prunes by failing to load, it would hold its own removal for ever.
func isDroppedBy(asker, c *Claimant, entries []entry) bool {
	byID := map[string]entry{}
	for _, e := range entries {
		byID[e.claimant.ID] = e
	}
	// The bound is for a loop of parents, which the store refuses anyway.
	for range entries {
		parent, known := byID[c.Parent]
		if !known {
			return false
		}
		if m := parent.claim.Manifests; c.Parent == asker.ID && m != nil {
			isChild := func(o desired.Object) bool { return o.Key.IsChildKind() && api.ChildID(o.Key, "") == c.ID }
			return !slices.ContainsFunc(m.Objects, isChild)
		}
		c = parent.claimant
	}
	return false
}

// change describes the commits from the asker's last prune to the newest that anyone has seen.
func (g *gathering) change(entries []entry) desired.Change {
	q := g.question
	change := desired.Change{
		Before: q.Before, After: g.newestRevisions(entries), Sources: q.Asker.Sources, Asked: q.AskedAt,
	}
	change.Tips = g.tips(entries, change)
	return change
}

// tips lists the commits that the proof rests on: those of the answers, and the end of the asker's change.
func (g *gathering) tips(entries []entry, change desired.Change) []desired.Tip {
	byRef := map[string]desired.Tip{}
	for _, e := range g.readersOfRepository(entries) {
		for _, src := range e.claimant.Sources {
			if commit := e.claim.Revisions[src.Follows()]; commit != "" {
				byRef[src.Follows()] = desired.Tip{Source: src, Commit: commit}
			}
		}
	}
	for _, src := range change.Sources {
		// An application that is being removed may stay at its last applied commit, so that ref is not checked.
		if ref := src.Follows(); change.After[ref] != change.Before[ref] {
			byRef[ref] = desired.Tip{Source: src, Commit: change.After[ref]}
		}
	}
	return slices.Collect(maps.Values(byRef))
}

// guess says what a claimant that reads the asker's repository, and has not answered, may want.
func (g *gathering) guess(ctx context.Context, e entry, entries []entry, change desired.Change) desired.Guess {
	change.HadChildren = hasChildren(e.claim.Manifests) || len(e.claim.Children) > 0
	change.RenderLost = e.claim.Manifests == nil
	if len(g.question.Revisions) == 0 {
		// The asker could not read the repository either, so there are no files to go by.
		return desired.Guess{Anything: true, MayAddChildren: change.HadChildren}
	}
	change.Redefines = sharesFolder(e.claimant, g.question.Asker) || parentTouched(ctx, e.claimant, entries, change)
	return e.claimant.Guess(ctx, change)
}

// sharesFolder reports whether two applications read one folder, as they do when one is the other renamed.
func sharesFolder(a, b *Claimant) bool {
	return slices.ContainsFunc(a.Sources, func(own api.SourceRef) bool {
		return slices.ContainsFunc(b.Sources, func(theirs api.SourceRef) bool {
			return own.Follows() == theirs.Follows() && own.Path == theirs.Path
		})
	})
}

// parentTouched reports whether a change touched the files of the application that defines a child.
// A set is left out, since it reads the folders of all its children.
func parentTouched(ctx context.Context, child *Claimant, entries []entry, change desired.Change) bool {
	if strings.HasPrefix(child.Parent, api.SetPrefix) {
		return false
	}
	return slices.ContainsFunc(entries, func(e entry) bool {
		return e.claimant.ID == child.Parent && e.claimant.Guess(ctx, change).Touched
	})
}
