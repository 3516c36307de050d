package api

import (
	"fmt"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// AppConfig is an application's definition, with all that it runs under. It is never changed, only replaced.
type AppConfig struct {
	App      *App
	Settings Settings
	// Project is nil if none confines the application.
	Project *Project
	Custom  Custom

	// Target is the ID of the target where it runs, or "". Unplaced says why no target is eligible.
	Target, Unplaced string

	// The rest is for a child. Digest identifies the definition that its parent gave it.
	Digest string
	// Removal is set from its prune until its objects have been deleted.
	Removal *Removal
	// Staged is set when a rollout says which revision it may take up.
	Staged bool
}

// Removal is the prune of a child. It is stored.
type Removal struct {
	// Commit is the parent's that dropped it.
	Commit model.Commit
	// Confirmed is set if an operator asked for it.
	Confirmed bool
}

// Lineage is what the application's children inherit.
func (c *AppConfig) Lineage() Lineage { return c.App.Lineage(c.Project) }

// RollbackDeadline is how long a new revision has to become Healthy, or zero if it is never rolled back.
// The node's setting is for automated applications, since reckon writes nothing unasked for any other.
func (c *AppConfig) RollbackDeadline() time.Duration {
	switch {
	case c.App.AutoRollback != nil:
		return time.Duration(*c.App.AutoRollback)
	case c.App.Sync.Automated:
		return time.Duration(c.Settings.AutoRollback)
	}
	return 0
}

// Place is the file and line of the definition.
func (a *App) Place() string { return fmt.Sprintf("%s:%d", a.File, a.Line) }

// ByRef keys the revisions of the application's sources, which are in their order, by SourceRef.Follows.
func (a *App) ByRef(revisions []string) map[string]string {
	byRef := map[string]string{}
	for i := range min(len(revisions), len(a.Sources)) {
		byRef[a.Sources[i].Follows()] = revisions[i]
	}
	return byRef
}
