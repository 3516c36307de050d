package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

// Discovery here asks for one API version at a time, and only for those in use.
// So a broken aggregated API spoils nothing else, and the full discovery client,
// which links in every built-in type, is not needed.

// Kind says how a cluster serves a kind. Zero means that it does not.
type Kind struct {
	Resource   schema.GroupVersionResource
	Namespaced bool
}

// Served reports whether the cluster has the kind.
func (k Kind) Served() bool { return k.Resource.Resource != "" }

type kinds map[string]Kind

// Kind looks a kind up. An answer that it is not served is never older than
// asked, and comes only from a server that is ready.
func (c *Conn) Kind(ctx context.Context, gvk schema.GroupVersionKind, asked time.Time) (Kind, error) {
	version := gvk.GroupVersion()
	discover := func(ctx context.Context) (kinds, error) { return c.discover(ctx, version) }
	served, _, err := c.discovery(version).Get(ctx, schedule.Since{Asked: asked}, discover)
	if err == nil && !served[gvk.Kind].Served() {
		var readyAt time.Time
		if readyAt, err = c.readySince(ctx, asked); err == nil {
			served, _, err = c.discovery(version).Get(ctx, schedule.After(readyAt), discover)
		}
	}
	if err != nil {
		return Kind{}, fmt.Errorf("discover %s: %w", version, err)
	}
	return served[gvk.Kind], nil
}

// AnyVersion is Kind, but settles for another version of the kind.
func (c *Conn) AnyVersion(ctx context.Context, gvk schema.GroupVersionKind, asked time.Time) (Kind, error) {
	kind, err := c.Kind(ctx, gvk, asked)
	if err != nil || kind.Served() || gvk.Group == "" {
		return kind, err
	}
	group, err := document[metav1.APIGroup](ctx, c, "/apis/"+gvk.Group)
	if err != nil {
		return kind, fmt.Errorf("discover %s: %w", gvk.Group, err)
	}
	for _, version := range group.Versions {
		if kind, err = c.Kind(ctx, gvk.GroupKind().WithVersion(version.Version), asked); err != nil || kind.Served() {
			break
		}
	}
	return kind, err
}

func (c *Conn) discovery(version schema.GroupVersion) *schedule.Shared[kinds] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.versions[version] == nil {
		c.versions[version] = &schedule.Shared[kinds]{}
	}
	return c.versions[version]
}

// doubtDiscovery forgets what was discovered when a resource turns out to be gone.
func (c *Conn) doubtDiscovery(resource schema.GroupVersionResource, err error) {
	if apierrors.IsNotFound(err) {
		c.discovery(resource.GroupVersion()).Forget()
	}
}

func apiPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return "/apis/" + version.String()
}

func (c *Conn) discover(ctx context.Context, version schema.GroupVersion) (kinds, error) {
	list, err := document[metav1.APIResourceList](ctx, c, apiPath(version))
	served := kinds{}
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") {
			served[r.Kind] = Kind{version.WithResource(r.Name), r.Namespaced}
		}
	}
	return served, err
}

// document reads a discovery document. One that does not exist is empty.
func document[T any](ctx context.Context, c *Conn, path string) (doc T, err error) {
	data, err := call(ctx, c, func(ctx context.Context) ([]byte, error) {
		return c.rest.Get().AbsPath(path).SetHeader("Accept", "application/json").Do(ctx).Raw()
	})
	if apierrors.IsNotFound(err) {
		return doc, nil
	} else if err != nil {
		return doc, err
	}
	err = json.Unmarshal(data, &doc)
	return doc, err
}
