package engine

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// fluxWriters are those of Flux's controllers that apply and prune objects.
var fluxWriters = []string{"kustomize-controller", "helm-controller"}

// checkFluxIsStopped warns if Flux's controllers still run, since they would undo reckon's changes.
// It says nothing to a node that runs no Flux object. conn may be nil.
func (d *doctor) checkFluxIsStopped(ctx context.Context, conn *cluster.Conn) {
	runsFlux := slices.ContainsFunc(d.preview.objects.Apps, func(app *api.App) bool { return app.Flux != nil })
	if !runsFlux || conn == nil {
		return
	}

	var running []string
	deployments := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	err := conn.Each(ctx, cluster.Scope{Resource: deployments}, func(page []manifest.Object) error {
		for _, o := range page {
			replicas, _, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
			if replicas > 0 && slices.Contains(fluxWriters, o.GetName()) {
				running = append(running, o.GetNamespace()+"/"+o.GetName())
			}
		}
		return nil
	})
	if err != nil || len(running) == 0 {
		d.judge("flux", err, "Flux's controllers do not run in the cluster")
		return
	}
	const remedy = "scale them to zero, and once you are content run 'flux uninstall --keep-namespace'; " +
		"do not delete a Kustomization or a HelmRelease first, which would delete its workloads"
	d.add("flux", Warned, "Flux still runs, and will undo what reckon changes: "+strings.Join(running, ", "), remedy)
}
