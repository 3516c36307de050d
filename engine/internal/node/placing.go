package node

import (
	"context"
	"fmt"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/placement"
	"github.com/reckon-cd/reckon/store/model"
)

// place gives each application its target, and stores the moves before any is made.
func (n *Node) place(ctx context.Context, configs []*app.Config, targets api.Targets) error {
	stored, err := n.shared.Store.Placements(ctx)
	if err != nil {
		return err
	}
	current, load := map[string]model.Placement{}, map[string]int{}
	for _, p := range stored {
		current[p.App] = p
	}
	for _, c := range configs {
		if p := current[c.Name]; p.Chosen {
			load[p.Target]++
		}
	}
	var moves []model.Move
	var events []model.Notice
	for _, c := range configs {
		was := current[c.Name]
		now, reason := n.choose(c, was, targets, load)
		n.bind(c, now.Target, targets)
		if now == was {
			continue
		}
		move := model.Move{Placement: now}
		if now.Target != was.Target && targets.Get(was.Target) != nil {
			// An edit of a fixed destination is no consent to delete anything.
			move.Owed = model.Removal{Target: was.Target, Held: !was.Chosen && !now.Chosen}
		}
		event := model.Notice{Type: model.AppMoved, Subject: c.Name, Message: fmt.Sprintf("has moved from %s to %s, since %s", was.Target, now.Target, reason)}
		if was.Target == "" {
			event.Message = "has been placed on " + now.Target
		}
		if moves = append(moves, move); now.Target != was.Target && (now.Chosen || was.Target != "") {
			events = append(events, event)
		}
	}
	if len(moves) == 0 {
		return nil
	}
	if err := n.shared.Store.Move(moves, events); err != nil {
		return err
	}
	for _, event := range events {
		n.shared.Log.Info("placement", "app", event.Subject, "event", event.Message)
	}
	return nil
}

// choose says where an application is to run, and keeps load up to date.
func (n *Node) choose(c *app.Config, was model.Placement, targets api.Targets, load map[string]int) (now model.Placement, reason string) {
	switch broken := c.Problems.Err() != nil; {
	case was.Target != "" && (broken || c.Leaving != nil), broken && c.App.Target == "":
		return was, ""
	case c.Placement == nil:
		return model.Placement{App: c.Name, Target: c.App.Target}, "its destination says so"
	}
	var matching []placement.Target
	for _, t := range targets {
		if facts := n.shared.Fleet.Get(t.ID).Facts(); facts.Broken && t.ID == was.Target || t.Fits(*c.Placement) && c.Project.Admits(c.App, t) {
			facts.Load = load[t.ID]
			matching = append(matching, facts)
		}
	}
	d := placement.Decide(was.Target, matching)
	if d.Stuck != "" {
		c.Unplaced = fmt.Sprintf("no target is eligible for %q, so nothing is moved or removed: %s; see 'reckon targets'", *c.Placement, d.Stuck)
		return was, ""
	}
	if was.Chosen {
		load[was.Target]--
	}
	load[d.Target]++
	return model.Placement{App: c.Name, Target: d.Target, Chosen: true}, d.Reason
}

func (n *Node) bind(c *app.Config, name string, targets api.Targets) {
	if t := targets.Get(name); t != nil {
		c.Target, c.Project = n.shared.Fleet.Get(t.ID).Target, c.Project.In(t)
	}
}
