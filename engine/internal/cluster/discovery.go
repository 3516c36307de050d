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
// A broken aggregated API therefore spoils nothing else, and the full discovery client,
// which links in every built-in type, is not needed.

// Kind says how a cluster serves a kind. The zero value means that it does not.
type Kind struct {
	Resource   schema.GroupVersionResource
	Namespaced bool
}

// Served reports whether the cluster has the kind.
func (k Kind) Served() bool { return k.Resource.Resource != "" }

// kinds is the kinds of one API version, by name.
type kinds map[string]Kind

// Kind looks a kind up. An answer that it is not served is never older than
// asked, and comes only from a server that is ready.
func (c *Conn) Kind(ctx context.Context, gvk schema.GroupVersionKind, asked time.Time) (Kind, error) {
	kind, err := c.lookUpKind(ctx, gvk, asked)
	if err != nil {
		return Kind{}, fmt.Errorf("discover %s: %w", gvk.GroupVersion(), err)
	}
	return kind, nil
}

func (c *Conn) lookUpKind(ctx context.Context, gvk schema.GroupVersionKind, asked time.Time) (Kind, error) {
	version := gvk.GroupVersion()
	discover := func(ctx context.Context) (kinds, error) { return c.discover(ctx, version) }

	served, _, err := c.sharedDiscovery(version).Get(ctx, schedule.Since{Asked: asked}, discover)
	if err != nil || served[gvk.Kind].Served() {
		return served[gvk.Kind], err
	}

	readyAt, err := c.readySince(ctx, asked)
	if err != nil {
		return Kind{}, err
	}
	served, _, err = c.sharedDiscovery(version).Get(ctx, schedule.After(readyAt), discover)
	return served[gvk.Kind], err
}

// AnyVersion is like Kind, but accepts another version of the kind.
func (c *Conn) AnyVersion(ctx context.Context, gvk schema.GroupVersionKind, asked time.Time) (Kind, error) {
	kind, err := c.Kind(ctx, gvk, asked)
	if err != nil || kind.Served() || gvk.Group == "" {
		return kind, err
	}

	group, err := readDocument[metav1.APIGroup](ctx, c, "/apis/"+gvk.Group)
	if err != nil {
		return Kind{}, fmt.Errorf("discover %s: %w", gvk.Group, err)
	}
	for _, version := range group.Versions {
		kind, err := c.Kind(ctx, gvk.GroupKind().WithVersion(version.Version), asked)
		if err != nil || kind.Served() {
			return kind, err
		}
	}
	return Kind{}, nil
}

func (c *Conn) sharedDiscovery(version schema.GroupVersion) *schedule.Shared[kinds] {
	c.mu.Lock()
	defer c.mu.Unlock()

	if c.discovered[version] == nil {
		c.discovered[version] = &schedule.Shared[kinds]{}
	}
	return c.discovered[version]
}

// forgetDiscoveryIfGone drops what was discovered of a resource's API version if err is a 404.
func (c *Conn) forgetDiscoveryIfGone(resource schema.GroupVersionResource, err error) {
	if apierrors.IsNotFound(err) {
		c.sharedDiscovery(resource.GroupVersion()).Forget()
	}
}

func apiPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return "/apis/" + version.String()
}

func (c *Conn) discover(ctx context.Context, version schema.GroupVersion) (kinds, error) {
	list, err := readDocument[metav1.APIResourceList](ctx, c, apiPath(version))
	if err != nil {
		return nil, err
	}

	served := kinds{}
	for _, r := range list.APIResources {
		isSubresource := strings.Contains(r.Name, "/")
		if !isSubresource {
			served[r.Kind] = Kind{Resource: version.WithResource(r.Name), Namespaced: r.Namespaced}
		}
	}
	return served, nil
}

// readDocument reads a discovery document. One that does not exist is empty.
func readDocument[T any](ctx context.Context, c *Conn, path string) (document T, err error) {
	data, err := call(ctx, c, func(ctx context.Context) ([]byte, error) {
		return c.rest.Get().AbsPath(path).SetHeader("Accept", "application/json").Do(ctx).Raw()
	})
	if apierrors.IsNotFound(err) {
		return document, nil
	}
	if err != nil {
		return document, err
	}

	err = json.Unmarshal(data, &document)
	return document, err
}
