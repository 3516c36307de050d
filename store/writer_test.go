package store

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

func TestAWriteThatHasTheDatabaseToItselfIsNotHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "shop")
		f.ShareCommits()
		began := time.Now()
		for range 5 {
			check.OK(t, f.Flush())
		}
		check.Equal(t, "the time spent waiting", time.Since(began), 0)
	})
}

func TestWritesThatCrowdTheWriterShareACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "shop")
		f.ShareCommits()
		began := time.Now()
		var writes sync.WaitGroup
		write := func() {
			if err := f.Flush(); err != nil {
				t.Error(err)
			}
			if waited := time.Since(began); waited != gatherTime {
				t.Errorf("a write ended after %s, and not with the others after %s", waited, gatherTime)
			}
		}

		// The first write arrives during a commit, and the others one by one after that.
		check.OK(t, f.writer.commit(func(*tx) error {
			writes.Go(write)
			synctest.Wait()
			return nil
		}))
		for range 3 {
			time.Sleep(gatherTime / 4)
			writes.Go(write)
		}
		writes.Wait()
	})
}
