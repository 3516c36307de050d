package canary

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/store/model"
)

func (t *tick) caller() cluster.Caller {
	return cluster.Caller{Target: t.config.Target, Namespace: t.config.Namespace, Allowed: t.config.Settings.Allows}
}

func (t *tick) note(check string, passed bool, value *float64, message string) {
	s := t.state
	t.checks = append(t.checks, model.CanaryStep{Run: s.Run, Revision: s.Revision, Phase: s.Phase, Weight: s.Weight, Check: check, Passed: &passed, Value: value, Message: message})
}

// answer calls a gate's webhooks up to the first no, and for a rollout reads the metrics.
// For a rollback it is the first yes that counts.
func (t *tick) answer(ctx context.Context, gate flagger.Gate, s model.CanaryState) machine.Answer {
	phase := cmp.Or(map[flagger.Gate]model.CanaryPhase{flagger.ConfirmRollout: s.Phase, flagger.Rollback: s.Phase}[gate], model.Analysing)
	for _, hook := range t.config.Analysis.Webhooks {
		if hook.Type != gate {
			continue
		}
		err := t.call(ctx, hook, phase, nil)
		why := fmt.Sprintf("the %s webhook %s said yes", gate, hook.Name)
		if err != nil {
			why = fmt.Sprintf("the %s webhook %s: %v", gate, hook.Name, err)
		}
		// A gate is asked over and over, and what it decides is a step of its own.
		if gate == flagger.PreRollout || gate == flagger.Rollout {
			t.note(hook.Name, err == nil, nil, why)
		}
		if (err == nil) == (gate == flagger.Rollback) {
			return machine.Answer{Yes: err == nil, Why: why}
		}
	}
	if gate == flagger.Rollout {
		return t.measure(ctx)
	}
	return machine.Answer{Yes: gate != flagger.Rollback}
}

// announce tells the webhooks whose answers decide nothing.
func (t *tick) announce(ctx context.Context, d machine.Decision) {
	tell := func(hook flagger.CanaryHook, phase model.CanaryPhase, more map[string]string) {
		if err := t.call(ctx, hook, phase, more); err != nil && ctx.Err() == nil {
			t.Log.Warn("a webhook failed", "canary", t.config.Name, "webhook", hook.Name, "error", err)
		}
	}
	for _, hook := range t.config.Analysis.Webhooks {
		if hook.Type == flagger.PostRollout && d.Ended {
			tell(hook, d.State.Phase, nil)
		}
		for i := 0; hook.Type == flagger.OnEvent && i < len(d.Steps); i++ {
			step := d.Steps[i]
			tell(hook, step.Phase, map[string]string{
				"eventMessage": step.Message, "timestamp": fmt.Sprint(time.Now().UnixMilli()),
				"eventType": map[bool]string{true: "Warning", false: "Normal"}[step.Phase == model.RolledBack || strings.Contains(step.Message, "failed")],
			})
		}
	}
}

// call returns nil for a yes. An answer's body is left out of the error, since it may echo a secret.
func (t *tick) call(ctx context.Context, hook flagger.CanaryHook, phase model.CanaryPhase, more map[string]string) error {
	const mostRetries = 10
	metadata := map[string]string{}
	maps.Copy(metadata, hook.Metadata)
	maps.Copy(metadata, more)
	body, _ := json.Marshal(struct {
		Name      string            `json:"name"`
		Namespace string            `json:"namespace"`
		Phase     model.CanaryPhase `json:"phase"`
		Checksum  string            `json:"checksum"`
		Metadata  map[string]string `json:"metadata"`
	}{t.config.Name, t.config.Namespace, phase, t.versions.id(t.version), metadata})
	caller := t.caller()
	caller.Insecure = hook.DisableTLS
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeout(ctx, time.Duration(hook.Timeout))
		reply, err := caller.Call(limited, http.MethodPost, hook.URL, http.Header{"Content-Type": {"application/json"}}, body)
		cancel()
		passing := err != nil || reply.Status == http.StatusTooManyRequests || reply.Status >= http.StatusInternalServerError && reply.Status != http.StatusNotImplemented
		if err == nil && (reply.Status < http.StatusOK || reply.Status > http.StatusAccepted) {
			err = fmt.Errorf("it answered %d %s", reply.Status, http.StatusText(reply.Status))
		}
		if !passing || attempt > min(hook.Retries, mostRetries) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(plan.Backoff{First: time.Second / 2, Longest: 30 * time.Second}.After(attempt)):
		}
	}
}
