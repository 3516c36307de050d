package daemon

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/test/check"
)

func TestAFolderThatIsAbsentSignalsOnlyOnceItIsMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "config")
		appeared := whenItAppears(t.Context(), dir)
		time.Sleep(time.Minute)
		synctest.Wait()
		check.Equal(t, "the signals while it is absent", len(appeared), 0)

		check.OK(t, os.Mkdir(dir, 0o755))
		time.Sleep(absenceInterval)
		synctest.Wait()
		check.Equal(t, "the signals once it is there", len(appeared), 1)
	})
}
