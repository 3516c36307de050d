package appset

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset/generate"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

const setJSON = `{"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "shops"},
	"spec": {"generators": [{"list": {"elements": []}}], "template": {"metadata": {"name": "x"}, "spec": {}},
	"syncPolicy": {"applicationsSync": %q}}}`

const childJSON = `{"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": %q},
	"spec": {"project": "default", "destination": {"name": "in-cluster"},
	"source": {"repoURL": "https://git.example.com/shops.git", "path": %q}}}`

type noInventories struct{}

func (noInventories) Inventory(context.Context, string, string) ([]model.InventoryEntry, error) {
	return nil, nil
}

// testSet reconciles with no generator and no database.
type testSet struct {
	t      *testing.T
	deps   Dependencies
	config *Config
	state  model.SetState
}

func newTestSet(t *testing.T, policy string) *testSet {
	key := check.Must(secrets.NewKey())(t)
	store := check.Must(children.Open(t.TempDir(), key, func() {}))(t)
	set := argocd.ChildSet(fmt.Appendf(nil, setJSON, policy), api.Lineage{Parent: "root", Free: true})
	check.OK(t, set.Problems.Err())
	return &testSet{
		t: t, config: NewConfig(set, api.Settings{}, config.Load(t.TempDir())),
		deps: Dependencies{
			Children: children.Tree{Store: store, Board: children.NewBoard(), Inventories: noInventories{}},
		},
	}
}

// generation gives children that all read one folder.
func (s *testSet) generation(folder string, names ...string) Generation {
	var generated []generate.Child
	for _, name := range names {
		definition := fmt.Appendf(nil, childJSON, name, folder)
		generated = append(generated, generate.Child{From: "the list", Object: definition})
	}
	return Generation{Wanted: s.config.check(generated)}
}

// reconcile returns its steps and the types of its conditions.
func (s *testSet) reconcile(g Generation, approved bool) (words []string) {
	p := newReconcile(s.deps, s.config, g, s.state)
	p.approved = approved
	check.OK(s.t, p.run(s.t.Context()))
	s.state = p.state
	for _, step := range p.steps {
		words = append(words, fmt.Sprint(step.Action, ":", step.Name))
	}
	for _, c := range p.state.Conditions {
		s.t.Log(c.Message)
		words = append(words, string(c.Type))
	}
	return words
}

func TestWhatAPassDoesToTheChildren(t *testing.T) {
	tests := map[string]struct {
		policy, folder string
		names, want    []string
	}{
		"nothing, if nothing has changed": {"sync", "v1", []string{"a", "b", "c"}, nil},
		"it makes, changes and removes": {
			"sync", "v2", []string{"a", "b", "d"}, []string{"update:a", "update:b", "create:d", "prune:c"},
		},
		"create-update removes none": {"create-update", "v2", []string{"a"}, []string{"update:a"}},
		"create-only changes none":   {"create-only", "v2", []string{"a", "d"}, []string{"create:d"}},
		"the removal of all is held": {"sync", "v1", nil, []string{"PruneHeld"}},
		"a duplicate is left as it is": {
			"sync", "v2", []string{"a", "a", "b"}, []string{"update:b", "prune:c", "ErrorOccurred"},
		},
		"a nameless child may be anyone": {"sync", "v1", []string{"a", "b", ""}, []string{"ErrorOccurred"}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			s := newTestSet(t, tt.policy)
			check.Equal(t, "the first pass", s.reconcile(s.generation("v1", "a", "b", "c"), false), []string{
				"create:a", "create:b", "create:c",
			})
			check.Equal(t, "the second", s.reconcile(s.generation(tt.folder, tt.names...), false), tt.want)
		})
	}
}

func TestAnErrorFreezesTheChildrenAndAnApprovalLiftsAHold(t *testing.T) {
	s := newTestSet(t, "sync")
	s.reconcile(s.generation("v1", "a", "b"), false)

	failed := Generation{Err: errors.New("git is away")}
	check.Equal(t, "an approved pass with an error", s.reconcile(failed, true), []string{"ErrorOccurred"})
	check.Equal(t, "an approved pass", s.reconcile(s.generation("v1"), true), []string{"prune:a", "prune:b"})
}

func TestFixedFolder(t *testing.T) {
	for glob, want := range map[string]string{
		"shops/*": "shops", "shops/**/config.json": "shops", "shops/east-*/app": "shops", "*": ".", "a/b/c.json": "a/b",
	} {
		check.Equal(t, glob, fixedFolder(glob), want)
	}
}
