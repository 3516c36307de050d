package model

import (
	"slices"
	"strings"
)

// NoticeType says what happened to the node.
type NoticeType string

// The types. A refused bundle is recorded only if it came through the drop folder.
const (
	BundleImported NoticeType = "import"
	ImportRefused  NoticeType = "import-refused"
	ImportLeftOut  NoticeType = "import-left-out"
	CacheDamaged   NoticeType = "damage"
	Recovered      NoticeType = "recovery"
	SetChanged     NoticeType = "appset"
	TargetMoved    NoticeType = "target"
	AppMoved       NoticeType = "placement"
	RolloutMoved   NoticeType = "rollout"
)

// Notice is a line of the history that is no comparison or sync.
type Notice struct {
	ID   int64      `json:"id"`
	At   Time       `json:"at"`
	Type NoticeType `json:"type"`
	// Subject names what the notice is about. It is empty if that is the whole node.
	Subject string `json:"subject"`
	Message string `json:"message"`
}

// Concerns reports whether a notice is about an application, one of the targets that it ran on, or the whole node.
func (n Notice) Concerns(app string, targets []string) bool {
	switch n.Type {
	case TargetMoved:
		return slices.Contains(targets, n.Subject)
	case SetChanged, RolloutMoved:
		// The subject is an ApplicationSet, and the message names the application.
		isSeparator := func(r rune) bool { return strings.ContainsRune(" ,:;()", r) }
		return slices.Contains(strings.FieldsFunc(n.Message, isSeparator), app)
	}
	return n.Subject == "" || n.Subject == app
}

// Summary is the part of a state whose change is worth a notification.
type Summary struct {
	Sync   SyncStatus `json:"sync"`
	Health Health     `json:"health"`
	// Alarms lists the types of the conditions that need an operator.
	Alarms string `json:"alarms,omitempty"`
}

// Summary sums up an outcome.
func (o Outcome) Summary() Summary {
	var alarms []string
	for _, c := range o.Conditions {
		if c.Type.NeedsOperator() && !slices.Contains(alarms, string(c.Type)) {
			alarms = append(alarms, string(c.Type))
		}
	}
	return Summary{Sync: o.Sync, Health: o.Health, Alarms: strings.Join(alarms, ",")}
}

// NeedsOperator is false for warnings, and for the conditions that end by themselves.
func (t ConditionType) NeedsOperator() bool {
	endsByItself := slices.Contains([]ConditionType{SyncWaiting, Deleting, DependencyNotReady, HealthCheckWaiting}, t)
	return !strings.HasSuffix(string(t), "Warning") && !endsByItself
}

// Change is a change of an application's state, on its way to a webhook.
type Change struct {
	ID       int64    `json:"id"`
	App      string   `json:"app"`
	At       Time     `json:"at"`
	Previous *Summary `json:"previous"`
	Outcome
}
