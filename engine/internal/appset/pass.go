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

// pass brings a set's children in line with one generation, and moves its rollout on.
type pass struct {
	children   children.Tree
	config     *Config
	generation Generation
	// approved lifts the hold on removals, and polled names the children that have just looked at git.
	approved bool
	polled   []string

	// state is the set's as the pass leaves it.
	state model.SetState
	steps []model.Step
	// mustPoll names the children that must look at git again before a step can open.
	mustPoll []string
	// again is set if another pass must follow, though no child will say so.
	again bool
}

func newPass(deps Dependencies, config *Config, generation Generation, state model.SetState) *pass {
	state.Reconciles++
	state.Conditions = nil
	return &pass{children: deps.Children, config: config, generation: generation, state: state}
}

func (p *pass) addCondition(kind model.ConditionType, format string, values ...any) {
	condition := model.Condition{Type: kind, Message: fmt.Sprintf(format, values...)}
	p.state.Conditions = append(p.state.Conditions, condition)
}

func (p *pass) addStep(name string, action model.Action) {
	key := model.ResourceKey{Group: "argoproj.io", Kind: "Application", Name: name}
	p.steps = append(p.steps, model.Step{ResourceKey: key, Stage: model.SyncStage, Action: action, Result: model.Done})
}

func (p *pass) run(ctx context.Context) (err error) {
	switch {
	case p.config.Removal != nil:
		err = p.removeAll()
	case p.generation.Err != nil:
		const format = "%s: %s; until then no application is made, changed, removed or rolled on"
		p.addCondition(model.ErrorOccurred, format, p.config.Name(), model.Clip(p.generation.Err.Error()))
	default:
		err = p.reconcile(ctx)
	}
	if err != nil {
		p.addCondition(model.ErrorOccurred, "%s: %v", p.config.Name(), err)
	}
	for _, problem := range p.config.Problems.Of(api.Warning) {
		p.addCondition(model.ConfigWarning, "%s", problem)
	}
	return err
}

func (p *pass) reconcile(ctx context.Context) error {
	members, problems, err := p.writeChildren()
	if err != nil {
		return err
	}
	if err := p.pruneChildren(ctx); err != nil {
		return err
	}
	for _, problem := range problems[:min(len(problems), mostConditions)] {
		p.addCondition(model.ErrorOccurred, "%s: %s", p.config.Name(), problem)
	}

	entries := p.advanceRollout(members)
	p.state.Entries = nil
	for _, child := range p.children.Store.Of(p.config.ID()) {
		entry := entries[child.ID]
		entry.Name = child.ID
		p.state.Entries = append(p.state.Entries, entry)
	}
	return nil
}

// advanceRollout returns where each child now stands in the rollout, if there is one.
func (p *pass) advanceRollout(members []rollout.Member) map[string]model.SetEntry {
	if !p.config.rolling() {
		return nil
	}
	d := rollout.Advance(rollout.Facts{
		Steps: p.config.Spec.Strategy.Steps(), Members: members, Entries: p.state.Entries,
		Inputs: p.generation.revisions(), Polled: p.polled,
	})
	p.mustPoll = d.MustPoll
	if d.Waiting != "" {
		p.addCondition(model.RolloutProgressing, "%s", d.Waiting)
	}
	for _, mistake := range d.Mistakes[:min(len(d.Mistakes), mostConditions)] {
		p.addCondition(model.InvalidRolloutConfig, "%s", mistake)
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
func (p *pass) status() api.ChildStatus {
	status := api.ChildStatus{Digest: p.config.Digest, Sync: model.Synced, Health: model.Healthy}
	for _, c := range p.state.Conditions {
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

// events words what the pass has changed since an earlier state.
func (p *pass) events(before model.SetState) (events []model.Notice) {
	add := func(kind model.NoticeType, format string, values ...any) {
		message := fmt.Sprintf(format, values...)
		events = append(events, model.Notice{Type: kind, Subject: p.config.Name(), Message: message})
	}
	for _, step := range p.steps {
		add(model.SetChanged, "%s %s", step.Action, step.Name)
	}
	for _, c := range p.state.Conditions {
		if needsOperator(c) && !slices.Contains(before.Conditions, c) {
			add(model.SetChanged, "%s: %s", c.Type, c.Message)
		}
	}

	earlier := byName(before.Entries)
	for _, e := range p.state.Entries {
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
