package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// Get reads an object in full. It returns nil if there is none.
func (c *Conn) Get(ctx context.Context, ref Ref) (*manifest.Object, error) {
	live, err := c.send(ctx, c.rest.Get(), ref)

	// A 404 that is not a Status comes from a proxy, or means that the whole resource is not served.
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return nil, nil
	}
	if err != nil {
		c.forgetDiscoveryIfGone(ref.Resource, err)
		return nil, fmt.Errorf("read %s: %w", ref.Key, err)
	}
	return live, nil
}

// Find reads the live object that a desired one stands for, or returns nil if there
// is none. namespace is for an object of a namespaced kind that names none.
func (c *Conn) Find(ctx context.Context, desired *manifest.Object, namespace string) (*manifest.Object, error) {
	gvk := desired.GroupVersionKind()
	kind, err := c.Kind(ctx, gvk, time.Now())
	if err != nil {
		return nil, err
	}
	if !kind.Served() || desired.GetName() == "" {
		return nil, nil
	}

	key := model.ResourceKey{Group: gvk.Group, Kind: gvk.Kind, Name: desired.GetName()}
	if kind.Namespaced {
		key.Namespace = cmp.Or(desired.GetNamespace(), namespace)
	}
	return c.Get(ctx, Ref{Key: key, Resource: kind.Resource})
}

// FindAutoscaler returns a HorizontalPodAutoscaler of a namespace that matches, or nil.
func (c *Conn) FindAutoscaler(
	ctx context.Context, namespace string, matches func(*manifest.Object) bool,
) (*manifest.Object, error) {
	resource := schema.GroupVersionResource{Group: "autoscaling", Version: "v1", Resource: "horizontalpodautoscalers"}
	return c.findInList(ctx, resource, namespace, matches)
}

// findInList reads the objects of a resource in full, a page at a time. It returns the first that matches, or nil.
func (c *Conn) findInList(
	ctx context.Context, resource schema.GroupVersionResource, namespace string, matches func(*manifest.Object) bool,
) (*manifest.Object, error) {
	const objectsPerPage = 100
	options := metav1.ListOptions{Limit: objectsPerPage}
	for {
		page, err := call(ctx, c, func(ctx context.Context) (*unstructured.UnstructuredList, error) {
			return c.dynamic.Resource(resource).Namespace(namespace).List(ctx, options)
		})
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", resource.Resource, err)
		}
		for i := range page.Items {
			if matches(&page.Items[i]) {
				return &page.Items[i], nil
			}
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return nil, nil
		}
	}
}

// Values reads the data of a ConfigMap, or the decoded data of a Secret. It returns nil if there is no such object.
func (c *Conn) Values(ctx context.Context, key model.ResourceKey) (map[string]string, error) {
	resource := schema.GroupVersionResource{Version: "v1", Resource: strings.ToLower(key.Kind) + "s"}
	live, err := c.Get(ctx, Ref{Key: key, Resource: resource})
	if err != nil || live == nil {
		return nil, err
	}
	return secrets.DataOf(live).Data, nil
}

// VersionOf identifies the state of a live object, which may be nil.
func VersionOf(live *manifest.Object) model.LiveVersion {
	if live == nil {
		return model.LiveVersion{}
	}
	return versionOf(live)
}

func versionOf(o metav1.Object) model.LiveVersion {
	return model.LiveVersion{UID: string(o.GetUID()), ResourceVersion: o.GetResourceVersion()}
}
