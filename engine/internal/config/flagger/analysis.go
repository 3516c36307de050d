package flagger

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// Analysis says how a canary is tried.
type Analysis struct {
	Interval              api.Duration       `json:"interval"`
	Threshold             int                `json:"threshold"`
	Iterations            int                `json:"iterations"`
	MaxWeight             int                `json:"maxWeight"`
	StepWeight            int                `json:"stepWeight"`
	StepWeights           []int              `json:"stepWeights"`
	StepWeightPromotion   int                `json:"stepWeightPromotion"`
	Mirror                bool               `json:"mirror"`
	MirrorWeight          int64              `json:"mirrorWeight"`
	Match                 []RequestMatch     `json:"match"`
	PrimaryReadyThreshold int64              `json:"primaryReadyThreshold"`
	CanaryReadyThreshold  int64              `json:"canaryReadyThreshold"`
	Metrics               []Metric           `json:"metrics"`
	Webhooks              []CanaryHook       `json:"webhooks"`
	Alerts                yaml.Node          `json:"alerts"`
	SessionAffinity       decode.Unsupported `json:"sessionAffinity"`
}

// Metric is one check.
type Metric struct {
	Name           string `json:"name"`
	Interval       string `json:"interval"`
	Query          string `json:"query"`
	Threshold      Number `json:"threshold"`
	ThresholdRange *struct {
		Min *Number `json:"min"`
		Max *Number `json:"max"`
	} `json:"thresholdRange"`
	TemplateRef struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"templateRef"`
	TemplateVariables map[string]string `json:"templateVariables"`
}

// The built-in metrics.
const (
	SuccessRate     = "request-success-rate"
	RequestDuration = "request-duration"
)

// Range returns the values that pass, both included.
func (m Metric) Range() (low, high float64) {
	low, high = math.Inf(-1), math.Inf(1)
	switch r := m.ThresholdRange; {
	case r == nil && m.Name == SuccessRate:
		return float64(m.Threshold), high
	case r == nil:
		return low, float64(m.Threshold)
	case r.Min != nil:
		low = float64(*r.Min)
	}
	if m.ThresholdRange.Max != nil {
		high = float64(*m.ThresholdRange.Max)
	}
	return low, high
}

// Number may have a fraction.
type Number float64

// UnmarshalText reads one.
func (n *Number) UnmarshalText(text []byte) error {
	value, err := strconv.ParseFloat(string(text), 64)
	if *n = Number(value); err != nil || math.IsNaN(value) {
		return fmt.Errorf("%q is not a number; write one, such as 99.5", text)
	}
	return nil
}

// Gate is a point at which a canary's webhooks are called.
type Gate string

// The gates. Rollout includes the metrics.
const (
	ConfirmRollout   Gate = "confirm-rollout"
	PreRollout       Gate = "pre-rollout"
	Rollout          Gate = "rollout"
	ConfirmIncrease  Gate = "confirm-traffic-increase"
	ConfirmPromotion Gate = "confirm-promotion"
	Rollback         Gate = "rollback"
	PostRollout      Gate = "post-rollout"
	OnEvent          Gate = "event"
)

var gates = []string{"confirm-rollout", "pre-rollout", "rollout", "confirm-traffic-increase", "confirm-promotion", "rollback", "post-rollout", "event"}

// CanaryHook is one of a canary's webhooks.
type CanaryHook struct {
	Name       string            `json:"name"`
	Type       Gate              `json:"type"`
	URL        string            `json:"url"`
	Timeout    api.Duration      `json:"timeout"`
	Retries    int               `json:"retries"`
	Metadata   map[string]string `json:"metadata"`
	DisableTLS bool              `json:"disableTLS"`
	MuteAlert  bool              `json:"muteAlert"`
}

// Weighted reports whether traffic moves in steps.
func (a Analysis) Weighted() bool { return a.Iterations == 0 }

func (a *Analysis) check(d *decode.Decoder, c *Canary) {
	const field = "spec.analysis"
	a.Interval, a.Threshold, a.MaxWeight = cmp.Or(a.Interval, api.Duration(time.Minute)), max(a.Threshold, 1), cmp.Or(a.MaxWeight, 100)
	if a.Interval < api.Duration(time.Second) {
		d.Errorf(field+".interval", "is too short; write 1s or more")
	}
	if c.Provider == Kubernetes {
		if a.StepWeight+len(a.StepWeights)+len(a.Match) > 0 {
			d.Warnf(field, "the provider kubernetes cannot split traffic, so this runs as blue/green")
		}
		a.Iterations, a.StepWeight, a.StepWeights, a.Match, a.Mirror = cmp.Or(a.Iterations, 10), 0, nil, nil, false
	}
	if n := len(a.StepWeights); n > 0 {
		a.MaxWeight = a.StepWeights[n-1]
	}
	rising := slices.IsSorted(a.StepWeights) && len(slices.Compact(slices.Clone(a.StepWeights))) == len(a.StepWeights) && !slices.ContainsFunc(a.StepWeights, func(w int) bool { return w < 1 })
	switch strategies := min(a.Iterations, 1) + min(a.StepWeight, 1) + min(len(a.StepWeights), 1); {
	case a.Iterations < 0 || a.StepWeight < 0 || a.StepWeightPromotion < 0 || a.MaxWeight < 0 || a.MaxWeight > 100 || a.StepWeight > 100 || !rising:
		d.Errorf(field, "has weights that do not rise within 1 to 100, or a negative count; correct them")
	case strategies != 1 && !c.SkipAnalysis:
		d.Errorf(field, "needs exactly one of iterations, stepWeight and stepWeights; keep one, or set skipAnalysis")
	case len(a.Match) > 0 && a.Iterations == 0:
		d.Errorf(field+".match", "needs iterations; add those in place of the weights")
	case len(a.Match) > 0 && c.Provider == Traefik:
		d.Errorf(field+".match", "cannot be done by traefik, which would send everyone to the canary; use weights")
	case a.Mirror && c.Provider != GatewayAPI:
		d.Errorf(field+".mirror", "cannot be done by %s; remove it", c.Provider)
	case min(a.PrimaryReadyThreshold, a.CanaryReadyThreshold) < 0 || max(a.PrimaryReadyThreshold, a.CanaryReadyThreshold) > 100:
		d.Errorf(field, "has a ready threshold that is no percentage; write 0 to 100")
	}
	for i, match := range a.Match {
		if len(match.Headers) == 0 && (c.Provider == Nginx || len(match.QueryParams) == 0) {
			d.Errorf(fmt.Sprintf("%s.match[%d]", field, i), "picks no header, and so would send everyone to the canary; give it headers")
		}
	}
	for i := range a.Metrics {
		m, place := &a.Metrics[i], fmt.Sprintf("%s.metrics[%d]", field, i)
		if low, high := m.Range(); low > high {
			d.Errorf(place+".thresholdRange", "has its min above its max, so that no value could pass; swap them")
		}
		if m.Interval = cmp.Or(m.Interval, "1m"); m.Name != SuccessRate && m.Name != RequestDuration && m.Query == "" && m.TemplateRef.Name == "" {
			d.Errorf(place, "%q is not built in, so that it could never pass; give it a templateRef, or %s", m.Name, suggest.Hint(m.Name, []string{SuccessRate, RequestDuration}))
		}
	}
	for i := range a.Webhooks {
		h := &a.Webhooks[i]
		if h.Type, h.Timeout = cmp.Or(h.Type, Rollout), cmp.Or(h.Timeout, api.Duration(10*time.Second)); !slices.Contains(gates, string(h.Type)) {
			d.Errorf(fmt.Sprintf("%s.webhooks[%d].type", field, i), "%q is not known; %s", h.Type, suggest.Hint(string(h.Type), gates))
		} else if api.HTTPHost(h.URL) == "" {
			d.Errorf(fmt.Sprintf("%s.webhooks[%d].url", field, i), "is not an address; write it like http://loadtester.test/")
		}
	}
}

// MetricTemplate is the spec of Flagger's.
type MetricTemplate struct {
	Query    string `json:"query"`
	Provider struct {
		decode.Open
		Type      string              `json:"type"`
		Address   string              `json:"address"`
		Headers   map[string][]string `json:"headers"`
		SecretRef Ref                 `json:"secretRef"`
		Insecure  bool                `json:"insecureSkipVerify"`
	} `json:"provider"`
}

// ReadMetricTemplate reads one that an application has rendered.
func ReadMetricTemplate(data []byte) (MetricTemplate, error) {
	var doc struct {
		decode.Open
		Spec MetricTemplate `json:"spec"`
	}
	d := decodeRendered(data, &doc)
	if kind := cmp.Or(doc.Spec.Provider.Type, "prometheus"); kind != "prometheus" {
		d.Errorf("spec.provider.type", "%q is not supported; use prometheus", kind)
	}
	return doc.Spec, d.ProblemsWithoutLines().Err()
}
