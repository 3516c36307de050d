package manifest

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// The marks that a managed object carries.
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

// Annotation reads one annotation without copying the rest.
func Annotation(o *Object, name string) string {
	value, _, _ := unstructured.NestedString(o.Object, "metadata", "annotations", name)
	return value
}

// ListAnnotation reads an annotation that holds a comma-separated list.
func ListAnnotation(o *Object, name string) []string {
	var items []string
	for item := range strings.SplitSeq(Annotation(o, name), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// IsSecret reports whether o is a core Secret.
func IsSecret(o *Object) bool { return o.GetKind() == "Secret" && o.GetAPIVersion() == "v1" }

// Mark sets one label or annotation. SetLabels would drop all the others if one of
// them were not text, where the server names the culprit.
func Mark(o *Object, field, key, value string) {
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

// Images lists the container images in an object, wherever its kind keeps its pods.
func Images(o *Object) (images []string) {
	var search func(value any, under string)
	search = func(value any, under string) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				search(item, under)
			}
		case map[string]any:
			for key, child := range value {
				text, _ := child.(string)
				holdsImage := strings.HasSuffix(strings.ToLower(under), "containers") || under == "container" || under == "spec"
				if text != "" && (key == "image" && holdsImage || key == "reference" && under == "image") {
					images = append(images, text)
				}
				search(child, key)
			}
		}
	}
	if !strings.HasPrefix(o.GetKind(), "Application") && o.GetKind() != "CustomResourceDefinition" {
		search(o.Object, "")
	}
	return images
}
