package cluster

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// probeName is given to an object in a dry run that must not be affected by the live object of its own name.
const probeName = "reckon-trial"

// dryRunCreate tries the creation of an object under a name.
func (c *Conn) dryRunCreate(
	ctx context.Context, ref Ref, desired *manifest.Object, name, fieldValidation string,
) (*manifest.Object, error) {
	probe := desired.DeepCopy()
	probe.SetNamespace(ref.Key.Namespace)
	probe.SetName(name)
	probe.SetResourceVersion("")
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: fieldValidation}
	return call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.objects(ref).Create(ctx, probe, options)
	})
}

// DryRunCreate returns what the server would make of a desired object if there were
// none yet, or nil if it will not say. It changes nothing.
func (c *Conn) DryRunCreate(ctx context.Context, ref Ref, desired *manifest.Object) *manifest.Object {
	created, err := c.dryRunCreate(ctx, ref, desired, probeName, metav1.FieldValidationIgnore)
	if err != nil {
		return nil
	}
	return created
}

var unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)

// DropUnknown removes from desired the fields that the server's schema lacks, which a
// server-side apply would refuse. Any other error is left for that apply to meet.
func (c *Conn) DropUnknown(ctx context.Context, ref Ref, desired *manifest.Object) {
	_, err := c.dryRunCreate(ctx, ref, desired, probeName, metav1.FieldValidationStrict)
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
