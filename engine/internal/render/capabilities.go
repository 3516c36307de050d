package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// capability answers a chart's question about the cluster. An API that is registered
// but unavailable counts as present, with any kind that is asked about.
func capability(c model.Capabilities, op Op, api string) []string {
	switch {
	case op == opKubeVersion:
		return []string{c.KubeVersion}
	case op == opAllAPIs:
		return c.APIVersions
	case slices.Contains(c.APIVersions, api) || isUnavailable(c, api):
		return []string{api}
	default:
		return nil
	}
}

// isUnavailable reports whether a group/version/Kind belongs to an API that cannot list its kinds at the moment.
func isUnavailable(c model.Capabilities, api string) bool {
	return slices.ContainsFunc(c.Unavailable, func(version string) bool { return strings.HasPrefix(api, version+"/") })
}

// capabilitySum digests the answer to a question about the cluster. If the cluster cannot
// answer at the moment, the recorded answer stands, so that an outage causes no render.
func (in Input) capabilitySum(inputs Inputs) string {
	c, err := inputs.Capabilities()
	switch {
	case err != nil,
		in.Op == opHasAPI && isUnavailable(c, in.Path),
		in.Op == opAllAPIs && len(c.Unavailable) > 0:
		return in.Sum
	}
	return digest(fmt.Sprint(capability(c, in.Op, in.Path)))
}
