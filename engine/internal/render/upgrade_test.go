package render

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/test/check"
)

// The digests in this file are the ones that commit 83e9232 computed for testdata/upgrade/conf.yaml. Nodes have such
// digests on disk. If one changes, every node renders or compares all of its applications again after an upgrade.

func loadUpgradeConfig(t *testing.T) *config.Objects {
	t.Helper()
	objects := config.Check("conf.yaml", check.Must(os.ReadFile("testdata/upgrade/conf.yaml"))(t))
	check.OK(t, objects.Problems.Err())
	return objects
}

func TestAnApplicationKeepsItsStoredDigests(t *testing.T) {
	tests := map[string]struct{ job, diffSettings string }{
		"bare":        {"caa1c4d7238efe080f621606e52baa02", "c6e7e2e39ea0ce09a67a87a2e5534c8a"},
		"directory":   {"2813c7e037fdf13ad8b921e87d089eac", "4b5a156ff32183f1ad0085e575b969fd"},
		"empty-lists": {"5cbcaf7cf4fa76cca3edf90a75cc0541", "40d820265a62c12b12488c6afd6fc104"},
		"helm":        {"63ada68f8111e12c77892c53d8d290a3", "c6e7e2e39ea0ce09a67a87a2e5534c8a"},
		"kustomize":   {"ccf5e5d3ac7d8b1d3bb17c16226ca82f", "c6e7e2e39ea0ce09a67a87a2e5534c8a"},
		"plugin":      {"2ba905ae11395d715d9ee6a33b9c2470", "c6e7e2e39ea0ce09a67a87a2e5534c8a"},
	}
	objects := loadUpgradeConfig(t)
	for name, want := range tests {
		t.Run(name, func(t *testing.T) {
			app := objects.App(name)
			job := NewJob(app, []string{"Canary"}, objects.Custom)
			check.Equal(t, "the job's fingerprint", job.fingerprint(), want.job)
			check.Equal(t, "the diff settings", digest(string(app.DiffSettings(objects.Custom))), want.diffSettings)
		})
	}
}

func TestASetKeepsItsEncodedForm(t *testing.T) {
	objects := loadUpgradeConfig(t)
	set := objects.Set("shops")
	encoded := check.Must(json.Marshal([]any{set.Spec.GenerationSpec, objects.Targets.Clusters(), set.Lineage}))(t)
	check.Equal(t, "the digest", digest(string(encoded)), "7491d4bd396cd55e2bf05ad812afd2ec")
}
