package web

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/advice"
	"github.com/reckon-cd/reckon/cmd/reckon/internal/chart"
	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store/model"
)

// The summary of an application shows at most so many of each. Its other pages have all.
const (
	maxSummaryObjects = 10
	maxStateChanges   = 20
)

type applicationSummary struct {
	Head *appHead
	model.Explanation
	// LogsNote says why the logs of containers are left out.
	LogsNote                   string
	MoreResources, MoreChanges int
	// Related are the child applications, sets and canaries among its resources.
	Related       []treeNode
	Strip         *strip
	LengthChoices []menuItem
	StateChanges  []stateChange
}

// stateChange is a span of a timeline, with a link to a moment within it.
type stateChange struct {
	stateStyle
	model.Span
	Link string
}

func applicationPage(ctx context.Context, v *nodeView) error {
	head, err := v.appHead(ctx)
	if err != nil {
		return err
	}
	page := applicationSummary{Head: head}
	if err := v.explain(ctx, &page); err != nil {
		return err
	}
	for _, r := range head.Resources {
		if r.IsChild() || isCanary(r.ResourceKey) {
			page.Related = append(page.Related, v.resourceNode(head.appLine, r))
		}
	}

	length, choices := v.stripLength(allStripLengths)
	period := v.stripPeriod(length, v.known)
	timelines, err := v.db.Timelines(ctx, head.Name, period)
	if err != nil {
		return err
	}
	timeline := timelineOf(timelines, head.Name)
	page.Strip, page.LengthChoices = v.newStrip(timeline, period, wideCells), choices
	page.StateChanges = v.stateChanges(timeline)
	return v.show("application", head.Name, page)
}

// explain fills in what 'reckon explain' says.
func (v *nodeView) explain(ctx context.Context, page *applicationSummary) error {
	at := v.At
	if page.Head.Removed {
		// Zero would ask for its last recorded state, which no longer holds.
		at = v.moment()
	}
	e, err := v.db.Explain(ctx, page.Head.Name, at)
	if err != nil {
		return err
	}

	switch err := engine.AddLogs(v.node.State, e.Causes, at); {
	case errors.Is(err, fs.ErrPermission):
		page.LogsNote = "The logs of containers are left out, since they may hold secrets. " +
			"Start 'reckon ui' with sudo to see them."
	case err != nil:
		page.LogsNote = "A container's log cannot be read: " + err.Error()
	}
	if !page.Head.Removed {
		e.Try = advice.For(e, at)
	}
	e.Resources, page.MoreResources = firstOf(e.Resources, maxSummaryObjects)
	e.Changes, page.MoreChanges = firstOf(e.Changes, maxSummaryObjects)
	page.Explanation = e
	return nil
}

// stateChanges lists the last spans of a timeline up to the page's moment, newest first.
// It is the strip in words, and the way to pick a moment on it by keyboard.
func (v *pageView) stateChanges(t model.Timeline) (changes []stateChange) {
	for _, span := range slices.Backward(t.Spans) {
		if span.Since > v.moment() {
			continue
		}
		if len(changes) == maxStateChanges {
			break
		}
		// At its very start a state may be only half recorded, and the causes of a failure follow later.
		lastMoment := min(span.Until-1, v.moment())
		span.Until = min(span.Until, v.moment())
		changes = append(changes, stateChange{
			stateStyle: stateStyles[chart.SeverityOf(span.State)], Span: span,
			Link: v.linkWith("at", lastMoment.String()),
		})
	}
	return changes
}

type diffList struct {
	Head      *appHead
	Differing []model.Resource
	Pager     pager
	Try       []model.Advice
}

const objectsPerPage = 25

func diffPage(ctx context.Context, v *nodeView) error {
	head, err := v.appHead(ctx)
	if err != nil {
		return err
	}
	differing := slices.DeleteFunc(slices.Clone(head.Resources), func(r model.Resource) bool {
		return r.Difference == model.NoDifference
	})
	page := diffList{Head: head}
	page.Differing, page.Pager = pageOf(v.pageView, differing, objectsPerPage)
	if v.At == 0 && len(differing) > 0 {
		page.Try = advice.For(model.Explanation{
			Name: head.Name, Outcome: head.Outcome, ObservedAt: head.ObservedAt, Resources: differing,
		}, 0)
	}
	return v.show("diff", head.title("Diff"), page)
}
