package flagger

import (
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/test/check"
)

// read reads a Canary for the Deployment web, with a provider and the fields of its analysis.
func read(t *testing.T, provider Provider, analysis string) *Canary {
	t.Helper()
	const format = `spec: {provider: %q, targetRef: {kind: Deployment, name: web}, ingressRef: {name: web},
  service: {port: 80, gatewayRefs: [{}]}, analysis: {%s}}`
	return ReadCanary(check.Must(yaml.YAMLToJSON(fmt.Appendf(nil, format, provider, analysis)))(t), "shop")
}

func TestDefaults(t *testing.T) {
	c := read(t, "", `canaryReadyThreshold: 0, webhooks: [{url: "http://a.invalid"}]`)
	check.Equal(t, "the problems", c.Problems, nil)
	check.Equal(t, "the provider", c.Provider, Kubernetes)

	s, a := c.Service, c.Analysis
	check.Equal(t, "the service", []string{s.Name, s.PortName, s.TargetPort}, []string{"web", "http", "80"})
	check.Equal(t, "the iterations", a.Iterations, 10)
	check.Equal(t, "the ready thresholds", []int64{a.PrimaryReadyThreshold, a.CanaryReadyThreshold}, []int64{100, 0})
	check.Equal(t, "the webhook's gate", a.Webhooks[0].Type, Rollout)
}

func TestTheProviderKubernetesRunsWeightsAsBlueGreen(t *testing.T) {
	c := read(t, Kubernetes, "stepWeight: 10")
	check.OK(t, c.Problems.Err())
	check.Contains(t, fmt.Sprint(c.Problems), "runs as blue/green")
	check.Equal(t, "weighted", c.Analysis.Weighted(), false)
}

func TestAnalysisMistakes(t *testing.T) {
	const byHeader = "match: [{headers: {a: {exact: b}}}]"
	tests := []struct {
		provider       Provider
		analysis, want string
	}{
		{"istio", "iterations: 1", `the provider "istio" is not supported`},
		{Traefik, "", "needs exactly one of"},
		{Traefik, "iterations: 1, stepWeight: 10", "needs exactly one of"},
		{Traefik, "stepWeights: [10, 10]", "weights that do not rise"},
		{Traefik, "stepWeights: [0, 10]", "weights that do not rise"},
		{Traefik, "stepWeights: [10, 101]", "weights that do not rise"},
		{Traefik, "iterations: 1, " + byHeader, "match: cannot be done by traefik"},
		{Nginx, "stepWeight: 10, " + byHeader, "match: needs iterations"},
		{Nginx, "iterations: 1, match: [{queryParams: {a: {exact: b}}}]", "match[0]: picks no header"},
		{Nginx, "iterations: 1, mirror: true", "mirror: cannot be done by nginx"},
		{Kubernetes, "interval: 10ms", "interval: is too short"},
		{Kubernetes, "canaryReadyThreshold: 101", "no percentage"},
		{Kubernetes, "metrics: [{name: request-duraton}]", `did you mean "request-duration"?`},
		{Kubernetes, "metrics: [{query: up, thresholdRange: {min: 2, max: 1}}]", "its min above its max"},
		{Kubernetes, "metrics: [{query: up, threshold: NaN}]", "is not a number"},
		{Kubernetes, "webhooks: [{type: pre-rolout}]", `did you mean "pre-rollout"?`},
		{Kubernetes, "webhooks: [{url: tester}]", "url: is not an address"},
	}
	for _, tt := range tests {
		check.Fails(t, read(t, tt.provider, tt.analysis).Problems.Err(), tt.want)
	}
}

func TestSpecMistakes(t *testing.T) {
	c := ReadCanary([]byte(`{"spec": {"provider": "nginx", "targetRef": {"kind": "Job", "name": "Web"}}}`), "shop")
	check.Fails(t, c.Problems.Err(),
		"spec.ingressRef: is missing", `"Job Web" is not supported`, "spec.service.port", "cannot name Services")

	_, err := ReadMetricTemplate([]byte(`{"spec": {"provider": {"type": "datadog"}}}`))
	check.Fails(t, err, "use prometheus")
}

func TestMetricRange(t *testing.T) {
	tests := map[string]string{
		"name: request-success-rate, threshold: 99":    "99 +Inf",
		"name: request-duration, threshold: 500":       "-Inf 500",
		"query: up, thresholdRange: {min: 0.5}":        "0.5 +Inf",
		"query: up, thresholdRange: {min: 0, max: 10}": "0 10",
	}
	for metric, want := range tests {
		c := read(t, Kubernetes, "metrics: [{"+metric+"}]")
		check.Equal(t, metric, fmt.Sprint(c.Analysis.Metrics[0].Range()), want)
	}
}
