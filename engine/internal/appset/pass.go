package appset

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/appset/rollout"
	"github.com/reckon-cd/reckon/store/model"
)

// pass is one reconcile of a set. It lives while the set's lock is held.
type pass struct {
	*Set
	config *Config
	// approved lifts the hold on removals.
	approved bool
	next     model.SetState
	steps    []model.Step
	problems []string
	// unsure names the children that must ask git again before a step can open.
	unsure []string
	// asked names those that just have.
	asked []string
}

func (p *pass) condition(kind model.ConditionType, format string, values ...any) {
	p.next.Conditions = append(p.next.Conditions, model.Condition{Type: kind, Message: fmt.Sprintf(format, values...)})
}

func (p *pass) did(name string, action model.Action) {
	key := model.ResourceKey{Group: "argoproj.io", Kind: "Application", Name: name}
	p.steps = append(p.steps, model.Step{ResourceKey: key, Stage: model.SyncStage, Action: action, Result: model.Done})
}

func (p *pass) count(action model.Action) int { return model.Sync{Resources: p.steps}.Count(action) }

func (p *pass) run() (err error) {
	p.next.Passes, p.next.Conditions = p.next.Passes+1, nil
	switch {
	case p.config.Leaving != nil:
		err = p.leave()
	case p.failure != nil:
		p.condition(model.ErrorOccurred, "%s: %s; until then no application is made, changed, removed or rolled on", p.config.Name(), app.Clip(p.failure.Error()))
	default:
		err = p.reconcile()
	}
	if err != nil {
		p.condition(model.ErrorOccurred, "%s: %v", p.config.Name(), err)
	}
	for _, problem := range p.config.Problems.Of(api.Warning) {
		p.condition(model.ConfigWarning, "%s", problem)
	}
	return errors.Join(err, p.record())
}

func (p *pass) reconcile() error {
	members, err := p.write(p.wanted)
	if err == nil {
		err = p.prune(p.wanted)
	}
	if err != nil {
		return err
	}
	const most = 5
	for _, problem := range p.problems[:min(len(p.problems), most)] {
		p.condition(model.ErrorOccurred, "%s: %s", p.config.Name(), problem)
	}
	var entries []model.SetEntry
	if p.config.rolling() {
		d := rollout.Advance(rollout.Facts{Steps: p.config.Spec.Strategy.Steps(), Members: members, Entries: p.next.Entries, Inputs: p.generation.revisions(), Asked: p.asked})
		if entries, p.unsure = d.Entries, d.Unsure; d.Waiting != "" {
			p.condition(model.RolloutProgressing, "%s", d.Waiting)
		}
		for _, mistake := range d.Mistakes[:min(len(d.Mistakes), most)] {
			p.condition(model.InvalidRolloutConfig, "%s", mistake)
		}
	}
	p.next.Entries = nil
	for _, child := range p.Children.Of(p.config.ID()) {
		entry := model.SetEntry{Name: child.Name}
		if i := slices.IndexFunc(entries, func(e model.SetEntry) bool { return e.Name == child.Name }); i >= 0 {
			entry = entries[i]
		}
		p.next.Entries = append(p.next.Entries, entry)
	}
	return nil
}

// record stores the pass, and only then lets any child sync.
func (p *pass) record() error {
	events := p.events()
	if err := p.Store.SaveSet(p.config.Name(), p.next, events); err != nil {
		return err
	}
	for _, event := range events {
		p.Log.Info(string(event.Type), "appset", event.Subject, "event", event.Message)
	}
	p.state = p.next
	p.grant()
	now := rollout.Child{Origin: p.config.Origin, Sync: model.Synced, Health: model.Healthy}
	for _, c := range p.next.Conditions {
		if c.Type == model.ErrorOccurred {
			now.Health, now.Message = model.Degraded, c.Message
		} else if (c.Type == model.RolloutProgressing || c.Type == model.PruneHeld) && now.Health == model.Healthy {
			now.Health, now.Message = model.Progressing, c.Message
		}
	}
	p.Roster.Publish(p.config.Parent, p.config.ID(), now)
	return nil
}

func (p *pass) events() (events []model.Notice) {
	add := func(kind model.NoticeType, format string, values ...any) {
		events = append(events, model.Notice{Type: kind, Subject: p.config.Name(), Message: fmt.Sprintf(format, values...)})
	}
	for _, step := range p.steps {
		add(model.SetChanged, "%s %s", step.Action, step.Name)
	}
	for _, c := range p.next.Conditions {
		if (c.Type == model.ErrorOccurred || c.Type == model.PruneHeld) && !slices.Contains(p.state.Conditions, c) {
			add(model.SetChanged, "%s: %s", c.Type, c.Message)
		}
	}
	before := map[string]model.SetEntry{}
	for _, e := range p.state.Entries {
		before[e.Name] = e
	}
	for _, e := range p.next.Entries {
		if old := before[e.Name]; e.Status != "" && (e.Status != old.Status || e.Status != model.StepHealthy && old.Render != "" && e.Render != old.Render) {
			at := ""
			for _, revision := range slices.Sorted(maps.Values(e.Revisions)) {
				at = cmp.Or(at, " at") + " " + model.ShortSHA(revision)
			}
			add(model.RolloutMoved, "step %d: %s is %s%s", e.Step, e.Name, e.Status, at)
		}
	}
	return events
}
