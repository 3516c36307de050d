package manifest

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// The label and the annotation that every managed object carries.
const (
	InstanceLabel = "reckon/instance"
	AppAnnotation = "reckon/app"
)

// UntrackedAnnotation marks the Namespace that managedNamespaceMetadata makes. It is never pruned.
const UntrackedAnnotation = "reckon/untracked"

// SecretFieldsAnnotation lists the places in an object that hold secrets.
const SecretFieldsAnnotation = "reckon/secret-fields"

// ReplicasAnnotation holds the replicas that git gives the target of a Canary.
const ReplicasAnnotation = "reckon/replicas"

// LastApplied is the annotation in which kubectl keeps a copy of the object.
const LastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// ArgoHookFinalizer is what Argo CD puts on a hook, and may have left on one that reckon takes over.
const ArgoHookFinalizer = ArgoPrefix + "hook-finalizer"

// ArgoPrefix starts the names of Argo CD's annotations and labels.
const ArgoPrefix = "argocd.argoproj.io/"

// ParseAll reads the objects of a render, which are JSON.
func ParseAll(encoded [][]byte) ([]*Object, error) {
	objects := make([]*Object, len(encoded))
	for i, data := range encoded {
		objects[i] = &Object{}
		if err := kjson.Unmarshal(data, &objects[i].Object); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// EncodeAll is the reverse of ParseAll.
func EncodeAll(objects []*Object) ([][]byte, error) {
	encoded := make([][]byte, len(objects))
	for i, o := range objects {
		data, err := json.Marshal(o.Object)
		if err != nil {
			return nil, err
		}
		encoded[i] = data
	}
	return encoded, nil
}

// Annotation reads one annotation without copying the rest.
func Annotation(o *Object, name string) string {
	value, _, _ := unstructured.NestedString(o.Object, "metadata", "annotations", name)
	return value
}

// ListAnnotation reads an annotation that holds a comma-separated list.
func ListAnnotation(o *Object, name string) []string {
	var items []string
	for item := range strings.SplitSeq(Annotation(o, name), ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// IsSecret reports whether o is a core Secret.
func IsSecret(o *Object) bool { return o.GetKind() == "Secret" && o.GetAPIVersion() == "v1" }

// SetMetadata sets one label or annotation; field is "labels" or "annotations". If another entry is not text,
// SetMetadata keeps it, so that the server can name it in its error. SetLabels would silently drop every entry.
func SetMetadata(o *Object, field, key, value string) {
	metadata, ok := o.Object["metadata"].(map[string]any)
	if !ok {
		return
	}
	entries, ok := metadata[field].(map[string]any)
	if !ok {
		entries = map[string]any{}
		metadata[field] = entries
	}
	entries[key] = value
}
