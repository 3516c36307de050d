package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/hub"
	"github.com/reckon-cd/reckon/store"
	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

// These types are the arguments and results of the fleet's commands.
type (
	HubServer   = hub.Server
	FileSummary = hub.FileSummary
	Minimum     = hub.Minimum
	Rollout     = hub.Rollout
	PendingSite = hub.PendingSite
)

// MaxMissedReports is the most reports that a hub can let a site miss.
const MaxMissedReports = hub.MaxMissedReports

// Export writes a node's status and history to a file, for a hub to import.
func Export(ctx context.Context, options Options, db *store.Reader, file string) (summary FileSummary, err error) {
	settings, problems := config.LoadSettings(options.ConfigDir)
	if err := problems.Err(); err != nil {
		return summary, err
	}
	if settings.Hub.URL == "" && settings.Hub.TokenFile == "" {
		const format = "this node belongs to no hub; put a token from 'reckon hub token create' in a file, " +
			"and name that as hub.tokenFile in %s"
		return summary, fmt.Errorf(format, filepath.Join(options.ConfigDir, config.SettingsFile))
	}

	id := hub.Identity{Name: settings.Site.Name}
	dir := StateDir(options.StateDir)
	id.Token, err = hub.ReadToken(settings.Hub.TokenFile)
	// A site that has its key has shown its token before, and may have deleted that since.
	if _, keyErr := os.Stat(dir.SiteKey()); err != nil && (keyErr != nil || !errors.Is(err, os.ErrNotExist)) {
		return summary, err
	}
	// Root stays root for the file, and must not leave a key that the service cannot read.
	err = dir.AsOwner(func() (err error) {
		id.Key, err = hub.LoadKey(dir.SiteKey())
		return err
	})
	if errors.Is(err, os.ErrPermission) {
		return summary, fmt.Errorf("%w; use sudo", err)
	}
	if err != nil {
		return summary, err
	}

	history := hub.NodeHistory{Reader: db, Settings: settings, Version: options.Version, Now: time.Now}
	err = durable.Write(file, 0o644, func(out io.Writer) (err error) {
		summary, err = hub.Export(ctx, out, history, id)
		return err
	})
	return summary, err
}

// ImportExport stores a file that Export has written in a hub's database.
func ImportExport(ctx context.Context, db *hubstore.DB, file string) (FileSummary, error) {
	in, err := os.Open(file)
	if err != nil {
		return FileSummary{}, err
	}
	defer in.Close()
	summary, err := hub.Import(ctx, db, in)
	if err != nil {
		return summary, fmt.Errorf("%s was not imported: %w", file, err)
	}
	return summary, nil
}

// CreateToken makes a token of a hub, and returns it and its id.
func CreateToken(ctx context.Context, db *hubstore.DB, use model.TokenUse, note string) (token, id string, err error) {
	return hub.CreateToken(ctx, db, use, note)
}

// MayReadHub reports whether a token lets its bearer read a hub's pages.
func MayReadHub(ctx context.Context, db *hubstore.DB, token string) (bool, error) {
	return hub.MayRead(ctx, db, token)
}

// SiteName returns the node's name, which is the host's unless the settings can be read and give another.
func SiteName(configDir string) string {
	// Whoever may only read the history has no access to the settings.
	settings, _ := config.LoadSettings(configDir)
	hostname, _ := os.Hostname()
	return cmp.Or(settings.Site.Name, hostname)
}

// TokenID returns the id of a token, or an id as it is.
func TokenID(tokenOrID string) string { return hub.TokenID(tokenOrID) }

// RunsRevision reports whether a site's cluster was last known to match a revision.
func RunsRevision(app model.AppSummary, revision string) bool { return hub.Runs(app, revision) }

// CheckRevision refuses a text that no site can report as its revision.
func CheckRevision(text string) error { return hub.CheckRevision(text) }

// ParseMinimum reads a share of the sites such as 90%, or a number of them.
func ParseMinimum(text string) (Minimum, error) { return hub.ParseMinimum(text) }

// JudgeRollout counts the sites at which an application runs a revision and is Healthy.
func JudgeRollout(app, revision string, sites []string, statuses []model.SiteStatus, minimum Minimum) Rollout {
	return hub.JudgeRollout(app, revision, sites, statuses, minimum)
}
