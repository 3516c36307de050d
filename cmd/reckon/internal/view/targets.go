package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-cd/reckon/store/model"
)

// targetVisibility leaves the target out of a narrow table while there is only the default one.
func targetVisibility[T any](rows []T, target func(T) string) visibility {
	if slices.ContainsFunc(rows, func(row T) bool { return target(row) != "" && target(row) != "in-cluster" }) {
		return always
	}
	return ifWide
}

// Targets lists targets, and under the table their conditions.
func (p *Printer) Targets(targets []model.Target) {
	type row = model.Target
	list(p, targets, []column[row]{
		{"NAME", always, func(t row) string { return t.Name }},
		{"STATUS", always, func(t row) string { return textIf(!t.Ready, "Not") + "Ready" }},
		{"PLACEMENT", ifUsed, placement},
		{"HEARTBEAT", always, func(t row) string { return p.Ago(t.LastHeartbeatAt) }},
		{"SERVER", ifWide, func(t row) string { return t.Server }},
		{"LABELS", ifWide, func(t row) string { return labels.Set(t.Labels).String() }},
		{"APPLICATIONS", always, func(t row) string { return cmp.Or(p.names(t.Applications), "-") }},
		{"REMOVALS OWED", ifUsed, func(t row) string { return p.names(t.Removals) }},
	})
	listConditions(p, targets, func(t row) (string, []model.Condition) { return t.Name, t.Conditions })
}

func placement(t model.Target) string {
	switch {
	case t.Evicted:
		return string(model.Drained)
	case t.Unschedulable:
		return string(model.Cordoned)
	}
	return ""
}

func (p *Printer) names(names []string) string { return p.cut(strings.Join(names, ","), maxListWidth) }

// TargetEvents lists the newest events under a timeline, oldest first. It is given them newest first.
func (p *Printer) TargetEvents(events []model.Notice, width int) {
	if len(events) == 0 {
		return
	}
	p.Line("")
	if len(events) > maxUnderChart {
		p.Line("Targets, the last %d of %d events:", maxUnderChart, len(events))
		events = events[:maxUnderChart]
	} else {
		p.Line("Targets:")
	}
	for _, e := range slices.Backward(events) {
		p.Line("%s", p.cut(fmt.Sprintf("%s  %s %s", p.When(e.At), e.Subject, e.Message), width))
	}
}

// Upsyncs lists Upsyncs, and under the table their conditions.
func (p *Printer) Upsyncs(upsyncs []model.Upsync) {
	type row = model.Upsync
	list(p, upsyncs, []column[row]{
		{"NAME", always, func(u row) string { return u.Name }},
		{"TARGETS", always, func(u row) string { return strings.Join(u.Targets, ",") }},
		{"RESOURCES", always, func(u row) string {
			var scopes []string
			for _, s := range u.Spec.Resources {
				scopes = append(scopes, strings.TrimSpace(withDetail(s.Kind, " in ", s.Namespace)+" "+s.Selector))
			}
			return strings.Join(scopes, "; ")
		}},
	})
	listConditions(p, upsyncs, func(u row) (string, []model.Condition) { return u.Name, u.Conditions })
}
