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

// tryCreate dry-runs the creation of an object under a name that is free.
func (c *Conn) tryCreate(ctx context.Context, ref Ref, desired *manifest.Object, validation string) (*manifest.Object, error) {
	trial := desired.DeepCopy()
	trial.SetNamespace(ref.Key.Namespace)
	trial.SetName(TrialName)
	trial.SetResourceVersion("")
	return call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.objects(ref).Create(ctx, trial, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: validation})
	})
}

// Pristine returns what the server would make of a desired object if there were
// none yet, or nil if it will not say. It changes nothing.
func (c *Conn) Pristine(ctx context.Context, ref Ref, desired *manifest.Object) *manifest.Object {
	made, err := c.tryCreate(ctx, ref, desired, metav1.FieldValidationIgnore)
	if err != nil {
		return nil
	}
	return made
}

// Creatable reports whether the object could be made again if the live one were deleted.
func (c *Conn) Creatable(ctx context.Context, ref Ref, desired *manifest.Object) bool {
	_, err := c.tryCreate(ctx, ref, desired, metav1.FieldValidationStrict)
	rejection, rejected := errors.AsType[*Rejection](asRejection(err))
	return err == nil || rejected && rejection.Clashes()
}

var unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)

// DropUnknown removes from desired the fields that the server's schema lacks,
// which a server-side apply would refuse.
func (c *Conn) DropUnknown(ctx context.Context, ref Ref, desired *manifest.Object) {
	if _, err := c.tryCreate(ctx, ref, desired, metav1.FieldValidationStrict); apierrors.IsBadRequest(err) {
		for _, match := range unknownField.FindAllStringSubmatch(err.Error(), -1) {
			drop(desired.Object, match[1])
		}
	}
}

// drop deletes a path such as spec.containers[0].colour.
func drop(value any, path string) {
	switch value := value.(type) {
	case map[string]any:
		delete(value, path)
		for key, child := range value {
			if rest, within := strings.CutPrefix(path, key); within && rest != "" && (rest[0] == '.' || rest[0] == '[') {
				drop(child, strings.TrimPrefix(rest, "."))
			}
		}
	case []any:
		for i, item := range value {
			if rest, within := strings.CutPrefix(path, fmt.Sprintf("[%d]", i)); within {
				drop(item, strings.TrimPrefix(rest, "."))
			}
		}
	}
}
