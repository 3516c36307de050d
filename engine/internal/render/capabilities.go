package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// capability answers a chart's question about the cluster. An API that is
// registered but unavailable is still there, with any kind that is asked about.
func capability(c model.Capabilities, op Op, api string) []string {
	switch {
	case op == opKubeVersion:
		return []string{c.KubeVersion}
	case op == opAllAPIs:
		return c.APIVersions
	case slices.Contains(c.APIVersions, api) || isUnavailable(c, api):
		return []string{api}
	}
	return nil
}

// isUnavailable reports whether a group/version/Kind belongs to an API that cannot list its kinds now.
func isUnavailable(c model.Capabilities, api string) bool {
	return slices.ContainsFunc(c.Unavailable, func(version string) bool { return strings.HasPrefix(api, version+"/") })
}

// capabilitySum digests the answer to a question about the cluster. What the
// cluster cannot say at the moment has not changed.
func (in Input) capabilitySum(world World) string {
	c, err := world.Capabilities()
	switch {
	case err != nil,
		in.Op == opHasAPI && isUnavailable(c, in.Path),
		in.Op == opAllAPIs && len(c.Unavailable) > 0:
		return in.Sum
	}
	return digest(fmt.Sprint(capability(c, in.Op, in.Path)))
}

func (in Input) isCapability() bool {
	return in.Op == opKubeVersion || in.Op == opHasAPI || in.Op == opAllAPIs
}

// SourceDigest sums up what a render took from the source and the configuration.
// It leaves out the cluster's answers and reckon's version.
func (r Recipe) SourceDigest() string {
	lines := []string{r.Job}
	for _, in := range r.Inputs {
		if !in.isCapability() {
			lines = append(lines, fmt.Sprint(in))
		}
	}
	// A tool may read the same files in another order.
	slices.Sort(lines)
	return digest(strings.Join(lines, "\n"))
}
