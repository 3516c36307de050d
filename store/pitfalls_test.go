package store

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestCancelledReadsDoNotHoldTheLog(t *testing.T) {
	f := newFixture(t, "shop")
	for i := range 20 {
		f.find(latest("shop"), model.Synced, fmt.Sprint(i))
	}
	// The deadlines fall before, in and after a read.
	for i := range 200 {
		ctx, cancel := context.WithTimeout(f.ctx, time.Duration(i)*10*time.Microsecond)
		_, _ = f.History(ctx, HistoryFilter{All: true})
		_, _ = f.Query(ctx, `SELECT * FROM comparisons`)
		cancel()
	}
	f.find(latest("shop"), model.Synced, "last")
	// A read that was left open would keep the checkpoint from the last commit.
	check.OK(t, lab.Until(f.ctx, 20*time.Second, func() error {
		var busy, frames, moved int
		err := f.writer.await(job{standalone: true, run: func(t *tx) error {
			return t.scan(`PRAGMA wal_checkpoint(PASSIVE)`, nil, &busy, &frames, &moved)
		}})
		if err == nil && (busy != 0 || moved != frames) {
			err = fmt.Errorf("only %d of the log's %d frames can be moved", moved, frames)
		}
		return err
	}))
}

func TestTheWriterWaitsForLocksAndSyncsInFull(t *testing.T) {
	f := newFixture(t)
	for pragma, want := range map[string]int{"busy_timeout": 10000, "synchronous": 2} {
		var got int
		check.OK(t, f.writer.commit(func(t *tx) error { return t.scan("PRAGMA "+pragma, nil, &got) }))
		check.Equal(t, pragma, got, want)
	}
}

func TestTimesAreStoredAsUnixMilliseconds(t *testing.T) {
	f := newFixture(t)
	f.wall = start.Add(time.Hour).In(time.FixedZone("site", 7200))
	check.OK(t, f.Close())
	f.open()
	table := check.Must(f.Query(f.ctx, `SELECT max(started_at) FROM epochs`))(t)
	check.Equal(t, "the stored time", table.Rows, [][]any{{f.wall.UnixMilli()}})
}
