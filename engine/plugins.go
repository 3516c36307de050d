package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/plugin"
)

// Plugin is a config management plugin that is installed on the node.
type Plugin = plugin.Installed

// Plugins lists the plugins of conf.d and the sidecars, in the order in which they are tried.
func Plugins(ctx context.Context, options Options) (all []Plugin, err error) {
	err = withPreview(options, thisNode, func(p *preview) (err error) {
		all, err = p.pipeline.Plugins.List(ctx, p.settings.Plugins, time.Time{})
		return err
	})
	return all, err
}

// ServePlugin runs the plugin in a file as a sidecar, until ctx ends.
func ServePlugin(ctx context.Context, socket, file string, log *slog.Logger) error {
	runner, err := plugin.Load(file)
	if err != nil {
		return err
	}
	return runner.Serve(ctx, socket, log)
}
