package reconciler

import (
	"context"
	"errors"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Transfer gives the objects of an application that is no longer managed to another field manager.
// They leave the inventory, so that no later cascade deletes them. target is where it last ran, and may be nil.
func Transfer(
	ctx context.Context, deps Dependencies, config *api.AppConfig, target *cluster.Target, manager string,
) error {
	name := config.App.Name
	remembered, err := deps.Store.LoadApp(ctx, name)
	if err != nil {
		return err
	}
	target = orUnreachable(target, config)
	req := schedule.Now(model.Recent)
	seen, err := deps.observer().Observe(ctx, live.Request{
		Config: config, Target: target, Trigger: req, Since: schedule.After(req.At),
		Known: newMemory(remembered, target.Name()).known,
	})
	if err != nil {
		return err
	}

	done, err := seen.TransferTo(ctx, manager)
	deps.Log.Info("transferred objects", "app", name, "manager", manager, "count", len(done))
	change := model.AppChange{State: remembered.State, Target: target.Name(), Release: done}
	return errors.Join(err, deps.Store.SaveApp(name, change))
}
