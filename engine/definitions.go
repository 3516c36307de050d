package engine

import (
	"errors"
	"io/fs"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// Definitions describes the applications that the configuration defines itself. It reads no repository and no cluster.
func Definitions(options Options) ([]model.Definition, Problems, error) {
	objects, problems, err := loadConfig(options)
	if errors.Is(err, fs.ErrNotExist) {
		// The first 'reckon app add' makes the folder.
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	var all []model.Definition
	for _, app := range objects.Apps {
		all = append(all, definitionOf(app))
	}
	return all, problems, nil
}

func definitionOf(app *api.App) model.Definition {
	d := model.Definition{
		Name: app.Name, Namespace: app.Namespace, Automated: new(app.Sync.Automated), File: app.File,
		Sources: []model.DefinedSource{},
	}
	for _, source := range app.Sources {
		d.Sources = append(d.Sources, model.DefinedSource{
			RepoURL: source.RepoURL.String(), Path: source.Path, Chart: source.Chart,
			TargetRevision: source.TargetRevision,
		})
	}
	return d
}
