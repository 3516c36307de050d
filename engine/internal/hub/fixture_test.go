package hub

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/store"
	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// The tests share one PostgreSQL, and each has a database of its own in it.
var (
	startedPostgres *lab.Postgres
	sharedPostgres  = sync.OnceValues(func() (_ *lab.Postgres, err error) {
		startedPostgres, err = lab.StartPostgres(context.Background(), false)
		return startedPostgres, err
	})
)

func TestMain(m *testing.M) {
	status := m.Run()
	if startedPostgres != nil {
		startedPostgres.Close()
	}
	os.Exit(status)
}

// testHub is a hub's handler on a real database.
type testHub struct {
	*testing.T
	postgres *lab.Postgres
	url      string
	db       *hubstore.DB
	handler  http.Handler
	token    string
	// loseRequest and loseReply, if set, say whether the link drops the next one.
	loseRequest, loseReply func() bool
	// frames holds all that have arrived.
	frames [][]byte
}

var errLinkDown = errors.New("the link is down")

func newTestHub(t *testing.T) *testHub {
	t.Helper()
	t.Parallel()
	h := &testHub{T: t, postgres: check.Must(sharedPostgres())(t)}
	h.open(check.Must(h.postgres.NewDatabase(t.Context()))(t))
	t.Cleanup(func() { h.db.Close() })
	h.token, _ = h.newToken(model.EnrolToken)
	return h
}

func (h *testHub) open(url string) {
	h.url = url
	h.db = check.Must(hubstore.Open(h.Context(), url))(h)
	h.handler = NewHandler(h.db, http.NotFoundHandler(), "test", slog.New(slog.DiscardHandler))
}

func (h *testHub) newToken(use model.TokenUse) (token, id string) {
	token, id, err := CreateToken(h.Context(), h.db, use, "")
	check.OK(h, err)
	return token, id
}

func (h *testHub) backUp() []byte { return check.Must(h.postgres.Dump(h.Context(), h.url))(h) }

func (h *testHub) restore(dump []byte) {
	h.db.Close()
	h.open(check.Must(h.postgres.Restore(h.Context(), dump))(h))
}

// pass makes the hub's records and its last reports older.
func (h *testHub) pass(d time.Duration) {
	check.OK(h, lab.Exec(h.Context(), h.url, fmt.Sprintf(`
		UPDATE reckon_hub.sites SET last_report_at = last_report_at - interval '%[1]f seconds',
			contested_at = contested_at - interval '%[1]f seconds';
		UPDATE reckon_hub.states SET closed_at = closed_at - interval '%[1]f seconds';
		UPDATE reckon_hub.records SET updated_at = updated_at - interval '%[1]f seconds'`, d.Seconds())))
}

// Post implements Poster.
func (h *testHub) Post(ctx context.Context, frame []byte) (Reply, error) {
	if h.loseRequest != nil && h.loseRequest() {
		return Reply{}, errLinkDown
	}
	h.frames = append(h.frames, frame)
	response := httptest.NewRecorder()
	h.handler.ServeHTTP(response, httptest.NewRequestWithContext(ctx, "POST", reportPath, bytes.NewReader(frame)))
	if h.loseReply != nil && h.loseReply() {
		return Reply{}, errLinkDown
	}
	return decodeReply(response.Code, response.Body.Bytes())
}

func (h *testHub) site(name string) model.Site {
	h.Helper()
	sites := check.Must(h.db.Sites(h.Context(), []string{name}))(h)
	check.Equal(h, "the sites called "+name, len(sites), 1)
	return sites[0]
}

func (h *testHub) statuses() []model.SiteStatus {
	return check.Must(h.db.Statuses(h.Context(), hubstore.Filter{}))(h)
}

func (h *testHub) syncs(site string) (syncs []model.Sync) {
	for _, s := range check.Must(h.db.Syncs(h.Context(), hubstore.Filter{Sites: []string{site}}))(h) {
		syncs = append(syncs, s.Sync)
	}
	return syncs
}

func (h *testHub) drifts(site string) (drifts []model.Drift) {
	for _, d := range check.Must(h.db.Drifts(h.Context(), hubstore.Filter{Sites: []string{site}}))(h) {
		drifts = append(drifts, d.Drift)
	}
	return drifts
}

// query returns the rows of a statement, one to a line.
func (h *testHub) query(statement string) (lines []string) {
	h.Helper()
	for _, row := range check.Must(h.db.Query(h.Context(), statement))(h).Rows {
		lines = append(lines, fmt.Sprintf("%v", row))
	}
	return lines
}

func (h *testHub) mustImport(file []byte) FileSummary {
	h.Helper()
	return check.Must(Import(h.Context(), h.db, bytes.NewReader(file)))(h)
}

// testNode is a site with a real SQLite database, which the test writes as a reconciler would.
type testNode struct {
	*testing.T
	hub      *testHub
	id       Identity
	settings api.Settings
	path     string
	db       *store.Store
	sender   *Sender
	// wall and steady are the node's clocks.
	wall   time.Time
	steady time.Duration
}

func (h *testHub) newNode(name string) *testNode {
	dir := h.TempDir()
	n := &testNode{
		T: h.T, hub: h, settings: config.DefaultSettings(), path: filepath.Join(dir, store.FileName), wall: time.Now(),
		id: Identity{Name: name, Key: check.Must(LoadKey(filepath.Join(dir, "key")))(h), Token: h.token},
	}
	n.start()
	h.Cleanup(func() { _ = n.db.Close() })
	return n
}

func (n *testNode) clock() (time.Time, time.Duration) { return n.wall, n.steady }

func (n *testNode) now() time.Time { return n.wall }

func (n *testNode) pass(d time.Duration) {
	n.wall = n.wall.Add(d)
	n.steady += d
}

func (n *testNode) start() {
	n.pass(time.Millisecond)
	n.db = check.Must(store.Open(n.Context(), n.path, n.clock))(n)
	check.OK(n, n.db.SetManaged([]string{"shop"}))
	n.sender = &Sender{Hub: n.hub, Schedule: n.settings.Hub.Schedule}
}

func (n *testNode) restart() {
	check.OK(n, n.db.Close())
	n.start()
}

func (n *testNode) backUp() string {
	file := filepath.Join(n.TempDir(), "backup.db")
	check.OK(n, n.db.Backup(n.Context(), file))
	return file
}

// restore puts a copy in the database's place behind reckon's back, as a restore of the whole disk does.
func (n *testNode) restore(backup string) {
	check.OK(n, n.db.Close())
	n.path = filepath.Join(n.TempDir(), store.FileName)
	check.OK(n, os.WriteFile(n.path, check.Must(os.ReadFile(backup))(n), 0o600))
	n.start()
}

// clone returns a second node with a copy of this one's disk.
func (n *testNode) clone() *testNode {
	twin := n.hub.newNode(n.id.Name)
	twin.id, twin.wall = n.id, n.wall
	twin.restore(n.backUp())
	return twin
}

func (n *testNode) history() History {
	return NodeHistory{Reader: n.db.Reader, Settings: n.settings, Version: "test", Now: n.now}
}

func (n *testNode) tryReport() error {
	n.sender.History = n.history()
	_, err := n.sender.Send(n.Context(), n.id)
	return err
}

func (n *testNode) report() {
	n.Helper()
	check.OK(n, n.tryReport())
}

func (n *testNode) export() []byte {
	var file bytes.Buffer
	check.Must(Export(n.Context(), &file, n.history(), n.id))(n)
	return file.Bytes()
}

var till = model.ResourceKey{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "till"}

func finding(app, revision string, health model.Health) model.Finding {
	return model.Finding{
		Check:     model.Check{App: app, Level: model.Latest, Reconciled: true},
		Outcome:   model.Outcome{Target: "in-cluster", Sync: model.Synced, Health: health, Revision: revision},
		Resources: []model.Resource{{ResourceKey: till, Sync: model.Synced, Health: health}},
		Images:    []string{"shop/till:" + revision},
	}
}

func (n *testNode) record(f model.Finding) {
	n.pass(time.Millisecond)
	check.OK(n, n.db.Record(f))
}

func (n *testNode) poll(app string) {
	n.pass(time.Second)
	check.OK(n, n.db.Repeat(model.Check{App: app, Level: model.Latest, Reconciled: true}))
	check.OK(n, n.db.Flush())
}

// expire lets two days pass, and applies a retention of an hour.
func (n *testNode) expire() {
	n.pass(48 * time.Hour)
	n.poll("shop")
	check.OK(n, n.db.ApplyRetention(n.Context(), store.Retention{Detail: time.Hour, Keep: time.Hour, MaxSize: 1 << 30}))
}

func (n *testNode) beginSync(revision string) *model.Sync {
	n.pass(time.Millisecond)
	step := model.Step{ResourceKey: till, Action: model.Update, Result: model.Pending}
	sync := &model.Sync{App: "shop", Trigger: model.Auto, Revision: revision, Resources: []model.Step{step}}
	check.OK(n, n.db.BeginSync(sync, model.Commit{SHA: revision}, model.AppChange{}))
	return sync
}

func (n *testNode) finishSync(sync *model.Sync) {
	n.pass(time.Millisecond)
	sync.Phase, sync.Resources[0].Result = model.Succeeded, model.Done
	check.OK(n, n.db.FinishSync(sync, true, model.AppChange{}))
}

// deploy syncs a revision and finds it Healthy.
func (n *testNode) deploy(revision string) {
	n.finishSync(n.beginSync(revision))
	n.record(finding("shop", revision, model.Healthy))
}

// drift records that someone has set the till's replicas, or with 0 that this has been healed.
func (n *testNode) drift(replicas int) {
	n.pass(time.Millisecond)
	state := model.DriftState{Ended: model.Healed}
	if replicas > 0 {
		field := model.FieldDiff{Path: "spec.replicas", Desired: []byte("1"), Live: fmt.Append(nil, replicas)}
		state.Open = []model.Deviation{{Type: model.DriftChanged, Manager: "kubectl", Fields: []model.FieldDiff{field}}}
	}
	observed := map[model.ResourceKey]*model.Observed{till: {DriftState: state}}
	check.OK(n, n.db.SaveApp("shop", model.AppChange{Observed: observed}))
}

func (n *testNode) syncs() []model.Sync {
	return check.Must(n.db.Syncs(n.Context(), store.SyncFilter{}))(n)
}

func (n *testNode) drifts() []model.Drift {
	return check.Must(n.db.Drifts(n.Context(), store.DriftFilter{}))(n)
}

// hubHasTheSame checks that the hub has exactly the node's syncs and drift, in the node's order.
func (n *testNode) hubHasTheSame() {
	n.Helper()
	check.Equal(n, "the hub's syncs", n.hub.syncs(n.id.Name), n.syncs())
	check.Equal(n, "the hub's drift", n.hub.drifts(n.id.Name), n.drifts())
}

func revisionsOf(syncs []model.Sync) (lines []string) {
	for _, s := range syncs {
		lines = append(lines, fmt.Sprint(s.Revision, " ", s.Phase))
	}
	return lines
}
