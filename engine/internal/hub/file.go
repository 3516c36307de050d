package hub

import (
	"errors"

	"github.com/reckon-cd/reckon/store/model"
)

// An exported file is fileMark and then frames, each after its length in four bytes. They hold the site's status and
// all the history that it has, so no file depends on another, and one that is lost on the way does no harm.
// Each report has a checksum of the frame before it, so that frames cannot be dropped or swapped.
// The last report is the only one that is not Behind.

const fileMark = "reckon export 1\n"

var (
	errNotAnExport = errors.New("it is not a file from 'reckon export', or is one from a newer release")
	errTorn        = errors.New("it is cut short or damaged; copy it again, or export another")
)

// FileSummary says what a file holds.
type FileSummary struct {
	Site                  string
	Applications, Records int
	// WrittenAt is by the site's clock.
	WrittenAt model.Time
	// Late is set by Import if the hub had heard from the site since, or had this very file.
	Late bool
}

func (s *FileSummary) count(report Report) {
	s.Site, s.WrittenAt = report.Site, report.SentAt
	s.Applications += len(report.Status.Changed)
	if report.Batch != nil {
		s.Records += len(report.Batch.Records)
	}
}
