package render

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// lookupFunction returns the lookup of templates, which asks the daemon.
func (r release) lookupFunction(files *files) func(apiVersion, kind, namespace, name string) (map[string]any, error) {
	daemon := files.at(Place{})
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		query := api.Lookup{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}
		a, err := daemon.get(opLookup, encodeLookup(query))
		if err != nil {
			return nil, err
		}
		if a.Found.Unserved && !r.definesKind(query) {
			return map[string]any{}, checkAPIIsServed(daemon, query)
		}
		return lookupResult(query, a.Found)
	}
}

// checkAPIIsServed follows Helm, for which an unknown API version is an error. An unknown kind in a known
// version is only a miss.
func checkAPIIsServed(daemon *files, query api.Lookup) error {
	a, err := daemon.get(opHasAPI, query.APIVersion)
	if err != nil || len(a.Words) > 0 {
		return err
	}
	const format = "%s: the cluster does not serve that API; install it, or ask .Capabilities.APIVersions.Has first"
	return daemon.fail(fmt.Errorf(format, query))
}

// definesKind reports whether crds/ has the kind of a lookup. Helm installs those files before it renders.
func (r release) definesKind(query api.Lookup) bool {
	wanted := schema.FromAPIVersionAndKind(query.APIVersion, query.Kind)
	defines := func(value any) bool {
		fields, _ := value.(map[string]any)
		group, _, _ := unstructured.NestedString(fields, "spec", "group")
		kind, _, _ := unstructured.NestedString(fields, "spec", "names", "kind")
		return group == wanted.Group && kind == wanted.Kind
	}
	return slices.ContainsFunc(r.crds(), func(crd helmDocument) bool {
		values, _ := readPrinted(crd.text) // A file that does not parse fails the render later.
		return slices.ContainsFunc(values, defines)
	})
}

// lookupResult returns what a template sees. It is made anew for each call, since a template can change it.
func lookupResult(query api.Lookup, found api.Found) (map[string]any, error) {
	result := map[string]any{}
	items := []any{}
	for _, data := range found.Objects {
		result = map[string]any{}
		if err := kjson.Unmarshal(data, &result); err != nil {
			return nil, err
		}
		items = append(items, result)
	}

	if found.IsList {
		result = map[string]any{
			"apiVersion": query.APIVersion, "kind": query.Kind + "List", "metadata": map[string]any{}, "items": items,
		}
	}
	return result, nil
}
