package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// catalogue is the answer of aggregated discovery, or an older server's list of groups.
type catalogue struct {
	Items []struct {
		Metadata struct{ Name string }
		Versions []struct {
			Version   string
			Resources []struct{ ResponseKind struct{ Kind string } }
		}
	}
	Groups []struct {
		Versions []struct{ GroupVersion string }
	}
}

// known is the capabilities as last read, with the tag that spares reading them again.
type known struct {
	model.Capabilities
	tag string
}

// Capabilities returns the cluster's version and APIs. While they stay the same,
// asking is one request with an empty answer.
func (c *Conn) Capabilities(ctx context.Context, asked time.Time) (model.Capabilities, error) {
	capabilities, _, err := c.capabilities.Get(ctx, schedule.After(asked), func(ctx context.Context) (model.Capabilities, error) {
		now, err := call(ctx, c, c.readAPIs)
		if err != nil || now.KubeVersion != "" {
			return now.Capabilities, err
		}
		version, versionErr := document[struct{ GitVersion string }](ctx, c, "/version")
		for _, api := range append([]string{"v1"}, now.APIVersions...) {
			// The core group is not in the catalogue, and an older server's kinds are not.
			if parsed, _ := schema.ParseGroupVersion(api); api == "v1" || now.tag == "" && !parsed.Empty() {
				served, err := c.discover(ctx, parsed)
				if api == "v1" {
					versionErr, now.APIVersions = cmp.Or(versionErr, err), append(now.APIVersions, api)
				}
				for kind := range served {
					now.APIVersions = append(now.APIVersions, api+"/"+kind)
				}
			}
		}
		if versionErr != nil {
			return model.Capabilities{}, versionErr
		}
		slices.Sort(now.APIVersions)
		now.KubeVersion, now.APIVersions = version.GitVersion, slices.Compact(now.APIVersions)
		c.known, c.knownAt = now, time.Now()
		return now.Capabilities, nil
	})
	if err != nil {
		return capabilities, fmt.Errorf("read the cluster's APIs: %w", err)
	}
	return capabilities, nil
}

// readAPIs returns what is known if that still holds, and else the groups alone.
func (c *Conn) readAPIs(ctx context.Context) (now known, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.rest.Get().AbsPath("/apis").URL().String(), nil)
	if err != nil {
		return now, err
	}
	req.Header.Set("Accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json")
	// An upgrade need not change the APIs, so the version is read now and then.
	if c.known.tag != "" && time.Since(c.knownAt) < time.Hour {
		req.Header.Set("If-None-Match", c.known.tag)
	}
	response, err := c.client.Do(req)
	if err != nil {
		return now, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified {
		return c.known, nil
	} else if response.StatusCode != http.StatusOK {
		return now, errors.New("the server answered " + response.Status)
	}
	var all catalogue
	err = json.NewDecoder(response.Body).Decode(&all)
	for _, group := range all.Items {
		now.tag = response.Header.Get("ETag")
		for _, version := range group.Versions {
			api := group.Metadata.Name + "/" + version.Version
			now.APIVersions = append(now.APIVersions, api)
			for _, resource := range version.Resources {
				now.APIVersions = append(now.APIVersions, api+"/"+resource.ResponseKind.Kind)
			}
		}
	}
	for _, group := range all.Groups {
		for _, version := range group.Versions {
			now.APIVersions = append(now.APIVersions, version.GroupVersion)
		}
	}
	return now, err
}
