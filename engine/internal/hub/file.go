package hub

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	hubstore "github.com/reckon-cd/reckon/store/hub"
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

// Export writes a site's status and history.
func Export(ctx context.Context, out io.Writer, history History, id Identity) (FileSummary, error) {
	status, statusErr := history.Status(ctx)
	lineage, lineageErr := history.Lineage(ctx)
	open, openErr := listOpen(ctx, history)
	if err := cmp.Or(lineageErr, statusErr, openErr); err != nil {
		return FileSummary{}, err
	}
	if len(lineage) == 0 {
		return FileSummary{}, errors.New("nothing has been recorded yet; start 'reckon daemon' first")
	}
	if _, err := io.WriteString(out, fileMark); err != nil {
		return FileSummary{}, err
	}
	file := &fileWriter{out: out, id: id, head: lineage.Head(), writtenAt: model.TimeOf(status.At)}

	// The status goes first, and its first piece says who the site is.
	report := Report{Enrolment: id.enrolment(), Lineage: lineage[max(len(lineage)-maxListed, 0):], Open: open}
	var sent sentStatus
	for more := true; more; report = (Report{}) {
		report.Status, sent = sent.updateTo(status)
		report.Behind, more = true, report.Status.Partial
		if err := file.write(report); err != nil {
			return file.summary, err
		}
	}

	unchanged, _ := sent.updateTo(status)
	err := file.writeHistory(ctx, history, unchanged)
	return file.summary, err
}

// fileWriter writes the reports of a file.
type fileWriter struct {
	out       io.Writer
	id        Identity
	head      model.Cursor
	writtenAt model.Time

	previousChecksum string
	summary          FileSummary
}

func (w *fileWriter) writeHistory(ctx context.Context, history History, status StatusUpdate) (err error) {
	for batch := (model.Batch{More: true}); batch.More; {
		if batch, err = nextBatch(ctx, history, batch.Through.Head()); err != nil {
			return err
		}
		if err := w.write(Report{Status: status, Batch: &batch, Behind: batch.More}); err != nil {
			return err
		}
	}
	return nil
}

func (w *fileWriter) write(report Report) error {
	report.Site, report.Head, report.SentAt = w.id.Name, w.head, w.writtenAt
	report.PreviousChecksum = w.previousChecksum
	frame, err := seal(report, w.id.Key)
	if err != nil {
		return err
	}
	w.previousChecksum = checksum(frame)
	w.summary.count(report)

	length := binary.BigEndian.AppendUint32(nil, uint32(len(frame))) //nolint:gosec // A frame is under a megabyte.
	_, err = w.out.Write(append(length, frame...))
	return err
}

// fileReader reads the reports of a file, and checks that they belong together.
type fileReader struct {
	in *bufio.Reader
	// These are of the last report, and zero at the start.
	previous         signedReport
	previousChecksum string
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

	sameSite := report.key.Equal(r.previous.key) && report.Site == r.previous.Site
	fits := sameSite && report.PreviousChecksum == r.previousChecksum
	if r.previousChecksum == "" {
		fits = len(report.Lineage) > 0 && report.Head.Epoch != ""
	}
	if !fits || report.Due != nil {
		return report, errTorn
	}
	if _, err := r.in.Peek(1); err == nil && !report.Behind {
		return report, errors.New("it goes on after its end; if several files were joined, import them one by one")
	}
	r.previous, r.previousChecksum = report, checksum(frame)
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
				err = addMissingRecords(ctx, tx, site, report.Report)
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
	progress := site.Progress
	twoNodes := ranSideBySide(progress, first.Lineage, first.SentAt)
	if twoNodes {
		// This comes before the question of lateness, since a clone's records must not be added either.
		if err := checkFork(site, Fork{TwoNodes: true}); err != nil {
			return site, false, err
		}
	}
	held, err := tx.CursorsOf(ctx, site, first.Lineage)
	if err != nil {
		return site, false, err
	}
	if isLate(progress, held, first.Lineage, first.SentAt) {
		return site, true, nil
	}

	first.Fork = forkOf(first.Lineage, progress.Head, progress.FormerHead)
	if twoNodes {
		first.Fork.TwoNodes = true
	}
	err = acceptFork(ctx, tx, &site, first.Report)
	return site, false, err
}

// addMissingRecords takes from a late file only the records that the hub lacks, such as those that a restore has
// made the site forget. The file cannot say that one is still open. If it is, the site's next report says so.
func addMissingRecords(ctx context.Context, tx hubstore.Tx, site hubstore.Site, report Report) error {
	if report.Batch == nil {
		return nil
	}
	records := newRecords(*report.Batch, 0)
	for i := range records {
		closeAsUnreported(&records[i], report.SentAt)
	}
	return tx.AddMissingRecords(ctx, site, records)
}
