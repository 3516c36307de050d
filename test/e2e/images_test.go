package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// office is where a site's bundles are made. It has a real registry, and is logged in to that.
type office struct {
	*site
	registry *lab.Registry
}

func (s *site) office() *office {
	s.Helper()
	o := &office{site: s.bundler()}
	o.registry = check.Must(lab.StartRegistry(s.Context(), o.path("registry")))(s)
	s.Cleanup(o.registry.Stop)
	o.write("home/.docker/config.json", []byte(lab.DockerConfig(o.registry.Address)))
	return o
}

// otherArchitecture is one that this machine does not have.
const otherArchitecture = "s390x"

func randomText(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return string(data)
}

// pushWeb pushes a web server that answers with its version, for this architecture and another.
// ballast is in a layer of its own. It returns the image's name and its digest.
func (o *office) pushWeb(version, ballast string) (name, digest string) {
	o.Helper()
	var built []*lab.Image
	for _, architecture := range []string{runtime.GOARCH, otherArchitecture} {
		command := []string{"sh", "-c", "trap exit TERM; httpd -f -h /www & wait"}
		files := lab.Files{"www/version": version, "www/" + architecture: ballast}
		built = append(built, check.Must(lab.BuildImageFor(architecture, o.ns+version, command, files))(o))
	}
	top := check.Must(o.registry.Push(o.Context(), "shop/web:"+version, built...))(o)
	return o.registry.Address + "/shop/web:" + version, top.Digest.String()
}

// serving is the content of reckon.yaml for a node that is cut off, and serves its images on an address.
func serving(address string, more ...string) string {
	lines := []string{"offline: true", noPolling, "registry: {listen: '" + address + "'}"}
	return strings.Join(append(lines, more...), "\n")
}

func (s *site) heldImages() (names []string) {
	s.Helper()
	for _, image := range rows[model.HeldImage](s, "images") {
		names = append(names, image.Image)
	}
	return names
}

func (s *site) inspect(file string) model.BundleSummary {
	s.Helper()
	return rows[model.BundleSummary](s, "bundle inspect", file)[0]
}

// removeFromRuntime does what the kubelet does when its disk fills up.
func (s *podSite) removeFromRuntime(repository string) {
	s.Helper()
	arguments := []string{"images", "remove", "--sync"}
	for line := range strings.Lines(check.Must(s.node.Ctr(s.Context(), "images", "list"))(s)) {
		// An image is listed under its tag, its digest and its id, each with the digest in the third column.
		if fields := strings.Fields(line); !strings.Contains(line, "lab.invalid") && strings.Contains(fields[2], ":") {
			arguments = append(arguments, fields[0])
		}
	}
	check.Must(s.node.Ctr(s.Context(), arguments...))(s)
	check.Lacks(s, check.Must(s.node.Ctr(s.Context(), "images", "list", "--quiet"))(s), repository)
}

// The node is this test's own, since it changes where the runtime pulls from and removes its images.
func TestRealPodsRunFromBundlesAloneAndRollBackAfterTheRuntimeLostItsImages(t *testing.T) {
	node := startRealNode(t)
	s := &podSite{site: siteOn(t, node.Cluster), node: node}
	o := s.office()
	// The manifests name a registry that does not exist. The office has a mirror of it.
	o.configure("reckon.yaml", fmt.Sprintf("mirrors: [{from: registry.example/, to: %s/}]", o.registry.Address))
	key := s.sshKey("key")
	const service = "{apiVersion: v1, kind: Service, metadata: {name: web},\n" +
		"  spec: {selector: {app: web}, ports: [{port: 80}]}}\n"
	const probe = "readinessProbe: {httpGet: {path: /version, port: 80}, periodSeconds: 1, timeoutSeconds: 10}"
	release := func(reference string) string {
		web := podDeployment("web", "registry.example/shop/web"+reference, "imagePullPolicy: Always", probe)
		return s.commit("shop/web.yaml", documents(web, service))
	}
	// The office is outside the node's network, and so needs a git server of its own.
	git := check.Must(lab.ServeHTTP(s.path("git"), false))(t)
	t.Cleanup(git.Close)
	o.git = git
	o.app("shop", automated)

	o.pushWeb("1", "")
	first := release(":1")
	full := o.bundle("first.bundle", "--images", "--sign-key", key.private)
	s.configure("reckon.yaml", serving("127.0.0.1:5050", fmt.Sprintf("trust: {bundleKeys: [%q]}", key.public)))
	s.run("registry configure --hosts-dir", node.HostsDir)
	s.start()
	check.Contains(t, s.run("bundle import", full), "image registry.example/shop/web:1", "signed by")
	s.awaitGood("shop", first)
	s.awaitAnswer("web:80", "/version", "1")
	check.Contains(t, s.run("doctor"), "5050 answers; images: 1", "containerd pulls from 127.0.0.1:5050 first")

	// The update is pinned to the digest of its index.
	_, digest := o.pushWeb("2", "")
	second := release("@" + digest)
	update := o.bundle("second.bundle", "--images", "--sign-key", key.private, "--since", full)
	if whole, part := len(s.read(full)), len(s.read(update)); part > whole/20 {
		t.Fatalf("the update has %d bytes, and the full bundle %d", part, whole)
	}
	s.run("bundle import", update)
	s.awaitGood("shop", second)
	s.awaitAnswer("web:80", "/version", "2")

	s.removeFromRuntime("registry.example")
	s.run("rollback shop")
	s.awaitAnswer("web:80", "/version", "1")
}

func TestAnIndexStaysWholeAndOnlyTheChosenPlatformsTravel(t *testing.T) {
	s := newSite(t)
	o := s.office()
	const ballastSize = 1 << 20
	name, digest := o.pushWeb("1", randomText(ballastSize))
	s.commit("shop/web.yaml", deployment("web", name))
	o.app("shop", observeOnly)

	one := s.inspect(o.bundle("one", "--images"))
	check.Equal(t, "the format", one.Format, 2)
	check.Equal(t, "the image", one.Images[0].HeldImage, model.HeldImage{
		Image: name, Digest: digest, Bytes: one.Images[0].CarriedBytes,
		Applications: []string{"shop"}, Platforms: []string{"linux/" + runtime.GOARCH},
	})
	all := s.inspect(o.bundle("all", "--images", "--platform", "all"))
	check.Equal(t, "MiB that the second platform adds", (all.Bytes-one.Bytes)/ballastSize, 1)
	check.Equal(t, "the format without images", s.inspect(o.bundle("plain")).Format, 1)
	failure := o.exits(2, "bundle create --images --platform linux/arm/v7 --out none").stderr
	check.Contains(t, failure, name, "for shop", "built only for linux/", "--platform")

	// An update keeps the platform of the bundle before it, also through one that has no images.
	other := o.bundle("other", "--images", "--platform", "linux/"+otherArchitecture)
	again := s.inspect(o.bundle("again", "--images", "--since", o.bundle("between", "--since", other)))
	check.Equal(t, "the platforms", again.Images[0].Platforms, []string{"linux/" + otherArchitecture})
	check.Equal(t, "bytes that are sent again", again.Images[0].CarriedBytes, 0)
	check.Equal(t, "what it follows", again.FollowsName, "between")

	address := s.freeAddress()
	s.configure("reckon.yaml", serving(address))
	check.Contains(t, s.exits(0, "bundle import", other).stderr, "and not for linux/"+runtime.GOARCH)
	s.start()
	_, original, err := o.registry.Repository("shop/web").FetchReference(t.Context(), "1")
	s.ok(err)
	defer original.Close()
	served := s.fetch(fmt.Sprintf("http://%s/v2/shop/web/manifests/1?ns=%s", address, o.registry.Address))
	check.Equal(t, "the index", served, string(check.Must(io.ReadAll(original))(t)))
}

func TestImagesArePulledWithDockersLoginOrASecret(t *testing.T) {
	s := newSite(t)
	o := s.office()
	name, _ := o.pushWeb("1", "")
	s.commit("shop/all.yaml", documents(
		deployment("web", name), deployment("typo", name+"1"), deployment("bad", "Bad Name"),
	))
	o.app("shop", automated)

	failure := o.exits(2, "bundle create --images --out b").stderr
	check.Contains(t, failure, name+"1, for shop: the server has no such image or tag", "pull Bad Name", "images.skip")
	o.configure("reckon.yaml", "images: {skip: ['*:11', 'Bad *']}")
	o.bundle("b", "--images")

	s.ok(os.Remove(o.path("home/.docker/config.json")))
	check.Contains(t, o.exits(2, "bundle create --images --out b").stderr, "docker login "+o.registry.Address)
	token := o.write("token", []byte(lab.RegistryPassword+"\n"))
	o.run("repo add oci://"+o.registry.Address+" --username "+lab.RegistryUser+" --token-file", token)
	hasPassword := bytes.Contains(s.read(o.bundle("b", "--images")), []byte(lab.RegistryPassword))
	check.Equal(t, "the password is in the bundle", hasPassword, false)
}

// flakyLink is a proxy to a registry that counts the bytes of blobs, and can be made to break off.
type flakyLink struct {
	sent atomic.Int64
	// limit is the count after which every answer is cut short. Zero means never.
	limit atomic.Int64
}

func (l *flakyLink) to(address string) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxy.ServeHTTP(flakyWriter{ResponseWriter: w, link: l}, r)
	})
}

type flakyWriter struct {
	http.ResponseWriter
	link *flakyLink
}

func (w flakyWriter) Write(p []byte) (int, error) {
	if limit := w.link.limit.Load(); limit > 0 && w.link.sent.Load() > limit {
		return 0, io.ErrClosedPipe
	}
	w.link.sent.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func TestAnInterruptedCreateKeepsWhatItHasPulled(t *testing.T) {
	s := newSite(t)
	o := s.office()
	const ballastSize = 16 << 20
	o.pushWeb("1", randomText(ballastSize))
	var link flakyLink
	address := s.serve(link.to(o.registry.Address)).Listener.Addr().String()
	o.write("home/.docker/config.json", []byte(lab.DockerConfig(address)))
	s.commit("shop/web.yaml", deployment("web", address+"/shop/web:1"))
	o.app("shop", automated)

	link.limit.Store(ballastSize * 3 / 4)
	check.Contains(t, o.exits(2, "bundle create --images --out b").stderr, "run the command again")
	check.Equal(t, "what was written", check.Must(filepath.Glob(o.path("*b*")))(t), nil)

	link.limit.Store(0)
	link.sent.Store(0)
	file := o.bundle("b", "--images")
	// Before it asks for a range, the client begins a request for the whole layer, and drops that.
	if again, whole := link.sent.Load(), int64(len(s.read(file))); again > whole*3/4 {
		t.Fatalf("the second run pulled %d of %d bytes", again, whole)
	}
	o.run("bundle inspect --verify", file)
	check.Equal(t, "the cache", check.Must(filepath.Glob(o.path("home/.cache/reckon/layers/*")))(t), nil)
}

func TestABadBundleWithImagesChangesNothingAndSaysWhy(t *testing.T) {
	s := newSite(t)
	o := s.office()
	ballast := randomText(1 << 20)
	name, _ := o.pushWeb("1", ballast)
	s.commit("shop/web.yaml", deployment("web", name))
	o.app("shop", observeOnly)
	split := o.bundle("split.bundle", "--images", "--split", "1Mi")
	whole := o.bundle("whole.bundle", "--images")
	good := s.read(whole)
	altered := slices.Clone(good)
	altered[bytes.Index(good, []byte(ballast[:64]))] ^= 1
	s.write("gap/split.bundle", s.read(split))
	s.write("gap/split.bundle.003", s.read(split+".003"))
	s.write("short/split.bundle", s.read(split))
	s.write("short/split.bundle.002", s.read(split + ".002")[:1000])

	s.configure("reckon.yaml", serving(s.freeAddress()))
	problems := map[string]string{
		s.write("half", good[:len(good)/2]):              "it is truncated",
		s.write("altered", altered):                      "does not match its checksum",
		s.path("gap/split.bundle"):                       "its piece split.bundle.002 is missing",
		s.path("short/split.bundle"):                     "its piece split.bundle.002 is truncated",
		split + ".002":                                   "name the first, split.bundle",
		o.bundle("update", "--images", "--since", whole): "lacks some layers of " + name,
	}
	refuseAll := func() {
		for file, want := range problems {
			check.Contains(t, s.exits(2, "bundle import", file).stderr, want)
		}
		for _, folder := range []string{"images", "imports", "scratch"} {
			check.Equal(t, folder, check.Must(filepath.Glob(s.path("state/private/"+folder+"/*")))(t), nil)
		}
	}
	refuseAll()
	s.start()
	refuseAll()

	s.run("bundle import", split)
	check.Equal(t, "the images", s.heldImages(), []string{name})

	// An import mends what the disk has damaged.
	for _, blob := range check.Must(filepath.Glob(s.path("state/private/images/blobs/*")))(t) {
		s.ok(os.WriteFile(blob, make([]byte, len(s.read(blob))), 0o600))
	}
	s.run("bundle import", whole)
	for _, blob := range check.Must(filepath.Glob(s.path("state/private/images/blobs/*")))(t) {
		check.Equal(t, "a blob's digest", fmt.Sprintf("%x", sha256.Sum256(s.read(blob))), filepath.Base(blob))
	}
}

func TestABundleThatDoesNotFitIsRefusedBeforeItIsRead(t *testing.T) {
	s := newSite(t)
	s.mountSmallDisk()
	o := s.office()
	name, _ := o.pushWeb("1", randomText(20<<20))
	s.commit("shop/web.yaml", deployment("web", name))
	o.app("shop", automated)
	check.Contains(t, s.exits(2, "bundle import", o.bundle("b", "--images")).stderr, "it needs 2", "make room")
	check.Contains(t, o.exits(2, "bundle create --images --out", s.path("state/b")).stderr, "--out: it needs 2")
}

func TestTheFirstReleaseReadsABundleWithoutImagesAndRefusesOneWith(t *testing.T) {
	s := newSite(t)
	o := s.office()
	name, _ := o.pushWeb("1", "")
	s.commit("shop/all.yaml", documents(configMap("a", "1"), deployment("web", name)))
	o.app("shop", automated)
	withImages := o.bundle("images", "--images")

	current := s.binary
	s.binary = check.Must(lab.FirstRelease.Find(t.Context()))(t)["reckon"]
	s.configure("reckon.yaml", offline)
	check.Contains(t, s.exits(2, "bundle import", withImages).stderr, "upgrade reckon first")
	s.run("bundle import", o.bundle("plain"))
	s.commit("shop/all.yaml", configMap("a", "2"))
	s.run("bundle import", o.bundle("since", "--since", withImages))
	s.run("daemon --once")

	// What the first release has imported, and the bundles that it makes, stay good.
	s.binary, o.binary = current, s.binary
	s.run("db compact")
	s.commit("shop/all.yaml", configMap("a", "3"))
	s.run("bundle import", o.bundle("old", "--since", o.path("since")))
	s.run("daemon --once")
	s.has("configmaps/a", "data.value", "3")
}

func TestARevisionWaitsForItsImagesWhileTheOldOneHeals(t *testing.T) {
	s := newSite(t)
	o := s.office()
	release := func(version string) (name, revision string) {
		name, _ = o.pushWeb(version, "")
		return name, s.commit("shop/all.yaml", documents(deployment("web", name), configMap("a", version)))
	}
	old, first := release("1")
	o.app("shop", automated)
	s.configure("reckon.yaml", offline)
	s.start()
	full := o.bundle("first", "--images")
	s.run("bundle import", full)
	check.Contains(t, s.awaitMessageOf("shop", model.RegistryOff), "registry.listen")
	s.configure("reckon.yaml", serving(s.freeAddress()))
	s.awaitGood("shop", first)

	name, second := release("2")
	s.run("bundle import", o.bundle("forgetful", "--since", full))
	check.Contains(t, s.awaitMessageOf("shop", model.ImagesMissing), name, "--images")
	check.Equal(t, "the sync status", s.status("shop").Sync, model.OutOfSync)
	check.Contains(t, s.exits(2, "sync shop").stderr, name, "--without-images")
	s.edit("configmaps/a", "data: {value: edited}")
	s.untilHas("configmaps/a", "data.value", "1")
	s.has("deployments/web", image, old)

	s.run("bundle import", o.bundle("complete", "--images", "--since", o.path("forgetful")))
	check.Equal(t, "the conditions", len(s.awaitGood("shop", second).Conditions), 0)

	// An image may also reach the node another way.
	_, third := release("3")
	o.configure("reckon.yaml", "images: {skip: ['*/shop/web']}")
	s.run("bundle import", o.bundle("skipping", "--images"))
	s.awaitGood("shop", third)

	_, fourth := release("4")
	o.configure("reckon.yaml", "{}")
	s.run("bundle import", o.bundle("insisting"))
	s.run("sync shop --without-images")
	s.awaitGood("shop", fourth)
}

func testAnImageThatTheNodeHasIsNotWaitedFor(s *podSite) {
	name := s.loadImage("preloaded:1", "trap exit TERM; sleep 1d & wait", nil)
	revision := s.commit("shop/till.yaml", podDeployment("till", name))
	s.define("shop", fmt.Sprintf("source: {repoURL: %q, path: shop}", s.path("git/repo")), "syncPolicy: "+automated)
	// The kubelet takes a few seconds to list a new image.
	s.configure("reckon.yaml", `{offline: true, registry: {listen: "[::1]:5051"}, schedules: {cluster: "@every 1s"}}`)
	s.start()
	s.awaitGood("shop", revision)
}

func TestTheCollectorSparesTheImagesThatARollbackNeeds(t *testing.T) {
	s := newSite(t)
	o := s.office()
	o.define("shop", o.source("shop"), "syncPolicy: "+automated, "revisionHistoryLimit: 4")
	s.configure("reckon.yaml", serving(s.freeAddress()))
	s.start()

	var names, since []string
	for i := range 7 {
		name, _ := o.pushWeb(fmt.Sprint(i), "")
		revision := s.commit("shop/web.yaml", deployment("web", name))
		file := o.bundle(fmt.Sprint(i), append(since, "--images")...)
		s.run("bundle import", file)
		s.awaitGood("shop", revision)
		names, since = append(names, name), []string{"--since", file}
	}
	s.run("db compact")
	check.Equal(t, "the images", s.heldImages(), names[3:])
	// Each has an index, a manifest, a configuration and a layer of its own, and all share busybox.
	check.Equal(t, "their files", len(check.Must(os.ReadDir(s.path("state/private/images/blobs")))(t)), 4*4+1)

	// The objects of a removed application go on running.
	s.ok(os.Remove(s.path("config/conf.d/bundle.yaml")))
	s.run("app remove shop")
	check.Equal(t, "the images of the last two bundles", s.heldImages(), names[5:])
}

func TestAnOlderBundleDoesNotMoveATagBack(t *testing.T) {
	s := newSite(t)
	o := s.office()
	name, _ := o.pushWeb("latest", "old")
	s.commit("shop/web.yaml", deployment("web", name))
	o.app("shop", observeOnly)
	older := o.bundle("older", "--images")
	_, digest := o.pushWeb("latest", "new")
	s.run("bundle import", o.bundle("newer", "--images"))

	check.Contains(t, s.exits(2, "bundle import", older).stderr, "older than newer", name, "--force")
	check.Equal(t, "the digest", rows[model.HeldImage](s, "images")[0].Digest, digest)
	check.Contains(t, s.run("bundle import --force", older), "image "+name)
}

func TestARegistryThatCannotListenIsACondition(t *testing.T) {
	s := newSite(t)
	squatter := s.serve(http.NotFoundHandler())
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.configure("reckon.yaml", fmt.Sprintf("registry: {listen: %q}", squatter.Listener.Addr()))
	s.run("registry configure --hosts-dir certs.d")
	s.start()
	check.Contains(t, s.awaitMessageOf("shop", model.RegistryDown), "address already in use", "registry.listen")
	check.Contains(t, s.exits(1, "doctor").stdout, "another program answers")

	address := s.freeAddress()
	s.configure("reckon.yaml", fmt.Sprintf("registry: {listen: %q}", address))
	s.await("shop", "has no condition", func(st model.Status) bool { return len(st.Conditions) == 0 })
	check.Contains(t, s.exits(1, "doctor").stdout, "containerd does not pull from "+address+" first")
}

// This is row H3. The objects have the shapes of kube-prometheus-stack, cert-manager and CloudNativePG.
func TestTheImagesOfOperatorsAreFoundAndThoseOfTestsAreNot(t *testing.T) {
	s := newSite(t)
	s.commit("shop/all.yaml", documents(
		podDeployment("operator", "quay.io/acme/operator:v1", `args: [
          --config-reloader=quay.io/acme/reloader:v1, --acme-http01-solver-image=quay.io/acme/solver:v1,
          --kubelet-service=kube-system/kubelet, --web.listen-address=:10250]`),
		"{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: db},\n"+
			"  spec: {imageName: ghcr.io/acme/pg:17}}\n",
		job("smoke", "bats/bats:v1", "helm.sh/hook: test"),
		job("migrate", "migrate:1", "helm.sh/hook: pre-upgrade"),
	))
	s.app("shop", observeOnly)
	s.configure("reckon.yaml", "images: {extra: [registry.k8s.io/pause:3.10], skip: [docker.io/library/*]}")
	check.Equal(t, "the images", strings.Fields(s.run("bundle images")), []string{
		"ghcr.io/acme/pg:17", "quay.io/acme/operator:v1", "quay.io/acme/reloader:v1", "quay.io/acme/solver:v1",
		"registry.k8s.io/pause:3.10",
	})
}
