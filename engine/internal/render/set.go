package render

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/reckon-cd/reckon/engine/internal/appset/generate"
)

// Plugins is a World that can ask an ApplicationSet's plugin generators.
type Plugins interface {
	World
	Plugin(configMap string, request []byte) ([]byte, error)
}

// Generate makes an ApplicationSet's children, under a render's limits.
func (r *Renderer) Generate(ctx context.Context, world Plugins, job generate.Job) (children []generate.Child, err error) {
	encoded, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	output, err := r.run(ctx, Job{Set: encoded}, newRecorder(world))
	return output.Children, err
}

func buildSet(encoded []byte, all *files) (out Output, err error) {
	var job generate.Job
	if err = json.Unmarshal(encoded, &job); err == nil {
		out.Children, err = generate.Children(job, setInputs{all})
	}
	return out, err
}

type setInputs struct{ *files }

func (in setInputs) List(repo, revision, folder string) (map[string]bool, error) {
	if repo == "" {
		return nil, errors.New("its repoURL is empty; check the key that it comes from")
	}
	modes, err := in.at(Place{URL: repo, Ref: revision}).list(folder)
	folders := make(map[string]bool, len(modes))
	for name, mode := range modes {
		folders[name] = mode.IsDir()
	}
	return folders, err
}

func (in setInputs) Read(repo, revision, name string) ([]byte, error) {
	return in.at(Place{URL: repo, Ref: revision}).read(name)
}

func (in setInputs) Plugin(configMap string, request []byte) ([]byte, error) {
	a, err := in.at(Place{URL: configMap}).get(opPlugin, string(request))
	return a.Data, err
}
