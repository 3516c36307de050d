package rollout

import (
	"strconv"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestMatters(t *testing.T) {
	type status = api.ChildStatus
	tests := map[string]struct {
		change             func(*status)
		allAtOnce, rolling bool
	}{
		"its definition":        {func(c *status) { c.Digest = "other" }, true, true},
		"its deletion":          {func(c *status) { c.Deleting = true }, true, true},
		"its health":            {func(c *status) { c.Health = model.Degraded }, false, true},
		"its sync status":       {func(c *status) { c.Sync = model.OutOfSync }, false, true},
		"the objects it wants":  {func(c *status) { c.Render = "other" }, false, true},
		"its operation's phase": {func(c *status) { c.Phase = model.Failed }, false, true},
		"an operation's start":  {func(c *status) { c.Attempts++ }, false, true},
		"reconciledAt":          {func(c *status) { c.ReconciledAt++ }, false, false},
		"observedAt":            {func(c *status) { c.ObservedAt++ }, false, false},
		"its revision alone":    {func(c *status) { c.Revisions = map[string]string{"repo": "b"} }, false, false},
		"its message":           {func(c *status) { c.Message = "other" }, false, false},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			old := &status{Digest: "spec", Sync: model.Synced, Health: model.Healthy}
			now := new(*old)
			tt.change(now)
			check.Equal(t, "with AllAtOnce", NeedsReconcile(old, now, false), tt.allAtOnce)
			check.Equal(t, "with RollingSync", NeedsReconcile(old, now, true), tt.rolling)
		})
	}

	check.Equal(t, "a child that is gone", NeedsReconcile(&status{}, nil, false), true)
	check.Equal(t, "a new child", NeedsReconcile(nil, &status{}, false), false)
	check.Equal(t, "a new child of a rollout", NeedsReconcile(nil, &status{}, true), true)
}

// steps returns a step for each maxUpdate. Step n selects the children with the label step=n.
func steps(limits ...string) []argocd.Step {
	var all []argocd.Step
	for i, limit := range limits {
		label := api.Expression{Key: "step", Operator: "In", Values: []string{strconv.Itoa(i + 1)}}
		all = append(all, argocd.Step{MaxUpdate: limit, MatchExpressions: []api.Expression{label}})
	}
	return all
}

// unapplied returns a child that has rendered a revision of a ref, and has not synced it.
func unapplied(name, step, ref, revision string) Member {
	return Member{
		Name: name, Digest: "spec", Labels: map[string]string{"step": step},
		Child: &api.ChildStatus{
			Digest: "spec", Render: revision, Sync: model.Synced, Health: model.Healthy,
			Revisions: map[string]string{"repo\n" + ref: revision},
		},
	}
}

// applied returns a child that is synced and healthy at a revision of a ref.
func applied(name, step, ref, revision string) Member {
	m := unapplied(name, step, ref, revision)
	m.Child.Applied = true
	return m
}

func TestMaxUpdate(t *testing.T) {
	tests := map[string]int{"": 7, "2": 2, "25%": 1, "50%": 3, "1%": 1, "0": 0, "0%": 0, "few": 1}
	for limit, want := range tests {
		f := Facts{Steps: steps(limit)}
		for i := range 7 {
			f.Members = append(f.Members, unapplied(strconv.Itoa(i), "1", "main", "new"))
		}

		started := 0
		for _, entry := range Advance(f).Entries {
			if entry.Started() {
				started++
			}
		}
		check.Equal(t, "children started with maxUpdate "+limit, started, want)
	}
}

func TestAnEarlierSuccessDoesNotCount(t *testing.T) {
	f := Facts{Steps: steps(""), Members: []Member{applied("a", "1", "main", "r")}}
	status := f.Members[0].Child
	status.Attempts = 4
	advance := func(want model.StepStatus) {
		t.Helper()
		f.Entries = Advance(f).Entries
		check.Equal(t, "the status", f.Entries[0].Status, want)
	}
	advance(model.StepHealthy)

	f.Members[0].Digest = "new"
	advance(model.StepWaiting)

	status.Digest = "new"
	status.Sync = model.OutOfSync
	advance(model.StepPending)

	status.Sync = model.Synced
	advance(model.StepPending)

	status.Attempts++
	advance(model.StepHealthy)
}

func TestOneBranchUnderTwoNamesIsPolledAgain(t *testing.T) {
	f := Facts{
		Steps:   steps("", ""),
		Members: []Member{applied("a", "1", "HEAD", "old"), unapplied("b", "2", "main", "new")},
	}
	d := Advance(f)
	check.Equal(t, "the status of b", d.Entries[1].Status, model.StepWaiting)
	check.Equal(t, "who must poll", d.MustPoll, []string{"a", "b"})

	f.Polled = d.MustPoll
	check.Equal(t, "once they are known to be two branches", Advance(f).Entries[1].Status, model.StepPending)
}

func TestAFailedChildKeepsItsPlace(t *testing.T) {
	f := Facts{
		Steps:   steps("1"),
		Entries: []model.SetEntry{{Name: "b", Origin: "spec", Status: model.StepProgressing, Render: "bad"}},
	}
	commit := func(revision string, want model.StepStatus) {
		t.Helper()
		f.Members = []Member{unapplied("a", "1", "main", revision), unapplied("b", "1", "main", revision)}
		f.Entries = Advance(f).Entries
		check.Equal(t, "the status of a", f.Entries[0].Status, model.StepWaiting)
		check.Equal(t, "the status of b", f.Entries[1].Status, want)
	}
	commit("bad", model.StepProgressing)
	commit("fixed", model.StepPending)
}

func TestAChildWhoseStepIsUnknownHoldsAllLaterOnes(t *testing.T) {
	d := Advance(Facts{
		Steps:   steps("", ""),
		Members: []Member{{Name: "a", Unplaced: true}, unapplied("b", "2", "main", "new")},
	})
	check.Equal(t, "the status of b", d.Entries[1].Status, model.StepWaiting)
	check.Equal(t, "what the rollout waits for", d.Waiting, "step 1 waits for a, which has a mistake")
}

func TestMistakesInTheSteps(t *testing.T) {
	tests := map[string]struct {
		steps []argocd.Step
		want  []string
	}{
		"no step selects the child": {nil, []string{"a is in no step, and so is never synced"}},
		"a step selects nothing":    {steps("", ""), []string{"step 2 has no application"}},
		"two steps select the child": {
			append(steps(""), steps("")...), []string{"a is in steps 1 and 2, and is synced in the first"},
		},
		"a last step for all the rest is no mistake": {append(steps(""), argocd.Step{}), nil},
		"maxUpdate is not valid": {
			steps("few"), []string{"the maxUpdate of step 1 is neither a number nor a percentage, and counts as 1"},
		},
	}
	for name, tt := range tests {
		d := Advance(Facts{Steps: tt.steps, Members: []Member{applied("a", "1", "main", "new")}})
		check.Equal(t, name, d.Mistakes, tt.want)
	}
}
