package model

import (
	"slices"
	"strings"
)

// NoticeType says what happened to the node.
type NoticeType string

// The types. A bundle is refused on record only if it came through the drop folder.
const (
	BundleImported NoticeType = "import"
	BundleRefused  NoticeType = "import-refused"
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
	// Subject is what it concerns, if that is less than the node.
	Subject string `json:"subject"`
	Message string `json:"message"`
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
		if !strings.HasSuffix(string(c.Type), "Warning") && c.Type != SyncWaiting && c.Type != Deleting && !slices.Contains(alarms, string(c.Type)) {
			alarms = append(alarms, string(c.Type))
		}
	}
	return Summary{o.Sync, o.Health, strings.Join(alarms, ",")}
}

// Change is a change of an application's state, on its way to a webhook.
type Change struct {
	ID       int64    `json:"id"`
	App      string   `json:"app"`
	At       Time     `json:"at"`
	Previous *Summary `json:"previous"`
	Outcome
}
