package compare

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// liveObject returns an object with some data. Each owner is written as manager:key, and wrote later than the one
// before it.
func liveObject(t *testing.T, data string, owners ...string) *manifest.Object {
	t.Helper()
	const format = `{manager: %s, time: "2026-01-01T00:00:0%dZ", fieldsV1: {"f:data": {"f:%s": {}}}}`
	var entries []string
	for i, owner := range owners {
		manager, key, _ := strings.Cut(owner, ":")
		entries = append(entries, fmt.Sprintf(format, manager, i, key))
	}
	return object(t, fmt.Sprintf("{metadata: {managedFields: [%s]}, data: {%s}}", strings.Join(entries, ", "), data))
}

func content(t *testing.T, data string) map[string]any {
	t.Helper()
	return Content(object(t, "data: {"+data+"}"), nil)
}

// observe describes an object that matched git, which wanted "a: 1", and has changed since. git is what git wants now.
func observe(t *testing.T, git string, live *manifest.Object) Observation {
	t.Helper()
	owners, desired, former := OwnersOf(live, nil), content(t, git), content(t, "a: 1")
	return Observation{
		Owners: owners, Desired: desired, Now: owners.Declared(desired),
		Changed: true, Former: former, After: owners.Declared(former),
	}
}

func paths(fields []model.FieldDiff) string {
	var all []string
	for _, field := range fields {
		all = append(all, field.Path)
	}
	return strings.Join(all, " ")
}

func openDrift(state model.DriftState) string {
	var all []string
	for _, d := range state.Open {
		all = append(all, fmt.Sprintf("%s by %s: %s", d.Type, d.Manager, paths(d.Fields)))
	}
	return strings.ToLower(strings.Join(all, "; "))
}

func TestWhatCountsAsDrift(t *testing.T) {
	withExtra := func(manager string) *manifest.Object { return liveObject(t, "a: 1, b: 2", "reckon:a", manager+":b") }
	first := func(seen *Observation) { seen.First = true }
	tests := map[string]struct {
		git    string
		live   *manifest.Object
		adjust func(*Observation)
		want   string
	}{
		"an edit of git's field": {
			git: "a: 1", live: liveObject(t, "a: 2", "kubectl-edit:a"), want: "changed by kubectl-edit: data.a",
		},
		"a commit that is not synced":    {git: "a: 2", live: liveObject(t, "a: 1", "reckon:a")},
		"a commit to another's field":    {git: "a: 2", live: liveObject(t, "a: 1", "helm:a")},
		"a field that a person adds":     {git: "a: 1", live: withExtra("script"), want: "added by script: data.b"},
		"a field that a controller adds": {git: "a: 1", live: withExtra("some-controller")},
		"a field that a commit drops":    {git: "", live: liveObject(t, "a: 1", "script:a")},
		"an extra field at first sight":  {git: "a: 1", live: withExtra("script"), adjust: first},
		"an evident edit at first sight": {
			git: "a: 1", live: withExtra("kubectl-patch"), adjust: first, want: "added by kubectl-patch: data.b",
		},
		"a default in an object that was created again": {
			git: "a: 1", live: withExtra("script"),
			adjust: func(seen *Observation) { seen.Pristine = content(t, "a: 1, b: 2") },
		},
		"a deletion that a finalizer holds": {
			git: "a: 1", live: liveObject(t, "a: 1", "reckon:a"),
			adjust: func(seen *Observation) { seen.Deleting = 1 }, want: "deleted by : ",
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			seen := observe(t, tt.git, tt.live)
			if tt.adjust != nil {
				tt.adjust(&seen)
			}
			check.Equal(t, "the open drift", openDrift(NextDriftState(model.DriftState{}, seen, "")), tt.want)
		})
	}
}

func TestDriftStaysOpenUntilItIsUndone(t *testing.T) {
	const want = "changed by kubectl-edit: data.a; added by script: data.b"
	seen := observe(t, "a: 1", liveObject(t, "a: 2, b: 2", "kubectl-edit:a", "script:b"))
	state := NextDriftState(model.DriftState{}, seen, "")
	check.Equal(t, "after the edits", openDrift(state), want)

	seen.Changed = false
	seen.Before = seen.After
	state = NextDriftState(state, seen, "")
	check.Equal(t, "with no further change", openDrift(state), want)

	state = NextDriftState(state, observe(t, "a: 1", liveObject(t, "a: 1", "reckon:a")), "")
	check.Equal(t, "after they are undone", openDrift(state), "")
}

func TestLatest(t *testing.T) {
	live := liveObject(t, "a: 1, b: 2, c: 3", "argocd-controller:a", manifest.ClientSideApply+":b", "script:c")
	owners, empty := OwnersOf(live, nil), content(t, "")
	check.Equal(t, "the last writer's fields", paths(owners.Latest(Fields(empty, Content(live, nil)))), "data.c")
}
