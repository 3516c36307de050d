// Package hub brings the histories of many sites together. It has both ends of the exchange.
//
// On a node, a Sender turns the history into reports, which a Client signs and posts, or which Export writes to a
// file. On the hub, a Server or Import checks them and stores them through store/hub.
//
// A site keeps no note of what it has sent. The hub's database says where to go on, so neither a lost reply nor a
// restore of either side can make the two disagree. A reply says nothing else that a site acts on.
// "From a site to the hub" in docs/design.md goes through one exchange, and explains the words.
package hub

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
)

// reportPath is where a hub takes reports.
const reportPath = "/v1/report"

// MaxMissedReports is how many of its next reports a site announces, and so the most that the setting can be.
const MaxMissedReports = 10

const (
	// longestDue bounds how long a site can declare itself fresh for.
	longestDue = 366 * 24 * time.Hour
	// maxApplications bounds what one site can make the hub hold as its status.
	maxApplications = 10000
	// maxNameLength keeps names within what PostgreSQL can index.
	maxNameLength = 512
)

// Report is one message from a site.
type Report struct {
	Site string `json:"site"`
	// Ticket is the one from the hub's last reply. It shows that the hub is in the state that the site assumes, and
	// makes a report worthless if it is played again. A report without one only asks where to go on.
	Ticket    string     `json:"ticket,omitempty"`
	Enrolment *Enrolment `json:"enrolment,omitempty"`

	// Head is how far the site's history goes, and SentAt what its clock says.
	Head   model.Cursor `json:"head,omitzero"`
	SentAt model.Time   `json:"sentAt,omitempty"`
	// Due holds the seconds to each of the site's next reports.
	Due  []int32 `json:"due,omitempty"`
	Fork *Fork   `json:"fork,omitempty"`
	// Open lists all records that the site has not ended, so that the hub can end those that a restore or the site's
	// retention has taken away. It is nil if neither has happened, or if there are too many to list.
	Open []model.RecordKey `json:"open,omitzero"`

	Status StatusUpdate `json:"status,omitzero"`
	Batch  *model.Batch `json:"batch,omitempty"`
	// Behind is set if the site has more history to send.
	Behind bool `json:"behind,omitempty"`

	// Lineage is set in the first report of a file. With it the hub works out what a site with a link would ask.
	Lineage model.Lineage `json:"lineage,omitempty"`
	// PreviousChecksum is set in the other reports of a file. It is that of the frame before.
	PreviousChecksum string `json:"previousChecksum,omitempty"`
}

// Fork says that a site's history does not go on from its last report.
// The site has been restored from a backup, or is a copy of another node.
type Fork struct {
	// TwoNodes is set if a restore cannot explain it: the two histories were being written at the same time,
	// or the site is back at one that the hub had seen it leave.
	TwoNodes bool `json:"twoNodes,omitempty"`
}

// StatusUpdate says what has changed in a site's status since its last report.
type StatusUpdate struct {
	// Digest is a checksum of the status that the hub has after this update. It is empty if nothing has changed.
	Digest string `json:"digest,omitempty"`
	// Replace is set if the hub is to forget the applications that it has.
	Replace bool               `json:"replace,omitempty"`
	Profile *model.SiteProfile `json:"profile,omitempty"`
	Changed []model.AppSummary `json:"changed,omitempty"`
	Removed []string           `json:"removed,omitempty"`
	// Partial is set if the rest of the changes did not fit.
	Partial bool `json:"partial,omitempty"`
	// ObservedAt and ReconciledAt are the oldest among the applications that are keeping up. They stand in for each
	// one's own times, which move with every poll.
	ObservedAt   model.Time `json:"observedAt,omitempty"`
	ReconciledAt model.Time `json:"reconciledAt,omitempty"`
}

// Reply is the hub's answer to a report that it has not refused.
type Reply struct {
	Ticket string `json:"ticket"`
	// Resume is set if the report was not stored, because it lacked the right ticket.
	Resume *Resume `json:"resume,omitempty"`
	// Busy asks the site to leave the rest of its backlog for later.
	Busy bool `json:"busy,omitempty"`
}

// Resume says what the hub has of a site.
type Resume struct {
	Digest     string         `json:"digest"`
	Head       model.Cursor   `json:"head"`
	FormerHead model.Cursor   `json:"formerHead"`
	Cursors    []model.Cursor `json:"cursors"`
}

// check returns an error for a report that no site would send.
func (r *Report) check() error {
	if err := api.CheckName(r.Site); err != nil {
		return fmt.Errorf("site: %w", err)
	}
	if len(r.Due) > MaxMissedReports || slices.ContainsFunc(r.Due, isBadDue) {
		return errors.New("its schedule is out of range")
	}
	if len(r.Head.Epoch) > maxNameLength || len(r.Status.Digest) > maxNameLength {
		return errors.New("its epoch or digest is too long")
	}
	return errors.Join(r.Status.check(), checkBatch(r.Batch))
}

func isBadDue(seconds int32) bool { return seconds < 0 || float64(seconds) > longestDue.Seconds() }

func (s StatusUpdate) check() error {
	if s.Profile != nil {
		for _, key := range slices.Sorted(maps.Keys(s.Profile.Labels)) {
			if err := api.CheckLabel(key, s.Profile.Labels[key]); err != nil {
				return err
			}
		}
		if len(s.Profile.Labels) > api.MaxSiteLabels || len(s.Profile.Version) > maxNameLength {
			return errors.New("it has too many labels, or too long a version")
		}
	}
	for _, app := range s.Changed {
		known := slices.Contains(model.SyncStatuses, app.Sync) && slices.Contains(model.Healths, app.Health)
		if app.Name == "" || len(app.Name) > maxNameLength || !known {
			return fmt.Errorf("the application %.60q has no valid name, sync status or health", app.Name)
		}
	}
	return nil
}

func checkBatch(batch *model.Batch) error {
	if batch == nil {
		return nil
	}
	badEpoch := func(c model.Cursor) bool { return c.Epoch == "" || len(c.Epoch) > maxNameLength }
	if len(batch.Through) == 0 || slices.ContainsFunc(batch.Through, badEpoch) {
		return errors.New("its batch does not say how far it reaches")
	}
	for _, record := range batch.Records {
		// A record of no kind at all is of one that a later release has added.
		if len(record.Header().App) > maxNameLength {
			return errors.New("a record's application has too long a name")
		}
	}
	return nil
}
