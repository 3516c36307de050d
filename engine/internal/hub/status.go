package hub

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/store/model"
)

// Status is a site's state at one moment of its own clock.
type Status struct {
	At      time.Time
	Profile model.SiteProfile
	Apps    []model.AppSummary
}

// sentStatus remembers, by checksums, which status a hub holds. The zero value stands for none.
type sentStatus struct {
	profile string
	apps    map[string]string
}

func checksum[T any](value T) string {
	const length = 12
	// A value that cannot be encoded fails when its report is sealed.
	text, _ := json.Marshal(value)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:length])
}

// appChecksum leaves out the times that move with every poll, and keeps only whether they are set.
func appChecksum(app model.AppSummary) string {
	if app.LastHealthy != nil && app.LastHealthy.At == app.ObservedAt {
		app.LastHealthy = &model.LastHealthy{Revision: app.LastHealthy.Revision}
	}
	app.ObservedAt = min(app.ObservedAt, 1)
	app.ReconciledAt = min(app.ReconciledAt, 1)
	return checksum(app)
}

// allOf returns what a hub holds once it has the whole of a status.
func allOf(status Status) sentStatus {
	sent := sentStatus{profile: checksum(status.Profile), apps: map[string]string{}}
	for _, app := range status.Apps {
		sent.apps[app.Name] = appChecksum(app)
	}
	return sent
}

func (s sentStatus) digest() string { return checksum([]string{s.profile, checksum(s.apps)}) }

// updateTo returns the next piece of the changes from s to a status, and what the hub holds once it has that piece.
func (s sentStatus) updateTo(status Status) (StatusUpdate, sentStatus) {
	wanted := allOf(status)
	update := StatusUpdate{Replace: s.apps == nil}
	update.ObservedAt, update.ReconciledAt = oldestTimes(status.Apps)
	next := sentStatus{profile: wanted.profile, apps: map[string]string{}}
	maps.Copy(next.apps, s.apps)
	if s.profile != wanted.profile {
		update.Profile = &status.Profile
	}

	weight := 0
	for _, name := range slices.Sorted(maps.Keys(s.apps)) {
		if wanted.apps[name] == "" && weight < pieceWeight {
			weight += weightOf([]string{name, ""})
			update.Removed = append(update.Removed, name)
			delete(next.apps, name)
		}
	}
	for _, app := range status.Apps {
		if wanted.apps[app.Name] != s.apps[app.Name] && weight < pieceWeight {
			shortenApp(&app)
			weight += weightOf(app)
			update.Changed = append(update.Changed, app)
			next.apps[app.Name] = wanted.apps[app.Name]
		}
	}

	update.Partial = !maps.Equal(next.apps, wanted.apps)
	if update.Profile != nil || len(update.Changed)+len(update.Removed) > 0 {
		update.Digest = next.digest()
	}
	return update, next
}

// oldestTimes returns times by which every application that is keeping up had been observed and reconciled.
// The view applications_with_staleness applies them to the same applications.
func oldestTimes(apps []model.AppSummary) (observed, reconciled model.Time) {
	older := func(oldest, t model.Time) model.Time {
		if oldest == 0 || t != 0 && t < oldest {
			return t
		}
		return oldest
	}
	for _, app := range apps {
		if app.Overdue {
			continue
		}
		observed = older(observed, app.ObservedAt)
		if app.Error == "" {
			reconciled = older(reconciled, app.ReconciledAt)
		}
	}
	return observed, reconciled
}
