package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// SyncOptionsAnnotation holds an object's own sync options, as a list of Name=value.
const SyncOptionsAnnotation = ArgoPrefix + "sync-options"

// OptionsOf returns the sync options that hold for an object: the application's, and over them the object's own.
func OptionsOf(o *Object, application api.SyncOptions) api.SyncOptions {
	return WithOptions(application, ListAnnotation(o, SyncOptionsAnnotation))
}

// WithOptions returns base with a list of Name=value laid over it. Of two values for one name, the first counts.
// An unknown name and an empty value change nothing, and Written stays as it is in base.
func WithOptions(base api.SyncOptions, written []string) api.SyncOptions {
	options := base
	var seen []string
	for _, option := range written {
		name, value, hasValue := strings.Cut(strings.TrimSpace(option), "=")
		if !hasValue || slices.Contains(seen, name) {
			continue
		}
		seen = append(seen, name)
		if value != "" {
			setOption(&options, name, value)
		}
	}
	return options
}

func setOption(options *api.SyncOptions, name, value string) {
	switch name {
	case "Prune":
		options.Prune = api.Guard(value)
	case "Delete":
		options.Delete = api.Guard(value)
	case "PrunePropagationPolicy":
		options.Propagation = value
	case "CreateNamespace":
		options.CreateNamespace = value == "true"
	case "PruneLast":
		options.PruneLast = value == "true"
	case "Validate":
		options.SkipValidation = value == "false"
	case "SkipDryRunOnMissingResource":
		options.AllowMissingKind = value == "true"
	case "ApplyOutOfSyncOnly":
		options.ChangedOnly = value == "true"
	case "ClientSideApplyMigration":
		options.KeepClientSideFields = value == "false"
	case "Replace":
		options.Replace = value == "true"
	case "Force":
		options.Force = value == "true"
	case "FailOnSharedResource":
		options.FailOnShared = value == "true"
	}
}

// optionValues lists the values that each sync option takes.
var optionValues = map[string][]string{
	"CreateNamespace":             {"true", "false"},
	"Prune":                       {"true", "false", "confirm"},
	"Delete":                      {"true", "false", "confirm"},
	"PruneLast":                   {"true", "false"},
	"PrunePropagationPolicy":      {"foreground", "background", "orphan"},
	"Validate":                    {"true", "false"},
	"SkipDryRunOnMissingResource": {"true", "false"},
	"ApplyOutOfSyncOnly":          {"true", "false"},
	"ServerSideApply":             {"true", "false"},
	"RespectIgnoreDifferences":    {"true", "false"},
	"ClientSideApplyMigration":    {"true", "false"},
	"Replace":                     {"true", "false"},
	"Force":                       {"true", "false"},
	"FailOnSharedResource":        {"true", "false"},
}

// CheckSyncOption says what is wrong with one Name=value.
func CheckSyncOption(option string) error {
	name, value, _ := strings.Cut(strings.TrimSpace(option), "=")
	values, known := optionValues[name]
	switch {
	case !known:
		return fmt.Errorf("unknown option %q; %s", name, suggest.Hint(name, slices.Collect(maps.Keys(optionValues))))
	case !slices.Contains(values, value):
		return fmt.Errorf("%q is no value of %s; %s", value, name, suggest.Hint(value, values))
	}
	return nil
}

// RemovalOptions writes the options that the removal of an application needs. They are stored, since the definition
// may be gone by then. ParseRemovalOptions reads them back.
func RemovalOptions(app *api.App) string {
	text := "Delete=" + string(app.Sync.Options.Delete)
	if app.RemovalPropagation != "" {
		text += " PrunePropagationPolicy=" + app.RemovalPropagation
	}
	return text
}

// ParseRemovalOptions reads what RemovalOptions wrote.
func ParseRemovalOptions(text string) api.SyncOptions {
	written := strings.Fields(text)
	return WithOptions(api.SyncOptions{Written: written}, written)
}

// IgnoresHealth reports whether an object is marked to be left out of its application's health.
func IgnoresHealth(o *Object) bool { return Annotation(o, ArgoPrefix+"ignore-healthcheck") == "true" }

// IsExtraneous reports whether an object is marked to leave its application Synced when the source lacks it.
func IsExtraneous(o *Object) bool {
	return slices.Contains(ListAnnotation(o, ArgoPrefix+"compare-options"), "IgnoreExtraneous")
}

// KeepPolicy returns the mark with which an object tells Helm or Flux never to delete it, or "".
func KeepPolicy(o *Object) string {
	const helmPolicy = "helm.sh/resource-policy"
	switch {
	case strings.EqualFold(strings.TrimSpace(Annotation(o, helmPolicy)), "keep"):
		return helmPolicy + ": keep"
	case FluxNoPrune.On(o):
		return FluxNoPrune.String()
	}
	return ""
}
