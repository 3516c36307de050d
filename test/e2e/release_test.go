package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// listings are what a script may ask of a stopped node. A later release may add keys to the answers,
// but may change none.
var listings = []string{
	"status",
	"history --all",
	"syncs",
	"drift",
	"appsets",
	"canaries",
	"targets",
	"get pods",
	"blame configmap/greeting",
	"query select * from applications",
	"query select * from comparisons",
	"query select * from syncs",
	"query select * from drift",
	"images",
	"hub sites",
	"hub status",
	"hub syncs",
	"hub drift",
}

// checkKept returns an error for each key or value of want that got has lost.
func checkKept(got, want any, path string) (err error) {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for key, value := range want {
			if _, there := fields[key]; !there {
				return fmt.Errorf("%s has lost the key %s", path, key)
			}
			// An upsynced object, or a site, goes stale as time passes.
			if key != "stale" {
				err = errors.Join(err, checkKept(fields[key], value, path+"."+key))
			}
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(want) {
			return fmt.Errorf("%s has %d items, and had %d", path, len(items), len(want))
		}
		for i := range want {
			err = errors.Join(err, checkKept(items[i], want[i], fmt.Sprint(path, ".", i)))
		}
	default:
		if got != want {
			return fmt.Errorf("%s is %v, and was %v", path, got, want)
		}
	}
	return err
}

func (s *site) tar(arguments ...string) {
	s.Helper()
	command := exec.CommandContext(s.Context(), "tar", append([]string{"-C", s.dir}, arguments...)...)
	if output, err := command.CombinedOutput(); err != nil {
		s.Fatalf("tar %s: %v: %s", arguments, err, output)
	}
}

func (s *site) useNamespace(name string) {
	s.ns = name
	s.create("/api/v1/namespaces", namespace(name))
}

const signsSetFormat = `apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: signs}
spec:
  generators: [{list: {elements: [{name: sign}]}}]
  template:
    metadata: {name: "{{name}}"}
    spec: {destination: {name: in-cluster, namespace: %s}, source: {repoURL: %q, path: "{{name}}"}, syncPolicy: %s}
`

// recordRelease gives a node some of everything that is stored, and packs its folders, its bundles and its answers.
func (s *site) recordRelease(archive string) {
	bundler, postgres := s.office(), s.startPostgres()
	database := check.Must(postgres.NewDatabase(s.Context()))(s)
	s.env = append(s.env, "RECKON_HUB_DATABASE="+database)
	s.configure("hub-token", s.run("hub token create"))
	s.configure("reckon.yaml", `{offline: true, schedules: {git: "@every 1h", cluster: "@every 1s"}, `+
		`history: {detail: 3000d, keep: 3000d}, site: {name: harbour}, hub: {tokenFile: hub-token}}`)
	mirrors := fmt.Sprintf("mirrors: [{from: docker.io/library/, to: %s/}]", bundler.registry.Address)
	bundler.configure("reckon.yaml", mirrors)
	for _, node := range []*site{s, bundler.site} {
		node.define("shop", s.source("shop"), "syncPolicy: "+automated)
		node.configure("conf.d/signs.yaml", fmt.Sprintf(signsSetFormat, s.ns, s.repoURL(), automated))
	}
	s.upsync("pods", "targets: [in-cluster]", "Pod")
	s.createPod("visitor")

	d := s.start()
	for _, version := range []string{"1", "2"} {
		sha := s.commit(
			"shop/web.yaml", web("web:"+version, "1"),
			"shop/canary.yaml", canary("iterations: 1"),
			"shop/a.yaml", documents(configMap("greeting", version), secret("key", "hunter22")),
			"sign/a.yaml", configMap("sign", version),
		)
		image := check.Must(lab.BuildDataImage("web", lab.Files{"version": version}))(s)
		check.Must(bundler.registry.Push(s.Context(), "web:"+version, image))(s)
		s.run("bundle import", bundler.bundle(version+".bundle", "--images"))
		s.awaitGood("shop", sha)
		s.awaitGood("sign", sha)
	}

	s.edit("configmaps/greeting", `data: {value: edited}`)
	s.untilHas("configmaps/greeting", "data.value", "2")
	s.run("wait shop")
	s.run("suspend sign")
	d.stop()
	s.run("export --out site.export")
	s.run("hub import site.export")
	s.write("hub.dump", check.Must(postgres.Dump(s.Context(), database))(s))

	answers := map[string][]any{}
	for _, listing := range listings {
		answers[listing] = s.list(listing)
		if len(answers[listing]) == 0 {
			s.Fatalf("%s has nothing to hold a later release to", listing)
		}
	}
	s.write("answers.json", check.Must(json.MarshalIndent(answers, "", " "))(s))
	s.write("2.bundle", s.read(bundler.path("2.bundle")))
	s.tar("-czf", archive, "config", "state", "2.bundle", "site.export", "hub.dump", "answers.json")
}

func (s *site) list(listing string) []any {
	if query, isQuery := strings.CutPrefix(listing, "query "); isQuery {
		return rows[any](s, "query", query)
	}
	return rows[any](s, listing)
}

func (s *site) checkListingsUnchanged() {
	var answers map[string][]any
	s.ok(json.Unmarshal(s.read(s.path("answers.json")), &answers))
	for listing, want := range answers {
		s.ok(checkKept(s.list(listing), want, listing))
	}
}

// With RECKON_RELEASE=NAME, what is recorded becomes a fixture.
func TestAReleaseIsRecorded(t *testing.T) {
	s := newSite(t)
	archive := s.path("release.tar.gz")
	if name := os.Getenv("RECKON_RELEASE"); name != "" {
		s.useNamespace("release-" + name)
		archive = filepath.Join(lab.Root(), "test/e2e/testdata", s.ns+".tar.gz")
		if _, err := os.Stat(archive); err == nil {
			t.Fatalf("%s exists, and what a release wrote is never written again", archive)
		}
	}
	s.recordRelease(archive)
	s.checkListingsUnchanged()
}

func TestWhatEachReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	archives := check.Must(filepath.Glob(filepath.Join(lab.Root(), "test/e2e/testdata/release-*.tar.gz")))(t)
	if len(archives) == 0 {
		t.Fatal("the fixtures have gone")
	}
	for _, archive := range archives {
		name := strings.TrimSuffix(filepath.Base(archive), ".tar.gz")
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.useNamespace(name)
			s.tar("--no-same-owner", "-xzf", archive)
			// The first release had neither a hub nor images.
			isFirst := name == "release-1"
			if !isFirst {
				database := check.Must(s.startPostgres().Restore(t.Context(), s.read(s.path("hub.dump"))))(t)
				s.env = append(s.env, "RECKON_HUB_DATABASE="+database)
			}
			s.run("validate")
			// This opens the state folder to write, and so migrates it, but compares nothing.
			s.run("db compact")
			s.run("db check")
			s.checkListingsUnchanged()
			revision := s.status("shop").Revision

			// The cluster is a new one, so all that it gets comes from the state folder.
			d := s.start()
			s.run("targets accept in-cluster")
			s.awaitGood("shop", revision)
			s.has("secrets/key", "data.password", "aHVudGVyMjI=")
			s.has("deployments/web-primary", image, "web:2")
			s.absent("configmaps/sign")

			s.run("resume sign")
			s.untilHas("configmaps/sign", "data.value", "2")
			s.run("rollback sign", fmt.Sprint(s.syncs("sign")[0].ID))
			s.has("configmaps/sign", "data.value", "1")
			d.stop()
			if !isFirst {
				// The hub knows the site's key, takes the old file once more, and goes on from where it was.
				s.run("export --out later.export")
				s.run("hub import site.export later.export")
				check.Equal(t, "the hub's syncs", len(s.list("hub syncs")), len(s.list("syncs")))
			}

			s.ok(os.RemoveAll(s.path("state")))
			s.run("bundle import 2.bundle")
			check.Contains(t, s.run("render shop"), "web:2")
			check.Equal(t, "whether the bundle has brought an image", len(s.heldImages()) > 0, !isFirst)
		})
	}
}
