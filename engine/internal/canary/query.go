package canary

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"text/template"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
)

// query says how a metric is read.
type query struct {
	// template has its text filled in.
	template flagger.MetricTemplate
	// namespace is where its address and its Secret are.
	namespace string
}

func (t *tick) queryFor(m flagger.Metric) (q query, err error) {
	if m.TemplateRef.Name == "" {
		q.namespace = t.spec.Namespace
		q.template.Query = cmp.Or(m.Query, builtInQuery(t.spec.Provider, m.Name))
		q.template.Provider.Address = t.spec.MetricsServer
	} else {
		q.namespace = cmp.Or(m.TemplateRef.Namespace, t.spec.Namespace)
		if q.template, err = t.metricTemplate(q.namespace, m.TemplateRef.Name); err != nil {
			return q, err
		}
	}

	if q.template.Query, err = fillIn(q.template.Query, t.spec, m); err != nil {
		return q, fmt.Errorf("%w; correct the query, or its templateVariables", err)
	}
	return q, nil
}

func (t *tick) metricTemplate(namespace, name string) (flagger.MetricTemplate, error) {
	key := model.ResourceKey{Group: api.CanaryGroup, Kind: "MetricTemplate", Namespace: namespace, Name: name}
	child, found := t.deps.Children.Store.Get(api.ChildID(key, t.config.Target.Name()))
	if !found {
		const format = "no application renders the %s; add it to git, or correct templateRef"
		return flagger.MetricTemplate{}, fmt.Errorf(format, key)
	}
	parsed, err := flagger.ReadMetricTemplate(child.Object)
	if err != nil {
		return parsed, fmt.Errorf("%s: %w", key, err)
	}
	return parsed, nil
}

// loops matches what could keep a template going. A query has no need of it.
var loops = regexp.MustCompile(`\{\{[^}]*\b(range|template|block|define|printf)\b`)

// fillIn gives a query the values that Flagger does.
func fillIn(text string, c *flagger.Canary, m flagger.Metric) (string, error) {
	functions := template.FuncMap{"variables": func() map[string]string { return m.TemplateVariables }}
	for name, value := range map[string]string{
		"name": c.Name, "namespace": c.Namespace, "target": c.TargetRef.Name, "service": c.Service.Name,
		"ingress": cmp.Or(c.IngressRef.Name, c.TargetRef.Name), "route": c.TargetRef.Name, "interval": m.Interval,
	} {
		functions[name] = func() string { return value }
	}
	parsed, err := template.New("query").Funcs(functions).Option("missingkey=error").Parse(text)
	if err != nil {
		return "", err
	}
	if loops.MatchString(parsed.Root.String()) {
		return "", errors.New("its query has a loop or a printf, which are not supported")
	}
	var out strings.Builder
	err = parsed.Execute(&out, nil)
	return strings.TrimSpace(out.String()), err
}

// series says where a provider reports its requests.
type series struct {
	// requests opens a selector of all requests, and durations is the name of their histogram.
	requests, durations string
	// labels pick the canary's requests, and succeeded those with no server error.
	labels, succeeded string
}

// traefikService matches Traefik's name for the canary's Service. That is NS-SERVICE-PORT,
// or with its option safeNaming NS_ROUTE_wrr_N_NS_SERVICE_PORT.
const traefikService = "({{ namespace }}-{{ service }}-canary-|(.+_)?{{ namespace }}_{{ service }}-canary_)" +
	"[0-9a-zA-Z-]+@kubernetescrd"

func seriesOf(provider flagger.Provider) series {
	switch provider {
	case flagger.Traefik:
		return series{
			requests:  `traefik_service_request_duration_seconds_bucket{le="+Inf",`,
			durations: "traefik_service_request_duration_seconds",
			labels:    `service=~"` + traefikService + `"`,
			succeeded: `code!~"5.."`,
		}
	case flagger.Nginx:
		return series{
			requests:  "nginx_ingress_controller_requests{",
			durations: "nginx_ingress_controller_response_duration_seconds",
			labels:    `namespace="{{ namespace }}",ingress="{{ ingress }}",canary!=""`,
			succeeded: `status!~"5.*"`,
		}
	}
	return series{
		requests:  "http_request_duration_seconds_count{",
		durations: "http_request_duration_seconds",
		labels: `kubernetes_namespace="{{ namespace }}",` +
			`kubernetes_pod_name=~"{{ target }}-[0-9a-zA-Z]+(-[0-9a-zA-Z]+)"`,
		succeeded: `status!~"5.*"`,
	}
}

// builtInQuery returns that of a metric which needs none of its own. Durations are in milliseconds.
func builtInQuery(provider flagger.Provider, name string) string {
	s := seriesOf(provider)
	rate := func(selector string) string { return "sum(rate(" + selector + "}[{{ interval }}]))" }
	duration := func(suffix string) string { return rate(s.durations + suffix + "{" + s.labels) }

	switch {
	case name == flagger.SuccessRate:
		// With nothing but errors the first sum has no series, which is a rate of zero.
		all := s.requests + s.labels
		return fmt.Sprintf("(%s or vector(0)) / %s * 100", rate(all+","+s.succeeded), rate(all))
	case provider == flagger.Nginx:
		return fmt.Sprintf("floor(%s / %s * 1000)", duration("_sum"), duration("_count"))
	}
	return fmt.Sprintf("floor(histogram_quantile(0.99, %s by (le)) * 1000)", duration("_bucket"))
}
