package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// A replacement gives a live object the labels, the annotations and all else but the metadata and status of
// another object. It is a patch and not an update, so that it needs no permission beyond an apply's.

// DryRunReplace returns what the server would make of a replacement. The error may be a *Rejection.
func (c *Conn) DryRunReplace(ctx context.Context, ref Ref, live, content *manifest.Object) (*manifest.Object, error) {
	request, err := c.jsonPatch(replacement(live, content))
	if err != nil {
		return nil, err
	}
	replaced, err := c.send(ctx, request.Param("dryRun", metav1.DryRunAll), ref)
	return replaced, asRejection(err)
}

// Replace gives an object, if it exists, the content that change makes of its live state.
// The error may be a *Rejection.
func (c *Conn) Replace(
	ctx context.Context, ref Ref, change func(live *manifest.Object) (*manifest.Object, error),
) error {
	return asRejection(c.updateExisting(ctx, ref, func(live *manifest.Object) error {
		content, err := change(live)
		if err != nil {
			return err
		}
		ifUnchanged := patchOperation{Op: "add", Path: "/metadata/resourceVersion", Value: live.GetResourceVersion()}
		request, err := c.jsonPatch(append(replacement(live, content), ifUnchanged))
		if err != nil {
			return err
		}
		_, err = c.send(ctx, request.Param("fieldManager", manifest.Manager), ref)
		return err
	}))
}

// patchOperation is one step of a JSON patch.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func replacement(live, content *manifest.Object) []patchOperation {
	operations := []patchOperation{
		{Op: "add", Path: "/metadata/labels", Value: content.GetLabels()},
		{Op: "add", Path: "/metadata/annotations", Value: content.GetAnnotations()},
	}
	either := maps.Clone(live.Object)
	maps.Copy(either, content.Object)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		path := "/" + pointerEscaper.Replace(name)
		switch value, wanted := content.Object[name]; {
		case name == "metadata" || name == "status":
		case wanted:
			operations = append(operations, patchOperation{Op: "add", Path: path, Value: value})
		default:
			operations = append(operations, patchOperation{Op: "remove", Path: path})
		}
	}
	return operations
}

func (c *Conn) jsonPatch(operations []patchOperation) (*rest.Request, error) {
	body, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	return c.rest.Patch(types.JSONPatchType).Body(body).Param("fieldValidation", metav1.FieldValidationStrict), nil
}
