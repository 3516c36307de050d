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

	"github.com/reckon-cd/reckon/engine/internal/canary/machine"
	"github.com/reckon-cd/reckon/engine/internal/canary/shape"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/spec"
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
	for _, problem := range c.Problems.Of(spec.Error) {
		kind := map[bool]model.ConditionType{true: model.ImpossibleAnalysis, false: model.InvalidSpecError}[strings.HasPrefix(problem.Field, "spec.analysis")]
		return faultf(kind, "%s", problem)
	}
	if was := t.state.Target; was.Name != "" && was != c.Canary.Target() {
		return faultf(model.InvalidSpecError, "spec.targetRef was %s, and cannot change; give the Canary a new name too", was)
	} else if c.Rival != "" && was.Name == "" {
		return faultf(model.InvalidSpecError, "the Canary %s has the same target; remove one", c.Rival)
	}
	for _, metric := range c.Analysis.Metrics {
		// One that goes in mid-run is a failed check, so that the run ends.
		if _, _, err := t.template(metric); err != nil && (t.state.Phase == "" || t.state.Phase.Idle()) && !c.SkipAnalysis {
			return fault{model.ImpossibleAnalysis, err}
		}
	}
	return nil
}

func (t *tick) observe(ctx context.Context) (f machine.Facts, err error) {
	c := t.config
	f = machine.Facts{Spec: c.Canary, Due: t.due, Elapsed: t.elapsed, Leaving: c.Leaving, Command: t.command, Answers: map[spec.Gate]machine.Answer{}}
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
	if t.conn, err = c.Target.Connect(ctx, schedule.Since{Asked: time.Now(), Oldest: time.Now().Add(-30 * time.Second)}); err != nil {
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
	if t.route, err = t.conn.Get(ctx, ref); err != nil || c.Provider != spec.Nginx {
		return err
	}
	key.Name = c.IngressRef.Name
	if t.ingress, err = t.get(ctx, key, version); t.ingress == nil {
		return cmp.Or(err, faultf(model.MissingTarget, "%s does not exist; add it to git, or correct spec.ingressRef", key))
	}
	return nil
}
