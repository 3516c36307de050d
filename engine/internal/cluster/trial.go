package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// TrialName is given to an object in a dry run that must not be affected by the live object of its own name.
const TrialName = "reckon-trial"

// dryRunCreate tries the creation of an object under a name.
func (c *Conn) dryRunCreate(
	ctx context.Context, ref Ref, desired *manifest.Object, name, fieldValidation string,
) (*manifest.Object, error) {
	trial := desired.DeepCopy()
	trial.SetNamespace(ref.Key.Namespace)
	trial.SetName(name)
	trial.SetResourceVersion("")
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: fieldValidation}
	return call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.objects(ref).Create(ctx, trial, options)
	})
}

// patchOperation is one step of a JSON patch.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// DryRunReplace returns what the server would make of a live object if its labels, its annotations and all else but
// its metadata and status were replaced by another object's. It changes nothing. The error may be a *Rejection.
//
// It is a patch and not an update, so that it needs no permission beyond an apply's.
func (c *Conn) DryRunReplace(ctx context.Context, ref Ref, live, content *manifest.Object) (*manifest.Object, error) {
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
	body, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}

	request := c.rest.Patch(types.JSONPatchType).Body(body).Param("dryRun", metav1.DryRunAll)
	replaced, err := c.send(ctx, request.Param("fieldValidation", metav1.FieldValidationStrict), ref)
	return replaced, asRejection(err)
}

// DryRunCreate returns what the server would make of a desired object if there were
// none yet, or nil if it will not say. It changes nothing.
func (c *Conn) DryRunCreate(ctx context.Context, ref Ref, desired *manifest.Object) *manifest.Object {
	created, err := c.dryRunCreate(ctx, ref, desired, TrialName, metav1.FieldValidationIgnore)
	if err != nil {
		return nil
	}
	return created
}

// Creatable reports whether the object could be made again if the live one were deleted.
// If the server cannot be asked, the answer is no.
func (c *Conn) Creatable(ctx context.Context, ref Ref, desired *manifest.Object) bool {
	// The server looks for an object of the same name last of all.
	_, err := c.dryRunCreate(ctx, ref, desired, ref.Key.Name, metav1.FieldValidationStrict)
	if err == nil || apierrors.IsAlreadyExists(err) {
		return true
	}

	// The live object may itself hold the port, address or quota that the trial was refused.
	rejection, rejected := errors.AsType[*Rejection](asRejection(err))
	return rejected && rejection.Clashes()
}

var unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)

// DropUnknown removes from desired the fields that the server's schema lacks, which a
// server-side apply would refuse. Any other error is left for that apply to meet.
func (c *Conn) DropUnknown(ctx context.Context, ref Ref, desired *manifest.Object) {
	_, err := c.dryRunCreate(ctx, ref, desired, TrialName, metav1.FieldValidationStrict)
	if !apierrors.IsBadRequest(err) {
		return
	}
	for _, match := range unknownField.FindAllStringSubmatch(err.Error(), -1) {
		visitField(desired.Object, match[1], func(parent map[string]any, key string) { delete(parent, key) })
	}
}

// visitField finds a path such as spec.containers[0].colour. The path
// cannot simply be split, because the server does not escape a dot in a key.
func visitField(value any, path string, visit func(parent map[string]any, key string)) {
	switch value := value.(type) {
	case map[string]any:
		if _, exists := value[path]; exists {
			visit(value, path)
		}
		for key, child := range value {
			if strings.HasPrefix(path, key+".") || strings.HasPrefix(path, key+"[") {
				visitField(child, strings.TrimPrefix(path[len(key):], "."), visit)
			}
		}
	case []any:
		for i, item := range value {
			if rest, ok := strings.CutPrefix(path, fmt.Sprintf("[%d]", i)); ok {
				visitField(item, strings.TrimPrefix(rest, "."), visit)
			}
		}
	}
}
