package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/images"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/store/model"
)

// imageCheck is the part of an observation that looks for the images of a revision that has yet to be taken up.
type imageCheck struct {
	// store is empty if there is nothing to check.
	store images.Store

	// missing lists the images that nobody has. err is why some of them may only seem to be missing.
	missing []string
	err     error
}

func (r *Reconciler) newImageCheck() imageCheck {
	state := r.memory.state
	// The registry is on loopback, so it serves no other cluster.
	servedHere := r.config.Settings.WaitsForImages() && r.target.Name() == api.DefaultTarget
	if !servedHere || r.config.Removal != nil || state.TargetRevision.ID == state.AppliedRevision.ID {
		return imageCheck{}
	}
	return imageCheck{store: r.deps.Images}
}

// make runs in a job. It asks the cluster only about the images that the node's registry lacks.
func (c *imageCheck) make(ctx context.Context, req live.Request, target *desired.Manifests) error {
	if c.store == "" {
		return nil
	}
	needed, _, err := target.Reader().Images()
	if err != nil || len(needed) == 0 {
		return err
	}
	c.missing, c.err = c.store.Lacking(req.Config.App.Name, needed, req.Config.Settings.Images.Skip)
	if len(c.missing) == 0 {
		return nil
	}

	conn, err := req.Target.Connect(ctx, req.Since)
	if err != nil {
		return err
	}
	inCluster, err := conn.Images(ctx, req.Since)
	c.missing, c.err = images.Without(c.missing, inCluster.Held), errors.Join(c.err, err)
	for i, name := range c.missing {
		if !slices.Contains(target.Images, name) {
			// The render's own list has it masked.
			c.missing[i] = "an image whose name is a secret"
		}
	}
	return nil
}

// addMissingImages says which images keep the target revision back.
func (d describer) addMissingImages(c *conditions) {
	const mostNamed = 10
	check := d.input.observation.imageCheck
	if len(check.missing) == 0 {
		return
	}
	named := check.missing[:min(len(check.missing), mostNamed)]
	holders := "no bundle has brought and no node has"
	if check.err != nil {
		holders = fmt.Sprintf("cannot be found (%s)", model.Clip(check.err.Error()))
	}
	const format = "revision %s waits for %s%s, which %s; import a bundle made with --images --platform %s"
	c.add(model.ImagesMissing, format, short(d.input.facts.State.TargetRevision),
		strings.Join(named, ", "), model.AndMore(len(check.missing)-len(named)), holders, images.ThisPlatform())
}

// KeptRevisions lists the commits and versions of charts of the same renders as KeptImages.
func (r *Reconciler) KeptRevisions() []string { return *r.keptRevisions.Load() }

// KeptImages lists the images of every render that the application runs, is about to run, or could be rolled back to.
func (r *Reconciler) KeptImages() (all []string, err error) {
	err = r.loader.EachInUse(func(render desired.Reader) error {
		certain, mentioned, err := render.Images()
		all = slices.Concat(all, certain, mentioned)
		return err
	})
	return all, err
}
