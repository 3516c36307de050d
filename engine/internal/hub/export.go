package hub

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/reckon-cd/reckon/store/model"
)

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
