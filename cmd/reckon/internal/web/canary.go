package web

import (
	"context"
	"slices"
	"strconv"

	"github.com/reckon-cd/reckon/store/model"
)

const maxListedRuns = 10

// canaryDetail is a canary at the page's moment, with the steps of one run, newest first.
type canaryDetail struct {
	model.Canary
	Runs []menuItem
	// UnderWay is set if the page shows the present, and a run can be ended by hand.
	UnderWay bool
}

func canaryPage(ctx context.Context, v *nodeView) error {
	key := model.CanaryKey{
		Target:    v.request.PathValue("target"),
		Namespace: v.request.PathValue("namespace"),
		Name:      v.request.PathValue("name"),
	}
	const allRuns = -1
	steps, err := v.db.CanarySteps(ctx, key, allRuns)
	if err != nil {
		return err
	}
	steps = slices.DeleteFunc(steps, func(s model.CanaryStep) bool { return v.At != 0 && s.At > v.At })
	slices.Reverse(steps)
	canary, err := v.canaryState(ctx, key, steps)
	if err != nil {
		return err
	}

	page := canaryDetail{Canary: canary, UnderWay: v.At == 0 && !canary.Phase.Idle()}
	shown, err := strconv.ParseInt(v.param("run"), 10, 64)
	if err != nil {
		shown = canary.Run
	}
	for i, step := range steps {
		if step.Run == shown {
			page.Steps = append(page.Steps, step)
		}
		if (i == 0 || steps[i-1].Run != step.Run) && len(page.Runs) < maxListedRuns {
			run := strconv.FormatInt(step.Run, 10)
			item := menuItem{Text: "Run " + run, Link: v.linkWith("run", run), Current: step.Run == shown}
			if step.Run == 0 {
				item.Text = "Setting up"
			}
			page.Runs = append(page.Runs, item)
		}
	}
	return v.show("canary", "Canary "+key.Name, page)
}

// canaryState returns the present state, or for the past that which the newest of some steps had reached.
func (v *nodeView) canaryState(
	ctx context.Context, key model.CanaryKey, steps []model.CanaryStep,
) (model.Canary, error) {
	all, err := v.db.Canaries(ctx)
	if err != nil {
		return model.Canary{}, err
	}
	var present model.Canary
	if i := slices.IndexFunc(all, func(c model.Canary) bool { return c.CanaryKey == key }); i >= 0 {
		present = all[i]
	}
	switch {
	case v.At == 0 && present.Name != "":
		return present, nil
	case len(steps) == 0:
		return present, notFound("reckon had not run the canary %s/%s by this moment.", key.Namespace, key.Name)
	}
	last := steps[0]
	return model.Canary{
		CanaryKey: key, App: present.App, Phase: last.Phase, Weight: last.Weight, Run: last.Run,
		Revision: last.Revision, Message: last.Message,
	}, nil
}
