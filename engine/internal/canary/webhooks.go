package canary

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
)

const mostRetries = 10

var webhookRetries = backoff.Policy{First: time.Second / 2, Longest: 30 * time.Second}

// webhookPayload is what Flagger sends.
type webhookPayload struct {
	Name      string            `json:"name"`
	Namespace string            `json:"namespace"`
	Phase     model.CanaryPhase `json:"phase"`
	Checksum  string            `json:"checksum"`
	Metadata  map[string]string `json:"metadata"`
}

func (t *tick) caller() cluster.Caller {
	return cluster.Caller{Target: t.config.Target, Namespace: t.spec.Namespace, Allowed: t.config.Settings.Allows}
}

// addCheck notes the result of a webhook or a metric. value may be nil.
func (t *tick) addCheck(name string, passed bool, value *float64, message string) {
	s := t.state
	t.checks = append(t.checks, model.CanaryStep{
		Run: s.Run, Revision: s.Revision, Phase: s.Phase, Weight: s.Weight,
		Check: name, Passed: &passed, Value: value, Message: message,
	})
}

// answer calls a gate's webhooks up to the first no, and for a rollout reads the metrics.
// For a rollback it is the first yes that counts.
func (t *tick) answer(ctx context.Context, gate flagger.Gate) machine.Answer {
	phase := model.Analysing
	if gate == flagger.ConfirmRollout || gate == flagger.Rollback {
		phase = cmp.Or(t.state.Phase, phase)
	}
	decisive := gate == flagger.Rollback

	for _, hook := range t.spec.Analysis.Webhooks {
		if hook.Type != gate {
			continue
		}
		answer := machine.Answer{Yes: true, Why: fmt.Sprintf("the %s webhook %s said yes", gate, hook.Name)}
		if err := t.call(ctx, hook, phase, nil); err != nil {
			answer = machine.Answer{Why: fmt.Sprintf("the %s webhook %s: %v", gate, hook.Name, err)}
		}
		// The other gates are asked over and over, and what they decide is a step of its own.
		if gate == flagger.PreRollout || gate == flagger.Rollout {
			t.addCheck(hook.Name, answer.Yes, nil, answer.Why)
		}
		if answer.Yes == decisive {
			return answer
		}
	}
	if gate == flagger.Rollout {
		return t.measure(ctx)
	}
	return machine.Answer{Yes: !decisive}
}

// announce tells the webhooks whose answers decide nothing.
func (t *tick) announce(ctx context.Context, d machine.Decision) {
	tell := func(hook flagger.Webhook, phase model.CanaryPhase, metadata map[string]string) {
		if err := t.call(ctx, hook, phase, metadata); err != nil && ctx.Err() == nil {
			t.deps.Log.Warn("a webhook failed", "canary", t.spec.Name, "webhook", hook.Name, "error", err)
		}
	}
	for _, hook := range t.spec.Analysis.Webhooks {
		if hook.Type == flagger.PostRollout && d.Ended {
			tell(hook, d.State.Phase, nil)
		}
		if hook.Type == flagger.OnEvent {
			for _, step := range d.Steps {
				tell(hook, step.Phase, eventMetadata(step))
			}
		}
	}
}

func eventMetadata(step model.CanaryStep) map[string]string {
	eventType := "Normal"
	if step.Phase == model.RolledBack || strings.Contains(step.Message, "failed") {
		eventType = "Warning"
	}
	timestamp := strconv.FormatInt(time.Now().UnixMilli(), 10)
	return map[string]string{"eventMessage": step.Message, "eventType": eventType, "timestamp": timestamp}
}

// call returns nil for a yes.
func (t *tick) call(
	ctx context.Context, hook flagger.Webhook, phase model.CanaryPhase, metadata map[string]string,
) error {
	payload := webhookPayload{
		Name: t.spec.Name, Namespace: t.spec.Namespace, Phase: phase, Checksum: t.versions.id(t.version),
		Metadata: map[string]string{},
	}
	maps.Copy(payload.Metadata, hook.Metadata)
	maps.Copy(payload.Metadata, metadata)
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}

	for attempt := 1; ; attempt++ {
		mayPass, err := t.post(ctx, hook, body)
		if !mayPass || attempt > min(hook.Retries, mostRetries) {
			return err
		}
		if err := backoff.Sleep(ctx, webhookRetries.After(attempt)); err != nil {
			return err
		}
	}
}

// post makes one call, and reports whether its failure may pass.
// The answer's body is left out of the error, since it may echo a secret.
func (t *tick) post(ctx context.Context, hook flagger.Webhook, body []byte) (mayPass bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(hook.Timeout))
	defer cancel()
	caller := t.caller()
	caller.Insecure = hook.DisableTLS

	reply, err := caller.Call(ctx, http.MethodPost, hook.URL, http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil {
		return true, err
	}
	status := reply.Status
	if status >= http.StatusOK && status <= http.StatusAccepted {
		return false, nil
	}
	serverFault := status >= http.StatusInternalServerError && status != http.StatusNotImplemented
	mayPass = serverFault || status == http.StatusTooManyRequests
	return mayPass, fmt.Errorf("it answered %d %s", status, http.StatusText(status))
}
