package argocd

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// Confine sets an application's Target, and lists what it asks for that the node lacks or its project forbids.
func Confine(app *api.App, projects api.Projects, targets api.Targets) api.Problems {
	var problems api.Problems
	fail := func(field, format string, values ...any) {
		problems = append(problems, api.Problem{
			Severity: api.Error, File: app.File, Line: app.Line, Field: field, Message: fmt.Sprintf(format, values...),
		})
	}

	target, err := targets.Find(app.Destination)
	switch {
	case err != nil && app.Destination.Name != "":
		fail("spec.destination.name", "%v", err)
	case err != nil:
		fail("spec.destination.server", "%v", err)
	case target != nil && app.Placement == nil:
		app.Target = target.ID
	}

	project := projects[app.Project]
	if project == nil {
		if app.Project != api.DefaultProject {
			known := append(slices.Collect(maps.Keys(projects)), api.DefaultProject)
			fail("spec.project", "no AppProject is called %q; define it in conf.d, or %s",
				app.Project, suggest.Hint(app.Project, known))
		}
		return problems
	}
	if project.Broken != "" {
		fail("spec.project", "the project %s has a mistake: %s", app.Project, project.Broken)
		return problems
	}
	for _, src := range app.Sources {
		if !project.AllowsRepo(src) {
			fail("spec.source.repoURL", "the project %s does not allow the repository %s; add it to sourceRepos",
				app.Project, src.RepoURL)
		}
	}
	if target != nil && !project.Admits(app, target) {
		fail("spec.destination", "the project %s does not allow the namespace %q of %s; add it to destinations",
			app.Project, app.Namespace, target.ID)
	}
	return problems
}
