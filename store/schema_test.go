package store

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// release1 holds the state folder of a real node that ran the first release, whose schema is 1.
const release1 = "../test/e2e/testdata/release-1.tar.gz"

// greeting is the object that drifted on that node.
var greeting = model.ResourceKey{Kind: "ConfigMap", Namespace: "release-1", Name: "greeting"}

// unpackSchema1 copies one database file out of release1, without its side files. The fixture is not yet open.
func unpackSchema1(t *testing.T, name string) *fixture {
	t.Helper()
	packed := check.Must(os.ReadFile(release1))(t)
	archive := tar.NewReader(check.Must(gzip.NewReader(bytes.NewReader(packed)))(t))
	for check.Must(archive.Next())(t).Name != name {
		continue
	}
	path := filepath.Join(t.TempDir(), FileName)
	check.OK(t, os.WriteFile(path, check.Must(io.ReadAll(archive))(t), 0o640))
	return &fixture{T: t, ctx: t.Context(), path: path, wall: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// hasSchema1History checks that a reader has what the node of release1 recorded.
func (f *fixture) hasSchema1History(r *Reader) {
	f.Helper()
	check.Equal(f, "faults", check.Must(r.Check(f.ctx))(f), nil)
	check.Equal(f, "drift", f.driftLines(r), []string{`kubectl-edit data.value="edited" x1 healed`})
	check.Equal(f, "comparisons", len(check.Must(r.History(f.ctx, HistoryFilter{All: true}))(f)), 40)
	check.Equal(f, "syncs", len(check.Must(r.Syncs(f.ctx, SyncFilter{}))(f)), 5)
	check.Equal(f, "applications", len(check.Must(r.Gauges(f.ctx))(f).Apps), 2)
	explanation := check.Must(r.Explain(f.ctx, "shop", 0))(f)
	check.Equal(f, "the last healthy revision", explanation.LastHealthy.Revision, explanation.Revision)
	check.Equal(f, "the last change", explanation.LastChange.Trigger, model.SelfHeal)
	check.Equal(f, "events of the object", len(check.Must(r.Blame(f.ctx, greeting, 0, 0))(f)), 8)
}

// dump returns the rows of every table and view, except those to which opening and migrating add a row.
// It leaves out the positions, which TestTheHistoryOfSchema1ReachesAHub covers.
func (f *fixture) dump(r *Reader) map[string]Table {
	f.Helper()
	names := check.Must(r.Query(f.ctx, `
		SELECT name FROM sqlite_schema
		WHERE type IN ('table', 'view')
			AND name NOT IN ('epochs', 'goose_db_version', 'sqlite_sequence', '_head')`))(f)
	tables := map[string]Table{}
	for _, row := range names.Rows {
		name := fmt.Sprint(row[0])
		columns := check.Must(r.Query(f.ctx, `
			SELECT group_concat('"' || name || '"') FROM pragma_table_xinfo('`+name+`')
			WHERE name NOT IN ('position', 'deleted_through') OR pk > 0`))(f)
		tables[name] = check.Must(r.Query(f.ctx, fmt.Sprint(`SELECT `, columns.Rows[0][0], ` FROM `, name)))(f)
	}
	return tables
}

func TestSchema1IsReadWithoutBeingMigrated(t *testing.T) {
	for _, name := range []string{"state/reckon.db", "state/private/backup.db"} {
		t.Run(name, func(t *testing.T) {
			f := unpackSchema1(t, name)
			before := check.Must(os.ReadFile(f.path))(t)
			r := check.Must(OpenReader(f.ctx, f.path))(t)
			f.hasSchema1History(r)
			check.OK(t, r.Close())
			after := check.Must(os.ReadFile(f.path))(t)
			check.Equal(t, "whether the file is as it was", bytes.Equal(after, before), true)
		})
	}
}

func TestSchema1IsMigratedWhole(t *testing.T) {
	f := unpackSchema1(t, "state/reckon.db")
	old := check.Must(OpenReader(f.ctx, f.path))(t)
	want := f.dump(old)
	for _, name := range []string{"drifts", "drift"} {
		want[name] = check.Must(old.Query(f.ctx, `SELECT *, 1 AS count FROM `+name))(t)
	}
	added := map[string]string{"steps": "NULL AS detail", "operations": "NULL AS images", "runs": "0 AS revoked"}
	for name, column := range added {
		want[name] = check.Must(old.Query(f.ctx, `SELECT *, `+column+` FROM `+name))(t)
	}
	check.OK(t, old.Close())

	f.open()
	defer func() { check.OK(t, f.Close()) }()
	f.hasSchema1History(f.Reader)
	got := f.dump(f.Reader)
	for _, name := range []string{"cause_records", "causes", "images", "manifests"} {
		check.Equal(t, "the rows of "+name, len(got[name].Rows), 0)
		delete(got, name)
	}
	check.Equal(t, "the tables and views", got, want)

	for _, value := range []int{2, 3} {
		f.saveDrift(model.DriftState{Open: []model.Deviation{changedBy("tool", "data.a", value)}})
	}
	counts := check.Must(f.Query(f.ctx, `SELECT count FROM drift ORDER BY id`))(t)
	check.Equal(t, "the counts", counts.Rows, [][]any{{int64(1)}, {int64(2)}})

	kept := check.Must(OpenReader(f.ctx, f.path+".schema-1"))(t)
	defer kept.Close()
	f.hasSchema1History(kept)
}

func TestTheHistoryOfSchema1ReachesAHub(t *testing.T) {
	f := unpackSchema1(t, "state/reckon.db")
	old := check.Must(OpenReader(f.ctx, f.path))(t)
	_, err := old.Lineage(f.ctx)
	check.Fails(t, err, "start 'reckon daemon' once")
	check.OK(t, old.Close())

	f.open()
	defer func() { check.OK(t, f.Close()) }()
	counts := map[model.RecordKind]int{}
	// With one record to a batch, two that shared a position would lose one.
	oneAtATime := func(r *model.Record) bool {
		counts[r.Header().Kind]++
		return true
	}
	for batch := (model.Batch{More: true}); batch.More; {
		batch = check.Must(f.Feed(f.ctx, batch.Through.Head(), oneAtATime))(t)
	}
	check.Equal(t, "syncs and drift", []int{counts[model.KindSync], counts[model.KindDrift]}, []int{5, 1})
	check.Equal(t, "whether there are outcomes", counts[model.KindOutcome] > 0, true)
}

func TestABackupOfSchema1IsRestored(t *testing.T) {
	backup := unpackSchema1(t, "state/private/backup.db")
	f := newFixture(t, "other")
	check.OK(t, f.Close())

	staged := f.path + ".staged"
	check.OK(t, Stage(f.ctx, backup.path, staged))
	check.Must(Replace(f.ctx, f.path, staged, SystemClock()))(t)
	f.open()
	f.hasSchema1History(f.Reader)
	check.Equal(t, "whether it is marked as restored", check.Must(f.LoadApp(f.ctx, "shop"))(t).State.Restored, true)
}
