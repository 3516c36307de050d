// Package argocd reads Argo CD's objects, and translates them into the values of package api.
//
// Those objects are Application, ApplicationSet, AppProject, ConfigManagementPlugin, and the Secrets and ConfigMaps
// that configure Argo CD. A field that reckon does not implement is an error if it would change what is deployed,
// and else a warning. It is never dropped in silence.
package argocd

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/annotation"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/script"
)

// APIVersion is that of an Application.
const APIVersion = "argoproj.io/v1alpha1"

// CascadeFinalizer, with or without a suffix, makes a pruned Application take its objects with it.
const CascadeFinalizer = "resources-finalizer.argocd.argoproj.io"

// The annotations of Argo CD that reckon reads on an Application.
const (
	skipReconcileAnnotation    = manifest.ArgoPrefix + "skip-reconcile"
	deletionApprovedAnnotation = manifest.ArgoPrefix + "deletion-approved"
)

type application struct {
	decode.TypeMeta
	Metadata  decode.Metadata `json:"metadata"`
	Spec      applicationSpec `json:"spec"`
	Status    yaml.Node       `json:"status"`
	Operation yaml.Node       `json:"operation"`
}

type applicationSpec struct {
	Project              string       `json:"project"`
	Source               source       `json:"source"`
	Sources              []source     `json:"sources"`
	SourceHydrator       hydrator     `json:"sourceHydrator"`
	Destination          destination  `json:"destination"`
	SyncPolicy           syncPolicy   `json:"syncPolicy"`
	IgnoreDifferences    []api.Ignore `json:"ignoreDifferences"`
	RevisionHistoryLimit *int         `json:"revisionHistoryLimit"`
	Info                 []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"info"`
}

type destination struct {
	Server    string `json:"server"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// ReadApplication translates an Application. It returns nil if the document has no usable name.
// The application has no Target until it has been through Confine.
func ReadApplication(d *decode.Decoder, node *yaml.Node) *api.App {
	var doc application
	d.Decode(node, &doc)
	if err := api.CheckName(doc.Metadata.Name); err != nil {
		d.Errorf("metadata.name", "%v", err)
		return nil
	}
	app := api.NewApp(doc.Metadata.Name)
	app.File, app.Line = d.File, node.Line
	if !doc.Operation.IsZero() {
		d.Warnf("operation", "is ignored; run 'reckon sync %s' instead", app.Name)
	}
	readAnnotations(d, doc.Metadata.Annotations, app)

	spec := doc.Spec
	app.Project = cmp.Or(spec.Project, api.DefaultProject)
	app.Sources = readSources(d, spec)
	app.Sync = readSyncPolicy(d, spec.SyncPolicy)

	app.Ignore = spec.IgnoreDifferences
	for i, rule := range app.Ignore {
		checkIgnore(d, decode.Item("spec.ignoreDifferences", i), rule)
	}

	checkDestination(d, spec.Destination, app.Placement != nil)
	app.Destination = api.TargetRef{Name: spec.Destination.Name, Server: spec.Destination.Server}
	app.Namespace = spec.Destination.Namespace

	if spec.RevisionHistoryLimit != nil {
		app.HistoryLimit = max(*spec.RevisionHistoryLimit, 0)
	}
	app.RemovalPropagation = app.Sync.Options.Propagation
	if slices.Contains(doc.Metadata.Finalizers, CascadeFinalizer+"/background") {
		app.RemovalPropagation = "background"
	}
	app.Problems = slices.Clone(d.Problems)
	return app
}

// readAnnotations sets the fields of an application that come from annotations.
func readAnnotations(d *decode.Decoder, annotations map[string]string, app *api.App) {
	const field = "metadata.annotations."
	app.DeletionApprovedAt = readApproval(d, field+deletionApprovedAnnotation, annotations[deletionApprovedAnnotation])
	if annotations[skipReconcileAnnotation] == "true" {
		d.Errorf(field+skipReconcileAnnotation, decode.UnsupportedMessage)
	}
	annotation.Read(d, annotations, app)
}

func readApproval(d *decode.Decoder, field, text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil && text != "" {
		d.Warnf(field, "%q is not a moment, so it approves nothing; write one like 2027-03-14T03:10:00Z", text)
	}
	return at.UTC()
}

func checkIgnore(d *decode.Decoder, field string, rule api.Ignore) {
	if rule.Kind == "" {
		d.Errorf(field+".kind", "is missing; name one, or write '*'")
	}
	for i, pointer := range rule.JSONPointers {
		if !strings.HasPrefix(pointer, "/") {
			d.Errorf(decode.Item(field+".jsonPointers", i),
				"%q is not a JSON pointer; write it like /spec/replicas", pointer)
		}
	}
	for i, expression := range rule.JQPathExpressions {
		if _, err := script.CompilePaths(expression); err != nil {
			d.Errorf(decode.Item(field+".jqPathExpressions", i), "%v; write it like .spec.containers[].image", err)
		}
	}
}

func checkDestination(d *decode.Decoder, dest destination, hasPlacement bool) {
	const field = "spec.destination"
	namesCluster := dest.Server != "" || dest.Name != ""
	switch {
	case dest.Server != "" && dest.Name != "":
		d.Errorf(field, "has both server and name; keep one")
	case hasPlacement && namesCluster:
		d.Errorf(field, "names a cluster, and %s would choose one; keep one of the two", annotation.Placement)
	case !hasPlacement && !namesCluster:
		d.Errorf(field, "names no cluster; add 'name: %s'", api.DefaultTarget)
	}
	if err := api.CheckNamespace(dest.Namespace); err != nil && dest.Namespace != "" {
		d.Errorf(field+".namespace", "%v", err)
	}
}
