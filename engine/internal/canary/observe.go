package canary

import (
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

// observe reads the cluster into the tick, and returns the facts for the machine.
func (t *tick) observe(ctx context.Context) (machine.Facts, error) {
	removed, onRecord := t.config.Removed, t.state.Target
	if removed && onRecord.Name != "" {
		// A removal needs only the names, and must not fail for a mistake in the rest.
		t.spec = new(*t.spec)
		t.spec.TargetRef.Kind, t.spec.TargetRef.Name = onRecord.Kind, onRecord.Name
	}
	facts := machine.Facts{
		Spec: t.spec, Due: t.due, Elapsed: t.elapsed, Removing: removed, Command: t.command,
		Answers: map[flagger.Gate]machine.Answer{},
	}
	if removed && onRecord.Name == "" {
		// It has made nothing.
		return facts, nil
	}
	if err := t.checkSpec(); err != nil && !removed {
		return facts, err
	}
	if err := t.connect(ctx); err != nil {
		return facts, err
	}
	err := t.observeWorkloads(ctx, &facts)
	return facts, err
}

func (t *tick) observeWorkloads(ctx context.Context, facts *machine.Facts) (err error) {
	removed, analysis := t.config.Removed, t.spec.Analysis
	if t.primary, err = t.get(ctx, shape.PrimaryKey(t.spec), "v1"); err != nil {
		return err
	}
	if t.primary != nil {
		facts.Primary.Version = shape.PrimaryVersion(t.primary)
		facts.Primary.Ready, facts.Primary.Stuck = shape.Readiness(t.primary, analysis.PrimaryReadyThreshold)
		t.primaryReady = facts.Primary.Ready
	}

	if t.target, err = t.get(ctx, t.spec.Target(), "v1"); err != nil || t.target == nil && removed {
		return err
	}
	if err := t.readVersion(ctx); err != nil && !removed {
		return err
	}
	facts.Target.Version = t.versions.id(t.version)
	facts.Target.Ready, facts.Target.Stuck = shape.Readiness(t.target, analysis.CanaryReadyThreshold)

	if t.primary != nil && t.state.Phase == "" {
		if facts.Primary.Version, err = t.adoptPrimary(ctx); err != nil {
			return err
		}
	}
	if err := t.readRoute(ctx); err != nil && !removed {
		return err
	}
	if t.route != nil {
		facts.RouteRefused = shape.RouteRefused(t.route)
	}
	return nil
}

// checkSpec finds what is wrong before anything is read.
func (t *tick) checkSpec() error {
	if problems := t.spec.Problems.Of(api.Error); len(problems) > 0 {
		if strings.HasPrefix(problems[0].Field, "spec.analysis") {
			return faultf(model.ImpossibleAnalysis, "%s", problems[0])
		}
		return faultf(model.InvalidSpecError, "%s", problems[0])
	}

	switch was := t.state.Target; {
	case was.Name != "" && was != t.spec.Target():
		const format = "spec.targetRef was %s, and cannot change; give the Canary a new name too"
		return faultf(model.InvalidSpecError, format, was)
	case was.Name == "" && t.config.Rival != "":
		return faultf(model.InvalidSpecError, "the Canary %s has the same target; remove one", t.config.Rival)
	}

	// What goes wrong in mid-run is a failed check, so that the run ends.
	if running := t.state.Phase != "" && !t.state.Phase.Idle(); running || t.spec.SkipAnalysis {
		return nil
	}
	if err := t.checkAnalysis(); err != nil {
		return faultError{kind: model.ImpossibleAnalysis, error: err}
	}
	return nil
}

func (t *tick) checkAnalysis() error {
	for _, metric := range t.spec.Analysis.Metrics {
		if _, err := t.queryFor(metric); err != nil {
			return fmt.Errorf("the metric %s: %w", metric.Name, err)
		}
	}
	for _, hook := range t.spec.Analysis.Webhooks {
		decides := hook.Type != flagger.OnEvent && hook.Type != flagger.PostRollout
		if err := t.caller().Check(hook.URL); err != nil && decides {
			return fmt.Errorf("the webhook %s: %w", hook.Name, err)
		}
	}
	return nil
}

func (t *tick) connect(ctx context.Context) (err error) {
	const oldestHeartbeat = 30 * time.Second
	t.conn, err = t.config.Target.Connect(ctx, schedule.Within(oldestHeartbeat))
	return err
}

// locate returns a zero resource if the cluster does not serve the kind.
func (t *tick) locate(ctx context.Context, key model.ResourceKey, version string) (cluster.Ref, error) {
	gvk := schema.GroupVersionKind{Group: key.Group, Version: version, Kind: key.Kind}
	kind, err := t.conn.Kind(ctx, gvk, time.Now())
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

// getNamed is get for an object that a field of the Canary names, and that must exist.
func (t *tick) getNamed(ctx context.Context, key model.ResourceKey, version, field string) (*manifest.Object, error) {
	live, err := t.get(ctx, key, version)
	if err == nil && live == nil {
		err = missing(key, field)
	}
	return live, err
}

func missing(key model.ResourceKey, field string) error {
	return faultf(model.MissingTarget, "%s does not exist; add it to git, or correct %s", key, field)
}

// configReader reads the ConfigMaps and Secrets of the canary's namespace.
func (t *tick) configReader(ctx context.Context) shape.Read {
	return func(kind, name string) (*manifest.Object, error) { return t.get(ctx, t.spec.Key("", kind, name), "v1") }
}

// readVersion finds the version that the target holds.
func (t *tick) readVersion(ctx context.Context) (err error) {
	if t.target == nil {
		return missing(t.spec.Target(), "spec.targetRef")
	}
	if _, usable := shape.LabelOf(t.target); !usable {
		const format = "the selector of %s has no short value for app, name or app.kubernetes.io/name; give it one"
		return faultf(model.UnusableSelector, format, t.spec.Target())
	}
	t.version, err = shape.VersionOf(t.target, t.configReader(ctx))
	if errors.Is(err, shape.ErrMissingConfig) {
		return faultf(model.MissingTarget, "%s: %w", t.spec.Target(), err)
	}
	if err != nil || t.spec.AutoscalerRef.Name == "" {
		return err
	}

	key := t.spec.Key("autoscaling", "HorizontalPodAutoscaler", t.spec.AutoscalerRef.Name)
	scaler, err := t.getNamed(ctx, key, "v2", "spec.autoscalerRef")
	if err != nil {
		return err
	}
	t.version.Scaler, _, err = unstructured.NestedMap(scaler.Object, "spec")
	return err
}

// adoptPrimary stores the version of a primary that is Flagger's, or is older than this
// history, and returns its id. It must not give way to a version that may have failed.
func (t *tick) adoptPrimary(ctx context.Context) (string, error) {
	key := shape.PrimaryKey(t.spec)
	if !shape.IsPrimary(t.primary) {
		const format = "the name of its primary is taken by %s; rename that, or the target"
		return "", faultf(model.InvalidSpecError, format, key)
	}
	held, err := shape.VersionOfPrimary(t.primary, t.configReader(ctx))
	if err != nil {
		return "", fmt.Errorf("%s: %w", key, err)
	}
	return t.versions.id(held), t.versions.put(held)
}

func (t *tick) readRoute(ctx context.Context) error {
	key, version := t.spec.Route()
	if key.Kind == "" {
		return nil
	}
	ref, err := t.locate(ctx, key, version)
	if err != nil {
		return err
	}
	if ref.Resource.Empty() {
		const format = "the cluster does not serve %s in %s/%s; " +
			"install its CustomResourceDefinition, or choose another provider"
		return faultf(model.MissingRoutingKind, format, key.Kind, key.Group, version)
	}
	if t.route, err = t.conn.Get(ctx, ref); err != nil || t.spec.Provider != flagger.Nginx {
		return err
	}

	key.Name = t.spec.IngressRef.Name
	t.ingress, err = t.getNamed(ctx, key, version, "spec.ingressRef")
	return err
}
