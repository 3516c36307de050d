package flux

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
)

// ToChildren prepares the objects that a Flux application has rendered.
//
// Each object of a kind that reckon runs becomes a child: it moves to reckon's own API group, so that it does not go
// to the cluster. An application takes a copy of the sources that were rendered with it, so that a commit which
// changes both takes effect at once. Flux's controllers, its other kinds, and the objects that conf.d defines too are
// left out.
func ToChildren(
	objects []*manifest.Object, onNode api.FluxOnNode,
) (kept []*manifest.Object, warnings []string, err error) {
	var children []*manifest.Object
	installed := installedIn(objects)
	for _, o := range objects {
		_, isOwnKind := kinds[o.GetKind()]
		switch isFluxKind := isFluxGroup(o.GroupVersionKind().Group); {
		case isOfInstallation(o, installed):
			warnings = append(warnings, lockdownWarnings(o)...)
		case !isFluxKind:
			kept = append(kept, o)
		case !isOwnKind:
			warnings = append(warnings, skippedWarning(o))
		case onNode[nameOf(o)] != nil:
			warnings = append(warnings, differencesFromNode(o, onNode[nameOf(o)])...)
		default:
			if err := makeChild(o); err != nil {
				return nil, nil, err
			}
			if manifest.FluxCreateOnly.On(o) {
				const format = "%s follows git though it has %s, since nothing else can edit it; remove that"
				warnings = append(warnings, fmt.Sprintf(format, o.GetName(), manifest.FluxCreateOnly))
			}
			kept, children = append(kept, o), append(children, o)
		}
	}
	return kept, warnings, embedSources(children)
}

// isFluxGroup is false for the groups of controllers that others have written, such as infra.contrib.fluxcd.io.
func isFluxGroup(group string) bool {
	isOfOperator := group == "fluxcd.controlplane.io"
	return strings.HasSuffix(group, ".toolkit.fluxcd.io") || group == kinds[generatorKind].group || isOfOperator
}

func idOf(o *manifest.Object) objectID {
	return objectID{kind: o.GetKind(), namespace: cmp.Or(o.GetNamespace(), defaultNamespace), name: o.GetName()}
}

func nameOf(o *manifest.Object) string { return (&Definition{id: idOf(o)}).Name() }

// controllerKinds are those that Flux's own installation is made of, apart from its Namespace and its CRDs.
// A user's dashboards and monitors often have Flux's label too.
var controllerKinds = []string{
	"Deployment", "Service", "ServiceAccount", "NetworkPolicy", "ResourceQuota",
	"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding",
}

// installedIn returns the namespaces in which some objects install Flux's controllers.
func installedIn(objects []*manifest.Object) (namespaces []string) {
	for _, o := range objects {
		if hasFluxLabel(o) && o.GetKind() == "Deployment" && strings.HasSuffix(o.GetName(), "-controller") {
			namespaces = append(namespaces, o.GetNamespace())
		}
	}
	return namespaces
}

func hasFluxLabel(o *manifest.Object) bool { return o.GetLabels()[api.PartOfLabel] == "flux" }

func isOfInstallation(o *manifest.Object, namespaces []string) bool {
	if _, group, _ := strings.Cut(o.GetName(), "."); o.GetKind() == "CustomResourceDefinition" {
		return isFluxGroup(group)
	}
	isBeside := slices.Contains(namespaces, o.GetNamespace()) || len(namespaces) > 0 && o.GetNamespace() == ""
	return isBeside && hasFluxLabel(o) && slices.Contains(controllerKinds, o.GetKind())
}

// lockdownFlags matches those with which Flux's controllers keep tenants apart.
var lockdownFlags = regexp.MustCompile(`--default-service-account=\w|--no-(cross-namespace-refs|remote-bases)(=true)?"`)

func lockdownWarnings(o *manifest.Object) (warnings []string) {
	if o.GetKind() != "Deployment" {
		return nil
	}
	text, _ := json.Marshal(o.Object["spec"]) // It was decoded from JSON.
	for _, match := range lockdownFlags.FindAllString(string(text), -1) {
		flag, _, _ := strings.Cut(strings.TrimSuffix(match, `"`), "=")
		const format = "Flux's controllers are set to run with %s, which reckon does not follow; " +
			"set limits in the AppProject default"
		warnings = append(warnings, fmt.Sprintf(format, flag))
	}
	return warnings
}

func skippedWarning(o *manifest.Object) string {
	reason := "only Flux's own controllers act on it"
	switch o.GroupVersionKind().Group {
	case "notification.toolkit.fluxcd.io":
		reason = "reckon has notifications of its own; set those in reckon.yaml"
	case "image.toolkit.fluxcd.io":
		reason = "reckon never writes to git; update images from elsewhere"
	}
	return fmt.Sprintf("skipped %s, since %s", idOf(o), reason)
}

func makeChild(o *manifest.Object) error {
	id := idOf(o)
	if err := checkAPIVersion(o.GetAPIVersion(), id.kind); err != nil {
		return fmt.Errorf("%s: the apiVersion %w", id, err)
	}
	if err := id.check(); err != nil {
		return fmt.Errorf("%s: %w", id, err)
	}
	o.SetAPIVersion(childAPIVersion)
	o.SetNamespace("")
	o.SetName(id.fullName())
	return nil
}

func embedSources(children []*manifest.Object) error {
	// Whether a source may name a folder of the node is decided when the child is read on the node.
	from := api.Lineage{Parent: "the render", Local: true}
	var catalog Catalog
	apps, sources := map[*Definition]*manifest.Object{}, map[*Definition]*manifest.Object{}
	for _, o := range children {
		data, err := json.Marshal(o.Object)
		if err != nil {
			return err
		}
		switch def := ReadChild(data, from); {
		case def == nil:
			return fmt.Errorf("%s %s cannot be read; check its metadata", o.GetKind(), o.GetName())
		case def.IsApp():
			apps[def] = o
		default:
			sources[def] = o
			catalog.rendered = append(catalog.rendered, def)
		}
	}

	for def, app := range apps {
		var copies []any
		for _, used := range catalog.translate(def).used {
			source := sources[used]
			if source == nil {
				continue
			}
			copies = append(copies, map[string]any{
				"apiVersion": childAPIVersion, "kind": source.GetKind(),
				"metadata": map[string]any{"name": source.GetName()}, "spec": source.Object["spec"],
			})
			if len(secrets.FieldsOf(source)) > 0 {
				secrets.Conceal(app, "sources")
			}
		}
		if len(copies) > 0 {
			app.Object["sources"] = copies
		}
	}
	return nil
}
