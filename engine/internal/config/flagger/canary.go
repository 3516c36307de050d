// Package flagger reads Flagger's Canary and MetricTemplate, which applications render and reckon runs itself.
package flagger

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/store/model"
)

// ParkingSelector keeps a DaemonSet off every node.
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

// Canary is Flagger's, with its defaults filled in.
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

// Ref names an object beside a Canary.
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

// TextMatch has one field set.
type TextMatch struct {
	Exact  string `json:"exact"`
	Prefix string `json:"prefix"`
	Suffix string `json:"suffix"`
	Regex  string `json:"regex"`
}

// Pattern is the match as a regular expression, unless it is exact.
func (m TextMatch) Pattern() string {
	switch {
	case m.Prefix != "":
		return "^" + regexp.QuoteMeta(m.Prefix) + ".*"
	case m.Suffix != "":
		return ".*" + regexp.QuoteMeta(m.Suffix) + "$"
	}
	return m.Regex
}

// Key is that of an object beside the Canary.
func (c *Canary) Key(group, kind, name string) model.ResourceKey {
	return model.ResourceKey{Group: group, Kind: kind, Namespace: c.Namespace, Name: name}
}

// Target is the key of the user's workload.
func (c *Canary) Target() model.ResourceKey { return c.Key("apps", c.TargetRef.Kind, c.TargetRef.Name) }

// Route is the key of the object that splits the traffic, and its API version. It has no kind if there is none.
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

// Holds lists, as JSON pointers, the fields of other objects that the canary writes, and a sync must leave alone.
func (c *Canary) Holds() map[model.ResourceKey][]string {
	holds := map[model.ResourceKey][]string{c.Target(): {"/spec/replicas"}}
	if c.TargetRef.Kind == "DaemonSet" {
		holds[c.Target()] = []string{"/spec/template/spec/nodeSelector/" + strings.ReplaceAll(ParkingSelector, "/", "~1")}
	}
	for _, suffix := range []string{"", "-primary", "-canary"} {
		holds[c.Key("", "Service", c.Service.Name+suffix)] = []string{"/spec/selector", "/spec/ports"}
	}
	if route, _ := c.Route(); route.Kind != "" {
		holds[route] = []string{"/spec"}
	}
	return holds
}

// ReadCanary reads a Canary that an application has rendered into a namespace.
func ReadCanary(data []byte, namespace string) *Canary {
	var doc struct {
		decode.Open
		Metadata decode.Metadata `json:"metadata"`
		Spec     CanarySpec      `json:"spec"`
	}
	doc.Spec.Analysis.PrimaryReadyThreshold, doc.Spec.Analysis.CanaryReadyThreshold = 100, 100
	d := decodeRendered(data, &doc)
	c := &Canary{Name: doc.Metadata.Name, Namespace: namespace, CanarySpec: doc.Spec}
	c.Provider, c.ProgressDeadlineSeconds = cmp.Or(c.Provider, Kubernetes), cmp.Or(c.ProgressDeadlineSeconds, 600)
	s := &c.Service
	s.Name, s.PortName, s.TargetPort = cmp.Or(s.Name, c.TargetRef.Name), cmp.Or(s.PortName, "http"), cmp.Or(s.TargetPort, fmt.Sprint(s.Port))
	c.check(d)
	c.Analysis.check(d, c)
	c.Problems = d.ProblemsWithoutLines()
	return c
}

func (c *Canary) check(d *decode.Decoder) {
	switch {
	case !slices.Contains([]Provider{Kubernetes, Traefik, GatewayAPI, Nginx}, c.Provider):
		d.Errorf("spec.provider", "the provider %q is not supported; choose from kubernetes, traefik, gatewayapi:v1, nginx, or add Canary to passthrough", c.Provider)
	case c.Provider == GatewayAPI && len(c.Service.GatewayRefs) == 0:
		d.Errorf("spec.service.gatewayRefs", "is missing; name the Gateway that the route belongs to")
	case c.Provider == Nginx && c.IngressRef.Name == "":
		d.Errorf("spec.ingressRef", "is missing; name the Ingress that leads to the Service")
	}
	if kind := c.TargetRef.Kind; kind != "Deployment" && kind != "DaemonSet" || c.TargetRef.Name == "" {
		d.Errorf("spec.targetRef", "%q is not supported as a target; name a Deployment or a DaemonSet", strings.TrimSpace(kind+" "+c.TargetRef.Name))
	}
	if scaler := c.AutoscalerRef; scaler.Name != "" && scaler.Kind != "HorizontalPodAutoscaler" {
		d.Errorf("spec.autoscalerRef", "%q is not supported; name a HorizontalPodAutoscaler", scaler.Kind)
	}
	if c.Service.Port < 1 || c.Service.Port > 65535 {
		d.Errorf("spec.service.port", "is missing or is no port; give the one that the Service is to have")
	}
	if len(validation.IsDNS1123Label(c.Service.Name+"-primary")) > 0 {
		d.Errorf("spec.service.name", "%q cannot name Services; use at most 55 lower-case letters, digits and '-'", c.Service.Name)
	}
	if len(validation.IsDNS1123Label(c.Service.PortName)) > 0 {
		d.Errorf("spec.service.portName", "%q cannot name a port; use lower-case letters, digits and '-'", c.Service.PortName)
	}
	ignored := []string{"service.gateways", "service.trafficPolicy", "service.retries", "service.delegation", "service.meshName", "service.backends", "service.unmanagedMetadata", "analysis.alerts"}
	for _, field := range ignored {
		if d.Has("spec." + field) {
			d.Warnf("spec."+field, "is ignored")
		}
	}
}

func decodeRendered(data []byte, into any) *decode.Decoder {
	d := decode.New("")
	node, err := decode.ParseRendered(data)
	if err != nil {
		d.Errorf("", "cannot be read: %v", err)
		return d
	}
	d.Decode(node, into)
	return d
}
