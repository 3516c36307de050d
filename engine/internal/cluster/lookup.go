package cluster

import (
	"context"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// heartbeatMaxAge is how old a heartbeat may be for a single read to rely on it.
const heartbeatMaxAge = time.Minute

// Capabilities connects, and returns the cluster's version and APIs as they are at or after a time.
func (t *Target) Capabilities(ctx context.Context, asked time.Time) (model.Capabilities, error) {
	conn, err := t.Connect(ctx, schedule.Since{Asked: asked, Oldest: asked.Add(-heartbeatMaxAge)})
	if err != nil {
		return model.Capabilities{}, err
	}
	return conn.Capabilities(ctx, asked)
}

// Find connects, and returns the live object that a desired one stands for, or nil.
func (t *Target) Find(ctx context.Context, desired *manifest.Object, namespace string) (*manifest.Object, error) {
	conn, err := t.Connect(ctx, schedule.Within(heartbeatMaxAge))
	if err != nil {
		return nil, err
	}
	return conn.Find(ctx, desired, namespace)
}
