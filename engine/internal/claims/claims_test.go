package claims

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// In these tests the application east has dropped till at the commit "2", and asks who wants it.

var till = model.ResourceKey{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "till"}

type namedCluster string

func (c namedCluster) Name() string { return string(c) }
func (c namedCluster) UID() string  { return string(c) }

// fake describes how a claimant answers.
type fake struct {
	// repo is the asker's if it is empty, and so is cluster.
	repo, cluster string
	// commit is "2" if it is empty, and branch is HEAD.
	commit, branch  string
	wants, manual   bool
	broken, touched bool
	removed         bool
	delay           time.Duration
	child           *fake
	// successor, if set, answers in its place from some time on.
	successor     *fake
	successorFrom time.Time

	asked atomic.Int32
}

func (f *fake) source() api.SourceRef {
	repo, _ := api.ParseRepoURL("https://git.example.com/" + cmp.Or(f.repo, "main"))
	return api.SourceRef{RepoURL: repo, TargetRevision: f.branch}
}

func (f *fake) claimant(id string) *Claimant {
	source := f.source()
	source.Path = id
	return &Claimant{
		ID: id, Digest: id, Sources: []api.SourceRef{source}, Cluster: namedCluster(cmp.Or(f.cluster, "home")),
		Automated: !f.manual, Removed: f.removed,
		Ask: func(ctx context.Context, asked time.Time) Claim {
			f.asked.Add(1)
			if err := backoff.Sleep(ctx, f.delay+time.Millisecond); err != nil {
				return Claim{Err: err}
			}
			return f.claim(asked)
		},
		Guess: func(context.Context, desired.Change) desired.Guess {
			return desired.Guess{Touched: f.touched, Anything: f.touched, MayAddChildren: f.child != nil}
		},
	}
}

func (f *fake) claim(asked time.Time) Claim {
	if f.successor != nil && time.Now().After(f.successorFrom) {
		return f.successor.claim(asked)
	}
	if f.broken {
		return Claim{AskedAt: asked, Err: errors.New("it does not render")}
	}
	claim := Claim{
		AskedAt: asked, Revisions: map[string]string{f.source().Follows(): cmp.Or(f.commit, "2")},
		Manifests: &desired.Manifests{ID: "without till"},
	}
	if f.wants {
		claim.Manifests = &desired.Manifests{ID: "with till", Objects: []desired.Object{{Key: till}}}
	}
	if f.child != nil {
		preview := func() (*Claimant, error) { return f.child.claimant("child"), nil }
		claim.Children = []Child{{ID: "child", Digest: "child", Preview: preview}}
	}
	return claim
}

// register adds east, which has just loaded, and returns its question.
func register(registry *Registry, east *fake) Question {
	asker, asked := east.claimant("east"), time.Now()
	time.Sleep(time.Millisecond)
	registry.Register(asker, Claim{})
	registry.Publish(asker, (&fake{}).claim(asked))
	return Question{
		Asker: asker, Revisions: (&fake{}).claim(asked).Revisions,
		AskedAt: asked, LoadedAt: time.Now(),
	}
}

func gather(t *testing.T, registry *Registry, q Question) *Evidence {
	return check.Must(registry.Gather(t.Context(), q, func([]string) {}))(t)
}

func TestWhoWantsADroppedObject(t *testing.T) {
	west := func(kind plan.ClaimKind) plan.Claim { return plan.Claim{App: "west", Kind: kind} }
	tests := map[string]struct {
		west *fake
		want plan.Claim
	}{
		"nobody":                       {&fake{}, plan.Claim{}},
		"an automated application":     {&fake{wants: true}, west(plan.HandOver)},
		"one that is synced by hand":   {&fake{wants: true, manual: true}, west(plan.Wanted)},
		"one that takes long to load":  {&fake{wants: true, delay: time.Hour}, west(plan.HandOver)},
		"not one on another cluster":   {&fake{wants: true, cluster: "away"}, plan.Claim{}},
		"not one that has been pruned": {&fake{wants: true, removed: true}, plan.Claim{}},

		"a child that does not exist yet": {
			&fake{child: &fake{wants: true}}, plan.Claim{App: "child", Kind: plan.Expected},
		},

		"perhaps a broken one that the commit touched": {&fake{broken: true, touched: true}, west(plan.Possible)},
		"not a broken one that it did not touch":       {&fake{broken: true}, plan.Claim{}},

		"not a broken one on another cluster": {&fake{broken: true, touched: true, cluster: "away"}, plan.Claim{}},
		"unless it is a parent": {
			&fake{broken: true, touched: true, cluster: "away", child: &fake{}}, west(plan.Possible),
		},
		"the first child of one on another cluster": {
			&fake{cluster: "away", child: &fake{wants: true}}, plan.Claim{App: "child", Kind: plan.Expected},
		},

		"one on another repository": {&fake{repo: "other", wants: true, delay: time.Second}, west(plan.HandOver)},
		"if that answers in time":   {&fake{repo: "other", wants: true, delay: time.Hour}, plan.Claim{}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				registry := NewRegistry()
				registry.Register(tt.west.claimant("west"), Claim{})
				evidence := gather(t, registry, register(registry, &fake{}))
				check.Equal(t, "claim", evidence.ClaimOn(till), tt.want)
				check.Equal(t, "awaited", len(evidence.Awaited), 0)
			})
		})
	}
}

func TestAChildToComeKeepsItsClaimWhenItsRepositoryGoesAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry, child := NewRegistry(), &fake{repo: "other", wants: true}
		registry.Register((&fake{repo: "other", child: child}).claimant("root"), Claim{})
		q := register(registry, &fake{})
		q.Earlier = gather(t, registry, q)

		time.Sleep(time.Hour)
		child.broken, q.LoadedAt = true, time.Now()
		check.Equal(t, "claim", gather(t, registry, q).ClaimOn(till), plan.Claim{App: "child", Kind: plan.Expected})
		check.Equal(t, "asks of the child", child.asked.Load(), 2)
	})
}

func TestAnotherRepositoryIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := NewRegistry()
		registry.Register((&fake{repo: "other", delay: time.Hour}).claimant("west"), Claim{})
		q, began := register(registry, &fake{}), time.Now()
		for range 3 {
			q.Earlier = gather(t, registry, q)
		}
		check.Equal(t, "the whole wait", time.Since(began), Patience)
	})
}

func TestOnlyAClaimFromAnotherCommitIsAskedForAgain(t *testing.T) {
	for commit, want := range map[string]int32{"1": 1, "2": 0} {
		synctest.Test(t, func(t *testing.T) {
			registry, west := NewRegistry(), &fake{}
			claimant := west.claimant("west")
			registry.Register(claimant, Claim{})
			registry.Publish(claimant, (&fake{commit: commit}).claim(time.Now()))
			time.Sleep(time.Minute)

			gather(t, registry, register(registry, &fake{}))
			check.Equal(t, "asks of an application at the commit "+commit, west.asked.Load(), want)
		})
	}
}

func TestAnObjectThatComesBackWithANewerCommitIsTheAskersAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := NewRegistry()
		registry.Register((&fake{commit: "3"}).claimant("west"), Claim{})
		evidence := gather(t, registry, register(registry, &fake{commit: "3", wants: true}))
		check.Equal(t, "claim", evidence.ClaimOn(till), plan.Claim{App: "east", Kind: plan.Wanted})
	})
}

func TestANewerCommitIsNoticedUnderAnotherNameOfTheBranch(t *testing.T) {
	tests := map[string]struct {
		east    *fake
		want    plan.Claim
		awaited []string
	}{
		"it has brought the object back": {
			east: &fake{commit: "3", wants: true}, want: plan.Claim{App: "east", Kind: plan.Wanted},
		},
		"the asker cannot say whether it has": {east: &fake{broken: true}, awaited: []string{"east", "west"}},
		"it is on another branch after all":   {east: &fake{}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				registry := NewRegistry()
				registry.Register((&fake{branch: "main", commit: "3"}).claimant("west"), Claim{})
				evidence := gather(t, registry, register(registry, tt.east))
				check.Equal(t, "claim", evidence.ClaimOn(till), tt.want)
				check.Equal(t, "awaited", evidence.Awaited, tt.awaited)
			})
		})
	}
}

func TestAnApplicationThatIsPinnedToACommitIsAskedOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry, west := NewRegistry(), &fake{branch: "1", commit: "1"}
		registry.Register(west.claimant("west"), Claim{})
		// Git has gone away since east loaded, so a second round would never end.
		evidence := gather(t, registry, register(registry, &fake{broken: true}))
		check.Equal(t, "awaited", evidence.Awaited, nil)
		check.Equal(t, "asks", west.asked.Load(), 1)
	})
}

func TestAGuessIsToldTheCommitsThatTheProofRestsOn(t *testing.T) {
	tests := map[string]struct {
		before string
		want   map[string]string
	}{
		"those of the answers and of the asker's change": {before: "1", want: map[string]string{"": "2", "prod": "7"}},
		"not that of a removal which changes no commit":  {before: "2", want: map[string]string{"prod": "7"}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				registry, commits := NewRegistry(), map[string]string{}
				broken := (&fake{branch: "staging", broken: true}).claimant("west")
				broken.Guess = func(_ context.Context, change desired.Change) desired.Guess {
					for _, tip := range change.Tips {
						commits[tip.Source.TargetRevision] = tip.Commit
					}
					return desired.Guess{}
				}
				registry.Register(broken, Claim{})
				registry.Register((&fake{branch: "prod", commit: "7"}).claimant("north"), Claim{})

				q := register(registry, &fake{})
				q.Before = (&fake{commit: tt.before}).claim(time.Now()).Revisions
				registry.Unregister("east")
				gather(t, registry, q)
				check.Equal(t, "the commit of each ref", commits, tt.want)
			})
		})
	}
}

func TestApplicationsThatNeverAgreeOnACommitProveNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := NewRegistry()
		registry.Register((&fake{commit: "3"}).claimant("west"), Claim{})
		evidence := gather(t, registry, register(registry, &fake{}))
		check.Equal(t, "awaited", evidence.Awaited, []string{"east", "west"})
	})
}

func TestAClaimStandsUntilALoadSaysOtherwise(t *testing.T) {
	registry, east, west := NewRegistry(), (&fake{}).claimant("east"), (&fake{}).claimant("west")
	wantsTill := func() bool { return registry.Wants("west", east, till) }
	claim := func(f *fake, sequence int64) Claim {
		c := f.claim(time.Now())
		c.Sequence = sequence
		return c
	}

	registry.Register(west, claim(&fake{wants: true}, 0))
	check.Equal(t, "from the cached render", wantsTill(), true)

	registry.Publish(west, claim(&fake{broken: true}, 2))
	check.Equal(t, "after a load that failed", wantsTill(), true)

	registry.Publish(west, claim(&fake{}, 1))
	check.Equal(t, "after an earlier load that ended late", wantsTill(), true)

	redefined := (&fake{}).claimant("west")
	registry.Register(redefined, Claim{})
	registry.Publish(west, claim(&fake{}, 3))
	check.Equal(t, "after a load under a definition that has been replaced", wantsTill(), true)

	registry.Publish(redefined, claim(&fake{}, 4))
	check.Equal(t, "after a load without it", wantsTill(), false)
}
