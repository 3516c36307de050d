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
	"strconv"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	queryTimeout = 5 * time.Second
	// defaultMetricsServer is Flagger's.
	defaultMetricsServer = "http://prometheus:9090"
)

// measure reads every metric, so that the history has all values of a check that failed.
func (t *tick) measure(ctx context.Context) machine.Answer {
	answer := machine.Answer{Yes: true}
	for _, m := range t.spec.Analysis.Metrics {
		value, err := t.readMetric(ctx, m)
		passed, verdict := judge(m, value, err)
		if err == nil && !math.IsInf(value, 0) {
			t.addCheck(m.Name, passed, &value, verdict)
		} else {
			t.addCheck(m.Name, passed, nil, verdict)
		}
		if !passed && answer.Yes {
			answer = machine.Answer{Why: verdict}
		}
	}
	return answer
}

func judge(m flagger.Metric, value float64, err error) (passed bool, verdict string) {
	low, high := m.Range()
	verdict = fmt.Sprintf("%s is %.6g", m.Name, value)
	switch {
	case err != nil:
		return false, m.Name + ": " + model.Clip(err.Error())
	case value < low:
		return false, fmt.Sprintf("%s, below %g", verdict, low)
	case value > high:
		return false, fmt.Sprintf("%s, above %g", verdict, high)
	}
	return true, verdict
}

func (t *tick) readMetric(ctx context.Context, m flagger.Metric) (float64, error) {
	q, err := t.queryFor(m)
	if err != nil {
		return 0, err
	}
	header, err := t.headerFor(ctx, q)
	if err != nil {
		return 0, err
	}

	configured := t.config.Settings.Canary.MetricsServer
	address := cmp.Or(q.template.Provider.Address, configured, defaultMetricsServer)
	caller := t.caller()
	caller.Namespace, caller.Insecure, caller.Trusted = q.namespace, q.template.Provider.Insecure, address == configured
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	address = strings.TrimSuffix(address, "/") + "/api/v1/query?query=" + url.QueryEscape(q.template.Query)

	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	reply, err := caller.Call(ctx, http.MethodGet, address, header, nil)
	if err != nil {
		return 0, err
	}
	return lastSample(reply)
}

func (t *tick) headerFor(ctx context.Context, q query) (http.Header, error) {
	provider, header := q.template.Provider, http.Header{}
	for name, values := range provider.Headers {
		header[http.CanonicalHeaderKey(name)] = values
	}
	if provider.SecretRef.Name == "" {
		return header, nil
	}

	key := model.ResourceKey{Kind: "Secret", Namespace: q.namespace, Name: provider.SecretRef.Name}
	switch values, err := t.conn.Values(ctx, key); {
	case err != nil:
		return nil, err
	case values["token"] != "":
		header.Set("Authorization", "Bearer "+strings.TrimSpace(values["token"]))
	case values["username"] != "":
		(&http.Request{Header: header}).SetBasicAuth(values["username"], values["password"])
	default:
		return nil, fmt.Errorf("%s has neither a token nor a username; add one", key)
	}
	return header, nil
}

// lastSample returns the value of the last series in Prometheus's answer, as Flagger does.
func lastSample(reply cluster.Reply) (float64, error) {
	var answer struct {
		Error string
		Data  struct {
			// A value is a time and a number in quotes.
			Result []struct{ Value []json.RawMessage }
		}
	}
	readable := json.Unmarshal(reply.Body, &answer) == nil
	series := answer.Data.Result
	switch {
	case reply.Status != http.StatusOK:
		cause := cmp.Or(answer.Error, http.StatusText(reply.Status))
		return 0, fmt.Errorf("the metrics server answered %d: %.200s", reply.Status, cause)
	case !readable || len(series) > 0 && len(series[len(series)-1].Value) != 2:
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
