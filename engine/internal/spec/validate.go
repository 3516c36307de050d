package spec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/script"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

var hint = suggest.Hint

// The annotations that reckon reads on an Application.
const (
	gitScheduleAnnotation     = "reckon/git-schedule"
	clusterScheduleAnnotation = "reckon/cluster-schedule"
	placementAnnotation       = "reckon/placement"
	// SecretsAnnotation has placeholders replaced in any source.
	SecretsAnnotation = "reckon/secrets"
)

// CheckName says what is wrong with an application's name, which is also a file's.
func CheckName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q is not a valid name; use lower-case letters, digits, '-' and '.'", name)
	}
	return nil
}

// decodeApplication returns nil when the document has no usable name.
func decodeApplication(d *decoder, node *yaml.Node) *Application {
	var doc struct {
		typeMeta
		Metadata  Metadata        `json:"metadata"`
		Spec      ApplicationSpec `json:"spec"`
		Status    yaml.Node       `json:"status"`
		Operation yaml.Node       `json:"operation"`
	}
	d.decode(node, &doc)
	if err := CheckName(doc.Metadata.Name); err != nil {
		d.errorf("metadata.name", "%v", err)
		return nil
	}
	app := &Application{Metadata: doc.Metadata, Spec: doc.Spec, File: d.file, Line: node.Line}
	if !doc.Operation.IsZero() {
		d.warnf("operation", "is ignored; run 'reckon sync %s' instead", app.Name())
	}
	app.checkAnnotations(d)
	app.Spec.check(d)
	app.Spec.Destination.check(d, app.Placement != nil)
	app.Problems = d.problems
	return app
}

func (a *Application) checkAnnotations(d *decoder) {
	schedules := map[string]*schedule.Schedule{
		gitScheduleAnnotation: &a.Schedules.Git, clusterScheduleAnnotation: &a.Schedules.Cluster,
	}
	for _, name := range slices.Sorted(maps.Keys(a.Metadata.Annotations)) {
		field := "metadata.annotations." + name
		switch {
		case schedules[name] != nil:
			parsed, err := schedule.Parse(a.Metadata.Annotations[name])
			if err != nil {
				d.errorf(field, "%v", err)
				continue
			}
			*schedules[name] = parsed
		case name == SecretsAnnotation:
			if value := a.Metadata.Annotations[name]; value != "true" && value != "false" {
				d.errorf(field, "%q is neither true nor false; write one of those", value)
			}
		case name == placementAnnotation:
			a.Placement = new(a.Metadata.Annotations[name])
			checkSelector(d, field, *a.Placement)
		case name == manifest.ArgoPrefix+"skip-reconcile" && a.Metadata.Annotations[name] == "true":
			d.errorf(field, "is not supported, and ignoring it would change what is deployed; remove it")
		case strings.HasPrefix(name, "reckon/") && name != manifest.SecretFieldsAnnotation:
			d.errorf(field, "unknown annotation; %s", hint(name, append(slices.Collect(maps.Keys(schedules)), SecretsAnnotation, placementAnnotation)))
		}
	}
}

func (s *ApplicationSpec) check(d *decoder) {
	s.checkSources(d)
	s.SyncPolicy.check(d)
	for i, rule := range s.IgnoreDifferences {
		rule.check(d, fmt.Sprintf("spec.ignoreDifferences[%d]", i))
	}
}

func (i Ignore) check(d *decoder, field string) {
	if i.Kind == "" {
		d.errorf(field+".kind", "is missing; name one, or write '*'")
	}
	for n, pointer := range i.JSONPointers {
		if !strings.HasPrefix(pointer, "/") {
			d.errorf(fmt.Sprintf("%s.jsonPointers[%d]", field, n), "%q is not a JSON pointer; write it like /spec/replicas", pointer)
		}
	}
	for n, expression := range i.JQPathExpressions {
		if _, err := script.CompilePaths(expression); err != nil {
			d.errorf(fmt.Sprintf("%s.jqPathExpressions[%d]", field, n), "%v; write it like .spec.containers[].image", err)
		}
	}
}

func (d *decoder) failed(field string) bool {
	return slices.ContainsFunc(d.problems, func(p Problem) bool { return p.Field == field })
}

func checkSelector(d *decoder, field, text string) {
	if _, err := labels.Parse(text); err != nil {
		d.errorf(field, "%q is not a label selector; write it like site=harbour,tier!=test", text)
	}
}

func (dest Destination) check(d *decoder, placed bool) {
	const field = "spec.destination"
	switch {
	case dest.Server != "" && dest.Name != "":
		d.errorf(field, "has both server and name; keep one")
	case placed && dest.Server+dest.Name != "":
		d.errorf(field, "names a cluster, and %s would choose one; keep one of the two", placementAnnotation)
	case !placed && dest.Server+dest.Name == "":
		d.errorf(field, "names no cluster; add 'name: %s'", DefaultTarget)
	}
	if dest.Namespace != "" && len(validation.IsDNS1123Label(dest.Namespace)) > 0 {
		d.errorf(field+".namespace", "%q is not a valid namespace; use lower-case letters, digits and '-'", dest.Namespace)
	}
}

// syncOptions lists each option's values.
var syncOptions = map[string][]string{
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

// CheckSyncOption says what is wrong with a Name=value.
func CheckSyncOption(option string) error {
	name, value, _ := strings.Cut(strings.TrimSpace(option), "=")
	switch values, known := syncOptions[name]; {
	case !known:
		return fmt.Errorf("unknown option %q; %s", name, hint(name, slices.Collect(maps.Keys(syncOptions))))
	case !slices.Contains(values, value):
		return fmt.Errorf("%q is no value of %s; %s", value, name, hint(value, values))
	}
	return nil
}

func (p SyncPolicy) check(d *decoder) {
	if p.Automated == nil && d.has("spec.syncPolicy.automated") {
		d.warnf("spec.syncPolicy.automated", "is empty, which turns automation off; write {} to turn it on")
	}
	if hasValue(reflect.ValueOf(p.ManagedNamespaceMetadata)) && p.SyncOptions.Get("CreateNamespace") != "true" {
		d.warnf("spec.syncPolicy.managedNamespaceMetadata", "has no effect; add the sync option CreateNamespace=true")
	}
	if p.Retry.Backoff.Factor < 0 {
		d.errorf("spec.syncPolicy.retry.backoff.factor", "is negative; write 1 or more")
	}
	for i, option := range p.SyncOptions {
		field := fmt.Sprintf("spec.syncPolicy.syncOptions[%d]", i)
		switch err := CheckSyncOption(option); {
		case err != nil:
			d.errorf(field, "%v", err)
		case option == "ServerSideApply=false" || option == "RespectIgnoreDifferences=false":
			d.warnf(field, "%s is ignored; reckon always applies on the server, and leaves ignored fields as they are", option)
		}
	}
}

// NoSuchApp is the error for a name that is not among the known ones.
func NoSuchApp(dir, name string, known []string) error {
	if len(known) == 0 {
		return fmt.Errorf("no application is called %q, and %s defines none; add one with 'reckon app add'", name, Folder(dir))
	}
	return fmt.Errorf("no application is called %q; %s", name, hint(name, known))
}
