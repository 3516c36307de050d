package engine

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/engine/internal/spec"
	"github.com/reckon-cd/reckon/store/model"
)

// Render returns an application's objects at its latest revision, with secret
// values masked. It needs neither the state folder nor a cluster.
func Render(ctx context.Context, options Options, name string) ([]json.RawMessage, []model.Condition, error) {
	settings, problems := spec.LoadSettings(options.ConfigDir)
	objects := spec.Load(options.ConfigDir, nil)
	app := objects.App(name)
	if app == nil {
		return nil, nil, errors.Join(objects.Problems.Err(), spec.NoSuchApp(options.ConfigDir, name, objects.Names()))
	}
	if err := errors.Join(problems.Err(), app.Problems.Err()); err != nil {
		return nil, nil, err
	}
	scratch, err := os.MkdirTemp("", "reckon-render-")
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(scratch)
	sources, renderer := source.New(scratch, source.DefaultDeadlines), render.New(options.Version, render.DefaultLimits)
	defer sources.Close()
	defer renderer.Close()
	sources.Configure(objects.Credentials, settings.Offline)

	now := time.Now()
	commit, err := sources.Resolve(ctx, app.Spec.Source, now)
	if err != nil {
		return nil, nil, err
	}
	var output render.Output
	err = sources.Read(ctx, app.Spec.Source.RepoURL, commit, now, func(snapshot *source.Snapshot) (err error) {
		output, _, err = renderer.Render(ctx, snapshot, render.NewJob(app, commit, settings.Passthrough))
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	masked, err := mask(output.Objects)
	return masked, output.Conditions, err
}

func mask(objects [][]byte) ([]json.RawMessage, error) {
	masked := make([]json.RawMessage, len(objects))
	for i, data := range objects {
		var o manifest.Object
		err := kjson.Unmarshal(data, &o.Object)
		if err == nil {
			secrets.MaskObject(&o, func(string) string { return secrets.Hidden })
			masked[i], err = json.Marshal(o.Object)
		}
		if err != nil {
			return nil, err
		}
	}
	return masked, nil
}
