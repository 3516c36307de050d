package live

import (
	"context"
	"fmt"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// keepAutoscaledReplicas gives want the live replicas if git has left them to an autoscaler.
// An autoscaler owns the field only once it has changed it, and until then a sync would remove it.
func (c Client) keepAutoscaledReplicas(ctx context.Context, ref cluster.Ref, want, current *manifest.Object) error {
	// An adoption removes the most, so it stands for any sync.
	scalesDown, err := c.NewTakeover(ref, want, true).ScalesDown(current, want)
	if err != nil || !scalesDown {
		return err
	}
	autoscaled, err := c.isAutoscaled(ctx, current)
	if err != nil {
		return fmt.Errorf("look for an autoscaler before removing the replicas of %s: %w", ref.Key, err)
	}
	if autoscaled {
		compare.KeepReplicas(want, current)
	}
	return nil
}

// isAutoscaled reports whether the render or the cluster has an autoscaler for a workload.
func (c Client) isAutoscaled(ctx context.Context, workload *manifest.Object) (bool, error) {
	scales := func(autoscaler *manifest.Object) bool { return compare.Scales(autoscaler, workload) }
	for _, o := range c.rendered {
		if !isAutoscalerKind(o.Key) || o.Key.Namespace != workload.GetNamespace() {
			continue
		}
		autoscaler, err := c.reader.Read(o)
		if err != nil {
			return false, err
		}
		if scales(autoscaler) {
			return true, nil
		}
	}
	found, err := c.Conn.FindAutoscaler(ctx, workload.GetNamespace(), scales)
	return found != nil, err
}

func isAutoscalerKind(key model.ResourceKey) bool {
	return key.Group == "autoscaling" && key.Kind == "HorizontalPodAutoscaler" ||
		key.Group == "keda.sh" && key.Kind == "ScaledObject"
}
