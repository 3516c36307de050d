package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

const (
	objectsPerApp = 10
	changesPerDay = 20
	pollEvery     = 30 * time.Second
)

// generated is a node whose applications each get a commit or a hand edit 20 times a day.
type generated struct {
	*fixture
	apps   []*generatedApp
	random *rand.Rand
}

type generatedApp struct {
	name      string
	commit    model.Commit
	resources []model.Resource
	// tags holds the version of the image that each object names.
	tags map[model.ResourceKey]int
}

// generate records a history through the store's own methods. The polls between
// changes are recorded only for its last part: retention would have folded the others away.
func generate(f *fixture, apps int, length, polled time.Duration) *generated {
	g := &generated{fixture: f, random: rand.New(rand.NewPCG(1, 1))}
	var names []string
	for i := range apps {
		app := &generatedApp{name: fmt.Sprintf("app-%02d", i), tags: map[model.ResourceKey]int{}}
		for j := range objectsPerApp {
			app.resources = append(app.resources, resource(fmt.Sprint(app.name, "-object-", j), model.Synced))
		}
		g.apps = append(g.apps, app)
		names = append(names, app.name)
	}
	check.OK(f, errors.Join(f.SetManaged(names), f.writer.maintain(`PRAGMA synchronous = OFF`)))
	for _, app := range g.apps {
		m := model.AppChange{Target: "in-cluster"}
		for _, r := range app.resources {
			m.Own = append(m.Own, model.InventoryEntry{Key: r.ResourceKey, Version: "v1", UID: g.sha()})
		}
		check.OK(f, f.SaveApp(app.name, m))
	}
	between := day / changesPerDay / time.Duration(apps)
	for elapsed, changes, polls := time.Duration(0), 0, 0; elapsed < length; elapsed += time.Second {
		f.pass(time.Second)
		if elapsed >= time.Duration(changes)*between || changes < apps {
			g.change(g.apps[changes%apps], changes >= apps && g.random.IntN(10) == 0)
			changes++
		}
		if elapsed%pollEvery == 0 && elapsed >= length-polled && changes >= apps {
			for _, app := range g.apps {
				check.OK(f, f.Repeat([]model.Check{latest(app.name), recent(app.name)}[polls%2]))
			}
			polls++
		}
	}
	check.OK(f, f.Flush())
	return g
}

func (g *generated) sha() string {
	return fmt.Sprintf("%016x%016x%08x", g.random.Uint64(), g.random.Uint64(), g.random.Uint32())
}

// change records what the daemon does: OutOfSync with the diff, a sync, a rollout, and Synced.
func (g *generated) change(app *generatedApp, byHand bool) {
	// Half of all changes are to one object, as a Deployment's image is.
	changed := &app.resources[g.random.IntN(2)*g.random.IntN(objectsPerApp)]
	key := changed.ResourceKey
	tag := g.random.IntN(10000)
	fields := []model.FieldDiff{{
		Path:    "spec.template.spec.containers[name=main].image",
		Desired: fmt.Appendf(nil, `"registry.example/shop/till:1.%d"`, tag+1),
		Live:    fmt.Appendf(nil, `"registry.example/shop/till:1.%d"`, tag),
	}}
	step := model.Step{ResourceKey: key, Action: model.Update, Result: model.Done, Fields: model.ChangesOf(fields)}
	sync := model.Sync{App: app.name, Trigger: model.Auto, Resources: []model.Step{step}}

	var before, after model.AppChange
	if byHand {
		sync.Trigger = model.SelfHeal
		open := []model.Deviation{
			{Type: model.DriftChanged, Manager: "kubectl-edit", ChangedAt: model.TimeOf(g.wall), Fields: fields},
		}
		before.Observed = map[model.ResourceKey]*model.Observed{key: {DriftState: model.DriftState{Open: open}}}
		after.Observed = map[model.ResourceKey]*model.Observed{key: {DriftState: model.DriftState{Ended: model.Healed}}}
	} else {
		subject := fmt.Sprintf("Move the till of %s to version 1.%d", app.name, tag+1)
		app.commit = model.Commit{SHA: g.sha(), Author: "Release pipeline", Subject: subject}
		before.Edits = []model.Edit{{Key: key, Kind: model.Edited, Commit: app.commit}}
		after.Deployed = []model.Deployment{app.deploy(key, tag+1)}
	}
	images := app.images()
	sync.Images = images

	record := func(c model.Check, state model.Resource, change model.AppChange) {
		*changed = state
		changed.ResourceKey = key
		outcome := model.Outcome{Target: "in-cluster", Sync: state.Sync, Health: state.Health, Revision: app.commit.SHA}
		check.OK(g, g.Record(model.Finding{
			Check: c, Outcome: outcome, Commit: app.commit, Resources: app.resources, Images: images, AppChange: change,
		}))
	}
	outOfSync := model.Resource{Sync: model.OutOfSync, Health: model.Healthy, Difference: model.Changed, Fields: fields}
	rollingOut := model.Resource{Sync: model.Synced, Health: model.Progressing, Message: "pods are being updated"}

	record(latest(app.name), outOfSync, before)
	check.OK(g, g.BeginSync(&sync, app.commit, model.AppChange{}))
	sync.Phase = model.Succeeded
	sync.Revision = app.commit.SHA
	check.OK(g, g.FinishSync(&sync, !byHand, after))
	record(recent(app.name), rollingOut, model.AppChange{})
	record(recent(app.name), model.Resource{Sync: model.Synced, Health: model.Healthy}, model.AppChange{})
}

// manifestFormat is about as long as the benchmark's Deployment.
const manifestFormat = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":%q,"namespace":"shop"},` +
	`"spec":{"replicas":1,"selector":{"matchLabels":{"app":%[1]q}},"template":{"metadata":{"labels":{"app":%[1]q}},` +
	`"spec":{"containers":[{"envFrom":[{"configMapRef":{"name":%[1]q}}],"image":"registry.example/shop/till:1.%d",` +
	`"name":"main","ports":[{"containerPort":8080}],"resources":{"requests":{"cpu":0.1,"memory":"64Mi"}}}],` +
	`"serviceAccountName":%[1]q}}}}`

// deploy gives one object a new image, and returns the application's manifests.
func (app *generatedApp) deploy(changed model.ResourceKey, tag int) model.Deployment {
	app.tags[changed] = tag
	d := model.Deployment{Objects: map[model.ResourceKey][]byte{}, Whole: true}
	for _, r := range app.resources {
		d.Objects[r.ResourceKey] = fmt.Appendf(nil, manifestFormat, r.Name, app.tags[r.ResourceKey])
	}
	return d
}

// images lists that of the first object alone, since an application of the benchmark has one workload.
func (app *generatedApp) images() []string {
	return []string{fmt.Sprint("registry.example/shop/till:1.", app.tags[app.resources[0].ResourceKey])}
}

// BenchmarkYear times the built binary on a year of 50 applications, with a week
// of detail. RECKON_YEAR names a file in which to keep the database for another run.
func BenchmarkYear(b *testing.B) {
	path := cmp.Or(os.Getenv("RECKON_YEAR"), filepath.Join(b.TempDir(), FileName))
	if _, err := os.Stat(path); err != nil {
		f := &fixture{T: b, ctx: b.Context(), path: path, wall: time.Now().Add(-year - day)}
		f.open()
		generate(f, 50, year, 7*day)
		check.OK(b, f.ApplyRetention(f.ctx, Retention{Detail: 7 * day, Keep: 400 * day, MaxSize: 1 << 30}))
		check.OK(b, f.Close())
	}
	binary := check.Must(lab.BuildReckon(b.Context(), b.TempDir()))(b)
	for _, line := range []string{
		"status", "status --at 2d", "status --at 180d", "history", "history --all", "history app-07 --until 180d",
		"blame cm/app-07-object-0", "syncs", "drift", "timeline",
		"explain app-07 --at 180d -o json", "render app-07 --at 180d",
	} {
		b.Run(line, func(b *testing.B) {
			for b.Loop() {
				arguments := append(strings.Fields(line), "--db", path)
				output, err := exec.CommandContext(b.Context(), binary, arguments...).Output()
				if err != nil || bytes.Count(output, []byte("\n")) < 40 {
					b.Fatalf("%v: %s", err, output)
				}
			}
			reportAgainst(b, b.Elapsed().Seconds()*1000/float64(b.N), commandTarget, "ms")
		})
	}
	b.Run("size", func(b *testing.B) { reportAgainst(b, float64(DiskUse(path))/(1<<20), sizeTarget, "MiB") })
	benchmarkPages(b, binary, path)
}

// These are the targets for a year of history, in milliseconds and MiB.
const commandTarget, sizeTarget = 50, 300

// reportAgainst reports a figure in place of the time, and in its unit whether it meets a target.
func reportAgainst(b *testing.B, figure, target float64, unit string) {
	verdict := "met"
	if figure > target {
		verdict = "MISSED"
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(figure, fmt.Sprintf("%s,%s(<=%g)", unit, verdict, target))
}

// benchmarkPages times the node's pages, now and half a year back.
func benchmarkPages(b *testing.B, binary, path string) {
	// The file stands in a state folder, since with --db every page would be one of the past.
	state := b.TempDir()
	check.OK(b, os.Symlink(path, filepath.Join(state, FileName)))
	ui := exec.CommandContext(b.Context(), binary, "ui", "--listen", "127.0.0.1:0", "--state", state)
	stdout := check.Must(ui.StdoutPipe())(b)
	check.OK(b, ui.Start())
	b.Cleanup(func() { _ = ui.Wait() })
	var address string
	check.Must(fmt.Fscanln(stdout, &address))(b)
	server, token, _ := strings.Cut(address, "/?token=")

	now := model.TimeOf(time.Now())
	for _, page := range []string{
		"/?", "/apps/app-07?", "/apps/app-07?span=365d&", "/apps/app-07/resources?",
		"/apps/app-07/syncs?", "/apps/app-07/drift?", "/apps/app-07/compare?", "/syncs?", "/drift?", "/compare?",
		"/object?kind=ConfigMap&namespace=shop&name=app-07-object-0&",
	} {
		for name, query := range map[string]string{"now": "", "180d": "at=" + now.Add(-180*day).String()} {
			b.Run("page "+strings.ReplaceAll(page, "/", " ")+name, func(b *testing.B) {
				var size int64
				for b.Loop() {
					size = check.Must(lab.FetchPage(b.Context(), http.DefaultClient, server+page+query, token))(b)
				}
				b.ReportMetric(float64(size)/1000, "KB")
			})
		}
	}
}
