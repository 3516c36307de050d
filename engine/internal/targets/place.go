package targets

import (
	"context"
	"fmt"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/targets/placement"
	"github.com/reckon-cd/reckon/store/model"
)

// Place fills in the target of each application, and stores the moves before any is made.
func (r *Registry) Place(ctx context.Context, configs []*api.AppConfig, definitions api.Targets) error {
	stored, err := r.options.Store.Placements(ctx)
	if err != nil {
		return err
	}
	p := placer{registry: r, definitions: definitions, current: map[string]model.Placement{}, load: map[string]int{}}
	for _, was := range stored {
		p.current[was.App] = was
	}
	for _, c := range configs {
		if was := p.current[c.App.Name]; was.Chosen {
			p.load[was.Target]++
		}
	}
	for _, c := range configs {
		p.place(c)
	}

	if len(p.moves) == 0 {
		return nil
	}
	if err := r.options.Store.Move(p.moves, p.events); err != nil {
		return err
	}
	for _, event := range p.events {
		r.options.Log.Info("placement", "app", event.Subject, "event", event.Message)
	}
	return nil
}

// placer places the applications one after the other.
type placer struct {
	registry    *Registry
	definitions api.Targets
	// current holds the placements on record by application, and load counts the chosen ones by target.
	current map[string]model.Placement
	load    map[string]int

	moves  []model.Move
	events []model.Notice
}

func (p *placer) place(c *api.AppConfig) {
	was := p.current[c.App.Name]
	now, reason := p.choose(c, was)
	if t := p.definitions.Get(now.Target); t != nil {
		c.Target, c.Project = t.ID, c.Project.In(t)
	}
	if now == was {
		return
	}

	move := model.Move{Placement: now}
	moved := now.Target != was.Target
	if moved && p.definitions.Get(was.Target) != nil {
		// An edit of a fixed destination is no consent to delete anything.
		move.Cleanup = model.Cleanup{Target: was.Target, Held: !was.Chosen && !now.Chosen}
	}
	p.moves = append(p.moves, move)

	event := model.Notice{Type: model.AppMoved, Subject: c.App.Name}
	switch {
	case moved && was.Target != "":
		event.Message = fmt.Sprintf("has moved from %s to %s, since %s", was.Target, now.Target, reason)
	case moved && now.Chosen:
		event.Message = "has been placed on " + now.Target
	default:
		return
	}
	p.events = append(p.events, event)
}

// choose says where an application is to run, and keeps load up to date.
func (p *placer) choose(c *api.AppConfig, was model.Placement) (now model.Placement, reason string) {
	app := c.App
	switch broken := app.Problems.Err() != nil; {
	case was.Target != "" && (broken || c.Removal != nil), broken && app.Target == "":
		return was, ""
	case app.Placement == nil:
		return model.Placement{App: app.Name, Target: app.Target}, "its destination says so"
	}

	decision := placement.Decide(was.Target, p.matching(c, was.Target))
	if decision.Stuck != "" {
		const format = "no target is eligible for %q, so nothing is moved or removed: %s; see 'reckon targets'"
		c.Unplaced = fmt.Sprintf(format, *app.Placement, decision.Stuck)
		return was, ""
	}
	if was.Chosen {
		p.load[was.Target]--
	}
	p.load[decision.Target]++
	return model.Placement{App: app.Name, Target: decision.Target, Chosen: true}, decision.Reason
}

// matching lists the targets that an application's selector and project allow.
func (p *placer) matching(c *api.AppConfig, current string) (matching []placement.Target) {
	for _, t := range p.definitions {
		facts := p.registry.Get(t.ID).facts()
		facts.Load = p.load[t.ID]
		// A mistake in a target's definition may have cost it its labels, and is no reason to leave it.
		if facts.Broken && t.ID == current || t.Fits(*c.App.Placement) && c.Project.Admits(c.App, t) {
			matching = append(matching, facts)
		}
	}
	return matching
}
