package canary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/canary/shape"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// locate returns a zero resource if the cluster does not serve the kind.
func (t *tick) locate(ctx context.Context, key model.ResourceKey, version string) (cluster.Ref, error) {
	kind, err := t.conn.Kind(ctx, schema.GroupVersionKind{Group: key.Group, Version: version, Kind: key.Kind}, time.Now())
	return cluster.Ref{Key: key, Resource: kind.Resource}, err
}

// get returns nil for an object that does not exist, or is on its way out.
func (t *tick) get(ctx context.Context, key model.ResourceKey, version string) (*manifest.Object, error) {
	ref, err := t.locate(ctx, key, version)
	if err != nil || ref.Resource.Empty() {
		return nil, err
	}
	live, err := t.conn.Get(ctx, ref)
	if live != nil && live.GetDeletionTimestamp() != nil {
		return nil, nil
	}
	return live, err
}

// checkSpec finds what is wrong before anything is read. A canary that is being removed needs only its names.
func (t *tick) checkSpec() error {
	c := t.config
	for _, problem := range c.Problems.Of(api.Error) {
		kind := map[bool]model.ConditionType{true: model.ImpossibleAnalysis, false: model.InvalidSpecError}[strings.HasPrefix(problem.Field, "spec.analysis")]
		return faultf(kind, "%s", problem)
	}
	if was := t.state.Target; was.Name != "" && was != c.Canary.Target() {
		return faultf(model.InvalidSpecError, "spec.targetRef was %s, and cannot change; give the Canary a new name too", was)
	} else if c.Rival != "" && was.Name == "" {
		return faultf(model.InvalidSpecError, "the Canary %s has the same target; remove one", c.Rival)
	}
	// What goes wrong in mid-run is a failed check, so that the run ends.
	if err := t.checkAnalysis(); err != nil && (t.state.Phase == "" || t.state.Phase.Idle()) && !c.SkipAnalysis {
		return fault{model.ImpossibleAnalysis, err}
	}
	return nil
}

func (t *tick) checkAnalysis() error {
	for _, metric := range t.config.Analysis.Metrics {
		how, _, err := t.template(metric)
		if err == nil {
			_, err = t.query(how.Query, metric)
		}
		if err != nil {
			return fmt.Errorf("the metric %s: %w", metric.Name, err)
		}
	}
	for _, hook := range t.config.Analysis.Webhooks {
		if err := t.caller().Check(hook.URL); err != nil && hook.Type != flagger.OnEvent && hook.Type != flagger.PostRollout {
			return fmt.Errorf("the webhook %s: %w", hook.Name, err)
		}
	}
	return nil
}

func (t *tick) observe(ctx context.Context) (f machine.Facts, err error) {
	c := t.config
	f = machine.Facts{Spec: c.Canary, Due: t.due, Elapsed: t.elapsed, Leaving: c.Leaving, Command: t.command, Answers: map[flagger.Gate]machine.Answer{}}
	if c.Leaving && t.state.Target.Name != "" {
		named := *c.Canary
		named.TargetRef.Kind, named.TargetRef.Name = t.state.Target.Kind, t.state.Target.Name
		c = new(*c)
		c.Canary, t.config, f.Spec = &named, c, &named
	} else if c.Leaving {
		// It has made nothing.
		return f, nil
	} else if err := t.checkSpec(); err != nil {
		return f, err
	}
	if err := t.connect(ctx); err != nil {
		return f, err
	}
	if t.primary, err = t.get(ctx, shape.PrimaryKey(c.Canary), "v1"); err == nil && t.primary != nil {
		f.Primary.Ready, f.Primary.Stuck = shape.Readiness(t.primary, c.Analysis.PrimaryReadyThreshold)
		f.Primary.Version, t.primaryReady = shape.Held(t.primary), f.Primary.Ready
	}
	if err == nil {
		t.target, err = t.get(ctx, c.Canary.Target(), "v1")
	}
	if err != nil || t.target == nil && c.Leaving {
		return f, err
	}
	if err := t.readTarget(ctx); err != nil && !c.Leaving {
		return f, err
	}
	f.Target.Version = t.versions.id(t.version)
	f.Target.Ready, f.Target.Stuck = shape.Readiness(t.target, c.Analysis.CanaryReadyThreshold)
	if t.primary != nil && t.state.Phase == "" {
		if !shape.IsPrimary(t.primary) {
			return f, faultf(model.InvalidSpecError, "the name of its primary is taken by %s; rename that, or the target", shape.PrimaryKey(c.Canary))
		}
		// It is Flagger's, or is older than this history. What it holds must not give way to a version that may have failed.
		held, err := t.readPrimary(ctx)
		if f.Primary.Version = t.versions.id(held); err != nil {
			return f, err
		}
	}
	if err := t.readRoute(ctx); err != nil && !c.Leaving {
		return f, err
	} else if t.route != nil {
		f.RouteRefused = shape.RouteRefused(t.route)
	}
	return f, nil
}

func (t *tick) connect(ctx context.Context) (err error) {
	t.conn, err = t.config.Target.Connect(ctx, schedule.Since{Asked: time.Now(), Oldest: time.Now().Add(-30 * time.Second)})
	return err
}

func (t *tick) configs(ctx context.Context) shape.Read {
	return func(kind, name string) (*manifest.Object, error) {
		return t.get(ctx, t.config.Canary.Key("", kind, name), "v1")
	}
}

func (t *tick) readTarget(ctx context.Context) (err error) {
	c := t.config.Canary
	if t.target == nil {
		return faultf(model.MissingTarget, "%s does not exist; add it to git, or correct spec.targetRef", c.Target())
	} else if _, usable := shape.LabelOf(t.target); !usable {
		return faultf(model.UnusableSelector, "the selector of %s has no short value for app, name or app.kubernetes.io/name; give it one", c.Target())
	}
	if t.version, err = shape.VersionOf(t.target, t.configs(ctx)); errors.Is(err, shape.ErrMissingConfig) {
		return faultf(model.MissingTarget, "%s: %w", c.Target(), err)
	} else if err != nil || c.AutoscalerRef.Name == "" {
		return err
	}
	key := c.Key("autoscaling", "HorizontalPodAutoscaler", c.AutoscalerRef.Name)
	scaler, err := t.get(ctx, key, "v2")
	if scaler == nil {
		return cmp.Or(err, faultf(model.MissingTarget, "%s does not exist; add it to git, or correct spec.autoscalerRef", key))
	}
	t.version.Scaler, _, err = unstructured.NestedMap(scaler.Object, "spec")
	return err
}

// readPrimary keeps what the primary holds as a version.
func (t *tick) readPrimary(ctx context.Context) (shape.Version, error) {
	held, err := shape.VersionOfPrimary(t.primary, t.configs(ctx))
	if err != nil {
		return held, fmt.Errorf("%s: %w", shape.PrimaryKey(t.config.Canary), err)
	}
	return held, t.versions.put(held)
}

func (t *tick) readRoute(ctx context.Context) error {
	c := t.config.Canary
	key, version := c.Route()
	if key.Kind == "" {
		return nil
	}
	ref, err := t.locate(ctx, key, version)
	if err != nil {
		return err
	} else if ref.Resource.Empty() {
		return faultf(model.MissingRoutingKind, "the cluster does not serve %s in %s/%s; install its CustomResourceDefinition, or choose another provider", key.Kind, key.Group, version)
	}
	if t.route, err = t.conn.Get(ctx, ref); err != nil || c.Provider != flagger.Nginx {
		return err
	}
	key.Name = c.IngressRef.Name
	if t.ingress, err = t.get(ctx, key, version); t.ingress == nil {
		return cmp.Or(err, faultf(model.MissingTarget, "%s does not exist; add it to git, or correct spec.ingressRef", key))
	}
	return nil
}
