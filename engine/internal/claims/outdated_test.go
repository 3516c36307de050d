package claims

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/test/check"
)

// secondMove is a site at which east has kept till for west, and till is then moved on to far.
type secondMove struct {
	registry *Registry
	question Question
	west     *fake
	claimant *Claimant
}

func keepForWest(t *testing.T, west, far *fake) *secondMove {
	m := &secondMove{registry: NewRegistry(), west: west, claimant: west.claimant("west")}
	west.wants = true
	m.registry.Register(m.claimant, Claim{})
	m.registry.Register(far.claimant("far"), Claim{})
	m.question = register(m.registry, &fake{})
	check.Equal(t, "the first claim", m.gather(t).ClaimOn(till), plan.Claim{App: "west", Kind: plan.HandOver})
	return m
}

func (m *secondMove) gather(t *testing.T) *Evidence {
	m.question.Earlier = gather(t, m.registry, m.question)
	check.Equal(t, "awaited", len(m.question.Earlier.Awaited), 0)
	return m.question.Earlier
}

// dropInWest has west poll a commit that drops till, before anyone else has polled.
func (m *secondMove) dropInWest() {
	time.Sleep(time.Minute)
	m.west.commit, m.west.wants = "3", false
	m.registry.Publish(m.claimant, m.west.claim(time.Now()))
}

func TestAnObjectThatWasKeptForOneApplicationMayMoveOnToAnother(t *testing.T) {
	tests := map[string]struct{ west, far *fake }{
		"from another branch to another repository": {&fake{branch: "dev"}, &fake{repo: "other"}},
		"between two other repositories":            {&fake{repo: "third"}, &fake{repo: "other"}},
		"from another repository to the asker's":    {&fake{repo: "third"}, &fake{branch: "dev"}},
		"to one that had not answered in time":      {&fake{branch: "dev"}, &fake{repo: "other", delay: time.Hour}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := keepForWest(t, tt.west, tt.far)
				tt.far.commit, tt.far.wants, tt.far.delay = "4", true, 0
				m.dropInWest()
				check.Equal(t, "claim", m.gather(t).ClaimOn(till), plan.Claim{App: "far", Kind: plan.HandOver})
			})
		})
	}
}

func TestAnotherRepositoryIsAskedOnceAboutANewerCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		far := &fake{repo: "other"}
		m := keepForWest(t, &fake{branch: "dev"}, far)
		m.dropInWest()
		for range 3 {
			check.Equal(t, "claim", m.gather(t).ClaimOn(till), plan.Claim{})
		}
		check.Equal(t, "asks of far", far.asked.Load(), 2)
	})
}

func TestASlowRepositoryGetsANewDeadlineForANewerCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry, far := NewRegistry(), &fake{repo: "other"}
		slow := far.claimant("far")
		// Its first answer is late, and from before the object was added.
		slow.Ask = func(_ context.Context, asked time.Time) Claim {
			if far.asked.Add(1) == 1 {
				time.Sleep(Patience + 2*time.Second)
				return far.claim(asked)
			}
			return (&fake{repo: "other", commit: "4", wants: true}).claim(asked)
		}
		registry.Register(slow, Claim{})
		registry.Register((&fake{commit: "3"}).claimant("west"), Claim{})

		evidence := gather(t, registry, register(registry, &fake{commit: "3"}))
		check.Equal(t, "claim", evidence.ClaimOn(till), plan.Claim{App: "far", Kind: plan.HandOver})
		check.Equal(t, "awaited", len(evidence.Awaited), 0)
	})
}

func TestAnObjectMayMoveOnWhileTheApplicationThatWantedItIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		west, far := &fake{repo: "third"}, &fake{repo: "other"}
		m := keepForWest(t, west, far)

		// East loads again, and so has a new question, which west cannot answer.
		time.Sleep(time.Minute)
		west.broken = true
		m.question.Earlier, m.question.LoadedAt = nil, time.Now()
		check.Equal(t, "claim", m.gather(t).ClaimOn(till), plan.Claim{App: "west", Kind: plan.HandOver})

		far.commit, far.wants, west.broken = "4", true, false
		m.dropInWest()
		check.Equal(t, "claim", m.gather(t).ClaimOn(till), plan.Claim{App: "far", Kind: plan.HandOver})
	})
}

func TestAnObjectMayMoveOnWhileTheApplicationThatWantedItIsAnswering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		west, far := &fake{repo: "third"}, &fake{repo: "other"}
		m := keepForWest(t, west, far)

		time.Sleep(time.Minute)
		m.question.Earlier, m.question.LoadedAt = nil, time.Now()
		// Far answers at once, and gains the object before west answers without it.
		west.commit, west.wants, west.delay = "3", false, 10*time.Second
		gained := &fake{repo: "other", commit: "4", wants: true}
		far.successor, far.successorFrom = gained, time.Now().Add(time.Second)
		check.Equal(t, "claim", m.gather(t).ClaimOn(till), plan.Claim{App: "far", Kind: plan.HandOver})
	})
}

func TestABranchThatIsResetToTheAskersCommitIsANewerCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		west, far := &fake{branch: "dev", commit: "1"}, &fake{repo: "other"}
		m := keepForWest(t, west, far)

		time.Sleep(time.Minute)
		far.commit, far.wants = "4", true
		west.commit, west.wants = "2", false
		m.registry.Publish(m.claimant, west.claim(time.Now()))
		check.Equal(t, "claim", m.gather(t).ClaimOn(till), plan.Claim{App: "far", Kind: plan.HandOver})
	})
}
