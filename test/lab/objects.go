package lab

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// Object is a live object.
type Object struct{ unstructured.Unstructured }

// Text returns the field at a dotted path as text, or "" if it is absent. A
// number in the path indexes a list.
func (o *Object) Text(path string) string {
	if o == nil {
		return ""
	}
	var value any = o.Object
	for step := range strings.SplitSeq(path, ".") {
		value = childOf(value, step)
	}
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

// childOf returns a map's field or a list's item, or nil if there is none.
func childOf(parent any, step string) any {
	switch parent := parent.(type) {
	case map[string]any:
		return parent[step]
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(parent) {
			return parent[i]
		}
	}
	return nil
}

// Get reads the object at an API path. It returns nil if there is none.
func (c *Cluster) Get(ctx context.Context, path string) (*Object, error) {
	data, err := c.rest.Get().AbsPath(path).Do(ctx).Raw()
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	o := &Object{}
	return o, o.UnmarshalJSON(data)
}

// List reads the objects at the API path of a resource.
func (c *Cluster) List(ctx context.Context, path string) (objects []*Object, err error) {
	data, err := c.rest.Get().AbsPath(path).Do(ctx).Raw()
	if err != nil {
		return nil, err
	}
	var list unstructured.UnstructuredList
	if err := list.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	for _, item := range list.Items {
		objects = append(objects, &Object{Unstructured: item})
	}
	return objects, nil
}

// Read returns the text at an API path, which may have a query: a pod's log, or an answer through a Service's proxy.
// It tries only once, so that the caller sees every failure.
func (c *Cluster) Read(ctx context.Context, uri string) (string, error) {
	data, err := c.rest.Get().RequestURI(uri).MaxRetries(0).Do(ctx).Raw()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, data)
	}
	return string(data), nil
}

// Create posts an object, in YAML or JSON, to an API path.
func (c *Cluster) Create(ctx context.Context, path, manager, object string) error {
	body, err := yaml.YAMLToJSON([]byte(object))
	if err != nil {
		return err
	}
	request := c.rest.Post().AbsPath(path).Param("fieldManager", manager).SetHeader("Content-Type", "application/json")
	return request.Body(body).Do(ctx).Error()
}

// Patch merges a patch, in YAML or JSON, into the object at an API path.
func (c *Cluster) Patch(ctx context.Context, path, manager, patch string) error {
	body, err := yaml.YAMLToJSON([]byte(patch))
	if err != nil {
		return err
	}
	request := c.rest.Patch(types.MergePatchType).AbsPath(path).Param("fieldManager", manager)
	return request.Body(body).Do(ctx).Error()
}

// Apply makes a server-side apply of an object, in YAML or JSON, at its API path.
func (c *Cluster) Apply(ctx context.Context, path, manager, object string) error {
	request := c.rest.Patch(types.ApplyPatchType).AbsPath(path).Param("fieldManager", manager).Param("force", "true")
	return request.Body([]byte(object)).Do(ctx).Error()
}

// DryRunCreate returns what the server would make of an object that was posted to an API path.
func (c *Cluster) DryRunCreate(ctx context.Context, path, object string) (*Object, error) {
	request := c.rest.Post().AbsPath(path).Param("dryRun", "All").SetHeader("Content-Type", "application/yaml")
	data, err := request.Body([]byte(object)).Do(ctx).Raw()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, data)
	}
	o := &Object{}
	return o, o.UnmarshalJSON(data)
}

// Delete deletes the object at an API path.
func (c *Cluster) Delete(ctx context.Context, path string) error {
	return c.rest.Delete().AbsPath(path).Param("propagationPolicy", "Background").Do(ctx).Error()
}

// Version returns the API server's answer about its version.
func (c *Cluster) Version(ctx context.Context) (string, error) {
	data, err := c.rest.Get().AbsPath("/version").Do(ctx).Raw()
	return string(data), err
}

// RetryAfter reads an API path once. It returns the pause that the server asks for, in seconds, and its error.
func (c *Cluster) RetryAfter(ctx context.Context, path string) (seconds int, err error) {
	err = c.rest.Get().AbsPath(path).MaxRetries(0).Do(ctx).Error()
	seconds, _ = apierrors.SuggestsClientDelay(err)
	return seconds, err
}
