package podlogs

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func newFolder(t *testing.T) Folder {
	return Folder{Dir: filepath.Join(t.TempDir(), "logs"), Key: check.Must(secrets.NewKey())(t)}
}

func TestTheFirstAndTheLatestLogAreKeptEncrypted(t *testing.T) {
	f := newFolder(t)
	for i, text := range []string{"the first", "the second", "the third"} {
		check.OK(t, f.Add("crash", text, model.Time(10*(i+1))))
	}
	for at, want := range map[model.Time]string{0: "the third", 15: "the first", 25: "the first", 30: "the third"} {
		check.Equal(t, fmt.Sprint("the log at ", int(at)), check.Must(f.Read("crash", at))(t), want)
	}
	check.Equal(t, "that of another cause", check.Must(f.Read("other", 0))(t), "")

	path := filepath.Join(f.Dir, "crash")
	check.Lacks(t, string(check.Must(os.ReadFile(path))(t)), "the first")
	check.OK(t, os.WriteFile(path, []byte("torn"), 0o600))
	_, err := f.Read("crash", 0)
	check.Fails(t, err, "damaged")
}

func TestASweepLeavesTheNewestLogsThatHaveACause(t *testing.T) {
	f := newFolder(t)
	check.OK(t, f.Sweep(nil))
	check.OK(t, f.Add("unrecorded", "", 1))
	for i := range mostFiles + 5 {
		path, age := filepath.Join(f.Dir, fmt.Sprint(i)), time.Duration(i+2)*time.Hour
		check.OK(t, os.WriteFile(path, nil, 0o600))
		check.OK(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	}

	check.OK(t, f.Sweep(func(id string) (bool, error) { return id != "7" && id != "unrecorded", nil }))
	for name, stays := range map[string]bool{"unrecorded": true, "6": true, "7": false, "998": true, "999": false} {
		_, err := os.Stat(filepath.Join(f.Dir, name))
		check.Equal(t, "whether "+name+" stays", err == nil, stays)
	}
}
