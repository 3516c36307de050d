package e2e

import (
	"fmt"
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

// guideSetUps gives each guide what it takes for granted.
var guideSetUps = map[string]func(*guideRun){
	"airgap.md":            setUpAirgapGuide,
	"first-application.md": func(*guideRun) {},
	"fleet.md":             setUpFleetGuide,
	"from-argocd.md":       setUpArgoGuide,
	"from-flux.md":         setUpFluxGuide,
	"from-helm.md":         setUpHelmGuide,
	"from-kubectl.md":      setUpKubectlGuide,
	"secrets.md":           setUpSecretsGuide,
	"upgrading.md":         setUpUpgradeGuide,
}

const installHere = "sudo ./reckon install"

// The guides name their namespaces, so they share a cluster with no other test.
func TestTheGuidesGoAsTheySay(t *testing.T) {
	t.Parallel()
	cluster := check.Must(lab.StartCluster(t.Context(), t.TempDir(), true))(t)
	t.Cleanup(cluster.Stop)
	for _, entry := range check.Must(os.ReadDir(filepath.Join(lab.Root(), "docs/guides")))(t) {
		if entry.Name() == "troubleshooting.md" {
			// It has a test of its own, with real pods.
			continue
		}
		t.Run(entry.Name(), func(t *testing.T) {
			t.Parallel()
			setUp, known := guideSetUps[entry.Name()]
			check.Equal(t, "whether guideSetUps has the page", known, true)
			g := newGuideRun(siteOn(t, cluster))
			setUp(g)
			g.follow("docs/guides/" + entry.Name())
		})
	}
}

func TestTheReadmeGoesAsItSays(t *testing.T) {
	g := newGuideRun(newSite(t))
	g.commit("shop/till.yaml", documents(deployment("till", "till:1"), configMap("prices", "1")))
	g.follow("README.md")
}

func TestTheTroubleshootingGuideGoesAsItSays(t *testing.T) {
	node := startRealNode(t)
	g := newGuideRun(siteOn(t, node.Cluster))
	release := func(version, script string) string {
		name := "lab.invalid/till:" + version
		g.ok(node.LoadImage(t.Context(), check.Must(lab.BuildImage(name, []string{"sh", "-c", script}, nil))(t)))
		till := podDeployment("till", name, "envFrom: [{secretRef: {name: db}}]",
			"readinessProbe: {exec: {command: [test, -e, /tmp/ready]}, periodSeconds: 1, timeoutSeconds: 10}")
		manifests := documents(till, secret("db", "correct-horse"))
		return g.commitAs("Update the till to "+version, "shop/till.yaml", manifests)
	}
	g.install(installHere)
	good := release("1.4", "touch /tmp/ready; trap exit TERM; sleep 3600 & wait")
	g.run("app add shop --path shop --namespace shop --auto --repo", g.repoURL())
	g.awaitGood("shop", good)
	release("1.5", `echo till 1.5 starting; echo connecting to postgres://till:$password@db/till; `+
		`echo 'fatal: column "vat_rate" does not exist'; exit 3`)
	g.run("refresh shop")

	g.before["sudo reckon rollback"] = func() {
		// A time on the page has whole seconds, and this one must fall between the crash and the rollback.
		moment := time.Now().UTC().Add(time.Second).Truncate(time.Second)
		time.Sleep(time.Until(moment))
		g.prepare("moment='" + moment.Format(time.DateTime) + "'")
		page := string(g.read(lab.Root() + "/docs/guides/troubleshooting.md"))
		for _, step := range parseGuide(strings.Split(page, "\n")) {
			if _, shown, isPast := strings.Cut(step.command, "--at "); isPast {
				g.substitute("--at "+shown, `--at "$moment"`)
			}
		}
	}
	g.follow("docs/guides/troubleshooting.md")
}

const argoInstallation = `apiVersion: v1
kind: Namespace
metadata: {name: argocd}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: applications.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Application, plural: applications}
  versions:
  - {name: v1alpha1, served: true, storage: true,
     schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// applyAs applies manifests as some deploy tool would.
func (g *guideRun) applyAs(manager, namespace, manifests string) {
	g.Helper()
	const format = "kubectl apply --server-side --field-manager %s -n %s -f - <<'END'\n%s\nEND"
	g.prepare(fmt.Sprintf(format, manager, namespace, manifests))
}

func setUpArgoGuide(g *guideRun) {
	g.install(installHere)
	g.useNamespace("kiosk")
	g.commit("kiosk/kiosk.yaml", deployment("kiosk", "kiosk:1"))
	g.applyAs("argocd-controller", "kiosk", deployment("kiosk", "kiosk:1"))
	controller := workload("StatefulSet", "argocd-application-controller", "argocd:1")
	g.applyAs("kubectl", "argocd", documents(argoInstallation, controller))
	g.prepare("kubectl wait --for condition=Established crd/applications.argoproj.io")
	g.applyAs("kubectl", "argocd", g.application("kiosk", g.source("kiosk"), "syncPolicy: "+automated))
	g.prepare("kubectl -n kiosk rollout status deployment/kiosk")
}

func setUpKubectlGuide(g *guideRun) {
	g.install(installHere)
	g.useNamespace("door")
	const hours = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hours}\ndata:\n  monday: open\n"
	g.commit("door/hours.yaml", hours)
	g.prepare("kubectl apply -n door -f - <<'END'\n" + hours + "  sunday: closed\nEND")
	g.before["sudo reckon diff"] = func() { g.run("refresh") }
}

func setUpHelmGuide(g *guideRun) {
	g.install(installHere)
	g.uses(lab.Renderers)
	g.ok(lab.Files{
		"store/Chart.yaml":           "{apiVersion: v2, name: store, version: 1.4.2}",
		"store/templates/store.yaml": deployment("cache", "store:{{ .Values.tag }}"),
	}.Write(g.path("charts")))
	g.substitute("https://charts.example.com", g.serve(http.FileServer(http.Dir(g.path("charts")))).URL)
	g.prepare("(cd ../charts && helm package store && helm repo index .)")
	g.prepare("helm install cache store --repo https://charts.example.com -n cache --create-namespace --set tag=v7")
	g.prepare("kubectl -n cache rollout status deployment/cache")
}

const fluxSyncFormat = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 1m, url: %q, ref: {branch: main}, secretRef: {name: flux-system}}
---
`

const fluxKustomizationFormat = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %s, namespace: flux-system}
spec: {interval: 10m, path: %s, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}
`

func setUpFluxGuide(g *guideRun) {
	g.install(installHere)
	g.useNamespace("flux-system")
	const sign = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: sign, namespace: flux-system}\ndata: {text: open}\n"
	g.commit(
		"clusters/harbour/flux-system/gotk-sync.yaml", fmt.Sprintf(fluxSyncFormat, g.repoURL())+
			fmt.Sprintf(fluxKustomizationFormat, "flux-system", "./clusters/harbour"),
		"clusters/harbour/signs.yaml", fmt.Sprintf(fluxKustomizationFormat, "signs", "./signs"),
		"signs/sign.yaml", sign,
	)
	g.applyAs("kustomize-controller", "flux-system", sign)
	const login = "apiVersion: v1\nkind: Secret\nmetadata: {name: flux-system}\n" +
		"stringData: {username: git, password: key}\n"
	g.applyAs("flux", "flux-system", documents(login, deployment("kustomize-controller", "flux:1")))
}

func setUpSecretsGuide(g *guideRun) {
	if _, err := exec.LookPath("age-keygen"); err != nil {
		g.ok(fmt.Errorf("%w: install Debian's age: %w", lab.ErrMissing, err))
	}
	g.install(installHere)
	g.uses(lab.SOPS)
	g.uses(lab.Vault)
	address := "http://" + g.startVault().address
	g.substitute("https://vault.example.com:8200", address)
	g.prepare("VAULT_ADDR=" + address + " VAULT_TOKEN=root; git clone -q " + exampleRepo + " && cd site")
}

func setUpUpgradeGuide(g *guideRun) {
	g.install("sudo " + check.Must(lab.FirstRelease.Find(g.Context()))(g)["reckon"] + " install")
	sha := g.commit("stock/stock.yaml", configMap("stock", "1"))
	g.run("app add stock --path stock --namespace stock --auto --repo", g.repoURL())
	g.awaitGood("stock", sha)
}

// releaseDepot commits a version of the airgap guide's application, and pushes its image.
func (o *office) releaseDepot(version string) {
	o.pushWeb(version, "")
	o.commit("depot/web.yaml", deployment("web", "registry.example/shop/web:"+version))
}

// mirrorSettings lead the office to its registry, where the manifests name one that does not exist.
func (o *office) mirrorSettings() []byte {
	return fmt.Appendf(nil, "mirrors: [{from: registry.example/, to: %s/}]", o.registry.Address)
}

func setUpAirgapGuide(g *guideRun) {
	o := g.office()
	g.write("work/site/reckon.yaml", o.mirrorSettings())
	g.write("home/.docker/config.json", []byte(lab.DockerConfig(o.registry.Address)))
	g.write("node/etc/rancher/k3s/k3s.yaml", nil)
	g.ok(os.Symlink(g.path("media/stick"), g.path("work/stick")))
	g.substitute("127.0.0.1:5050", g.freeAddress())
	g.substitute("registry configure", "registry configure --root "+g.path("node"))
	g.substitute("/etc/rancher", g.path("node/etc/rancher"))

	const create = "./reckon --config site bundle create --images --sign-key release --since "
	o.releaseDepot("1")
	g.before[create+"first"] = func() { o.releaseDepot("2") }
	g.before[create+"second"] = func() { o.releaseDepot("3") }
	g.afterwards = func() {
		g.untilHas("/apis/apps/v1/namespaces/depot/deployments/web", image, "registry.example/shop/web:3")
	}
}

func setUpFleetGuide(g *guideRun) {
	cert, key, err := lab.NewCertificate()
	g.ok(err)
	address := g.freeAddress()
	g.write("work/hub.key", []byte(key))
	g.env = append(g.env, "RECKON_HUB_LISTEN="+address, "SSL_CERT_FILE="+g.write("work/hub.crt", []byte(cert)))
	database := check.Must(g.startPostgres().NewDatabase(g.Context()))(g)
	g.substitute("postgres:///reckon", database)
	g.substitute("hub.example.com:8443\"", address+`", schedule: "@every 2s"`)
	g.commit("shop/prices.yaml", configMap("prices", "1"))
	g.runGit("branch", "ring-1")
	g.runGit("branch", "ring-2")

	const quickly = `schedules: {git: "@every 1s"}` + "\n"
	otherSite := func(name, link string) (*site, *daemon) {
		s := siteOn(g.T, g.cluster)
		s.configure("hub-token", string(g.read(g.path("work/hub-token"))))
		const format = "site: {name: %s, labels: {ring: '2'}}\nhub: {tokenFile: hub-token, %s}"
		s.configure("reckon.yaml", quickly+fmt.Sprintf(format, name, link))
		s.define("shop", fmt.Sprintf("source: {repoURL: %q, path: shop, targetRevision: ring-2}", g.repoURL()),
			"syncPolicy: "+automated)
		d := s.start()
		s.run("wait shop")
		return s, d
	}
	link := fmt.Sprintf(`url: "https://%s", caFile: %q, schedule: "@every 2s"`, address, g.path("work/hub.crt"))

	// From here on, the one machine is the site harbour as well.
	g.before["sudo install -m 640 -g reckon hub-token"] = func() {
		g.configure("reckon.yaml", quickly)
		g.startService("reckon")
	}
	g.before["reckon hub sites"] = func() {
		otherSite("hill", link)
		_, island := otherSite("island", link)
		g.until("the hub knows that island is well", func() (bool, string) {
			all := rows[model.SiteStatus](g.site, "hub status shop --database", database)
			return len(all) == 3 && all[2].Good(), fmt.Sprint(all)
		})
		island.stop()
	}
	g.before["release="] = func() {
		g.commit("shop/prices.yaml", configMap("prices", "2"))
		g.prepare("git clone -q " + exampleRepo + " && cd site")
	}
	g.before["sudo reckon export"] = func() {
		mine, _ := otherSite("mine", "")
		g.env = append(g.env, "RECKON_CONFIG="+mine.path("config"), "RECKON_STATE="+mine.path("state"))
	}
}
