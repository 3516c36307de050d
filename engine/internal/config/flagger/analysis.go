package flagger

import (
	"fmt"
	"math"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
)

// Analysis says how a new version is tested before it is promoted.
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
	Webhooks              []Webhook          `json:"webhooks"`
	Alerts                yaml.Node          `json:"alerts"`
	SessionAffinity       decode.Unsupported `json:"sessionAffinity"`
}

// Metric is a query whose result must stay within a range.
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

// Range returns the lowest and the highest value that pass.
func (m Metric) Range() (low, high float64) {
	low, high = math.Inf(-1), math.Inf(1)
	if m.ThresholdRange == nil {
		// A plain threshold is a minimum for the success rate, and a maximum for any other metric.
		if m.Name == SuccessRate {
			return float64(m.Threshold), high
		}
		return low, float64(m.Threshold)
	}

	if m.ThresholdRange.Min != nil {
		low = float64(*m.ThresholdRange.Min)
	}
	if m.ThresholdRange.Max != nil {
		high = float64(*m.ThresholdRange.Max)
	}
	return low, high
}

// Number is a number that may have a fraction, and may be quoted.
type Number float64

// UnmarshalText reads a number, and refuses NaN.
func (n *Number) UnmarshalText(text []byte) error {
	value, err := strconv.ParseFloat(string(text), 64)
	if err != nil || math.IsNaN(value) {
		return fmt.Errorf("%q is not a number; write one, such as 99.5", text)
	}
	*n = Number(value)
	return nil
}

// Gate is a point at which a canary's webhooks are called.
type Gate string

// The gates. The metrics are checked at Rollout, along with its webhooks.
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

var gates = []string{
	string(ConfirmRollout), string(PreRollout), string(Rollout), string(ConfirmIncrease),
	string(ConfirmPromotion), string(Rollback), string(PostRollout), string(OnEvent),
}

// Webhook is one of a canary's webhooks.
type Webhook struct {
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

// MetricTemplate is the spec of a Flagger MetricTemplate.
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
