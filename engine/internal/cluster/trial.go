package cluster

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// TrialName is given to an object in a dry run that must not be affected by the live object of its own name.
const TrialName = "reckon-trial"

// dryRunCreate tries the creation of an object under TrialName.
func (c *Conn) dryRunCreate(
	ctx context.Context, ref Ref, desired *manifest.Object, fieldValidation string,
) (*manifest.Object, error) {
	trial := desired.DeepCopy()
	trial.SetNamespace(ref.Key.Namespace)
	trial.SetName(TrialName)
	trial.SetResourceVersion("")

	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: fieldValidation}
	return call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.objects(ref).Create(ctx, trial, options)
	})
}

// DryRunCreate returns what the server would make of a desired object if there were
// none yet, or nil if it will not say. It changes nothing.
func (c *Conn) DryRunCreate(ctx context.Context, ref Ref, desired *manifest.Object) *manifest.Object {
	created, err := c.dryRunCreate(ctx, ref, desired, metav1.FieldValidationIgnore)
	if err != nil {
		return nil
	}
	return created
}

// Creatable reports whether the object could be made again if the live one were deleted.
// If the server cannot be asked, the answer is no.
func (c *Conn) Creatable(ctx context.Context, ref Ref, desired *manifest.Object) bool {
	_, err := c.dryRunCreate(ctx, ref, desired, metav1.FieldValidationStrict)
	if err == nil {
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
	_, err := c.dryRunCreate(ctx, ref, desired, metav1.FieldValidationStrict)
	if !apierrors.IsBadRequest(err) {
		return
	}
	for _, match := range unknownField.FindAllStringSubmatch(err.Error(), -1) {
		deleteField(desired.Object, match[1])
	}
}

// deleteField deletes a path such as spec.containers[0].colour. The path
// cannot simply be split, because the server does not escape a dot in a key.
func deleteField(value any, path string) {
	switch value := value.(type) {
	case map[string]any:
		delete(value, path)
		for key, child := range value {
			if strings.HasPrefix(path, key+".") || strings.HasPrefix(path, key+"[") {
				deleteField(child, strings.TrimPrefix(path[len(key):], "."))
			}
		}
	case []any:
		for i, item := range value {
			if rest, ok := strings.CutPrefix(path, fmt.Sprintf("[%d]", i)); ok {
				deleteField(item, strings.TrimPrefix(rest, "."))
			}
		}
	}
}
