package render

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/reckon-cd/reckon/engine/internal/appset/generate"
)

// SetInputs are the Inputs of an ApplicationSet, which can also ask its plugin generators.
type SetInputs interface {
	Inputs
	Plugin(configMap string, request []byte) ([]byte, error)
}

// Generate makes an ApplicationSet's children, under a render's limits.
func (r *Renderer) Generate(ctx context.Context, inputs SetInputs, job generate.Job) ([]generate.Child, error) {
	encoded, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	output, err := r.run(ctx, Job{Set: encoded}, newRecorder(inputs))
	return output.Children, err
}

// buildSet is the worker's side of Generate.
func buildSet(encoded []byte, files *files) (Output, error) {
	var job generate.Job
	if err := json.Unmarshal(encoded, &job); err != nil {
		return Output{}, err
	}
	children, err := generate.Children(job, generatorFiles{files: files})
	return Output{Children: children}, err
}

// generatorFiles implements generate.Inputs in the worker.
type generatorFiles struct{ files *files }

func (g generatorFiles) List(repo, revision, folder string) (map[string]bool, error) {
	if repo == "" {
		return nil, errors.New("its repoURL is empty; check the key that it comes from")
	}
	modes, err := g.files.atRemote(repo, revision).list(folder)
	isFolder := make(map[string]bool, len(modes))
	for name, mode := range modes {
		isFolder[name] = mode.IsDir()
	}
	return isFolder, err
}

func (g generatorFiles) Read(repo, revision, name string) ([]byte, error) {
	return g.files.atRemote(repo, revision).read(name)
}

func (g generatorFiles) Plugin(configMap string, request []byte) ([]byte, error) {
	a, err := g.files.at(Place{URL: configMap}).get(opPluginGenerator, string(request))
	return a.Data, err
}
