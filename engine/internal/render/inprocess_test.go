package render

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/appset/generate"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestInProcessRendersAsAWorkerDoes(t *testing.T) {
	tests := map[string]struct {
		files tree
		want  string
	}{
		"a directory":     {tree{"app/a.yaml": configMap("a"), "app/b.yaml": configMap("b")}, "a b"},
		"a kustomization": {kustomized, "own-till"},
		"a chart":         {chartWith(configMap("{{ .Release.Name }}")), "shop"},
		"a broken file":   {tree{"app/a.yaml": configMap("a") + "b: c: d\n"}, ""},
	}
	worker, job := newRenderer(t, DefaultLimits), jobFor(t, "")
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			want, wantKey, wantErr := worker.Render(t.Context(), tt.files, job)

			synctest.Test(t, func(t *testing.T) {
				r := NewInProcess("test")
				defer r.Close()

				got, key, err := r.Render(t.Context(), tt.files, job)
				check.Equal(t, "the error", fmt.Sprint(err), fmt.Sprint(wantErr))
				check.Equal(t, "the names", names(t, got), tt.want)
				check.Equal(t, "the output", got, want)
				check.Equal(t, "the inputs", key.SourceDigest(), wantKey.SourceDigest())
			})
		})
	}
}

// generatorInputs is a tree with a plugin generator that always returns one set of parameters.
type generatorInputs struct{ tree }

func (generatorInputs) Plugin(string, []byte) ([]byte, error) {
	return []byte(`{"output": {"parameters": [{"path": "from-plugin"}]}}`), nil
}

func TestInProcessGeneratesAsAWorkerDoes(t *testing.T) {
	const spec = `
generators:
- git: {repoURL: /repo, revision: main, directories: [{path: "sites/*"}]}
- plugin: {configMapRef: {name: sites}}
template: {metadata: {name: "{{path}}"}}`
	job := generate.Job{Set: "shops"}
	check.OK(t, json.Unmarshal(check.Must(yaml.YAMLToJSON([]byte(spec)))(t), &job.Spec))
	inputs := generatorInputs{tree{"sites/north/a.yaml": "", "sites/south/a.yaml": ""}}
	want := check.Must(newRenderer(t, DefaultLimits).Generate(t.Context(), inputs, job))(t)
	check.Equal(t, "the number of children", len(want), 3)

	synctest.Test(t, func(t *testing.T) {
		r := NewInProcess("test")
		defer r.Close()

		check.Equal(t, "the children", check.Must(r.Generate(t.Context(), inputs, job))(t), want)
	})
}

// slowCluster is a tree whose cluster takes a second to answer.
type slowCluster struct{ tree }

func (s slowCluster) Capabilities() (model.Capabilities, error) {
	time.Sleep(time.Second)
	return s.tree.Capabilities()
}

func TestInProcessRendersOverlapWhileTheyWaitAndKeepTheirOwnClusters(t *testing.T) {
	const template = `{{ if .Capabilities.APIVersions.Has "a/v1" }}a{{ end }}` +
		`{{ if .Capabilities.APIVersions.Has "b/v1" }}b{{ end }}`
	files := chartWith(configMap(template))
	job := jobFor(t, "")

	synctest.Test(t, func(t *testing.T) {
		r := NewInProcess("test")
		groups := []string{"a", "b"}
		outputs := make([]Output, len(groups))
		errs := make([]error, len(groups))

		var renders sync.WaitGroup
		for i, group := range groups {
			renders.Go(func() {
				outputs[i], _, errs[i] = r.Render(t.Context(), slowCluster{files.with("apis", group+"/v1")}, job)
			})
		}
		renders.Wait()

		for i, group := range groups {
			check.OK(t, errs[i])
			check.Equal(t, "the name", names(t, outputs[i]), group)
		}
	})
}

func TestInProcessStopsWhenItsContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	_, _, err := NewInProcess("test").Render(ctx, kustomized, jobFor(t, ""))
	check.Fails(t, err, context.Canceled.Error())
}
