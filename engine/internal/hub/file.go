package hub

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

// An exported file is fileMark and then frames, each after its length in four bytes. They hold the site's status and
// all the history that it has, so no file depends on another, and one that is lost on the way does no harm.
// Each report's Ticket is a checksum of the frame before it, so that frames cannot be dropped or swapped.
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

// Export writes a site's status and history.
func Export(ctx context.Context, out io.Writer, history History, id Identity) (summary FileSummary, err error) {
	report, err := firstReportOfFile(ctx, history, id)
	if err != nil {
		return summary, err
	}
	status, err := history.Status(ctx)
	if err != nil {
		return summary, err
	}
	if _, err := io.WriteString(out, fileMark); err != nil {
		return summary, err
	}

	var sent sentStatus
	var cursor model.Cursor
	for report.Behind {
		report.Status, sent = sent.updateTo(status)
		if report.File == nil && !report.Status.Partial {
			batch, err := nextBatch(ctx, history, cursor)
			if err != nil {
				return summary, err
			}
			report.Batch, report.Behind, cursor = &batch, batch.More, batch.Through.Head()
		}
		frame, err := seal(report, id.Key)
		if err != nil {
			return summary, err
		}
		length := binary.BigEndian.AppendUint32(nil, uint32(len(frame))) //nolint:gosec // A frame is under a megabyte.
		if _, err := out.Write(append(length, frame...)); err != nil {
			return summary, err
		}
		summary.count(report)
		report.Ticket, report.File, report.Enrolment = checksum(frame), nil, nil
	}
	return summary, nil
}

func firstReportOfFile(ctx context.Context, history History, id Identity) (Report, error) {
	lineage, err := history.Lineage(ctx)
	if err != nil {
		return Report{}, err
	}
	if len(lineage) == 0 {
		return Report{}, errors.New("nothing has been recorded yet; start 'reckon daemon' first")
	}
	open, err := listOpen(ctx, history)
	return Report{
		Site: id.Name, Enrolment: id.enrolment(), Head: lineage.Head(), SentAt: model.TimeOf(time.Now()), Behind: true,
		File: &FileHeader{Lineage: lineage[max(len(lineage)-maxListed, 0):], Open: open},
	}, err
}

// fileReader reads the reports of a file, and checks that they belong together.
type fileReader struct {
	in *bufio.Reader
	// previous is the last report, and link the checksum of its frame. Both are zero at the start.
	previous signedReport
	link     string
}

func newFileReader(in io.Reader) (*fileReader, error) {
	r := &fileReader{in: bufio.NewReader(in)}
	mark, err := r.read(len(fileMark))
	if errors.Is(err, errTorn) || err == nil && string(mark) != fileMark {
		return nil, errNotAnExport
	}
	return r, err
}

func (r *fileReader) read(n int) ([]byte, error) {
	data := make([]byte, n)
	_, err := io.ReadFull(r.in, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errTorn
	}
	return data, err
}

func (r *fileReader) next() (signedReport, error) {
	prefix, err := r.read(4)
	if err != nil {
		return signedReport{}, err
	}
	length := binary.BigEndian.Uint32(prefix)
	if length > maxFrameSize {
		return signedReport{}, errTorn
	}
	frame, err := r.read(int(length))
	if err != nil {
		return signedReport{}, err
	}
	report, err := unseal(frame)
	if err != nil {
		return report, fmt.Errorf("%w; copy it again, or export another", err)
	}

	fits := report.Ticket == r.link && report.key.Equal(r.previous.key) && report.Site == r.previous.Site
	if r.link == "" {
		fits = report.File != nil && len(report.File.Lineage) > 0 && report.Head.Epoch != ""
	}
	if !fits || report.Due != nil {
		return report, errTorn
	}
	r.previous, r.link = report, checksum(frame)
	return report, nil
}

// Import stores an exported file, all of it or none.
func Import(ctx context.Context, db *hubstore.DB, in io.Reader) (summary FileSummary, err error) {
	file, err := newFileReader(in)
	if err != nil {
		return summary, err
	}
	report, err := file.next()
	if err != nil {
		return summary, err
	}

	err = update(ctx, db, func(tx hubstore.Tx) error {
		site, late, err := admitFile(ctx, tx, report)
		if err != nil {
			return err
		}
		summary.Late = late
		for {
			if late {
				err = fillIn(ctx, tx, site, report.Report)
			} else {
				err = saveReport(ctx, tx, &site, report.Report)
			}
			summary.count(report.Report)
			if err != nil || !report.Behind {
				return err
			}
			if report, err = file.next(); err != nil {
				return err
			}
		}
	})
	return summary, err
}

// admitFile locks the site of a file, and finds out how the file relates to what the hub has.
func admitFile(ctx context.Context, tx hubstore.Tx, first signedReport) (site hubstore.Site, late bool, err error) {
	if site, err = identify(ctx, tx, first); err != nil {
		return site, false, err
	}
	lineage := first.File.Lineage
	held, err := tx.CursorsOf(ctx, site, lineage)
	if err != nil || isLate(site.Progress, held, lineage, first.SentAt) {
		return site, true, err
	}

	first.Fork = forkOf(lineage, site.Progress.Head, site.Progress.FormerHead)
	if first.Fork != nil {
		first.Fork.Open = first.File.Open
	}
	err = acceptFork(ctx, tx, &site, first.Report)
	return site, false, err
}

// fillIn takes from a late file only the records that the hub lacks, such as those that a restore has made the site
// forget. The file cannot say that one is still open. If it is, the site's next report says so.
func fillIn(ctx context.Context, tx hubstore.Tx, site hubstore.Site, report Report) error {
	if report.Batch == nil {
		return nil
	}
	records := newRecords(*report.Batch, 0)
	for _, record := range records {
		abandon(record, report.SentAt)
	}
	return tx.AddMissingRecords(ctx, site, records)
}
