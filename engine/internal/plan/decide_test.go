package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func key(kind, name string) model.ResourceKey { return model.ResourceKey{Kind: kind, Name: name} }

var (
	now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

	fine    = Object{Key: key("ConfigMap", "fine"), Owned: true, Adopted: true, Weight: 1}
	edited  = Object{Key: key("ConfigMap", "edited"), Owned: true, Adopted: true, Differs: true, Weight: 1}
	deleted = Object{Key: key("ConfigMap", "deleted"), Owned: true, Absent: true, Weight: 1}
	foreign = Object{Key: key("ConfigMap", "foreign"), Weight: 1}
	old     = Extra{Key: key("ConfigMap", "old"), Weight: 1}
	migrate = Hook{Key: key("Job", "migrate"), Stage: model.PreSync}
)

// A given changes the facts of an application that syncs, heals and prunes by
// itself, has applied its revision in full, and has one object that matches.
type given func(*Facts)

func factsOf(givens ...given) Facts {
	revision, compared := model.Rendered{ID: "a"}, &Comparison{Objects: []Object{fine}}
	f := Facts{
		Now: now, Active: true, Loaded: true, Target: compared, Applied: compared,
		Policy: api.SyncPolicy{Automated: true, Prune: true, SelfHeal: true, Retry: api.Retry{Limit: -1}},
		State:  model.AppState{TargetRevision: revision, AppliedRevision: revision, Complete: true},
	}
	for _, g := range givens {
		g(&f)
	}
	return f
}

// newRevision starts a comparison of its own, so the givens before it describe the applied revision.
func newRevision(f *Facts) {
	f.State.TargetRevision = model.Rendered{ID: "b"}
	f.Target = &Comparison{Objects: []Object{fine}}
}

func has(objects ...Object) given {
	return func(f *Facts) { f.Target.Objects = append(f.Target.Objects, objects...) }
}

func leftover(extras ...Extra) given {
	return func(f *Facts) { f.Target.Extras = append(f.Target.Extras, extras...) }
}

func claimed(kind ClaimKind) given {
	return leftover(Extra{Key: old.Key, Weight: 1, Claim: Claim{App: "other", Kind: kind}})
}

func failed(objects ...Object) given {
	return func(f *Facts) {
		f.State.Complete, f.State.Failure.Count = false, 1
		for _, o := range objects {
			f.State.Failure.Objects = append(f.State.Failure.Objects, o.Key)
		}
	}
}

func asking(grace time.Duration) given {
	return func(f *Facts) { f.Proof = Proof{Pending: true, Grace: grace} }
}

func suspendedFor(length time.Duration) given {
	return func(f *Facts) {
		f.State.Suspension.Since = model.TimeOf(now)
		if length > 0 {
			f.State.Suspension.Until = model.TimeOf(now.Add(length))
		}
	}
}

func withHook(f *Facts)        { f.Target.Hooks = []Hook{migrate} }
func manual(f *Facts)          { f.Policy.Automated = false }
func passive(f *Facts)         { f.Active = false }
func noSelfHeal(f *Facts)      { f.Policy.SelfHeal = false }
func noPrune(f *Facts)         { f.Policy.Prune = false }
func unfinished(f *Facts)      { f.State.Complete = false }
func hooksPending(f *Facts)    { f.State.HooksPending = true }
func retryInASecond(f *Facts)  { f.RetryIn = time.Second }
func noRetries(f *Facts)       { f.Policy.Retry.Limit = 0 }
func loadFailed(f *Facts)      { f.State.LoadError = "git is away" }
func notLoaded(f *Facts)       { f.Loaded = false }
func partlyUnread(f *Facts)    { f.Target.Incomplete = true }
func unobserved(f *Facts)      { f.Target, f.Applied = nil, nil }
func pinned(f *Facts)          { f.State.Pinned = true }
func staged(f *Facts)          { f.Staged = true }
func granted(f *Facts)         { f.Granted = true }
func promoting(f *Facts)       { f.CanaryHoldsRevisions = true }
func handingBack(f *Facts)     { f.CanaryHoldsHeals = true }
func syncWaits(f *Facts)       { f.Running = &Running{Render: "a", Waiting: true} }
func healing(f *Facts)         { f.Healing = true }
func operatorWaits(f *Facts)   { f.OperatorWaiting = true }
func operatorReady(f *Facts)   { f.OperatorReady = true }
func forbidden(f *Facts)       { f.Target.Refusal = "forbidden" }
func refusalRecorded(f *Facts) { f.RefusalRecorded = true }
func windowClosed(f *Facts)    { f.Window = api.Block{Reason: "closed", Until: now.Add(time.Minute)} }

// describe words a decision as "trigger action:name ...".
func describe(d Decision) string {
	words := []string{string(d.Trigger)}
	for _, step := range d.Steps {
		words = append(words, fmt.Sprint(step.Action, ":", step.Name))
	}
	if d.Refusal != "" {
		words = append(words, "refused")
	}
	if d.Supersede != "" {
		words = append(words, "supersede")
	}
	if d.Wake > 0 {
		words = append(words, fmt.Sprint("wake:", d.Wake))
	}
	return strings.TrimSpace(strings.Join(words, " "))
}

type rule struct {
	name  string
	facts Facts
	want  string
}

func checkRules(t *testing.T, rules []rule) {
	t.Helper()
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) { check.Equal(t, "decision", describe(Decide(r.facts)), r.want) })
	}
}

func TestWhenToSync(t *testing.T) {
	checkRules(t, []rule{
		{"a match needs nothing", factsOf(), ""},
		{"without automation nothing happens", factsOf(manual, newRevision, has(edited), leftover(old)), ""},
		{"nor in a process that only compares", factsOf(passive, newRevision, has(edited)), ""},
		{"nor with the cluster away", factsOf(newRevision, unobserved), ""},
		{"a new revision applies what changed", factsOf(newRevision, has(edited)), "auto update:edited"},
		{"a new revision adopts what matches", factsOf(newRevision, has(foreign)), "auto adopt:foreign"},
		{"a revision from before a restart is loaded first", factsOf(newRevision, has(edited), notLoaded), ""},
		{"an unfinished sync is taken up again", factsOf(noSelfHeal, unfinished, has(edited)), "auto update:edited"},

		{"hooks run around a change", factsOf(newRevision, has(edited), withHook), "auto hook:migrate update:edited"},
		{"but not around an adoption", factsOf(newRevision, has(foreign), withHook), "auto adopt:foreign"},
		{"nor around a heal", factsOf(has(edited), withHook), "self-heal update:edited"},
		{"hooks that failed run again", factsOf(unfinished, withHook, hooksPending), "auto hook:migrate"},

		{"a forbidden revision is refused", factsOf(newRevision, has(edited), forbidden), "auto refused"},
		{"and that is recorded once", factsOf(newRevision, has(edited), forbidden, refusalRecorded), ""},
	})
}

func TestWhenToHeal(t *testing.T) {
	unknown := Object{Key: key("ConfigMap", "unknown"), Owned: true, Unknown: true}
	anothers := Object{Key: key("ConfigMap", "anothers"), Differs: true, Contested: true}
	fought := Object{Key: key("ConfigMap", "fought"), Owned: true, Differs: true, HealIn: time.Minute}
	inSync := Object{Key: key("ConfigMap", "inSync"), Owned: true, Differs: true, Pending: true}

	checkRules(t, []rule{
		{"drift is healed", factsOf(has(edited, deleted)), "self-heal create:deleted update:edited"},
		{"drift stays without selfHeal", factsOf(noSelfHeal, has(edited, deleted)), ""},
		{"an object that cannot be read is not healed", factsOf(has(unknown)), ""},
		{"another application's object is left to it", factsOf(has(anothers)), ""},
		{"drift that keeps coming back is put off", factsOf(has(fought)), "wake:1m0s"},
		{"healing goes on with git away", factsOf(has(edited), loadFailed), "self-heal update:edited"},

		{"healing goes on while a sync waits", factsOf(syncWaits, has(edited)), "self-heal update:edited"},
		{"but not of what that sync has work on", factsOf(syncWaits, has(inSync)), ""},
		{"and one heal at a time", factsOf(syncWaits, healing, has(edited)), ""},
		{"a waiting sync makes way for a newer revision", factsOf(syncWaits, newRevision), "supersede"},
		{"unless an operator is next", factsOf(syncWaits, newRevision, operatorWaits), ""},
	})
}

func TestWhenToRetry(t *testing.T) {
	checkRules(t, []rule{
		{"a failure is tried again", factsOf(has(edited), failed(edited)), "auto update:edited"},
		{
			"during the pause the rest is healed, and nothing is pruned",
			factsOf(has(edited, deleted), leftover(old), failed(edited), retryInASecond),
			"self-heal create:deleted wake:1s",
		},
		{"after the last retry nothing is planned", factsOf(has(edited), failed(edited), noRetries), ""},
		{
			"a newer revision is always tried",
			factsOf(failed(edited), noRetries, newRevision, has(edited)),
			"auto update:edited",
		},
	})
}

func TestWhatHoldsAutomation(t *testing.T) {
	checkRules(t, []rule{
		{"a suspension holds all", factsOf(has(edited), newRevision, suspendedFor(0)), ""},
		{"until it ends", factsOf(has(edited), suspendedFor(time.Minute)), "wake:1m0s"},
		{"a sync window holds all", factsOf(has(edited), newRevision, windowClosed), "wake:1m0s"},
		{"an operator's sync goes first", factsOf(newRevision, operatorWaits), ""},
		{"healing goes on while it loads", factsOf(has(edited), operatorWaits), "self-heal update:edited"},
		{"until it is ready", factsOf(has(edited), operatorWaits, operatorReady), ""},
		{
			"a pin holds revisions, not heals",
			factsOf(has(edited), newRevision, has(deleted), pinned),
			"self-heal update:edited",
		},
		{"so does a rollout", factsOf(has(edited), newRevision, has(deleted), staged), "self-heal update:edited"},
		{"until its step", factsOf(newRevision, has(deleted), staged, granted), "auto create:deleted"},
		{"a promotion holds revisions", factsOf(newRevision, has(deleted), promoting), ""},
		{"a canary's removal holds heals", factsOf(has(edited), handingBack), ""},
	})
}

func TestWhenToPrune(t *testing.T) {
	retained := func(f *Facts) { f.State.Retained = []model.ResourceKey{old.Key} }
	checkRules(t, []rule{
		{"what git drops is pruned", factsOf(newRevision, leftover(old)), "auto prune:old"},
		{"even later", factsOf(leftover(old)), "auto prune:old"},
		{"leftovers stay without prune", factsOf(noPrune, newRevision, leftover(old)), "auto"},
		{"only the source may take an object away", factsOf(newRevision, leftover(old), retained), "auto"},

		{"an error of the source is never absence", factsOf(leftover(old), loadFailed), ""},
		{"nor one of the cluster", factsOf(has(edited), leftover(old), partlyUnread), "self-heal update:edited"},
		{"nor a render from before a restart", factsOf(leftover(old), notLoaded), ""},

		{"a new revision waits for the others", factsOf(newRevision, leftover(old), asking(time.Second)), "wake:1s"},
		{
			"and heals meanwhile",
			factsOf(has(edited), newRevision, leftover(old), asking(time.Second)),
			"self-heal update:edited wake:1s",
		},
		{
			"but not to a revision that was cut off",
			factsOf(has(deleted), unfinished, newRevision, leftover(old), asking(time.Second)),
			"wake:1s",
		},
		{
			"then it goes on without its prunes",
			factsOf(newRevision, has(edited), leftover(old), asking(0)),
			"auto update:edited",
		},

		{"an object that another takes over stays", factsOf(claimed(HandOver)), ""},
		{"so does one that a child to come wants", factsOf(claimed(Expected)), ""},
		{"or an application that is synced by hand", factsOf(claimed(Wanted)), ""},
		{"or perhaps one that cannot be loaded", factsOf(claimed(Possible)), ""},
	})
}

func removed(f *Facts) {
	f.Removal = &RemovalFacts{AwaitsHandOver: true}
	f.Target = &Comparison{}
}

func TestWhenToRemoveAPrunedChild(t *testing.T) {
	oneShot := func(f *Facts) { f.Removal.AwaitsHandOver = false }
	cleanupPending := func(f *Facts) { f.Removal.CleanupPending = true }
	succeeded := func(f *Facts) { f.Removal.Succeeded = true }
	justFailed := func(f *Facts) {
		f.State.Failure.Removal, f.Removal.HooksTried, f.RetryIn = true, true, time.Second
	}
	newHooks := func(f *Facts) { f.Removal.HooksTried = false }

	checkRules(t, []rule{
		{"all its objects go, automated or not", factsOf(manual, removed, leftover(old)), "auto prune:old"},
		{"not while any cannot be read", factsOf(removed, leftover(old), partlyUnread), ""},
		{"not while it is suspended", factsOf(removed, leftover(old), suspendedFor(0)), ""},
		{"not before the others have answered", factsOf(removed, leftover(old), asking(0)), ""},
		{"not while a broken application may want one", factsOf(removed, claimed(Possible)), ""},
		{"not before a new child has taken one over", factsOf(removed, claimed(Expected)), ""},
		{"a daemon waits for a hand-over", factsOf(removed, claimed(HandOver)), ""},
		{"a one-shot run leaves the object out", factsOf(removed, claimed(HandOver), oneShot), "auto"},
		{"a sync that is running makes way", factsOf(syncWaits, removed), "supersede"},
		{"it stays for what it has on a former target", factsOf(removed, cleanupPending), ""},
		{"and does not go over what it has kept again", factsOf(removed, leftover(old), cleanupPending, succeeded), ""},
		{"a failed removal pauses", factsOf(removed, leftover(old), justFailed), "wake:1s"},
		{"unless its hooks have changed", factsOf(removed, leftover(old), justFailed, newHooks), "auto prune:old"},
	})
}
