package manifest

import (
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func parse(t *testing.T, text string) *Object {
	t.Helper()
	docs := check.Must(Split("a.yaml", []byte(text)))(t)
	content, _ := check.Must(docs[0].Value())(t).(map[string]any)
	return &Object{Object: content}
}

func annotated(t *testing.T, annotations string) *Object {
	t.Helper()
	return parse(t, "metadata: {annotations: {"+annotations+"}}")
}

func TestHookOf(t *testing.T) {
	const argo, helm = ArgoPrefix + "hook: ", "helm.sh/hook: "
	preSync := []model.Stage{model.PreSync}
	tests := map[string]struct {
		annotations string
		want        *Hook
	}{
		"an ordinary object":        {"", nil},
		"crd-install is not a hook": {helm + "crd-install", nil},
		"a Helm hook":               {helm + "'pre-install, pre-upgrade'", &Hook{Stages: preSync, DeleteBefore: true}},
		"a Helm test never runs":    {helm + "test", &Hook{DeleteBefore: true}},
		"Skip overrides Helm":       {argo + "Skip, " + helm + "pre-install", &Hook{DeleteBefore: true}},
		"Argo CD's stage overrides Helm's": {
			argo + "PreSync, " + helm + "post-install", &Hook{Stages: preSync, DeleteBefore: true},
		},
		"Helm ignores case and spaces": {
			helm + "' Pre-Install', helm.sh/hook-delete-policy: 'Hook-Failed '",
			&Hook{Stages: preSync, DeleteOnFailure: true},
		},
		"a role overrules Argo CD's hook": {argo + "PreSync, reckon/role: object", nil},
		"a test that is to run": {
			helm + "test, reckon/role: test",
			&Hook{Stages: []model.Stage{model.PostSync}, IsTest: true, DeleteBefore: true},
		},
		"a delete policy replaces the default": {
			argo + "PreSync, helm.sh/hook-delete-policy: hook-failed", &Hook{Stages: preSync, DeleteOnFailure: true},
		},
	}
	for name, tt := range tests {
		got := HookOf(annotated(t, tt.annotations))
		if got != nil {
			// The test of plan.RunsHook covers these.
			got.HelmEvents = nil
		}
		check.Equal(t, name, got, tt.want)
	}
}

func TestWaveOf(t *testing.T) {
	const wave, weight = ArgoPrefix + "sync-wave: ", "helm.sh/hook-weight: "
	tests := map[string]struct {
		annotations string
		want        int
		valid       bool
	}{
		"the default is zero":         {"", 0, true},
		"a wave overrides a weight":   {wave + "' -2', " + weight + "'5'", -2, true},
		"a wave with a typo is noted": {wave + "first, " + weight + "'5'", 5, false},
	}
	for name, tt := range tests {
		got, valid := WaveOf(annotated(t, tt.annotations))
		check.Equal(t, name, got, tt.want)
		check.Equal(t, name, valid, tt.valid)
	}
}

func TestOptionsOf(t *testing.T) {
	application := api.SyncOptions{Replace: true}
	tests := map[string]api.SyncOptions{
		"Replace=false":             {},
		"Replace=, Unknown=1":       {Replace: true},
		"Force=true, Force=false":   {Replace: true, Force: true},
		"Prune=false,Validate=true": {Replace: true, Prune: "false"},
	}
	for own, want := range tests {
		check.Equal(t, own, OptionsOf(annotated(t, SyncOptionsAnnotation+": '"+own+"'"), application), want)
	}

	check.OK(t, CheckSyncOption("Prune=confirm"))
	check.Fails(t, CheckSyncOption("Prun=true"), `did you mean "Prune"?`)
	check.Fails(t, CheckSyncOption("Force=confirm"), "is no value of Force")
}

func TestIsController(t *testing.T) {
	tests := map[string]bool{
		"kube-controller-manager": true,
		"manager":                 true,
		"postgres-operator":       true,
		CanaryManager:             true,
		Manager:                   false,
		"operator":                false,
		"kubectl-edit":            false,
		"argocd-controller":       false,
	}
	for manager, want := range tests {
		check.Equal(t, manager, IsController(manager), want)
	}
}
