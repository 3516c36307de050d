package spec

import (
	"cmp"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// The names by which an Application means the default cluster.
const (
	DefaultTarget = "in-cluster"
	DefaultServer = "https://kubernetes.default.svc"
)

// CascadeFinalizer, with or without a suffix, makes a pruned Application take its objects with it.
const CascadeFinalizer = "resources-finalizer.argocd.argoproj.io"

// Metadata is the part of an object's metadata that reckon reads.
type Metadata struct {
	open
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	Finalizers  []string          `json:"finalizers"`
}

// Application is an Argo CD Application.
type Application struct {
	Metadata Metadata
	Spec     ApplicationSpec
	// Schedules holds the application's own schedules; one that is zero is the global one.
	Schedules Schedules
	// Target is the name of its fixed destination. It is empty if there is a Placement, or a mistake.
	Target string
	// Placement is a label selector over targets.
	Placement *string
	// Parent is the application that renders this one, if any.
	Parent string
	// File and Line are where it is defined.
	File string
	Line int
	// Problems are its own. With an error among them it is neither loaded nor synced.
	Problems Problems
}

// Name is the application's name.
func (a *Application) Name() string { return a.Metadata.Name }

// Polls returns the schedules that hold for the application.
func (a *Application) Polls(global Schedules) Schedules {
	pick := func(own, global schedule.Schedule) schedule.Schedule {
		if own.IsZero() {
			return global
		}
		return own
	}
	return Schedules{Git: pick(a.Schedules.Git, global.Git), Cluster: pick(a.Schedules.Cluster, global.Cluster), Secrets: global.Secrets}
}

// ApplicationSpec is an Application's spec.
type ApplicationSpec struct {
	Project string `json:"project"`
	// Source is as written. Once checked, Sources has every source, this one too.
	Source            Source      `json:"source"`
	Sources           []Source    `json:"sources"`
	SourceHydrator    Hydrator    `json:"sourceHydrator"`
	Destination       Destination `json:"destination"`
	SyncPolicy        SyncPolicy  `json:"syncPolicy"`
	IgnoreDifferences []Ignore    `json:"ignoreDifferences"`
	// RevisionHistoryLimit is how many synced renders are kept for a rollback.
	RevisionHistoryLimit *int `json:"revisionHistoryLimit"`
	Info                 []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"info"`
}

// ProjectName is the application's project.
func (s ApplicationSpec) ProjectName() string { return cmp.Or(s.Project, "default") }

// Hydrator names the branch that Argo CD's hydrator writes.
type Hydrator struct {
	open
	DrySource struct {
		open
		RepoURL RepoURL `json:"repoURL"`
	} `json:"drySource"`
	SyncSource struct {
		RepoURL      RepoURL `json:"repoURL"`
		TargetBranch string  `json:"targetBranch"`
		Path         string  `json:"path"`
	} `json:"syncSource"`
}

// NamespaceMetadata is what the destination namespace is to carry.
type NamespaceMetadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Ignore names fields whose live values stand.
type Ignore struct {
	Group                 string   `json:"group"`
	Kind                  string   `json:"kind"`
	Name                  string   `json:"name"`
	Namespace             string   `json:"namespace"`
	JSONPointers          []string `json:"jsonPointers"`
	JQPathExpressions     []string `json:"jqPathExpressions"`
	ManagedFieldsManagers []string `json:"managedFieldsManagers"`
}

// Selects reports whether the rule is for an object.
func (i Ignore) Selects(key model.ResourceKey) bool {
	return matches(i.Group, key.Group) && matches(i.Kind, key.Kind) &&
		cmp.Or(i.Name, key.Name) == key.Name && cmp.Or(i.Namespace, key.Namespace) == key.Namespace
}

// Destination says where an application's objects go.
type Destination struct {
	Server    string `json:"server"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// SyncPolicy says when and how an application is synced.
type SyncPolicy struct {
	Automated                *Automated        `json:"automated"`
	SyncOptions              SyncOptions       `json:"syncOptions"`
	Retry                    Retry             `json:"retry"`
	ManagedNamespaceMetadata NamespaceMetadata `json:"managedNamespaceMetadata"`
}

// Automated turns on syncs that nobody asks for.
type Automated struct {
	Enabled    *bool `json:"enabled"`
	Prune      bool  `json:"prune"`
	SelfHeal   bool  `json:"selfHeal"`
	AllowEmpty bool  `json:"allowEmpty"`
}

// On reports whether a is there and not disabled.
func (a *Automated) On() bool { return a != nil && (a.Enabled == nil || *a.Enabled) }

// Retry bounds and paces the attempts after a failed automated sync.
type Retry struct {
	// Limit is nil or negative for no end.
	Limit   *int `json:"limit"`
	Refresh bool `json:"refresh"`
	Backoff struct {
		Duration    Seconds `json:"duration"`
		Factor      int     `json:"factor"`
		MaxDuration Seconds `json:"maxDuration"`
	} `json:"backoff"`
}

// SyncOptions is a list of Name=value.
type SyncOptions []string

// Get returns an option's value, or "".
func (options SyncOptions) Get(name string) string {
	for _, option := range options {
		if value, ok := strings.CutPrefix(strings.TrimSpace(option), name+"="); ok {
			return value
		}
	}
	return ""
}
