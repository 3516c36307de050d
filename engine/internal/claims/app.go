package claims

import (
	"context"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/desired"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// Previewer returns the claimant that a child would be if it were made from a
// definition in JSON. It returns nil if the definition has no usable name.
type Previewer func(id string, definition []byte, from api.Lineage) *Claimant

// App makes the claims of one application, under one configuration.
type App struct {
	Config  *api.AppConfig
	Loader  *desired.Loader
	Preview Previewer
}

// Claimant returns the application as a claimant. cluster may be nil.
func (a App) Claimant(cluster Cluster) *Claimant {
	app := a.Config.App
	return &Claimant{
		ID: app.Name, Parent: app.Parent, Digest: a.Config.Digest, Sources: app.Sources, Cluster: cluster,
		Automated: app.Sync.Automated, Removed: a.Config.Removal != nil,
		Ask: func(ctx context.Context, asked time.Time) Claim {
			// A prune that came in a bundle must not wait for the remote.
			req := schedule.Request{Level: model.Latest, At: asked, AcceptImport: true}
			return a.Claim(a.Loader.Load(ctx, a.Config, req), asked)
		},
		Guess: func(ctx context.Context, change desired.Change) desired.Guess {
			return a.Loader.Guess(ctx, a.Config, change)
		},
	}
}

// Claim returns the claim that a load makes.
func (a App) Claim(loaded desired.Result, asked time.Time) Claim {
	claim := Claim{AskedAt: asked, Sequence: loaded.Sequence, Err: loaded.Err}
	if loaded.Err != nil {
		return claim
	}
	claim.Revisions = a.Config.App.ByRef(loaded.Revision.Commit.Revisions())
	claim.Volatile = loaded.ReadsOthers
	claim.Manifests = loaded.Manifests

	for _, o := range loaded.Manifests.Objects {
		if !isChild(o) || slices.Contains(a.Config.Settings.Passthrough, o.Key.Kind) {
			continue
		}
		claim.Children = append(claim.Children, a.child(loaded.Manifests, o))
	}
	return claim
}

func (a App) child(m *desired.Manifests, o desired.Object) Child {
	id := api.ChildID(o.Key, "")
	return Child{ID: id, Digest: o.Hash, Preview: func() (*Claimant, error) {
		definition, err := m.Reader().JSON(o)
		if err != nil {
			return nil, err
		}
		return a.Preview(id, definition, a.Config.Lineage()), nil
	}}
}

func isChild(o desired.Object) bool { return o.Key.IsChildKind() }

func hasChildren(m *desired.Manifests) bool {
	return m != nil && slices.ContainsFunc(m.Objects, isChild)
}
