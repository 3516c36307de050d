package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-cd/reckon/store/model"
)

// targetShowing leaves the target out of a narrow table while there is only the default one.
func targetShowing[T any](rows []T, target func(T) string) showing {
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
		{"STATUS", always, func(t row) string { return map[bool]string{true: "Ready", false: "NotReady"}[t.Ready] }},
		{"PLACEMENT", ifUsed, func(t row) string {
			return cmp.Or(map[bool]string{true: string(model.Drained)}[t.Evicted], map[bool]string{true: string(model.Cordoned)}[t.Unschedulable])
		}},
		{"HEARTBEAT", always, func(t row) string { return p.Ago(t.LastHeartbeatAt) }},
		{"SERVER", ifWide, func(t row) string { return t.Server }},
		{"LABELS", ifWide, func(t row) string { return labels.Set(t.Labels).String() }},
		{"APPLICATIONS", always, func(t row) string { return cmp.Or(p.cut(strings.Join(t.Applications, ","), 40), "-") }},
		{"REMOVALS OWED", ifUsed, func(t row) string { return p.cut(strings.Join(t.Removals, ","), 40) }},
	})
	conditionsOf(p, targets, func(t row) (string, []model.Condition) { return t.Name, t.Conditions })
}

// conditionsOf writes those of a table's rows under it.
func conditionsOf[T any](p *Printer, rows []T, of func(T) (string, []model.Condition)) {
	statuses := make([]model.Status, len(rows))
	for i, row := range rows {
		statuses[i].Name, statuses[i].Conditions = of(row)
	}
	if p.ForPeople() {
		p.sharedConditions(statuses)
	}
}

// TargetEvents lists, under a timeline, the last of some events that come newest first.
func (p *Printer) TargetEvents(events []model.Notice, width int) {
	const most = 10
	if len(events) > 0 {
		p.Line("")
		p.Line("Targets%s:", map[bool]string{true: fmt.Sprintf(", the last %d of %d events", most, len(events))}[len(events) > most])
	}
	for _, e := range slices.Backward(events[:min(len(events), most)]) {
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
				scopes = append(scopes, strings.TrimSpace(strings.TrimSuffix(s.Kind+" in "+s.Namespace, " in ")+" "+s.Selector))
			}
			return strings.Join(scopes, "; ")
		}},
	})
	conditionsOf(p, upsyncs, func(u row) (string, []model.Condition) { return u.Name, u.Conditions })
}
