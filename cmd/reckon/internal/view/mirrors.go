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

// glance is what a table shows of a mirrored object. Most of it is a pod's.
type glance struct {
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
		InitContainerStatuses, ContainerStatuses []container
	}
}

type container struct {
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

func (g glance) containers() []container {
	return slices.Concat(g.Status.InitContainerStatuses, g.Status.ContainerStatuses)
}

func (g glance) status() string {
	if g.Gone {
		return "gone"
	} else if g.Deleting {
		return "Terminating"
	}
	for _, c := range g.containers() {
		if c.State.Waiting != nil && c.State.Waiting.Reason != "" {
			return c.State.Waiting.Reason
		} else if end := c.State.Terminated; end != nil && end.ExitCode != 0 {
			return cmp.Or(end.Reason, "Error")
		}
	}
	ready := ""
	for _, c := range g.Status.Conditions {
		if c.Type == "Ready" || c.Type == "Available" {
			ready = map[bool]string{false: "Not"}[c.Status == "True"] + c.Type
		}
	}
	return cmp.Or(g.Status.Reason, g.Status.Phase, ready, g.Reason)
}

// ofPod is text for a pod, and nothing for another kind.
func (g glance) ofPod(text string) string {
	return map[bool]string{true: text}[g.Kind == "Pod" && !g.Gone]
}

func (g glance) lastExit() string {
	var exits []string
	for _, c := range g.containers() {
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
	} else if len(mirrors) == 0 {
		return
	}
	rows := make([]glance, len(mirrors))
	for i, m := range mirrors {
		// Another kind may have other things under these names.
		_ = json.Unmarshal(m.Object, &rows[i])
		rows[i].Mirror = m
	}
	mixed := slices.ContainsFunc(mirrors, func(m model.Mirror) bool { return m.Kind != mirrors[0].Kind })
	now, past := map[bool]showing{false: ifUsed, true: ifWide}[history], map[bool]showing{false: ifWide, true: always}[history]
	list(p, rows, []column[glance]{
		{"SINCE", past, func(g glance) string { return p.When(g.Since) }},
		{"TARGET", always, func(g glance) string { return g.Target }},
		{"KIND", ifUsed, func(g glance) string { return map[bool]string{true: g.Kind}[mixed] }},
		{"NAMESPACE", ifUsed, func(g glance) string { return g.Namespace }},
		{"NAME", always, func(g glance) string { return g.Name }},
		{"READY", ifUsed, func(g glance) string {
			ready := slices.DeleteFunc(slices.Clone(g.Status.ContainerStatuses), func(c container) bool { return !c.Ready })
			return g.ofPod(fmt.Sprint(len(ready), "/", len(g.Spec.Containers)))
		}},
		{"STATUS", ifUsed, glance.status},
		{"RESTARTS", ifUsed, func(g glance) string {
			restarts := 0
			for _, c := range g.containers() {
				restarts += c.RestartCount
			}
			return g.ofPod(number(restarts))
		}},
		{"AGE", now, func(g glance) string {
			return map[bool]string{true: Span(at.Sub(g.Metadata.CreationTimestamp).Truncate(time.Second))}[g.Metadata.CreationTimestamp != 0]
		}},
		{"MIRROR", ifUsed, func(g glance) string { return map[bool]string{true: "stale"}[g.Stale] }},
		{"NODE", ifWide, func(g glance) string { return g.Spec.NodeName }},
		{"OWNER", ifWide, func(g glance) string { return g.Owner }},
		{"LAST EXIT", ifUsed, glance.lastExit},
		{"MESSAGE", ifUsed, func(g glance) string { return p.cut(g.Message, 60) }},
	})
}
