// Package api holds the values that the engine works on: applications, projects, targets, credentials and settings.
//
// The values are typed, checked and complete, whichever tool's objects they were written as. Package config makes
// them from files. Once made, a value is never changed, so goroutines may share it.
//
// The JSON forms of Tool, NamespaceMetadata, Ignore, Custom, Cluster, Lineage, Plugin and FluxBuild are stored or
// hashed. A change to one of them makes every node render or compare again after an upgrade.
package api

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// DefaultProject is the project of an application that names none. It need not be defined.
	DefaultProject = "default"
	// DefaultHistoryLimit is how many synced renders are kept unless an application says otherwise.
	DefaultHistoryLimit = 10
)

// App is an application: some sources, the place where their objects go, and the rules for syncing them.
type App struct {
	Name    string
	Project string
	Sources []SourceRef

	// Namespace is given to the objects that name none. It may be empty.
	Namespace string
	// Destination is the cluster as the definition names it.
	Destination TargetRef
	// Target is the ID of the target that Destination means. It is empty if there is a Placement, or a mistake.
	Target string
	// Placement is a label selector over targets, or nil if the target is fixed.
	Placement *string

	// Schedules holds the application's own schedules. Polls fills in the others.
	Schedules Schedules
	Sync      SyncPolicy
	Ignore    []Ignore
	// HistoryLimit is how many synced renders are kept for a rollback.
	HistoryLimit int

	// DependsOn lists the applications that must be ready before it takes up a revision.
	DependsOn []Dependency
	// ReadyWhen says when it is itself ready for those that depend on it.
	ReadyWhen ReadyRule
	// HealthChecks are objects, which need not be its own, that count for its health and its readiness.
	// HealthCheckApps are applications that count in the same way.
	HealthChecks    []ObjectRef
	HealthCheckApps []string
	// HealthRules take the place of the node's rules for some kinds.
	HealthRules []HealthRule
	// KeepFields are like Ignore, but choose their objects as Kustomize does.
	KeepFields []FieldRule
	// Release is set if hooks run as Helm runs them: some at the install, and others at each upgrade.
	Release *ReleaseHooks
	// Suspended stops all automation. SuspendedSource names a source that holds back only new revisions.
	Suspended       bool
	SuspendedSource string
	// Flux, if not nil, says how the sources are rendered. Their Tool then does not count.
	Flux *FluxBuild

	// AutoRollback takes the place of the setting of that name, unless it is nil.
	AutoRollback *Deadline
	// RollBackAfterHooks allows an automatic rollback of a revision whose hooks have run.
	RollBackAfterHooks bool
	// ResolveSecrets is set if placeholders are to be replaced in every source.
	ResolveSecrets bool
	// HoldsSecrets is set if the definition itself holds secret values.
	HoldsSecrets bool
	// SecretValues are those values, for a child. They must be kept out of its errors.
	SecretValues []string
	// NoHelmLookup is set if the lookup function of charts is to find nothing.
	NoHelmLookup bool
	// DeletionApprovedAt approves the prunes that were waiting at that time. It is zero if there is no approval.
	DeletionApprovedAt time.Time
	// RemovalPropagation takes the place of Sync.Options.Propagation when the application itself is removed.
	RemovalPropagation string

	// Parent is the application or set that renders this one, if any.
	Parent string
	// File and Line say where the application is defined.
	File string
	Line int
	// Problems are the application's own. With an error among them it is neither loaded nor synced.
	Problems Problems
}

// NewApp returns an application that has a name and the defaults, and nothing else.
func NewApp(name string) *App {
	return &App{
		Name:         name,
		Project:      DefaultProject,
		Sync:         SyncPolicy{Retry: Retry{Limit: RetryForever}},
		HistoryLimit: DefaultHistoryLimit,
	}
}

// Polls returns the schedules that hold for the application: its own, and else the global ones.
func (a *App) Polls(global Schedules) Schedules {
	polls := global
	if !a.Schedules.Git.IsZero() {
		polls.Git = a.Schedules.Git
	}
	if !a.Schedules.Cluster.IsZero() {
		polls.Cluster = a.Schedules.Cluster
	}
	return polls
}

// DiffSettings encodes all that a comparison depends on besides the two objects. Stored verdicts are keyed by its hash.
func (a *App) DiffSettings(custom Custom) []byte {
	settings := []any{a.Ignore, custom, a.Sync.Options.Written}
	if a.Flux != nil {
		settings = append(settings, a.HealthRules, a.KeepFields)
	}
	data, _ := json.Marshal(settings) // Plain values always encode.
	return data
}

// Lineage is what a child inherits from the application or set that renders it.
type Lineage struct {
	Parent string
	// Local is set if a source of the parent is a folder on this node. Only then may the child name such a folder.
	Local bool
	// Free is set if no project confines the parent. Only then may the child go without a project.
	Free bool
}

// Lineage returns what the application's children inherit. The project is the application's own, and may be nil.
func (a *App) Lineage(project *Project) Lineage {
	local := slices.ContainsFunc(a.Sources, func(s SourceRef) bool { return s.RepoURL.Local() })
	return Lineage{Parent: a.Name, Local: local, Free: project == nil}
}

// CheckName says what is wrong with the name of an application, a set or a target. Such a name is also a file's.
func CheckName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q is not a valid name; use lower-case letters, digits, '-' and '.'", name)
	}
	return nil
}

// CheckNamespace says what is wrong with the name of a namespace.
func CheckNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not a valid namespace; use lower-case letters, digits and '-'", name)
	}
	return nil
}

// SetPrefix tells the name of a set of applications from that of an application, where either can be meant.
const SetPrefix = "ApplicationSet/"

// SetName returns a name without SetPrefix, in whichever case that was typed.
func SetName(name string) string {
	return strings.TrimPrefix(strings.ToLower(name), strings.ToLower(SetPrefix))
}
