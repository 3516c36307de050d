package argocd

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
)

// Child reads an Application that another renders. It comes from git, so it may do no more than its parent may.
// The application is nil if it has no usable name.
func Child(data []byte, from api.Lineage, projects api.Projects, targets api.Targets) (*api.App, api.Problems) {
	d := decode.New("rendered by " + from.Parent)
	node, err := decode.ParseRendered(data)
	if err != nil {
		d.Errorf("", "is not one Application")
		return nil, d.Problems
	}
	app := ReadApplication(d, node)
	if app == nil {
		return nil, d.ProblemsWithoutLines()
	}
	app.Parent = from.Parent
	app.Line = 0
	checkInheritance(d, app, from, projects)
	app.Problems = append(d.ProblemsWithoutLines(), Confine(app, projects, targets)...)
	return app, app.Problems
}

// checkInheritance notes what a child asks for that its parent could not grant.
func checkInheritance(d *decode.Decoder, app *api.App, from api.Lineage, projects api.Projects) {
	for _, src := range app.Sources {
		if src.RepoURL.Local() && !from.Local {
			d.Errorf("spec.source.repoURL", "names a folder of this node, and the source of %s is remote; "+
				"give it a remote URL, or define it in conf.d", from.Parent)
		}
		if src.Helm.PassCredentials {
			d.Warnf("spec.source.helm.passCredentials",
				"is ignored, since git may not say where credentials go; add a Secret for the other host")
		}
	}
	unconfined := app.Project == api.DefaultProject && projects[api.DefaultProject] == nil
	if unconfined && !from.Free {
		d.Errorf("spec.project", "would have no limits, though %s has some; "+
			"name a project, or define the project default in conf.d", from.Parent)
	}
}

// ChildSet reads an ApplicationSet that an application renders. It returns nil if the set has no usable name.
func ChildSet(data []byte, from api.Lineage) *ApplicationSet {
	node, err := decode.ParseRendered(data)
	if err != nil {
		return nil
	}
	d := decode.New("rendered by " + from.Parent)
	set := ReadSet(d, node)
	if set == nil {
		return nil
	}
	set.Parent = from.Parent
	set.Line = 0
	set.Lineage.Local, set.Lineage.Free = from.Local, from.Free
	set.Problems = d.ProblemsWithoutLines()
	return set
}

// Cascades reports whether the JSON of an Application asks that its objects be deleted with it.
// JSON that cannot be read asks for nothing.
func Cascades(data []byte) bool {
	var doc struct {
		Metadata struct {
			Finalizers []string `json:"finalizers"`
		} `json:"metadata"`
	}
	if json.Unmarshal(data, &doc) != nil {
		return false
	}
	return slices.ContainsFunc(doc.Metadata.Finalizers, func(name string) bool {
		return strings.HasPrefix(name, CascadeFinalizer)
	})
}
