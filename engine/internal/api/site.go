package api

import (
	"fmt"
	"net/netip"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

// MaxSiteLabels is how many labels a site may have.
const MaxSiteLabels = 64

// SiteSettings says who a node is within a fleet.
type SiteSettings struct {
	Name string `json:"name"`
	// Labels also go on the default target.
	Labels map[string]string `json:"labels"`
}

// HubSettings says where and how a node reports.
type HubSettings struct {
	URL       string            `json:"url"`
	TokenFile string            `json:"tokenFile"`
	CAFile    string            `json:"caFile"`
	Schedule  schedule.Schedule `json:"schedule"`
	// PlainHTTP allows a URL without TLS that is not on loopback.
	PlainHTTP bool `json:"plainHTTP"`
}

// CheckLabel says what is wrong with a site's label. It has the rules of Kubernetes, so that a selector can name it.
func CheckLabel(key, value string) error {
	const remedy = "use up to 63 letters, digits, '-', '_' and '.'"
	if len(validation.IsQualifiedName(key)) > 0 {
		return fmt.Errorf("%.80q is not a label's key; %s", key, remedy)
	}
	if len(validation.IsValidLabelValue(value)) > 0 {
		return fmt.Errorf("%.80q is not a label's value; %s", value, remedy)
	}
	return nil
}

// IsLoopback reports whether a host's name or address means this machine alone.
func IsLoopback(host string) bool {
	// A host that is no address gives the zero one, which is not loopback.
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}
