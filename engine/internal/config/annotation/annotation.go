// Package annotation reads reckon's own annotations, which mean the same on the objects of any tool.
package annotation

import (
	"maps"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// Placement is the annotation that chooses an application's target by its labels.
const Placement = "reckon/placement"

const (
	gitSchedule     = "reckon/git-schedule"
	clusterSchedule = "reckon/cluster-schedule"
	secrets         = "reckon/secrets"
	helmLookup      = "reckon/helm-lookup"
	autoRollback    = "reckon/auto-rollback"
	afterHooks      = "reckon/auto-rollback-after-hooks"
	dependsOn       = "reckon/depends-on"
)

var known = []string{gitSchedule, clusterSchedule, secrets, Placement, helmLookup, autoRollback, afterHooks, dependsOn}

// Read sets the fields of an application that come from annotations.
func Read(d *decode.Decoder, annotations map[string]string, app *api.App) {
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		field, value := "metadata.annotations."+name, annotations[name]
		switch name {
		case gitSchedule:
			app.Schedules.Git = readSchedule(d, field, value)
		case clusterSchedule:
			app.Schedules.Cluster = readSchedule(d, field, value)
		case Placement:
			d.CheckSelector(field, value)
			app.Placement = &value
		case secrets:
			app.ResolveSecrets = readSwitch(d, field, value)
		case helmLookup:
			app.NoHelmLookup = !readSwitch(d, field, value)
		case autoRollback:
			app.AutoRollback = new(api.Deadline)
			if err := app.AutoRollback.UnmarshalText([]byte(value)); err != nil {
				d.Errorf(field, "%v", err)
			}
		case afterHooks:
			app.RollBackAfterHooks = readSwitch(d, field, value)
		case dependsOn:
			app.DependsOn = append(app.DependsOn, readDependencies(d, field, value)...)
		case manifest.SecretFieldsAnnotation:
			app.HoldsSecrets = value != ""
		case manifest.RoleAnnotation:
			// A Flux parent has written it, and it means nothing to the application itself.
		default:
			if strings.HasPrefix(name, "reckon/") {
				d.Errorf(field, "unknown annotation; %s", suggest.Hint(name, known))
			}
		}
	}
}

func readSwitch(d *decode.Decoder, field, text string) bool {
	if text != "true" && text != "false" {
		d.Errorf(field, "%q is neither true nor false; write one of those", text)
	}
	return text == "true"
}

func readSchedule(d *decode.Decoder, field, text string) schedule.Schedule {
	parsed, err := schedule.Parse(text)
	if err != nil {
		d.Errorf(field, "%v", err)
		return schedule.Schedule{}
	}
	return parsed
}

// readDependencies reads names with commas or white space between them.
func readDependencies(d *decode.Decoder, field, text string) (dependencies []api.Dependency) {
	for _, name := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		if err := api.CheckName(name); err != nil {
			d.Errorf(field, "%v", err)
		}
		dependencies = append(dependencies, api.Dependency{Name: name})
	}
	return dependencies
}
