package render

import (
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

// capabilities is Helm's, with a list of APIs that records what it is asked. A new
// CustomResourceDefinition therefore renders again only the charts that looked for it.
// It has Helm's fields in Helm's order, so that a template prints it as Helm would.
type capabilities struct {
	KubeVersion common.KubeVersion
	APIVersions apiVersions
	// HelmVersion has a type that Helm does not export.
	HelmVersion any
}

// Copy is a method of Helm's type, and so one that templates can call.
func (c *capabilities) Copy() *capabilities { return new(*c) }

type apiVersions []string

// clusterHasAPI serves Has for the one chart that a worker is rendering. It is a global
// because templates range over apiVersions, which must therefore be a plain slice.
var clusterHasAPI func(api string) bool

// Has is what templates call.
func (v apiVersions) Has(api string) bool { return slices.Contains(v, api) || clusterHasAPI(api) }

// capabilities asks the cluster for no more than the chart's text can use.
// If there is no cluster, Helm's own defaults apply.
func (r release) capabilities(files *files, text string) (*capabilities, error) {
	ask := func(op Op, api string) []string {
		a, _ := files.at(Place{}).get(op, api) // An error becomes the session's failure.
		return a.Words
	}
	defaults := common.DefaultCapabilities
	c := &capabilities{KubeVersion: defaults.KubeVersion, HelmVersion: defaults.HelmVersion}

	version := r.KubeVersion
	needsVersion := r.chart.Metadata.KubeVersion != "" || usesOtherThan(text, "Capabilities", "APIVersions")
	if version == "" && needsVersion {
		version = strings.Join(ask(opKubeVersion, ""), "")
	}
	if err := c.setKubeVersion(version, r.chart.Metadata.KubeVersion); err != nil {
		return nil, err
	}

	usesWhole := usesOtherThan(text, ".Capabilities", "")
	needsAPIs := usesWhole || strings.Contains(text, "APIVersions")
	// Every cluster serves v1, so asking for it tells whether there is a cluster.
	useCluster := len(r.APIVersions) == 0 && needsAPIs && len(ask(opHasAPI, "v1")) > 0
	if !useCluster {
		// Helm takes its APIs to be those that it was built with, and any that it is told of.
		c.APIVersions = slices.Concat(apiVersions(common.DefaultVersionSet), r.APIVersions)
		clusterHasAPI = func(string) bool { return false }
		return c, files.failure
	}

	clusterHasAPI = func(api string) bool { return len(ask(opHasAPI, api)) > 0 }
	if usesWhole || usesOtherThan(text, "APIVersions", "Has") {
		c.APIVersions = ask(opAllAPIs, "")
	}
	return c, files.failure
}

// usesOtherThan reports whether text mentions a value in any other way than as value.field.
// An empty field stands for any.
func usesOtherThan(text, value, field string) bool {
	return strings.Count(text, value) > strings.Count(text, value+"."+field)
}

// setKubeVersion sets the version, unless that is empty, and checks the result against the chart's constraint.
func (c *capabilities) setKubeVersion(version, constraint string) error {
	if version != "" {
		parsed, err := common.ParseKubeVersion(version)
		if err != nil {
			return fmt.Errorf("%q is not a version of Kubernetes; write kubeVersion like 1.34.0", version)
		}
		c.KubeVersion = *parsed
	}

	if constraint != "" && !chartutil.IsCompatibleRange(constraint, c.KubeVersion.String()) {
		const format = "it needs Kubernetes %s, not %s; use another version of the chart, or set helm.kubeVersion"
		return fmt.Errorf(format, constraint, c.KubeVersion.Version)
	}
	return nil
}
