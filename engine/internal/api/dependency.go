package api

import (
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// Dependency is an application that another waits for.
type Dependency struct {
	Name string
	// AnyRevision is set if it need not have applied the same commit, where both follow the same ref.
	AnyRevision bool
	// ReadyExpr, if not empty, is a CEL expression over dep and self that takes the place of the usual test.
	ReadyExpr string
}

// ReadyRule says what an application needs, besides having applied its revision, in order to be ready.
type ReadyRule int

// The rules.
const (
	// WhenHealthy needs the application to be Healthy.
	WhenHealthy ReadyRule = iota
	// WhenRolledOut is like WhenHealthy, but does not wait for what may never come, such as an Ingress's address.
	// Of a child it needs only that the child is ready.
	WhenRolledOut
	// WhenApplied needs only its health checks to pass.
	WhenApplied
)

// Readiness is what an application tells those that depend on it.
type Readiness struct {
	// NotReady completes a sentence that starts with the application's name. It is empty if that is ready.
	NotReady string
	// Pending is set if it is not ready, but may become so with nobody's help. A health check of it is then
	// Progressing and not Degraded, and a one-shot run goes on waiting for it.
	Pending bool
	// Revisions holds the revision that it is at on each ref, by SourceRef.Follows.
	Revisions map[string]string
	// Definitions is for its children.
	Definitions Definitions
}

// Definitions is what a parent knows of how current its children's definitions are.
type Definitions struct {
	// Read holds the revision that it has last read on each ref. It is empty if it does not follow its source.
	Read map[string]string
	// Outdated holds the digest of each definition that it has yet to replace, by the child's name.
	Outdated map[string]string
	// Unsettled is set while its own definition may be about to change.
	Unsettled bool
}

// ObjectRef names an object in the cluster. Its namespace is ignored if its kind has none.
type ObjectRef struct {
	Key     model.ResourceKey
	Version string
}

// HealthRule judges the objects of a group by CEL expressions. An empty Kind means any.
type HealthRule struct {
	Group, Kind                 string
	InProgress, Failed, Current string
}

// HealthRuleFor returns the application's rule for a kind, or nil. One that names the kind wins.
func (a *App) HealthRuleFor(group, kind string) *HealthRule {
	var found *HealthRule
	for i, rule := range a.HealthRules {
		if rule.Group == group && (rule.Kind == kind || rule.Kind == "" && found == nil) {
			found = &a.HealthRules[i]
		}
	}
	return found
}

// Awaits names the applications whose readiness matters to this one, apart from its children.
func (a *App) Awaits() []string {
	names := slices.Clone(a.HealthCheckApps)
	for _, d := range a.DependsOn {
		names = append(names, d.Name)
	}
	return names
}

// DependencyCycles returns a problem for each application that waits for itself, directly or not, by its name.
// Besides its dependencies, an application waits for its health checks, and most wait for their children.
func DependencyCycles(apps []*App) map[string]Problem {
	waitsFor, byName := map[string][]string{}, map[string]*App{}
	for _, app := range apps {
		waitsFor[app.Name], byName[app.Name] = app.Awaits(), app
	}
	for _, app := range apps {
		if parent := byName[app.Parent]; parent != nil && parent.ReadyWhen != WhenApplied {
			waitsFor[parent.Name] = append(waitsFor[parent.Name], app.Name)
		}
	}

	problems := map[string]Problem{}
	for _, app := range apps {
		// A parent is not at fault for having a child, so a cycle starts with a wait that somebody has written.
		if cycle := pathBack([]string{app.Name}, app.Awaits(), waitsFor, map[string]bool{}); cycle != nil {
			problems[app.Name] = Problem{
				Severity: Error, File: app.File, Line: app.Line,
				Message: "its dependencies form a cycle: " + strings.Join(cycle, " waits for ") + "; remove one",
			}
		}
	}
	return problems
}

// pathBack continues a path by one of some next steps until it reaches its start. It returns nil if it cannot.
func pathBack(path, next []string, waitsFor map[string][]string, visited map[string]bool) []string {
	for _, name := range next {
		longer := append(slices.Clip(path), name)
		if name == path[0] {
			return longer
		}
		if visited[name] {
			continue
		}
		visited[name] = true
		if cycle := pathBack(longer, waitsFor[name], waitsFor, visited); cycle != nil {
			return cycle
		}
	}
	return nil
}
