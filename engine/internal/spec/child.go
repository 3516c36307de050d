package spec

import "slices"

// Lineage is what a rendered Application inherits from the one that renders it.
type Lineage struct {
	Parent string
	// Local is set when a source of the parent is on this node, and Free when no project confines the parent.
	Local, Free bool
}

// Lineage is what the application's children inherit, under its project.
func (a *Application) Lineage(project *Project) Lineage {
	return Lineage{Parent: a.Name(), Free: project == nil, Local: slices.ContainsFunc(a.Spec.Sources, func(s Source) bool { return s.RepoURL.Local() })}
}

// Child reads an Application that another renders. It comes from git, so it gets
// no more than its parent has. It is nil if it has no usable name.
func Child(data []byte, from Lineage, projects Projects, targets Targets) (*Application, Problems) {
	d := newDecoder("rendered by " + from.Parent)
	nodes, err := parseNodes("child.json", data)
	if err != nil || len(nodes) != 1 {
		return nil, Problems{{Severity: Error, File: d.file, Message: "is not one Application"}}
	}
	app := decodeApplication(d, nodes[0])
	if app != nil {
		app.Parent, app.Line = from.Parent, 0
		for _, src := range app.Spec.Sources {
			if src.RepoURL.Local() && !from.Local {
				d.errorf("spec.source.repoURL", "names a folder of this node, and the source of %s is remote; give it a remote URL, or define it in conf.d", from.Parent)
			}
			if src.Helm.PassCredentials {
				d.warnf("spec.source.helm.passCredentials", "is ignored, since git may not say where credentials go; add a Secret for the other host")
			}
		}
		if name := app.Spec.ProjectName(); name == "default" && projects[name] == nil && !from.Free {
			d.errorf("spec.project", "would have no limits, though %s has some; name a project, or define the project default in conf.d", from.Parent)
		}
		d.problems = append(d.problems, projects.confine(app, targets)...)
	}
	for i := range d.problems {
		d.problems[i].Line = 0
	}
	if app != nil {
		app.Problems = d.problems
	}
	return app, d.problems
}
