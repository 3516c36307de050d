package manager

import (
	"errors"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/canary"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/test/check"
)

// How a whole manager behaves is tested in package simulation.

const childJSON = `{"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "shop"},
	"spec": {"project": "default", "destination": {"name": "in-cluster"},
	"source": {"repoURL": "https://git.example.com/shops.git", "path": "shop"}}}`

func TestWhichChildrenAreRun(t *testing.T) {
	ofSet := api.Lineage{Parent: api.SetPrefix + "gone", Free: true}
	tests := map[string]struct {
		child children.Child
		want  string
	}{
		"one whose application has left conf.d": {children.Child{Lineage: api.Lineage{Parent: "gone"}}, "by hand"},
		"not one whose set has":                 {children.Child{Lineage: ofSet}, "no"},
		"unless the set has left it behind":     {children.Child{Lineage: ofSet, Orphan: true}, "by hand"},
		"or it is being removed":                {children.Child{Lineage: ofSet, Removal: &api.Removal{}}, "by hand"},
		"a rollout automates its children":      {children.Child{Staged: true}, "automated"},
	}
	for name, tt := range tests {
		d := newDefinitions(config.Load(t.TempDir()), api.Settings{})
		tt.child.ID, tt.child.Object = "shop", []byte(childJSON)
		d.addChild(tt.child, "digest")

		got := "no"
		for _, app := range d.apps {
			got = "by hand"
			if app.App.Sync.Automated {
				got = "automated"
			}
		}
		check.Equal(t, name, got, tt.want)
	}
}

func TestOfTwoNewCanariesForOneWorkloadTheFirstRuns(t *testing.T) {
	canaryFor := func(name, workload string) *canary.Config {
		spec := &flagger.Canary{Name: name}
		spec.TargetRef.Kind, spec.TargetRef.Name = "Deployment", workload
		return &canary.Config{ID: name, Canary: spec}
	}
	configs := []*canary.Config{canaryFor("b", "web"), canaryFor("a", "web"), canaryFor("c", "till")}
	markWorkloadConflicts(configs, nil)
	check.Equal(t, "rivals", []string{configs[0].Rival, configs[1].Rival, configs[2].Rival}, []string{"a", "", ""})
}

func TestAListIsStoredUntilAWriteSucceeds(t *testing.T) {
	var stored []string
	writes := 0
	write := func([]string) error {
		writes++
		if writes == 1 {
			return errors.New("the disk is full")
		}
		return nil
	}
	check.Fails(t, storeIfChanged(&stored, []string{}, write), "the disk is full")
	check.OK(t, storeIfChanged(&stored, []string{}, write))
	check.OK(t, storeIfChanged(&stored, []string{}, write))
	check.Equal(t, "writes", writes, 2)
}
