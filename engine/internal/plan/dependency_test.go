package plan

import (
	"errors"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestAwaitedDependency(t *testing.T) {
	at := func(ref, revision string) api.Readiness {
		return api.Readiness{Revisions: map[string]string{ref: revision}}
	}
	failed := api.Readiness{NotReady: "has failed to sync"}
	withExpr := api.Dependency{ReadyExpr: "true"}
	tests := map[string]struct {
		dependency DependencyFacts
		want       string
	}{
		"ready at the same commit":    {DependencyFacts{Readiness: at("main", "new")}, ""},
		"ready at another commit":     {DependencyFacts{Readiness: at("main", "old")}, "db is at revision old"},
		"another ref is not compared": {DependencyFacts{Readiness: at("stable", "old")}, ""},
		"a release may be at any": {
			DependencyFacts{Dependency: api.Dependency{AnyRevision: true}, Readiness: at("main", "old")},
			"",
		},
		"not ready":                   {DependencyFacts{Readiness: failed}, "db has failed to sync"},
		"readyExpr replaces the test": {DependencyFacts{Dependency: withExpr, Readiness: failed, ExprTrue: true}, ""},
		"a false readyExpr holds":     {DependencyFacts{Dependency: withExpr}, "db does not meet readyExpr"},
		"so does one that has no value": {
			DependencyFacts{ExprErr: errors.New("no key")},
			"db gives readyExpr no value: no key",
		},
	}
	for name, tt := range tests {
		tt.dependency.Name = "db"
		got := AwaitedDependency(map[string]string{"main": "new"}, []DependencyFacts{tt.dependency})
		check.Equal(t, name, got.Reason, tt.want)
	}
}

func TestAwaitedParent(t *testing.T) {
	child := &api.AppConfig{App: api.NewApp("web"), Digest: "first"}
	at := func(revision string) map[string]string { return map[string]string{"main": revision} }
	tests := map[string]struct {
		parent api.Definitions
		want   string
	}{
		"a parent at the same commit": {api.Definitions{Read: at("new")}, ""},
		"one that has yet to read it": {api.Definitions{Read: at("old")}, "is at revision old"},
		"one that follows no source":  {api.Definitions{}, ""},
		"one that waits for its own":  {api.Definitions{Unsettled: true}, "may be about to change itself"},
		"a definition since replaced": {api.Definitions{Outdated: map[string]string{"web": "earlier"}}, ""},
		"a definition not yet replaced": {
			api.Definitions{Outdated: map[string]string{"web": "first"}}, "has yet to update its definition",
		},
	}
	for name, tt := range tests {
		check.Equal(t, name, AwaitedParent(child, at("new"), tt.parent), tt.want)
	}
}

func TestRunsHook(t *testing.T) {
	onInstall := &manifest.Hook{HelmEvents: []string{"pre-install", "post-upgrade"}}
	test := &manifest.Hook{HelmEvents: []string{"post-install", "post-upgrade"}, IsTest: true}
	helm, disabled := &api.ReleaseHooks{}, &api.ReleaseHooks{SkipInstall: true, SkipUpgrade: true, SkipUninstall: true}
	tests := map[string]struct {
		release   *api.ReleaseHooks
		installed bool
		hook      *manifest.Hook
		stage     model.Stage
		want      bool
	}{
		"an Application runs every hook":      {nil, true, onInstall, model.PreSync, true},
		"an install runs its own":             {helm, false, onInstall, model.PreSync, true},
		"an install skips those of upgrades":  {helm, false, onInstall, model.PostSync, false},
		"an upgrade skips those of installs":  {helm, true, onInstall, model.PreSync, false},
		"disableHooks skips them":             {disabled, false, onInstall, model.PreSync, false},
		"disableHooks leaves the tests":       {disabled, true, test, model.PostSync, true},
		"an uninstall may skip its hooks too": {disabled, true, onInstall, model.PreDelete, false},
	}
	for name, tt := range tests {
		check.Equal(t, name, RunsHook(tt.release, tt.installed, tt.hook, tt.stage), tt.want)
	}
}
