package spec

import (
	"cmp"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

// The names by which an Application means the default cluster.
const (
	DefaultTarget = "in-cluster"
	DefaultServer = "https://kubernetes.default.svc"
)

// Metadata is the part of an object's metadata that reckon reads.
type Metadata struct {
	open
	Name        string            `json:"name"`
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
	return Schedules{Git: pick(a.Schedules.Git, global.Git), Cluster: pick(a.Schedules.Cluster, global.Cluster)}
}

// ApplicationSpec is an Application's spec.
type ApplicationSpec struct {
	Project           string      `json:"project"`
	Source            Source      `json:"source"`
	Sources           []Source    `json:"sources"`
	SourceHydrator    Unsupported `json:"sourceHydrator"`
	Destination       Destination `json:"destination"`
	SyncPolicy        SyncPolicy  `json:"syncPolicy"`
	IgnoreDifferences Unsupported `json:"ignoreDifferences"`
	// The history setting takes the place of this limit.
	RevisionHistoryLimit int `json:"revisionHistoryLimit"`
	Info                 []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"info"`
}

// ProjectName is the application's project.
func (s ApplicationSpec) ProjectName() string { return cmp.Or(s.Project, "default") }

// Destination says where an application's objects go.
type Destination struct {
	Server    string `json:"server"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// Source says where an application's objects come from.
type Source struct {
	RepoURL        RepoURL     `json:"repoURL"`
	Path           string      `json:"path"`
	TargetRevision string      `json:"targetRevision"`
	TagPrefix      string      `json:"tagPrefix"`
	Name           string      `json:"name"`
	Directory      Directory   `json:"directory"`
	Kustomize      Kustomize   `json:"kustomize"`
	Ref            Unsupported `json:"ref"`
	Chart          Unsupported `json:"chart"`
	Helm           Unsupported `json:"helm"`
	Plugin         Unsupported `json:"plugin"`
}

// Directory chooses the files of a folder of plain manifests.
type Directory struct {
	Recurse                bool        `json:"recurse"`
	Include                string      `json:"include"`
	Exclude                string      `json:"exclude"`
	DisableExtensionFilter bool        `json:"disableExtensionFilter"`
	Jsonnet                Unsupported `json:"jsonnet"`
}

// Kustomize edits a kustomization before it is built.
type Kustomize struct {
	NamePrefix                string            `json:"namePrefix,omitempty"`
	NameSuffix                string            `json:"nameSuffix,omitempty"`
	Namespace                 string            `json:"namespace,omitempty"`
	Images                    []string          `json:"images,omitempty"`
	Replicas                  []Replica         `json:"replicas,omitempty"`
	Patches                   []Patch           `json:"patches,omitempty"`
	Components                []string          `json:"components,omitempty"`
	IgnoreMissingComponents   bool              `json:"ignoreMissingComponents,omitempty"`
	CommonLabels              map[string]string `json:"commonLabels,omitempty"`
	ForceCommonLabels         bool              `json:"forceCommonLabels,omitempty"`
	LabelWithoutSelector      bool              `json:"labelWithoutSelector,omitempty"`
	LabelIncludeTemplates     bool              `json:"labelIncludeTemplates,omitempty"`
	CommonAnnotations         map[string]string `json:"commonAnnotations,omitempty"`
	CommonAnnotationsEnvsubst bool              `json:"commonAnnotationsEnvsubst,omitempty"`
	ForceCommonAnnotations    bool              `json:"forceCommonAnnotations,omitempty"`
	Version                   string            `json:"version,omitempty"`
	KubeVersion               string            `json:"kubeVersion,omitempty"`
	APIVersions               []string          `json:"apiVersions,omitempty"`
}

// Replica sets a workload's number of replicas.
type Replica struct {
	Name  string `json:"name"`
	Count int64  `json:"count"`
}

// Patch is a Kustomize patch.
type Patch struct {
	Path    string          `json:"path,omitempty"`
	Patch   string          `json:"patch,omitempty"`
	Target  *PatchTarget    `json:"target,omitempty"`
	Options map[string]bool `json:"options,omitempty"`
}

// PatchTarget selects the objects that a patch changes.
type PatchTarget struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Name               string `json:"name,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// SyncPolicy says when and how an application is synced.
type SyncPolicy struct {
	Automated                *Automated  `json:"automated"`
	SyncOptions              SyncOptions `json:"syncOptions"`
	Retry                    Retry       `json:"retry"`
	ManagedNamespaceMetadata Unsupported `json:"managedNamespaceMetadata"`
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
