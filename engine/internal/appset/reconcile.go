package appset

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset/rollout"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/store/model"
)

// mostConditions bounds the conditions of one type. A mistake in a template is one in every child.
const mostConditions = 5

// reconcile brings a set's children in line with one generation, and moves its rollout on.
type reconcile struct {
	children   children.Tree
	config     *Config
	generation Generation
	// approved lifts the hold on removals, and polled names the children that have just looked at git.
	approved bool
	polled   []string

	// state is the set's as the reconcile leaves it.
	state model.SetState
	steps []model.Step
	// mustPoll names the children that must look at git again before a step can open.
	mustPoll []string
	// again is set if another reconcile must follow, though no child will say so.
	again bool
	// awaitsChild is set if a child that it generates still belongs to another parent.
	awaitsChild bool
}

func newReconcile(deps Dependencies, config *Config, generation Generation, state model.SetState) *reconcile {
	state.Reconciles++
	state.Conditions = nil
	return &reconcile{children: deps.Children, config: config, generation: generation, state: state}
}

func (r *reconcile) addCondition(kind model.ConditionType, format string, values ...any) {
	condition := model.Condition{Type: kind, Message: fmt.Sprintf(format, values...)}
	r.state.Conditions = append(r.state.Conditions, condition)
}

func (r *reconcile) addStep(name string, action model.Action) {
	key := model.ResourceKey{Group: "argoproj.io", Kind: "Application", Name: name}
	r.steps = append(r.steps, model.Step{ResourceKey: key, Stage: model.SyncStage, Action: action, Result: model.Done})
}

func (r *reconcile) run(ctx context.Context) (err error) {
	switch {
	case r.config.Removal != nil:
		err = r.removeAll()
	case r.generation.Err != nil:
		const format = "%s: %s; until then no application is made, changed, removed or rolled on"
		r.addCondition(model.ErrorOccurred, format, r.config.Name(), model.Clip(r.generation.Err.Error()))
	default:
		err = r.updateChildren(ctx)
	}
	if err != nil {
		r.addCondition(model.ErrorOccurred, "%s: %v", r.config.Name(), err)
	}
	for _, problem := range r.config.Problems.Of(api.Warning) {
		r.addCondition(model.ConfigWarning, "%s", problem)
	}
	return err
}

func (r *reconcile) updateChildren(ctx context.Context) error {
	members, problems, err := r.writeChildren()
	if err != nil {
		return err
	}
	if err := r.pruneChildren(ctx); err != nil {
		return err
	}
	for _, problem := range problems[:min(len(problems), mostConditions)] {
		r.addCondition(model.ErrorOccurred, "%s: %s", r.config.Name(), problem)
	}

	entries := r.advanceRollout(members)
	r.state.Entries = nil
	for _, child := range r.children.Store.Of(r.config.ID()) {
		entry := entries[child.ID]
		entry.Name = child.ID
		r.state.Entries = append(r.state.Entries, entry)
	}
	return nil
}

// advanceRollout returns where each child now stands in the rollout, if there is one.
func (r *reconcile) advanceRollout(members []rollout.Member) map[string]model.SetEntry {
	if !r.config.rolling() {
		return nil
	}
	d := rollout.Advance(rollout.Facts{
		Steps: r.config.Spec.Strategy.Steps(), Members: members, Entries: r.state.Entries,
		Inputs: r.generation.revisions(), Polled: r.polled,
	})
	r.mustPoll = d.MustPoll
	if d.Waiting != "" {
		r.addCondition(model.RolloutProgressing, "%s", d.Waiting)
	}
	for _, mistake := range d.Mistakes[:min(len(d.Mistakes), mostConditions)] {
		r.addCondition(model.InvalidRolloutConfig, "%s", mistake)
	}
	return byName(d.Entries)
}

func byName(entries []model.SetEntry) map[string]model.SetEntry {
	named := make(map[string]model.SetEntry, len(entries))
	for _, e := range entries {
		named[e.Name] = e
	}
	return named
}

// status is what the application that renders the set sees of it.
func (r *reconcile) status() api.ChildStatus {
	status := api.ChildStatus{Digest: r.config.Digest, Sync: model.Synced, Health: model.Healthy}
	for _, c := range r.state.Conditions {
		waits := c.Type == model.RolloutProgressing || c.Type == model.PruneHeld
		switch {
		case c.Type == model.ErrorOccurred:
			status.Health, status.Message = model.Degraded, c.Message
		case waits && status.Health == model.Healthy:
			status.Health, status.Message = model.Progressing, c.Message
		}
	}
	return status
}

// events words what the reconcile has changed since an earlier state.
func (r *reconcile) events(before model.SetState) (events []model.Notice) {
	add := func(kind model.NoticeType, format string, values ...any) {
		message := fmt.Sprintf(format, values...)
		events = append(events, model.Notice{Type: kind, Subject: r.config.Name(), Message: message})
	}
	for _, step := range r.steps {
		add(model.SetChanged, "%s %s", step.Action, step.Name)
	}
	for _, c := range r.state.Conditions {
		if needsOperator(c) && !slices.Contains(before.Conditions, c) {
			add(model.SetChanged, "%s: %s", c.Type, c.Message)
		}
	}

	earlier := byName(before.Entries)
	for _, e := range r.state.Entries {
		old := earlier[e.Name]
		restarted := e.Status != model.StepHealthy && old.Render != "" && e.Render != old.Render
		if e.Status != "" && (e.Status != old.Status || restarted) {
			add(model.RolloutMoved, "step %d: %s is %s%s", e.Step, e.Name, e.Status, atRevisions(e.Revisions))
		}
	}
	return events
}

func atRevisions(revisions map[string]string) string {
	if len(revisions) == 0 {
		return ""
	}
	words := []string{" at"}
	for _, revision := range slices.Sorted(maps.Values(revisions)) {
		words = append(words, model.ShortSHA(revision))
	}
	return strings.Join(words, " ")
}
