package render

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

const notAnObject = "not a Kubernetes object, since it has no kind; " +
	"give it one, or leave the file out with directory.exclude"

// serverFields are the fields of metadata that only an API server writes.
var serverFields = []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"}

func isObject(value any) bool {
	fields, _ := value.(map[string]any)
	kind, _ := fields["kind"].(string)
	return kind != ""
}

// listItems returns the items of a List, and whether the object is one.
func listItems(fields map[string]any) ([]any, bool) {
	value, hasItems := fields["items"]
	if items, ok := value.([]any); ok {
		return items, true
	}
	isEmptyList := hasItems && value == nil && fields["spec"] == nil && fields["status"] == nil
	return nil, isEmptyList
}

// checkIdentity checks the fields by which an object is addressed.
func checkIdentity(o *manifest.Object) error {
	version, err := schema.ParseGroupVersion(o.GetAPIVersion())
	if err != nil || version.Version == "" {
		return fmt.Errorf("the %s has no usable apiVersion; give it one, such as v1 or apps/v1", o.GetKind())
	}

	metadata, _ := o.Object["metadata"].(map[string]any)
	_, namespaceIsText := metadata["namespace"].(string)
	badName := o.GetName() == "" && metadata["name"] != nil
	badNamespace := !namespaceIsText && metadata["namespace"] != nil
	if badName || badNamespace {
		return fmt.Errorf("the name or namespace of the %s is not text; quote it", o.GetKind())
	}

	if o.GetName() == "" && (o.GetGenerateName() == "" || manifest.HookOf(o) == nil) {
		const format = "the %s has no metadata.name; give it one, since only a hook may have generateName alone"
		return fmt.Errorf(format, o.GetKind())
	}
	return nil
}

// dropServerFields removes what a server wrote, which is there if the manifest came from kubectl get.
func dropServerFields(o *manifest.Object) {
	delete(o.Object, "status")

	metadata, _ := o.Object["metadata"].(map[string]any)
	for _, field := range serverFields {
		delete(metadata, field)
	}

	annotations, _ := metadata["annotations"].(map[string]any)
	delete(annotations, manifest.LastApplied)
}

func checkMetadataMaps(o *manifest.Object) error {
	metadata, _ := o.Object["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		if _, isMap := metadata[field].(map[string]any); !isMap && metadata[field] != nil {
			return fmt.Errorf("metadata.%s must hold keys with values; check its indentation", field)
		}
	}
	return nil
}

// rewriteObjects decodes each object, changes it, and puts it back in the slice.
func rewriteObjects(objects [][]byte, change func(*manifest.Object) error) error {
	for i, data := range objects {
		o := &manifest.Object{}
		if err := kjson.Unmarshal(data, &o.Object); err != nil {
			return err
		}
		if err := change(o); err != nil {
			return err
		}

		changed, err := json.Marshal(o.Object)
		if err != nil {
			return err
		}
		objects[i] = changed
	}
	return nil
}

// forEachDocument calls visit with each document of a tool's output that is not empty.
// A syntax error is reported as origin:line.
func forEachDocument(origin string, docs []manifest.Document, visit func(line int, value any) error) error {
	for _, doc := range docs {
		value, err := doc.Value()
		if err != nil {
			return fmt.Errorf("%s:%w", origin, err)
		}
		if value == nil {
			continue
		}
		if err := visit(doc.Line, value); err != nil {
			return err
		}
	}
	return nil
}
