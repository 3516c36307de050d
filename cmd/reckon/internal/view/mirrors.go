package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// mirrorRow is what a table shows of a mirrored object. Most of its fields are those of a pod.
type mirrorRow struct {
	model.Mirror `json:"-"`
	Metadata     struct{ CreationTimestamp model.Time }
	Spec         struct {
		NodeName   string
		Containers []struct{ Image string }
	}
	Reason, Message string
	Status          struct {
		Phase, Reason                            string
		Conditions                               []struct{ Type, Status string }
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
}

type containerStatus struct {
	Name             string
	Ready            bool
	RestartCount     int
	State, LastState struct {
		Waiting, Terminated *struct {
			Reason   string
			ExitCode int
		}
	}
}

func (m mirrorRow) containers() []containerStatus {
	return slices.Concat(m.Status.InitContainerStatuses, m.Status.ContainerStatuses)
}

// status is like the column STATUS of kubectl.
func (m mirrorRow) status() string {
	if m.Gone {
		return "gone"
	}
	if m.Deleting {
		return "Terminating"
	}
	for _, c := range m.containers() {
		if waiting := c.State.Waiting; waiting != nil && waiting.Reason != "" {
			return waiting.Reason
		}
		if end := c.State.Terminated; end != nil && end.ExitCode != 0 {
			return cmp.Or(end.Reason, "Error")
		}
	}

	readiness := ""
	for _, c := range m.Status.Conditions {
		if c.Type == "Ready" || c.Type == "Available" {
			readiness = textIf(c.Status != "True", "Not") + c.Type
		}
	}
	return cmp.Or(m.Status.Reason, m.Status.Phase, readiness, m.Reason)
}

func (m mirrorRow) isLivePod() bool { return m.Kind == "Pod" && !m.Gone }

func (m mirrorRow) ready() string {
	ready := 0
	for _, c := range m.Status.ContainerStatuses {
		if c.Ready {
			ready++
		}
	}
	return textIf(m.isLivePod(), fmt.Sprint(ready, "/", len(m.Spec.Containers)))
}

func (m mirrorRow) restarts() string {
	restarts := 0
	for _, c := range m.containers() {
		restarts += c.RestartCount
	}
	return textIf(m.isLivePod(), number(restarts))
}

func (m mirrorRow) ageAt(at model.Time) string {
	created := m.Metadata.CreationTimestamp
	return textIf(created != 0, Span(at.Sub(created).Truncate(time.Second)))
}

func (m mirrorRow) lastExit() string {
	var exits []string
	for _, c := range m.containers() {
		if end := c.LastState.Terminated; end != nil {
			exits = append(exits, fmt.Sprintf("%s: %s (%d)", c.Name, cmp.Or(end.Reason, "exit"), end.ExitCode))
		}
	}
	return strings.Join(exits, ", ")
}

// Mirrors lists mirrored objects as they were at a moment, or the history that led up to it.
func (p *Printer) Mirrors(mirrors []model.Mirror, history bool, at model.Time) {
	if !p.ForPeople() {
		Data(p, mirrors)
		return
	}
	if len(mirrors) == 0 {
		return
	}

	type row = mirrorRow
	rows := make([]row, len(mirrors))
	for i, m := range mirrors {
		// Another kind may have values of other types under these names, which then stay empty.
		_ = json.Unmarshal(m.Object, &rows[i])
		rows[i].Mirror = m
	}
	mixedKinds := slices.ContainsFunc(mirrors, func(m model.Mirror) bool { return m.Kind != mirrors[0].Kind })
	showSince, showAge := ifWide, ifUsed
	if history {
		showSince, showAge = always, ifWide
	}

	list(p, rows, []column[row]{
		{"SINCE", showSince, func(m row) string { return p.When(m.Since) }},
		{"TARGET", always, func(m row) string { return m.Target }},
		{"KIND", ifUsed, func(m row) string { return textIf(mixedKinds, m.Kind) }},
		{"NAMESPACE", ifUsed, func(m row) string { return m.Namespace }},
		{"NAME", always, func(m row) string { return m.Name }},
		{"READY", ifUsed, row.ready},
		{"STATUS", ifUsed, row.status},
		{"RESTARTS", ifUsed, row.restarts},
		{"AGE", showAge, func(m row) string { return m.ageAt(at) }},
		{"MIRROR", ifUsed, func(m row) string { return textIf(m.Stale, "stale") }},
		{"NODE", ifWide, func(m row) string { return m.Spec.NodeName }},
		{"OWNER", ifWide, func(m row) string { return m.Owner }},
		{"LAST EXIT", ifUsed, row.lastExit},
		{"MESSAGE", ifUsed, func(m row) string { return p.cut(m.Message, maxMessageWidth) }},
	})
}
