package canary

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/app"
	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
)

const queryTimeout = 5 * time.Second

// builtIn returns the query of a metric that needs none of its own. Durations are in milliseconds.
func builtIn(provider flagger.Provider, name string) string {
	series, labels, good := "http_request_duration_seconds", `kubernetes_namespace="{{ namespace }}",kubernetes_pod_name=~"{{ target }}-[0-9a-zA-Z]+(-[0-9a-zA-Z]+)"`, `status!~"5.*"`
	requests := series + "_count{"
	switch provider {
	case flagger.Traefik:
		series, labels, good = "traefik_service_request_duration_seconds", `service=~"{{ namespace }}-{{ service }}-canary-[0-9a-zA-Z-]+@kubernetescrd"`, `code!~"5.."`
		requests = series + `_bucket{le="+Inf",`
	case flagger.Nginx:
		series, labels = "nginx_ingress_controller_response_duration_seconds", `namespace="{{ namespace }}",ingress="{{ ingress }}",canary!=""`
		requests = "nginx_ingress_controller_requests{"
	}
	rate := func(start, more string) string { return "sum(rate(" + start + labels + more + "}[{{ interval }}]))" }
	switch {
	case name == flagger.SuccessRate:
		// With nothing but errors the first sum has no series, which is a rate of zero.
		return "(" + rate(requests, ","+good) + " or vector(0)) / " + rate(requests, "") + " * 100"
	case provider == flagger.Nginx:
		return "floor(" + rate(series+"_sum{", "") + " / " + rate(series+"_count{", "") + " * 1000)"
	}
	return "floor(histogram_quantile(0.99, " + rate(series+"_bucket{", "") + " by (le)) * 1000)"
}

// template returns how a metric is read, and the namespace that its address and Secret are in.
func (t *tick) template(m flagger.Metric) (how flagger.MetricTemplate, namespace string, err error) {
	c := t.config
	if m.TemplateRef.Name == "" {
		how.Query, how.Provider.Address = cmp.Or(m.Query, builtIn(c.Provider, m.Name)), c.MetricsServer
		return how, c.Namespace, nil
	}
	key := model.ResourceKey{Group: api.CanaryGroup, Kind: "MetricTemplate", Namespace: cmp.Or(m.TemplateRef.Namespace, c.Namespace), Name: m.TemplateRef.Name}
	child, found := t.Children.Get(app.ChildID(key, c.Target.Name()))
	if !found {
		return how, "", fmt.Errorf("no application renders the %s; add it to git, or correct templateRef", key)
	}
	if how, err = flagger.ReadMetricTemplate(child.Object); err != nil {
		err = fmt.Errorf("%s: %w", key, err)
	}
	return how, key.Namespace, err
}

// measure reads every metric, so that the history has all values of a check that failed.
func (t *tick) measure(ctx context.Context) machine.Answer {
	answer := machine.Answer{Yes: true}
	for _, m := range t.config.Analysis.Metrics {
		value, err := t.read(ctx, m)
		low, high := m.Range()
		verdict, passed := fmt.Sprintf("%s is %.6g", m.Name, value), false
		switch {
		case err != nil:
			verdict = m.Name + ": " + app.Clip(err.Error())
		case value < low:
			verdict += fmt.Sprintf(", below %g", low)
		case value > high:
			verdict += fmt.Sprintf(", above %g", high)
		default:
			passed = true
		}
		t.note(m.Name, passed, map[bool]*float64{true: &value}[err == nil && !math.IsInf(value, 0)], verdict)
		if !passed && answer.Yes {
			answer = machine.Answer{Why: verdict}
		}
	}
	return answer
}

// loops matches what could keep a template going. A query has no need of it.
var loops = regexp.MustCompile(`\{\{[^}]*\b(range|template|block|define|printf)\b`)

func (t *tick) query(text string, m flagger.Metric) (string, error) {
	c := t.config
	functions := template.FuncMap{"variables": func() map[string]string { return m.TemplateVariables }}
	for name, value := range map[string]string{
		"name": c.Name, "namespace": c.Namespace, "target": c.TargetRef.Name, "service": c.Service.Name,
		"ingress": cmp.Or(c.IngressRef.Name, c.TargetRef.Name), "route": c.TargetRef.Name, "interval": m.Interval,
	} {
		functions[name] = func() string { return value }
	}
	var out strings.Builder
	parsed, err := template.New("query").Funcs(functions).Option("missingkey=error").Parse(text)
	if err == nil && loops.MatchString(parsed.Root.String()) {
		err = errors.New("its query has a loop or a printf, which are not supported")
	}
	if err == nil {
		err = parsed.Execute(&out, nil)
	}
	if err != nil {
		return "", fmt.Errorf("%w; correct the query, or its templateVariables", err)
	}
	return strings.TrimSpace(out.String()), nil
}

func (t *tick) read(ctx context.Context, m flagger.Metric) (float64, error) {
	how, namespace, err := t.template(m)
	if err != nil {
		return 0, err
	}
	query, err := t.query(how.Query, m)
	if err != nil {
		return 0, err
	}
	header, err := t.credentials(ctx, how, namespace)
	if err != nil {
		return 0, err
	}
	caller, address := t.caller(), cmp.Or(how.Provider.Address, t.config.Settings.Canary.MetricsServer, "http://prometheus:9090")
	caller.Namespace, caller.Insecure, caller.Trusted = namespace, how.Provider.Insecure, address == t.config.Settings.Canary.MetricsServer
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	reply, err := caller.Call(ctx, http.MethodGet, strings.TrimSuffix(address, "/")+"/api/v1/query?query="+url.QueryEscape(query), header, nil)
	if err != nil {
		return 0, err
	}
	return lastSample(reply)
}

func (t *tick) credentials(ctx context.Context, how flagger.MetricTemplate, namespace string) (http.Header, error) {
	header := http.Header{}
	for name, values := range how.Provider.Headers {
		header[http.CanonicalHeaderKey(name)] = values
	}
	if how.Provider.SecretRef.Name == "" {
		return header, nil
	}
	key := model.ResourceKey{Kind: "Secret", Namespace: namespace, Name: how.Provider.SecretRef.Name}
	switch values, err := t.conn.Values(ctx, key); {
	case values["token"] != "":
		header.Set("Authorization", "Bearer "+strings.TrimSpace(values["token"]))
	case values["username"] != "":
		(&http.Request{Header: header}).SetBasicAuth(values["username"], values["password"])
	default:
		return nil, cmp.Or(err, fmt.Errorf("%s has neither a token nor a username; add one", key))
	}
	return header, nil
}

func lastSample(reply cluster.Reply) (float64, error) {
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Value []json.RawMessage }
		}
	}
	unreadable := json.Unmarshal(reply.Body, &answer) != nil
	series := answer.Data.Result
	switch {
	case reply.Status != http.StatusOK:
		return 0, fmt.Errorf("the metrics server answered %d: %.200s", reply.Status, cmp.Or(answer.Error, http.StatusText(reply.Status)))
	case unreadable || len(series) > 0 && len(series[len(series)-1].Value) != 2:
		return 0, errors.New("the answer is not an instant vector; correct the query")
	case len(series) == 0:
		return 0, errors.New("no data, as when the canary gets no traffic")
	}
	value, err := strconv.ParseFloat(strings.Trim(string(series[len(series)-1].Value[1]), `"`), 64)
	if err != nil || math.IsNaN(value) {
		return 0, errors.New("no data (NaN), as when the canary gets no traffic")
	}
	return value, nil
}
