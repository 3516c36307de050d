package hub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

// offeredCursors is how many cursors a site is offered to go on from.
// A site whose backup is older than all of them sends its whole history again.
const offeredCursors = 16

var errMalformed = errors.New("it lacks its head or its schedule")

// receive stores a report that has come over the network, all of it or none.
func receive(ctx context.Context, db *hubstore.DB, report signedReport) (reply Reply, err error) {
	err = update(ctx, db, func(tx hubstore.Tx) error {
		site, err := identify(ctx, tx, report)
		if errors.Is(err, errNotEnrolled) && report.Ticket != "" {
			// The hub is back at a backup from before the site enrolled. With no ticket, the site shows its token.
			reply = Reply{Resume: &Resume{}}
			return nil
		}
		if err != nil {
			return err
		}
		if report.Ticket == "" || report.Ticket != site.Progress.Ticket {
			reply, err = offerResume(ctx, tx, site)
			return err
		}
		if report.Head.Epoch == "" || len(report.Due) != MaxMissedReports {
			return errMalformed
		}

		if err := acceptFork(ctx, tx, &site, report.Report); err != nil {
			return err
		}
		if err := saveReport(ctx, tx, &site, report.Report); err != nil {
			return err
		}
		reply.Ticket = site.Progress.Ticket
		return nil
	})
	return reply, err
}

// update runs a transaction. If that ends in a refusal which concerns a site, it then notes this on the site.
func update(ctx context.Context, db *hubstore.DB, write func(hubstore.Tx) error) error {
	err := db.Update(ctx, write)
	refusal, refused := errors.AsType[*Refusal](err)
	if !refused || refusal.Concerns == "" {
		return err
	}
	noteErr := db.Update(ctx, func(tx hubstore.Tx) error {
		if refusal.Contests {
			if err := tx.SetContested(ctx, refusal.Concerns, true); err != nil {
				return err
			}
		}
		return tx.SetProblem(ctx, refusal.Concerns, refusal.Message)
	})
	if noteErr != nil {
		return noteErr
	}
	return err
}

// identify locks the site that has signed a report, and first enrols it if it is new.
func identify(ctx context.Context, tx hubstore.Tx, report signedReport) (hubstore.Site, error) {
	site, err := tx.LockSite(ctx, report.key)
	if errors.Is(err, hubstore.ErrNotFound) {
		return enrol(ctx, tx, report)
	}
	if err != nil {
		return site, err
	}
	return site, checkName(site, report.Site)
}

func enrol(ctx context.Context, tx hubstore.Tx, report signedReport) (site hubstore.Site, err error) {
	revoked, err := tx.IsRevoked(ctx, report.key)
	switch {
	case err != nil:
		return site, err
	case revoked:
		return site, errRevoked
	case report.Enrolment == nil || !report.Enrolment.isFor(report.Site, report.key):
		return site, errNotEnrolled
	}
	token, err := tx.Token(ctx, tokenHash(report.Enrolment.TokenKey))
	if err != nil && !errors.Is(err, hubstore.ErrNotFound) {
		return site, err
	}
	if err := checkToken(token); err != nil {
		return site, err
	}

	if err := tx.Enrol(ctx, report.Site, report.key, token.ID); err != nil {
		return site, err
	}
	site, err = tx.LockSite(ctx, report.key)
	if errors.Is(err, hubstore.ErrNotFound) {
		return site, nameTaken(report.Site)
	}
	if err != nil {
		return site, err
	}
	site.Progress.Ticket = newTicket()
	return site, tx.SaveProgress(ctx, site)
}

func newTicket() string { return rand.Text() }

func offerResume(ctx context.Context, tx hubstore.Tx, site hubstore.Site) (Reply, error) {
	cursors, err := tx.LatestCursors(ctx, site, offeredCursors)
	if err != nil {
		return Reply{}, err
	}
	p := site.Progress
	resume := &Resume{Head: p.Head, FormerHead: p.FormerHead, Cursors: cursors}
	// A restore that has failed half way may leave a site without the status that its digest stands for.
	hasStatus, err := tx.HasApplications(ctx, site)
	if hasStatus {
		resume.Digest = p.Digest
	}
	return Reply{Ticket: p.Ticket, Resume: resume}, err
}

// acceptFork lets a site go on from an earlier state, if the report says that it does, or refuses that.
func acceptFork(ctx context.Context, tx hubstore.Tx, site *hubstore.Site, report Report) error {
	if report.Fork == nil {
		return nil
	}
	if err := checkFork(*site, *report.Fork); err != nil {
		return err
	}
	site.Progress.Generation++
	site.Progress.FormerHead = site.Progress.Head
	if err := tx.SetContested(ctx, site.Name, report.Fork.TwoNodes); err != nil {
		return err
	}
	return tx.SetProblem(ctx, site.Name, problemAfterFork(*report.Fork))
}

// closeForgotten ends the records that are open in the hub, and are not among those open at the site.
// If the site has only ended one, its next batch puts the true end in place.
func closeForgotten(ctx context.Context, tx hubstore.Tx, site hubstore.Site, stillOpen []model.RecordKey) error {
	open, err := tx.OpenRecordKeys(ctx, site)
	if err != nil {
		return err
	}
	for _, key := range open {
		if slices.Contains(stillOpen, key) {
			continue
		}
		record, err := tx.Record(ctx, site, key)
		if err != nil {
			return err
		}
		closeAsUnreported(&record, site.Progress.SentAt)
		if err := tx.SaveRecords(ctx, site, []model.Record{record}); err != nil {
			return err
		}
	}
	return nil
}

// saveReport stores a report that has been admitted, and gives the site a new ticket.
func saveReport(ctx context.Context, tx hubstore.Tx, site *hubstore.Site, report Report) error {
	if err := saveStatus(ctx, tx, site, report.Status); err != nil {
		return err
	}
	if report.Open != nil {
		if err := closeForgotten(ctx, tx, *site, report.Open); err != nil {
			return err
		}
	}
	if report.Batch != nil {
		if err := saveBatch(ctx, tx, *site, *report.Batch); err != nil {
			return err
		}
	}

	site.Progress.Ticket = newTicket()
	site.Progress.Head, site.Progress.SentAt = report.Head, report.SentAt
	if report.Status.Partial {
		// A site counts as heard from only once its whole status is current.
		return tx.SaveProgress(ctx, *site)
	}
	isQuiet := report.Status.Digest == "" && report.Batch == nil
	if !report.Behind && !isQuiet {
		if err := tx.CloseStatesOfRemoved(ctx, *site, report.SentAt); err != nil {
			return err
		}
	}
	if !report.Behind {
		site.Progress.CaughtUpAt = report.SentAt
	}
	return tx.SaveContact(ctx, *site, hubstore.Contact{
		Due: report.Due, CatchingUp: report.Behind,
		ObservedAt: report.Status.ObservedAt, ReconciledAt: report.Status.ReconciledAt,
	})
}

func saveStatus(ctx context.Context, tx hubstore.Tx, site *hubstore.Site, status StatusUpdate) error {
	if status.Digest == "" {
		return nil
	}
	site.Progress.Digest = status.Digest
	if status.Profile != nil {
		if err := tx.SaveProfile(ctx, *site, *status.Profile); err != nil {
			return err
		}
	}
	if status.Replace {
		if err := tx.ClearApplications(ctx, *site); err != nil {
			return err
		}
	}
	if status.Replace && status.Partial {
		// A failing application may be among those that have yet to come.
		if err := tx.MarkStale(ctx, *site); err != nil {
			return err
		}
	}
	if err := tx.RemoveApplications(ctx, *site, status.Removed); err != nil {
		return err
	}
	if len(status.Changed) == 0 {
		return nil
	}

	total, err := tx.SaveApplications(ctx, *site, status.Changed)
	if err == nil && total > maxApplications {
		message := fmt.Sprintf("%s has over %d applications, which is the most for a site", site.Name, maxApplications)
		return &Refusal{Message: message, Concerns: site.Name}
	}
	return err
}

func saveBatch(ctx context.Context, tx hubstore.Tx, site hubstore.Site, batch model.Batch) error {
	cursors, err := tx.CursorsOf(ctx, site, batch.Through)
	if err != nil {
		return err
	}
	held := batch.Through.Shared(cursors).Position
	records := newRecords(batch, held)
	if err := tx.SaveRecords(ctx, site, records); err != nil {
		return err
	}
	if err := tx.AddStates(ctx, site, records); err != nil {
		return err
	}
	if batch.Loss != nil && batch.Loss.Position > held {
		if err := tx.AddGap(ctx, site, site.Progress.CaughtUpAt, *batch.Loss); err != nil {
			return err
		}
	}
	return tx.AdvanceCursors(ctx, site, batch.Through)
}
