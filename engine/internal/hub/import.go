package hub

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	hubstore "github.com/reckon-cd/reckon/store/hub"
)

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
