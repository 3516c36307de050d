package claims

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

const (
	// Patience is how long an application on another repository has to answer.
	Patience = 30 * time.Second
	// mostRounds bounds the asking while commits keep coming. The next poll goes on.
	mostRounds = 4
	// mostPreviews bounds the children of children, which may have no end.
	mostPreviews = 2000
)

// Question asks what all the others want, now that the asker has loaded a revision.
type Question struct {
	Asker *Claimant
	// Revisions is what the asker has loaded, and Before the last at which it had nothing to prune.
	// Both are keyed by SourceRef.Follows.
	Revisions, Before map[string]string
	// AskedAt is when the asker's load was asked for, and LoadedAt when it ended.
	AskedAt, LoadedAt time.Time
	// Earlier is the last answer to the same question, or nil. What the children to come have said in it still counts.
	Earlier *Evidence
}

// Gather asks every claimant whose claim is too old for the question, and returns once all
// have answered or failed. It calls waiting with their names whenever it has to wait.
func (r *Registry) Gather(ctx context.Context, q Question, waiting func(awaited []string)) (*Evidence, error) {
	ctx, cancel := context.WithCancel(ctx)
	g := &gathering{
		registry: r, question: q, answers: make(chan answer), previews: q.Earlier.previews(),
		asking: map[*Claimant]bool{}, notBefore: map[string]time.Time{},
		earlierRevisions: map[*Claimant]map[string]string{},
	}
	if q.Earlier == nil {
		g.knownRevisions = revisionsBeforeAsking(r.snapshot(), q)
	} else {
		g.knownRevisions, g.timedOut = q.Earlier.knownRevisions, q.Earlier.timedOut
	}
	g.renewDeadline()
	defer g.asks.Wait()
	defer cancel()

	for rounds := 1; ; {
		version := r.Version()
		entries, err := g.everyone()
		if err != nil {
			return nil, err
		}

		if awaited := g.askWhoMust(ctx, entries); len(awaited) > 0 {
			waiting(awaited)
			select {
			case a := <-g.answers:
				g.take(a)
			case <-g.atDeadline:
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
			continue
		}

		askAgain := g.disagreeing(entries)
		allAgree := len(askAgain) == 0
		if allAgree {
			askAgain = g.outdated(entries)
		}
		if len(askAgain) == 0 || rounds == mostRounds {
			evidence := g.conclude(ctx, entries, askAgain)
			evidence.Version = version
			return evidence, context.Cause(ctx)
		}
		if allAgree {
			g.noteNewerCommits(entries)
		}
		rounds++
		g.expireClaims(entries, askAgain)
	}
}

// gathering is the state of one Gather.
type gathering struct {
	registry *Registry
	question Question
	// deadline ends the wait for those that read none of the asker's repositories.
	deadline   time.Time
	atDeadline <-chan time.Time
	asks       sync.WaitGroup
	answers    chan answer
	// previews holds the children that do not exist yet, by digest. One with no usable name is nil.
	previews map[string]*entry
	// asking has each claimant that has been asked, and is true until it has answered.
	asking map[*Claimant]bool
	// notBefore holds the time from which a claim counts, for those that have had to be asked again.
	notBefore map[string]time.Time
	// earlierRevisions holds what each of those had read before it was last asked again.
	earlierRevisions map[*Claimant]map[string]string
	// knownRevisions holds the commits that every claimant has been asked about. See outdated.
	knownRevisions revisionsByID
	// timedOut is that of the earlier evidence, until there is a newer commit.
	timedOut map[*Claimant]bool
}

// renewDeadline gives those on other repositories their whole time to answer, from now.
func (g *gathering) renewDeadline() {
	g.deadline, g.atDeadline = time.Now().Add(Patience), time.After(Patience)
}

type answer struct {
	claimant *Claimant
	claim    Claim
}

// everyone lists who could want an object: the registered claimants, and the children that those are about to make.
func (g *gathering) everyone() ([]entry, error) {
	entries := g.registry.snapshot()
	registered := map[string]*Claimant{}
	for _, e := range entries {
		registered[e.claimant.ID] = e.claimant
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !g.matters(e) })

	seen := map[string]bool{}
	for i := 0; i < len(entries) && len(seen) < mostPreviews; i++ {
		parent := entries[i]
		if g.mustAsk(parent) {
			continue
		}
		for _, child := range parent.claim.Children {
			if seen[child.Digest] || !g.needsPreview(child, parent.claimant, registered[child.ID]) {
				continue
			}
			seen[child.Digest] = true
			preview, err := g.preview(child)
			if err != nil {
				return nil, err
			}
			if preview != nil {
				entries = append(entries, *preview)
			}
		}
	}
	return entries, nil
}

// matters leaves out those that want nothing, and those on another cluster that cannot have children on the asker's.
func (g *gathering) matters(e entry) bool {
	c, asker := e.claimant, g.question.Asker
	isParent := len(e.claim.Children) > 0 || hasChildren(e.claim.Manifests)
	// The commit may give its first child to any application that reads it.
	return !c.Removed && (sameCluster(c, asker) || isParent || sharesRepository(c, asker))
}

func (g *gathering) needsPreview(child Child, parent, existing *Claimant) bool {
	asker := g.question.Asker
	switch {
	case existing == nil:
		return true
	case existing.Parent == "":
		// What conf.d defines wins over a child of the same name.
		return false
	case child.ID == asker.ID && asker.Removed && parent.ID == asker.Parent:
		// A parent that has been rolled back still lists the child that it has pruned.
		return false
	}
	return existing.Removed || existing.Digest != child.Digest
}

func (g *gathering) preview(child Child) (*entry, error) {
	if e, known := g.previews[child.Digest]; known {
		return e, nil
	}
	claimant, err := child.Preview()
	if err != nil {
		return nil, err
	}
	g.previews[child.Digest] = nil
	if claimant != nil {
		g.previews[child.Digest] = &entry{claimant: claimant, preview: true}
	}
	return g.previews[child.Digest], nil
}

// isUpToDate reports whether a claimant has said what it wants at the asker's revisions, or since.
func (g *gathering) isUpToDate(e entry) bool {
	if !e.current {
		return false
	}
	if notBefore, askedAgain := g.notBefore[e.claimant.ID]; askedAgain {
		return !e.claim.AskedAt.Before(notBefore)
	}
	return g.atSameRevisions(e.claim) || !e.claim.AskedAt.Before(g.question.LoadedAt)
}

func (g *gathering) atSameRevisions(claim Claim) bool {
	for ref, revision := range claim.Revisions {
		if g.question.Revisions[ref] != revision {
			return false
		}
	}
	return len(claim.Revisions) > 0 && !claim.Volatile
}

// since is the time from which a claimant's answer counts whatever its revisions.
func (g *gathering) since(c *Claimant) time.Time {
	return later(g.question.LoadedAt, g.notBefore[c.ID])
}

func (g *gathering) mustAsk(e entry) bool {
	hasFailed := e.failed && !e.failedAt.Before(g.since(e.claimant))
	pastDeadline := !time.Now().Before(g.deadline) || g.timedOut[e.claimant]
	outOfTime := pastDeadline && g.isOnOtherRepository(e)
	return !g.isUpToDate(e) && !hasFailed && !outOfTime
}

// askWhoMust starts the asks that are missing, and returns who is awaited.
func (g *gathering) askWhoMust(ctx context.Context, entries []entry) (awaited []string) {
	for _, e := range entries {
		if !g.mustAsk(e) {
			continue
		}
		c := e.claimant
		awaited = append(awaited, c.ID)
		busy, askedBefore := g.asking[c]
		if busy {
			continue
		}

		asked := g.since(c)
		if !askedBefore && g.followsSameRefs(c) && g.notBefore[c.ID].IsZero() {
			// The listing that the asker had will do, and costs nothing.
			asked = g.question.AskedAt
		}
		g.asking[c] = true
		g.asks.Go(func() { g.ask(ctx, c, asked) })
	}
	return slices.Compact(slices.Sorted(slices.Values(awaited)))
}

func (g *gathering) followsSameRefs(c *Claimant) bool {
	return !slices.ContainsFunc(c.Sources, func(s api.SourceRef) bool {
		return g.question.Revisions[s.Follows()] == ""
	})
}

func (g *gathering) ask(ctx context.Context, c *Claimant, asked time.Time) {
	claim := c.Ask(ctx, asked)
	if ctx.Err() != nil {
		// An answer that was cut short says nothing about the claimant.
		return
	}
	g.registry.Publish(c, claim)
	select {
	case g.answers <- answer{c, claim}:
	case <-ctx.Done():
	}
}

func (g *gathering) take(a answer) {
	g.asking[a.claimant] = false
	if e := g.previews[a.claimant.Digest]; e != nil && e.claimant == a.claimant {
		e.take(a.claim)
	}
}

// counts reports whether an entry's claim counts as its answer. The asker's last one always does.
func (g *gathering) counts(e entry) bool { return g.isUpToDate(e) || e.claimant == g.question.Asker }

func sharesRepository(a, b *Claimant) bool {
	return slices.ContainsFunc(a.Sources, func(own api.SourceRef) bool {
		return slices.ContainsFunc(b.Sources, func(theirs api.SourceRef) bool {
			return own.RepoURL.Identity() == theirs.RepoURL.Identity()
		})
	})
}
