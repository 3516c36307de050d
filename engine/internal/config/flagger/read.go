package flagger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

const (
	defaultProgressDeadlineSeconds = 600
	defaultInterval                = api.Duration(time.Minute)
	defaultWebhookTimeout          = api.Duration(10 * time.Second)
	// defaultIterations is for the provider kubernetes, which has no other strategy.
	defaultIterations = 10

	maxPercent = 100
	maxPort    = 65535

	analysisField = "spec.analysis"
)

// ReadCanary reads a Canary that an application has rendered into a namespace. Its mistakes are in Problems.
func ReadCanary(data []byte, namespace string) *Canary {
	var doc struct {
		decode.Open
		Metadata decode.Metadata `json:"metadata"`
		Spec     CanarySpec      `json:"spec"`
	}
	// These defaults are set before decoding, because zero is a valid value for them.
	doc.Spec.Analysis.PrimaryReadyThreshold = maxPercent
	doc.Spec.Analysis.CanaryReadyThreshold = maxPercent
	d := decodeRendered(data, &doc)

	c := &Canary{Name: doc.Metadata.Name, Namespace: namespace, CanarySpec: doc.Spec}
	c.setDefaults()
	c.checkProvider(d)
	c.checkReferences(d)
	c.Service.check(d)
	warnOfIgnoredFields(d)
	c.prepareAnalysis(d)
	c.Problems = d.ProblemsWithoutLines()
	return c
}

// ReadMetricTemplate reads a MetricTemplate that an application has rendered.
func ReadMetricTemplate(data []byte) (MetricTemplate, error) {
	var doc struct {
		decode.Open
		Spec MetricTemplate `json:"spec"`
	}
	d := decodeRendered(data, &doc)
	if kind := doc.Spec.Provider.Type; kind != "" && kind != "prometheus" {
		d.Errorf("spec.provider.type", "%q is not supported; use prometheus", kind)
	}
	return doc.Spec, d.ProblemsWithoutLines().Err()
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

func (c *Canary) setDefaults() {
	c.Provider = cmp.Or(c.Provider, Kubernetes)
	c.ProgressDeadlineSeconds = cmp.Or(c.ProgressDeadlineSeconds, defaultProgressDeadlineSeconds)

	s := &c.Service
	s.Name = cmp.Or(s.Name, c.TargetRef.Name)
	s.PortName = cmp.Or(s.PortName, "http")
	s.TargetPort = cmp.Or(s.TargetPort, fmt.Sprint(s.Port))

	a := &c.Analysis
	a.Interval = cmp.Or(a.Interval, defaultInterval)
	a.Threshold = max(a.Threshold, 1)
	a.MaxWeight = cmp.Or(a.MaxWeight, maxPercent)
	for i := range a.Metrics {
		m := &a.Metrics[i]
		m.Interval = cmp.Or(m.Interval, "1m")
	}
	for i := range a.Webhooks {
		h := &a.Webhooks[i]
		h.Type = cmp.Or(h.Type, Rollout)
		h.Timeout = cmp.Or(h.Timeout, defaultWebhookTimeout)
	}
}

func (c *Canary) checkProvider(d *decode.Decoder) {
	switch {
	case !slices.Contains([]Provider{Kubernetes, Traefik, GatewayAPI, Nginx}, c.Provider):
		d.Errorf("spec.provider", "the provider %q is not supported; "+
			"choose from kubernetes, traefik, gatewayapi:v1, nginx, or add Canary to passthrough", c.Provider)
	case c.Provider == GatewayAPI && len(c.Service.GatewayRefs) == 0:
		d.Errorf("spec.service.gatewayRefs", "is missing; name the Gateway that the route belongs to")
	case c.Provider == Nginx && c.IngressRef.Name == "":
		d.Errorf("spec.ingressRef", "is missing; name the Ingress that leads to the Service")
	}
}

func (c *Canary) checkReferences(d *decode.Decoder) {
	target := c.TargetRef
	supported := target.Kind == "Deployment" || target.Kind == "DaemonSet"
	if !supported || target.Name == "" {
		const format = "%q is not supported as a target; name a Deployment or a DaemonSet"
		d.Errorf("spec.targetRef", format, strings.TrimSpace(target.Kind+" "+target.Name))
	}
	if scaler := c.AutoscalerRef; scaler.Name != "" && scaler.Kind != "HorizontalPodAutoscaler" {
		d.Errorf("spec.autoscalerRef", "%q is not supported; name a HorizontalPodAutoscaler", scaler.Kind)
	}
}

func (s *CanaryService) check(d *decode.Decoder) {
	if s.Port < 1 || s.Port > maxPort {
		d.Errorf("spec.service.port", "is missing or is no port; give the one that the Service is to have")
	}
	if len(validation.IsDNS1123Label(s.Name+"-primary")) > 0 {
		const format = "%q cannot name Services; use at most 55 lower-case letters, digits and '-'"
		d.Errorf("spec.service.name", format, s.Name)
	}
	if len(validation.IsDNS1123Label(s.PortName)) > 0 {
		d.Errorf("spec.service.portName", "%q cannot name a port; use lower-case letters, digits and '-'", s.PortName)
	}
}

var ignoredFields = []string{
	"spec.service.gateways",
	"spec.service.trafficPolicy",
	"spec.service.retries",
	"spec.service.delegation",
	"spec.service.meshName",
	"spec.service.backends",
	"spec.service.unmanagedMetadata",
	"spec.analysis.alerts",
}

func warnOfIgnoredFields(d *decode.Decoder) {
	for _, field := range ignoredFields {
		if d.Has(field) {
			d.Warnf(field, "is ignored")
		}
	}
}

// prepareAnalysis fits the analysis to the provider, and checks it.
func (c *Canary) prepareAnalysis(d *decode.Decoder) {
	a := &c.Analysis
	if a.Interval < api.Duration(time.Second) {
		d.Errorf(analysisField+".interval", "is too short; write 1s or more")
	}
	if c.Provider == Kubernetes {
		a.forceBlueGreen(d)
	}
	if n := len(a.StepWeights); n > 0 {
		a.MaxWeight = a.StepWeights[n-1]
	}
	c.checkStrategy(d)

	for i, match := range a.Match {
		// nginx cannot match on query parameters.
		byQuery := len(match.QueryParams) > 0 && c.Provider != Nginx
		if len(match.Headers) == 0 && !byQuery {
			d.Errorf(decode.Item(analysisField+".match", i),
				"picks no header, and so would send everyone to the canary; give it headers")
		}
	}
	for i, metric := range a.Metrics {
		metric.check(d, decode.Item(analysisField+".metrics", i))
	}
	for i, webhook := range a.Webhooks {
		webhook.check(d, decode.Item(analysisField+".webhooks", i))
	}
}

// forceBlueGreen drops the settings that need a provider that can split traffic.
func (a *Analysis) forceBlueGreen(d *decode.Decoder) {
	if a.StepWeight > 0 || len(a.StepWeights) > 0 || len(a.Match) > 0 {
		d.Warnf(analysisField, "the provider kubernetes cannot split traffic, so this runs as blue/green")
	}
	a.Iterations = cmp.Or(a.Iterations, defaultIterations)
	a.StepWeight = 0
	a.StepWeights = nil
	a.Match = nil
	a.Mirror = false
}

func (c *Canary) checkStrategy(d *decode.Decoder) {
	switch a := &c.Analysis; {
	case !a.hasValidSteps():
		d.Errorf(analysisField, "has weights that do not rise within 1 to 100, or a negative count; correct them")
	case a.countStrategies() != 1 && !c.SkipAnalysis:
		d.Errorf(analysisField,
			"needs exactly one of iterations, stepWeight and stepWeights; keep one, or set skipAnalysis")
	case len(a.Match) > 0 && a.Iterations == 0:
		d.Errorf(analysisField+".match", "needs iterations; add those in place of the weights")
	case len(a.Match) > 0 && c.Provider == Traefik:
		d.Errorf(analysisField+".match",
			"cannot be done by traefik, which would send everyone to the canary; use weights")
	case a.Mirror && c.Provider != GatewayAPI:
		d.Errorf(analysisField+".mirror", "cannot be done by %s; remove it", c.Provider)
	case !isPercentage(a.PrimaryReadyThreshold) || !isPercentage(a.CanaryReadyThreshold):
		d.Errorf(analysisField, "has a ready threshold that is no percentage; write 0 to 100")
	}
}

func isPercentage[T int | int64](n T) bool { return n >= 0 && n <= maxPercent }

func (a *Analysis) hasValidSteps() bool {
	previous := 0
	for _, weight := range a.StepWeights {
		if weight <= previous {
			return false
		}
		previous = weight
	}
	return a.Iterations >= 0 && a.StepWeightPromotion >= 0 && isPercentage(a.StepWeight) && isPercentage(a.MaxWeight)
}

func (a *Analysis) countStrategies() int {
	count := 0
	for _, isSet := range []bool{a.Iterations > 0, a.StepWeight > 0, len(a.StepWeights) > 0} {
		if isSet {
			count++
		}
	}
	return count
}

func (m Metric) check(d *decode.Decoder, field string) {
	if low, high := m.Range(); low > high {
		d.Errorf(field+".thresholdRange", "has its min above its max, so that no value could pass; swap them")
	}
	builtIn := []string{SuccessRate, RequestDuration}
	if !slices.Contains(builtIn, m.Name) && m.Query == "" && m.TemplateRef.Name == "" {
		const format = "%q is not built in, so that it could never pass; give it a templateRef, or %s"
		d.Errorf(field, format, m.Name, suggest.Hint(m.Name, builtIn))
	}
}

func (h Webhook) check(d *decode.Decoder, field string) {
	switch gate := string(h.Type); {
	case !slices.Contains(gates, gate):
		d.Errorf(field+".type", "%q is not known; %s", gate, suggest.Hint(gate, gates))
	case api.HTTPHost(h.URL) == "":
		d.Errorf(field+".url", "is not an address; write it like http://loadtester.test/")
	}
}
