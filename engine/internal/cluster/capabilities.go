package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	aggregatedFormat = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"
	// capabilitiesLife bounds the use of an ETag, since an upgrade of the server need not change its APIs.
	capabilitiesLife = time.Hour
)

// aggregatedDiscovery is every group with its kinds. It has no items if the server is too old to offer it.
type aggregatedDiscovery struct {
	etag  string
	Items []struct {
		Metadata struct{ Name string }
		Versions []struct {
			Version, Freshness string
			Resources          []struct{ ResponseKind struct{ Kind string } }
		}
	}
}

// cachedCapabilities is the last answer, with the ETag that saves reading it again.
type cachedCapabilities struct {
	value  model.Capabilities
	etag   string
	readAt time.Time
}

// Capabilities returns the cluster's version and APIs, from a server that is ready.
// As long as they stay the same, a call costs one request with an empty answer.
func (c *Conn) Capabilities(ctx context.Context, asked time.Time) (model.Capabilities, error) {
	capabilities, _, err := c.capabilities.Get(ctx, schedule.After(asked), c.refreshCapabilities)
	if err != nil {
		return model.Capabilities{}, fmt.Errorf("read the cluster's APIs: %w", err)
	}
	return capabilities, nil
}

func (c *Conn) refreshCapabilities(ctx context.Context) (model.Capabilities, error) {
	if c.cached.etag != "" && time.Since(c.cached.readAt) < capabilitiesLife {
		changed, err := c.readAggregated(ctx, c.cached.etag)
		if err != nil || changed == nil {
			return c.cached.value, err
		}
	}

	// A server that is starting leaves groups out of its answer, so only one read after this counts.
	if err := c.checkReady(ctx); err != nil {
		return model.Capabilities{}, err
	}
	aggregated, err := c.readAggregated(ctx, "")
	if err != nil {
		return model.Capabilities{}, err
	}
	capabilities, err := c.completeCapabilities(ctx, aggregated)
	if err != nil {
		return model.Capabilities{}, err
	}

	c.cached = cachedCapabilities{value: capabilities, etag: aggregated.etag, readAt: time.Now()}
	return capabilities, nil
}

// readAggregated returns nil if the answer still has the given ETag.
func (c *Conn) readAggregated(ctx context.Context, etag string) (*aggregatedDiscovery, error) {
	header := http.Header{"Accept": {aggregatedFormat}}
	if etag != "" {
		header.Set("If-None-Match", etag)
	}

	return call(ctx, c, func(ctx context.Context) (*aggregatedDiscovery, error) {
		response, err := c.rawGet(ctx, "/apis", header)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()

		if response.StatusCode == http.StatusNotModified && etag != "" {
			return nil, nil
		}
		if response.StatusCode != http.StatusOK {
			return nil, errors.New("the server answered " + response.Status)
		}

		answer := &aggregatedDiscovery{}
		if err := json.NewDecoder(response.Body).Decode(answer); err != nil {
			return nil, err
		}
		if len(answer.Items) > 0 {
			answer.etag = response.Header.Get("ETag")
		}
		return answer, nil
	})
}

// listed returns the APIs that the answer names. A stale version may lack some or all of its kinds.
func (d *aggregatedDiscovery) listed() model.Capabilities {
	var all model.Capabilities
	for _, group := range d.Items {
		for _, version := range group.Versions {
			api := group.Metadata.Name + "/" + version.Version
			all.APIVersions = append(all.APIVersions, api)
			if version.Freshness == "Stale" {
				all.Unavailable = append(all.Unavailable, api)
			}
			for _, resource := range version.Resources {
				all.APIVersions = append(all.APIVersions, api+"/"+resource.ResponseKind.Kind)
			}
		}
	}
	return all
}

// completeCapabilities adds what aggregated discovery leaves out: the server's
// version, the core group, and an aggregated API that has not answered since the server started.
func (c *Conn) completeCapabilities(ctx context.Context, aggregated *aggregatedDiscovery) (model.Capabilities, error) {
	all := aggregated.listed()
	version, err := readDocument[struct{ GitVersion string }](ctx, c, "/version")
	if err != nil {
		return all, err
	}
	all.KubeVersion = version.GitVersion

	groups, err := readDocument[metav1.APIGroupList](ctx, c, "/apis")
	if err != nil {
		return all, err
	}
	apis := []schema.GroupVersion{{Version: "v1"}}
	for _, group := range groups.Groups {
		for _, version := range group.Versions {
			if !slices.Contains(all.APIVersions, version.GroupVersion) {
				apis = append(apis, schema.GroupVersion{Group: group.Name, Version: version.Version})
			}
		}
	}

	for _, api := range apis {
		served, err := c.discover(ctx, api)
		if err != nil && api.Group == "" {
			return all, err
		}
		if err != nil {
			// One broken aggregated API must not stop every chart from rendering.
			all.Unavailable = append(all.Unavailable, api.String())
		}
		all.APIVersions = append(all.APIVersions, api.String())
		for kind := range served {
			all.APIVersions = append(all.APIVersions, api.String()+"/"+kind)
		}
	}

	slices.Sort(all.APIVersions)
	all.APIVersions = slices.Compact(all.APIVersions)
	return all, nil
}
