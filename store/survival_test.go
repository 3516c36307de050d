package store

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"github.com/reckon-cd/reckon/migrations"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// withNextSchema has this process know one more migration, as a later release would.
func withNextSchema(t *testing.T, statements string) {
	t.Helper()
	files := fstest.MapFS{}
	for _, name := range check.Must(fs.Glob(migrations.Files, "*.sql"))(t) {
		files[name] = &fstest.MapFile{Data: check.Must(migrations.Files.ReadFile(name))(t)}
	}
	next := migrations.Latest + 1
	migration := fmt.Appendf(nil, "-- +goose Up\n%s;\nPRAGMA user_version = %d;\n", statements, next)
	files[fmt.Sprintf("%04d_next.sql", next)] = &fstest.MapFile{Data: migration}
	before := schema
	schema.files, schema.latest = files, next
	t.Cleanup(func() { schema = before })
}

// longMigration writes enough for part of it to reach the log before its commit.
const longMigration = `UPDATE checks SET run = run;
CREATE TABLE added AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
	SELECT i, randomblob(400) FROM n`

func (f *fixture) isWhole() {
	f.Helper()
	check.Equal(f, "faults", check.Must(f.Check(f.ctx))(f), nil)
}

func TestAMigrationIsBackedUpAndAllOrNothing(t *testing.T) {
	f := newFixture(t, "shop")
	f.find(latest("shop"), model.Synced, "a")
	check.OK(t, f.Close())
	t.Run("that fails", func(t *testing.T) {
		withNextSchema(t, "DELETE FROM checks;\nno such statement")
		_, err := Open(t.Context(), f.path, SystemClock())
		check.Fails(t, err, "migrate")
	})
	f.open()
	check.Equal(t, "history after a failure", f.lines(HistoryFilter{All: true}), []string{"shop a Synced x1"})
	f.find(latest("shop"), model.Synced, "b")
	check.OK(t, f.Close())

	t.Run("that works", func(t *testing.T) {
		withNextSchema(t, "CREATE TABLE added (a)")
		f.open()
		check.Equal(t, "history", f.lines(HistoryFilter{}), []string{"shop b Synced x1", "shop a Synced x1"})
		check.OK(t, f.Close())
	})
	// The release before can go back to the backup.
	f.path = fmt.Sprint(f.path, ".schema-", migrations.Latest)
	f.open()
	f.isWhole()
	check.Equal(t, "history in the backup", f.lines(HistoryFilter{}), []string{"shop b Synced x1", "shop a Synced x1"})
}

// upkeepTasks are what a child process does until it is killed. Each prints a line as it begins.
var upkeepTasks = map[string]func(t *testing.T, path string){
	"retention": func(t *testing.T, path string) {
		s := check.Must(Open(t.Context(), path, func() (time.Time, time.Duration) { return start.Add(2 * day), 0 }))(t)
		fmt.Println()
		retention := Retention{Detail: time.Minute, Keep: 5 * time.Hour, MaxSize: 1 << 30}
		check.OK(t, s.ApplyRetention(t.Context(), retention))
		check.OK(t, s.Compact())
	},
	"migration": func(t *testing.T, path string) {
		withNextSchema(t, longMigration)
		fmt.Println()
		check.Must(Open(t.Context(), path, SystemClock()))(t)
	},
}

// runTask kills the child after a time, and reports whether it had finished by then, and how long it ran.
func runTask(t *testing.T, path string, limit time.Duration) (finished bool, took time.Duration) {
	t.Helper()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$")
	child.Env = append(os.Environ(), "UPKEEP_DATABASE="+path)
	output := check.Must(child.StdoutPipe())(t)
	check.OK(t, child.Start())
	check.Must(output.Read(make([]byte, 1)))(t)
	began := time.Now()
	defer time.AfterFunc(limit, func() { _ = child.Process.Kill() }).Stop()
	said, _ := io.ReadAll(output)
	if err := child.Wait(); err != nil && child.ProcessState.Exited() {
		t.Fatalf("%v: %s", err, said)
	}
	return child.ProcessState.Exited(), time.Since(began)
}

func TestCrashesInUpkeep(t *testing.T) {
	for name, task := range upkeepTasks {
		t.Run(name, func(t *testing.T) {
			if path := os.Getenv("UPKEEP_DATABASE"); path != "" {
				task(t, path)
				os.Exit(0)
			}
			f := newFixture(t, "shop")
			owned := []model.InventoryEntry{{Key: resource("x", "").ResourceKey, Version: "v1"}}
			check.OK(t, f.SaveApp("shop", model.AppChange{Target: "in-cluster", Own: owned}))
			for i := range 200 {
				f.find(latest("shop"), model.Synced, fmt.Sprint(i), resource(fmt.Sprint(i), model.Synced))
				f.repeat(slices.Repeat([]model.Check{recent("shop")}, 9)...)
			}
			check.OK(t, f.Close())
			original := check.Must(os.ReadFile(f.path))(t)
			afresh := func() string {
				f.path = filepath.Join(t.TempDir(), FileName)
				check.OK(t, os.WriteFile(f.path, original, 0o640))
				return f.path
			}
			if name == "migration" {
				withNextSchema(t, longMigration)
			}
			_, lasts := runTask(t, afresh(), time.Hour)
			f.open()
			want := f.lines(HistoryFilter{All: true})
			check.OK(t, f.Close())

			kills, random := check.Torture(t)
			for killed := 0; killed < kills; {
				if finished, _ := runTask(t, afresh(), time.Duration(random.Int64N(int64(lasts)))); finished {
					continue
				}
				killed++
				runTask(t, f.path, time.Hour)
				f.open()
				f.isWhole()
				check.Equal(t, "the history", f.lines(HistoryFilter{All: true}), want)
				check.Equal(t, "the inventory", check.Must(f.Inventory(f.ctx, "shop", "in-cluster"))(t), owned)
				check.OK(t, f.Close())
			}
			t.Logf("%d kills", kills)
		})
	}
}

func TestANodeThatBootsIn1970(t *testing.T) {
	f := newFixture(t, "shop")
	var want []string
	in1970 := time.Unix(0, 0)
	walls := []time.Time{start, in1970, start.Add(day), in1970, start.AddDate(30, 0, 0), start.Add(2 * day)}
	for i, wall := range walls {
		f.wall = wall
		// Every other step comes with a reboot.
		if i%2 == 1 {
			check.OK(t, f.Close())
			f.open()
		}
		f.find(latest("shop"), model.Synced, fmt.Sprint(i))
		f.repeat(recent("shop"))
		check.OK(t, f.ApplyRetention(f.ctx, Retention{Detail: 7 * day, Keep: 400 * day, MaxSize: 1 << 30}))
		want = slices.Insert(want, 0, fmt.Sprint("shop ", i, " Synced x2"))
		check.Equal(t, "history", f.lines(HistoryFilter{}), want)
		check.Equal(t, "the revision now", check.Must(f.Statuses(f.ctx, ""))(t)[0].Revision, fmt.Sprint(i))
	}
	first := check.Must(f.StatusesAt(f.ctx, "shop", minute(1)))(t)[0]
	check.Equal(t, "the revision before the first step", first.Revision, "0")
	f.isWhole()
}
