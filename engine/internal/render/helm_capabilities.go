package render

import (
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

// capabilities is Helm's, with a list of APIs that notes what it is asked. So a
// new CustomResourceDefinition renders again only the charts that looked for it.
type capabilities struct {
	common.Capabilities
	APIVersions apiVersions
}

type apiVersions []string

// askCluster serves Has for the one chart that a worker is rendering. A list has no room for it.
var askCluster func(api string) bool

// Has is what templates call.
func (v apiVersions) Has(api string) bool { return slices.Contains(v, api) || askCluster(api) }

// capabilities asks the cluster for no more than the chart's text can use. With
// none at hand, Helm's own defaults stand.
func (r release) capabilities(files *files, text string) (*capabilities, error) {
	c := &capabilities{Capabilities: *common.DefaultCapabilities.Copy()}
	// Helm takes its APIs to be those that it was built with, and any that it is told of.
	c.APIVersions = slices.Concat(apiVersions(common.DefaultVersionSet), r.APIVersions)
	askCluster = func(string) bool { return false }
	ask := func(op Op, api string) []string {
		// A failure is the session's refusal.
		a, _ := files.at(Place{}).get(op, api)
		return a.Words
	}
	version, constraint := r.KubeVersion, r.chart.Metadata.KubeVersion
	if version == "" && (constraint != "" || strings.Count(text, "Capabilities") > strings.Count(text, "Capabilities.APIVersions")) {
		version = strings.Join(ask(opKubeVersion, ""), "")
	}
	if version != "" {
		parsed, err := common.ParseKubeVersion(version)
		if err != nil {
			return nil, fmt.Errorf("%q is not a version of Kubernetes; write kubeVersion like 1.34.0", version)
		}
		c.KubeVersion = *parsed
	}
	if constraint != "" && !chartutil.IsCompatibleRange(constraint, c.KubeVersion.String()) {
		return nil, fmt.Errorf("it needs Kubernetes %s, not %s; use another version of the chart, or set helm.kubeVersion", constraint, c.KubeVersion.Version)
	}
	// Every cluster serves v1, so that tells whether there is one.
	if len(r.APIVersions) == 0 && strings.Contains(text, "APIVersions") && len(ask(opHasAPI, "v1")) > 0 {
		c.APIVersions, askCluster = nil, func(api string) bool { return len(ask(opHasAPI, api)) > 0 }
		if strings.Count(text, "APIVersions") > strings.Count(text, "APIVersions.Has") {
			c.APIVersions = ask(opAllAPIs, "")
		}
	}
	return c, files.refusal
}
