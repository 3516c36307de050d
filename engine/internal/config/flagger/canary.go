// Package flagger reads Flagger's Canary and MetricTemplate, which applications render and reckon runs itself.
package flagger

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/store/model"
)

// ParkingSelector is a node label that no node has. As a node selector, it scales a DaemonSet to zero.
const ParkingSelector = "flagger.app/scale-to-zero"

// Provider names what routes a canary's traffic.
type Provider string

// The providers.
const (
	Kubernetes Provider = "kubernetes"
	Traefik    Provider = "traefik"
	GatewayAPI Provider = "gatewayapi:v1"
	Nginx      Provider = "nginx"
)

// Canary is a Flagger Canary with its defaults filled in.
type Canary struct {
	Name, Namespace string
	CanarySpec
	Problems api.Problems
}

// CanarySpec is a Canary's spec.
type CanarySpec struct {
	Provider      Provider `json:"provider"`
	MetricsServer string   `json:"metricsServer"`
	TargetRef     Ref      `json:"targetRef"`
	IngressRef    Ref      `json:"ingressRef"`
	AutoscalerRef struct {
		Ref
		PrimaryScalerReplicas struct {
			MinReplicas int64 `json:"minReplicas"`
			MaxReplicas int64 `json:"maxReplicas"`
		} `json:"primaryScalerReplicas"`
		PrimaryScalerQueries decode.Unsupported `json:"primaryScalerQueries"`
	} `json:"autoscalerRef"`
	RouteRef                decode.Unsupported `json:"routeRef"`
	UpstreamRef             decode.Unsupported `json:"upstreamRef"`
	ProgressDeadlineSeconds int                `json:"progressDeadlineSeconds"`
	SkipAnalysis            bool               `json:"skipAnalysis"`
	Suspend                 bool               `json:"suspend"`
	RevertOnDeletion        bool               `json:"revertOnDeletion"`
	Service                 CanaryService      `json:"service"`
	Analysis                Analysis           `json:"analysis"`
}

// Ref names an object in a Canary's namespace.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
}

// CanaryService describes the Services and the route.
type CanaryService struct {
	Name                string                `json:"name"`
	Port                int64                 `json:"port"`
	PortName            string                `json:"portName"`
	TargetPort          string                `json:"targetPort"`
	AppProtocol         string                `json:"appProtocol"`
	TrafficDistribution string                `json:"trafficDistribution"`
	Headless            bool                  `json:"headless"`
	PortDiscovery       bool                  `json:"portDiscovery"`
	Apex                api.NamespaceMetadata `json:"apex"`
	Primary             api.NamespaceMetadata `json:"primary"`
	Canary              api.NamespaceMetadata `json:"canary"`

	GatewayRefs    []api.JSON     `json:"gatewayRefs"`
	Hosts          []string       `json:"hosts"`
	Match          []RequestMatch `json:"match"`
	Timeout        string         `json:"timeout"`
	BackendTimeout string         `json:"backendTimeout"`
	Mirror         []api.JSON     `json:"mirror"`
	Headers        struct {
		Request  HeaderChanges `json:"request"`
		Response HeaderChanges `json:"response"`
	} `json:"headers"`
	Rewrite struct {
		URI       string `json:"uri"`
		Authority string `json:"authority"`
		Type      string `json:"type"`
	} `json:"rewrite"`
	CORS *struct {
		AllowOrigin      []string     `json:"allowOrigin"`
		AllowMethods     []string     `json:"allowMethods"`
		AllowHeaders     []string     `json:"allowHeaders"`
		ExposeHeaders    []string     `json:"exposeHeaders"`
		AllowCredentials bool         `json:"allowCredentials"`
		MaxAge           api.Duration `json:"maxAge"`
	} `json:"corsPolicy"`

	// These are for service meshes, and mean nothing to reckon's providers.
	Gateways      yaml.Node `json:"gateways"`
	TrafficPolicy yaml.Node `json:"trafficPolicy"`
	Retries       yaml.Node `json:"retries"`
	Delegation    yaml.Node `json:"delegation"`
	MeshName      yaml.Node `json:"meshName"`
	Backends      yaml.Node `json:"backends"`
	Unmanaged     yaml.Node `json:"unmanagedMetadata"`
}

// HeaderChanges edits the headers of a request or a response.
type HeaderChanges struct {
	Add    map[string]string `json:"add"`
	Set    map[string]string `json:"set"`
	Remove []string          `json:"remove"`
}

// RequestMatch picks requests.
type RequestMatch struct {
	Name        string               `json:"name"`
	URI         TextMatch            `json:"uri"`
	Method      TextMatch            `json:"method"`
	Headers     map[string]TextMatch `json:"headers"`
	QueryParams map[string]TextMatch `json:"queryParams"`
}

// TextMatch is a condition on a string. Only one of its fields is set.
type TextMatch struct {
	Exact  string `json:"exact"`
	Prefix string `json:"prefix"`
	Suffix string `json:"suffix"`
	Regex  string `json:"regex"`
}

// Pattern returns the match as a regular expression. It returns "" for an exact match.
func (m TextMatch) Pattern() string {
	switch {
	case m.Prefix != "":
		return "^" + regexp.QuoteMeta(m.Prefix) + ".*"
	case m.Suffix != "":
		return ".*" + regexp.QuoteMeta(m.Suffix) + "$"
	}
	return m.Regex
}

// Key returns the key of an object in the Canary's namespace.
func (c *Canary) Key(group, kind, name string) model.ResourceKey {
	return model.ResourceKey{Group: group, Kind: kind, Namespace: c.Namespace, Name: name}
}

// Target returns the key of the user's workload.
func (c *Canary) Target() model.ResourceKey { return c.Key("apps", c.TargetRef.Kind, c.TargetRef.Name) }

// Route returns the key and the API version of the object that splits the traffic. Both are zero if the provider has
// no such object.
func (c *Canary) Route() (key model.ResourceKey, version string) {
	switch c.Provider {
	case Traefik:
		return c.Key("traefik.io", "TraefikService", c.Service.Name), "v1alpha1"
	case GatewayAPI:
		return c.Key("gateway.networking.k8s.io", "HTTPRoute", c.Service.Name), "v1"
	case Nginx:
		return c.Key("networking.k8s.io", "Ingress", c.IngressRef.Name+"-canary"), "v1"
	}
	return key, ""
}

// OwnedFields lists, as JSON pointers, the fields of other objects that the canary writes and a sync must leave alone.
func (c *Canary) OwnedFields() map[model.ResourceKey][]string {
	holds := map[model.ResourceKey][]string{c.Target(): {"/spec/replicas"}}
	if c.TargetRef.Kind == "DaemonSet" {
		escaped := strings.ReplaceAll(ParkingSelector, "/", "~1")
		holds[c.Target()] = []string{"/spec/template/spec/nodeSelector/" + escaped}
	}
	for _, suffix := range []string{"", "-primary", "-canary"} {
		holds[c.Key("", "Service", c.Service.Name+suffix)] = []string{"/spec/selector", "/spec/ports"}
	}
	if route, _ := c.Route(); route.Kind != "" {
		holds[route] = []string{"/spec"}
	}
	return holds
}
