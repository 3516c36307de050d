package engine

import (
	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/health"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// HealthChecker judges the objects in files as the daemon judges live ones. It needs no cluster.
type HealthChecker struct{ custom api.Custom }

// NewHealthChecker reads the health scripts of a configuration folder, which need not exist. If the configuration has
// errors, a script may be missing.
func NewHealthChecker(configDir string) (HealthChecker, Problems) {
	objects := config.Load(configDir)
	return HealthChecker{custom: objects.Custom}, objects.Problems.Of(api.Error)
}

// Check returns the health of each object in a file's content.
func (c HealthChecker) Check(file string, data []byte) ([]model.FileHealth, error) {
	objects, err := manifest.ReadObjects(file, data)
	if err != nil {
		return nil, err
	}
	// One object's message may quote a Secret that is beside it.
	var fileSecrets []string
	for _, o := range objects {
		for _, value := range secrets.Values(o) {
			if !secrets.IsOrdinary(value) {
				fileSecrets = append(fileSecrets, value)
			}
		}
	}

	var rows []model.FileHealth
	for _, o := range objects {
		kind := o.GroupVersionKind()
		key := model.ResourceKey{Group: kind.Group, Kind: kind.Kind, Namespace: o.GetNamespace(), Name: o.GetName()}
		result := c.judge(o)
		message := secrets.RedactParts(result.Message, append(secrets.Values(o), fileSecrets...))
		rows = append(rows, model.FileHealth{
			File: file, ResourceKey: key, Health: result.Health, Message: model.Clip(message),
		})
	}
	return rows, nil
}

func (c HealthChecker) judge(o *manifest.Object) health.Result {
	script := c.custom.HealthOf(o.GroupVersionKind().Group, o.GetKind())
	if script == nil {
		return health.Of(o)
	}
	result, _ := health.Scripted(o, script.Lua, script.OpenLibs) // The result is then Unknown, and holds the error.
	return result
}
