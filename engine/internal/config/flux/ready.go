package flux

import (
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/script"
)

// IsReady evaluates the readyExpr with which one application depends on another.
func IsReady(expression string, self, dependency *api.App, readiness api.Readiness) (bool, error) {
	dep := asFluxObject(dependency)
	ready := "True"
	if readiness.NotReady != "" {
		ready = "False"
	}
	status := map[string]any{
		"observedGeneration": generation,
		"conditions":         []any{map[string]any{"type": "Ready", "status": ready, "observedGeneration": generation}},
	}
	dep["status"] = status
	return script.IsTrue(expression, map[string]any{"self": asFluxObject(self), "dep": dep})
}

// generation is that of every object, since a readiness always speaks of the present definition.
const generation = int64(1)

// asFluxObject returns an application as an expression expects to see it.
func asFluxObject(app *api.App) map[string]any {
	o := manifest.Object{Object: map[string]any{}}
	if app.Flux != nil {
		_ = kjson.Unmarshal([]byte(app.Flux.Definition), &o.Object) // If it is not JSON, every field is missing.
		o.SetNamespace(app.Flux.Namespace)
		o.SetName(app.Flux.Name)
	}
	o.SetGeneration(generation)
	return o.Object
}
