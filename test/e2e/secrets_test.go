package e2e

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// vault is a real 'vault server -dev', whose root token is "root".
type vault struct {
	*site
	address string
	link    *lab.Link
}

func (s *site) startVault() *vault {
	v := &vault{site: s, address: s.freeAddress()}
	program := check.Must(lab.Vault.Find(s.Context()))(s)["vault"]
	s.background(program, "server", "-dev", "-dev-root-token-id=root", "-dev-no-store-token",
		"-dev-listen-address="+v.address)
	s.until("Vault is ready", func() (bool, string) {
		status, body := v.try("secret/data/ready", `{"data": {}}`)
		return status == http.StatusOK, body
	})

	v.link = check.Must(lab.NewLink(context.WithoutCancel(s.Context()), v.address))(s)
	s.Cleanup(v.link.Close)
	v.post("sys/policies/acl/reader", `{"policy": "path \"secret/*\" {capabilities = [\"read\"]}"}`)
	return v
}

// try posts to Vault as root, and returns the status and the body of the answer.
func (v *vault) try(path, body string) (int, string) {
	url := "http://" + v.address + "/v1/" + path
	req := check.Must(http.NewRequestWithContext(v.Context(), http.MethodPost, url, strings.NewReader(body)))(v)
	req.Header.Set("X-Vault-Token", "root")
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	return response.StatusCode, string(check.Must(io.ReadAll(response.Body))(v))
}

func (v *vault) post(path, body string) {
	v.Helper()
	if status, answer := v.try(path, body); status/100 != 2 {
		v.Fatalf("Vault answered %s with %d: %s", path, status, answer)
	}
}

// settings leads reckon to Vault with a token, and adds the other keys of reckon.yaml and of its secrets block.
func (v *vault) settings(token, top, secrets string) {
	v.configure("token", token+"\n")
	const format = "{%s secrets: {%s vault: {address: 'http://%s', tokenFile: token, serviceAccount: %s/default}}}"
	v.configure("reckon.yaml", fmt.Sprintf(format, top, secrets, v.link.Address, v.ns))
}

func (s *site) untilSecretHas(secret, key, want string) {
	s.Helper()
	s.untilHas("secrets/"+secret, "data."+key, base64.StdEncoding.EncodeToString([]byte(want)))
}

const avpPath = "avp.kubernetes.io/path: secret/data/shop"

func TestPlaceholdersAreResolvedFromVault(t *testing.T) {
	s := newSite(t)
	v := s.startVault()
	v.settings("root", "", "")
	v.post("secret/data/shop", `{"data": {"pw": "first"}}`)
	v.post("secret/data/shop", `{"data": {"pw": "second", "replicas": 2, "db": {"user": "till"}}}`)
	v.post("sys/mounts/old", `{"type": "kv"}`)
	v.post("old/shop", `{"pw": "older"}`)

	packed := base64.StdEncoding.EncodeToString([]byte("x=<pw>"))
	plain := documents(
		"apiVersion: v1\nkind: Secret\n"+metadata("a", avpPath, "avp.kubernetes.io/remove-missing: 'true'")+
			"stringData: {url: 'db://<db | jsonPath {.user}>:<pw>', zero: <none>}\n"+
			"data: {raw: <pw | base64encode>, packed: "+packed+"}\n",
		deployment("till", "till:1", avpPath)+"  replicas: <replicas>\n",
		configMap("old", "<path:old/shop#pw>", "avp.kubernetes.io/kv-version: '1'"),
		configMap("left", "<pw>", avpPath, "avp.kubernetes.io/ignore: 'true'"),
	)
	const generator = "secretGenerator: [{name: b, literals: ['password=<path:secret/data/shop#pw>'], " +
		"options: {disableNameSuffixHash: true}}]"
	s.commit(chartFiles("chart", "chart", "1.0.0",
		"chart/prod.yaml", "value: <path:secret/data/shop#pw#1>",
		"plain/deep/all.yaml", plain,
		"built/kustomization.yaml", generator,
		"marked/c.yaml", secret("c", "<path:"+s.ns+":a#url>"),
	)...)
	s.defineWithPlugin("plain", "{name: argocd-vault-plugin}")
	s.defineWithPlugin("built", "{name: argocd-vault-plugin-kustomize}")
	s.defineWithPlugin("chart", "{name: argocd-vault-plugin-helm, env: [{name: HELM_ARGS, value: -f prod.yaml}]}")

	s.run("daemon --once")
	s.untilSecretHas("a", "url", "db://till:second")
	s.untilSecretHas("a", "raw", "second")
	s.untilSecretHas("a", "packed", "x=second")
	s.has("secrets/a", "data.zero", "")
	s.has("deployments/till", "spec.replicas", "2")
	s.has("configmaps/old", "data.value", "older")
	s.has("configmaps/left", "data.value", "<pw>")
	s.untilSecretHas("b", "password", "second")
	s.has("configmaps/chart-chart", "data.value", "first")

	s.defineWithPlugin("marked", "{env: [{name: AVP_TYPE, value: kubernetessecret}]}")
	s.commit("plain/missing.yaml", configMap("m", "<typo>", avpPath))
	check.Contains(t, s.exits(1, "daemon --once").stdout, `ConfigMap m: data.value: secret/data/shop has no key "typo"`)
	s.untilSecretHas("c", "password", "db://till:second")
}

func TestEachLoginAndTheRenewalOfAToken(t *testing.T) {
	s := newSite(t)
	v := s.startVault()
	s.commit("shop/a.yaml", secret("a", "<path:secret/data/shop#pw>"))
	shop := s.application("shop", s.source("shop"), "syncPolicy: "+automated)
	const withSecrets = "{name: shop, annotations: {reckon/secrets: 'true'}}"
	s.configure("conf.d/shop.yaml", strings.Replace(shop, "{name: shop}", withSecrets, 1))

	for _, method := range []string{"approle", "userpass", "kubernetes"} {
		v.post("sys/auth/"+method, `{"type": "`+method+`"}`)
	}
	v.post("auth/approle/role/node", `{"token_policies": "reader"}`)
	v.post("auth/approle/role/node/role-id", `{"role_id": "node"}`)
	v.post("auth/approle/role/node/custom-secret-id", `{"secret_id": "hunter22"}`)
	v.post("auth/userpass/users/node", `{"password": "hunter22", "token_policies": "reader"}`)

	admin := check.Must(clientcmd.BuildConfigFromFlags("", s.cluster.Kubeconfig))(t)
	const config = `{"kubernetes_host": %q, "kubernetes_ca_cert": %q, "token_reviewer_jwt": %q, ` +
		`"disable_local_ca_jwt": true}`
	v.post("auth/kubernetes/config", fmt.Sprintf(config, admin.Host, admin.CAData, admin.BearerToken))
	v.post("auth/kubernetes/role/node", `{"bound_service_account_names": "default", `+
		`"bound_service_account_namespaces": "`+s.ns+`", "token_policies": "reader"}`)

	v.settings("wrong", "", "")
	own := s.env
	logins := []string{
		"AVP_AUTH_TYPE=approle AVP_ROLE_ID=node AVP_SECRET_ID=hunter22",
		"ARGOCD_ENV_AVP_AUTH_TYPE=userpass AVP_USERNAME=node ARGOCD_ENV_AVP_PASSWORD=hunter22",
		"AVP_AUTH_TYPE=k8s AVP_K8S_ROLE=node",
	}
	for _, variables := range logins {

		v.post("secret/data/shop", fmt.Sprintf(`{"data": {"pw": %q}}`, variables))
		s.env = slices.Concat(own, strings.Fields(variables))
		s.run("daemon --once")
		s.untilSecretHas("a", "password", variables)
	}

	s.env = own
	check.Contains(t, s.exits(1, "daemon --once").stdout, "Vault denies it")
	v.settings("brief", "", "")
	s.start()
	v.post("auth/token/create", `{"id": "brief", "period": "4s", "policies": ["reader"]}`)
	check.Contains(t, s.run("refresh --hard"), "Synced")

	v.post("auth/token/create", `{"id": "witness", "ttl": "5s", "policies": ["reader"]}`)
	s.until("a token that nobody renews has run out", func() (bool, string) {
		status, body := v.try("auth/token/lookup", `{"token": "witness"}`)
		return status != http.StatusOK, body
	})
	check.Lacks(t, s.run("refresh --hard"), "Unknown")
}

func TestRule10AnApplicationCannotRedirectTheNodesCredentials(t *testing.T) {
	s := newSite(t)
	v := s.startVault()
	v.post("secret/data/other", `{"data": {"pw": "theirs"}}`)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("%s was called", r.URL)
	}))
	defer elsewhere.Close()
	v.settings("root", "allowHosts: [127.0.0.1],", "")
	s.env = append(s.env, "AVP_PATH_VALIDATION=^secret/data/shop|token", "AVP_ROLE_ID=node", "AVP_SECRET_ID=hunter22")

	tests := []struct{ path, env, want string }{
		{path: "secret/data/shop", env: "VAULT_ADDR=" + elsewhere.URL, want: "go to no Vault but its own"},
		{
			path: "secret/data/shop",
			env:  "AVP_AUTH_TYPE=k8s AVP_K8S_ROLE=r VAULT_ADDR=" + elsewhere.URL,
			want: "goes to no Vault but its own",
		},
		{
			path: "secret/data/shop",
			env:  "AVP_AUTH_TYPE=approle AVP_MOUNT_PATH=auth/../secret/data/shop",
			want: "not the mount of a login",
		},
		{path: "secret/data/shop", env: "AVP_K8S_TOKEN_PATH=/etc/passwd", want: "may not set AVP_K8S_TOKEN_PATH"},
		{path: "secret/data/other", env: "AVP_PATH_VALIDATION=.*", want: "does not allow it"},
		{path: "secret/data/shop/../other", env: "", want: "does not allow it"},
		{path: "auth/token/lookup-self", env: "AVP_KV_VERSION=1", want: "not the path of a secret"},
		{path: s.path("config/token"), env: "AVP_TYPE=sops", want: "outside the repository"},
	}
	variable := regexp.MustCompile(`(\w+)=(\S+)`)
	for _, tt := range tests {
		s.commit("shop/a.yaml", secret("a", "<path:"+tt.path+"#pw>"))
		env := variable.ReplaceAllString(tt.env, "{name: $1, value: '$2'},")
		s.defineWithPlugin("shop", "{name: argocd-vault-plugin, env: ["+env+"]}")
		check.Contains(t, s.exits(1, "daemon --once").stdout, tt.want)
	}
}

// encrypter encrypts the content of a file with the real sops, which tells the format by the file's name.
type encrypter func(name, content string, flags ...string) string

// newEncrypter gives the node an age key, and returns an encrypter for that key.
func (s *site) newEncrypter() encrypter {
	key := check.Must(age.GenerateX25519Identity())(s)
	s.configure("age.key", "# a comment\n"+key.String()+"\n")
	return func(name, content string, flags ...string) string {
		s.Helper()
		sops := check.Must(lab.SOPS.Find(s.Context()))(s)["sops"]
		arguments := append([]string{"--encrypt", "--age", key.Recipient().String()}, flags...)
		return s.runProgram(sops, append(arguments, s.write("clear/"+name, []byte(content)))...)
	}
}

// commitEncryptedFiles commits encrypted files of each format, for the applications chart, plain, built and placed.
// It returns the content of plain/a.yaml, which is only partly encrypted.
func (s *site) commitEncryptedFiles(encrypt encrypter) (partly string) {
	s.Helper()
	const values = "value: from-values\nlist:\n# A comment.\n- 1.5\n- null\n- ''\nwhen: 2026-01-02\non: true"
	const jsonSecret = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b"}, ` +
		`"stringData": {"password": "a\nb"}}`
	const generator = "secretGenerator: [{name: c, envs: [c.env], files: [key=key.pem], " +
		"options: {disableNameSuffixHash: true}}]"
	manifests := documents(
		"# A comment.\n"+secret("a", "yes"),
		deployment("till", "till:1")+"  replicas: 2\n  paused: false\n",
	)
	partly = encrypt("a.yaml", manifests, "--encrypted-regex", "^(data|stringData)$")

	s.commit(chartFiles("chart", "chart", "1.0.0",
		"chart/secrets.yaml", encrypt("v.yaml", values),
		"plain/a.yaml", partly,
		"plain/whole.yaml", encrypt("w.yaml", configMap("whole", "007")+"immutable: false\n"),
		"plain/b.json", encrypt("b.json", jsonSecret, "--mac-only-encrypted", "--encrypted-regex", "stringData"),
		"built/kustomization.yaml", generator,
		"built/c.env", encrypt("c.env", "# A comment.\npassword=from-env\n"),
		"built/key.pem", encrypt("key.pem", "line\nline\n"),
		"placed/d.yaml", secret("d", "<path:../keys.yaml#pw>"),
		"keys.yaml", encrypt("keys.yaml", "pw: from-keys"),
	)...)
	return partly
}

func TestFilesThatSOPSHasEncrypted(t *testing.T) {
	s := newSite(t)
	encrypt := s.newEncrypter()
	bundler := s.bundler()
	partly := s.commitEncryptedFiles(encrypt)
	bundler.app("plain", automated)
	bundler.app("built", automated)
	chartSource := fmt.Sprintf("source: {repoURL: %q, path: chart, helm: {valueFiles: [secrets.yaml]}}", s.repoURL())
	bundler.define("chart", chartSource, "syncPolicy: "+automated)
	bundler.defineWithPlugin("placed", "{name: argocd-vault-plugin, env: [{name: AVP_TYPE, value: sops}]}")

	s.run("bundle import", bundler.bundle("made without the key"))
	check.Contains(t, s.exits(1, "daemon --once").stdout, "plain/a.yaml", "the node has no key")

	s.configure("reckon.yaml", "secrets: {ageKeyFile: age.key}")
	s.run("daemon --once")
	s.untilSecretHas("a", "password", "yes")
	s.untilSecretHas("b", "password", "a\nb")
	s.untilSecretHas("c", "password", "from-env")
	s.untilSecretHas("c", "key", "line\nline\n")
	s.untilSecretHas("d", "password", "from-keys")
	s.has("configmaps/whole", "data.value", "007")
	s.has("configmaps/chart-chart", "data.value", "from-values")
	check.Lacks(t, s.run("render chart")+s.run("render plain"), "from-values", "007")

	tampered := map[string]string{
		strings.Replace(partly, "replicas: 2", "replicas: 3", 1): "MAC does not match",
		strings.ReplaceAll(partly, " age:\n", " pgp:\n"):         "no age recipient",
	}
	for file, want := range tampered {
		s.commit("plain/a.yaml", file)
		check.Contains(t, s.exits(1, "daemon --once").stdout, "plain/a.yaml", want)
	}
	s.has("deployments/till", "spec.replicas", "2")
}

// tillWithPassword is a Deployment that has the value in its environment.
func tillWithPassword(value string) string {
	container := "name: main, env: [{name: PW, value: " + value + "}],"
	return strings.Replace(deployment("till", "till:1", avpPath), "name: main,", container, 1)
}

// setUpMarkedSecrets defines the applications shop and tool. They get secret values
// that begin with MARKER from Vault, from SOPS and from a plugin's environment.
func (s *site) setUpMarkedSecrets(metrics string, v *vault) (revision string) {
	s.Helper()
	encrypt := s.newEncrypter()
	const settings = `schedules: {secrets: "@every 1s"}, metrics: {listen: %q}, ` +
		`plugins: {env: [PATH=/usr/bin:/bin, TOKEN=MARKER-plugin]},`
	v.settings("root", fmt.Sprintf(settings, metrics), "ageKeyFile: age.key,")
	v.post("secret/data/shop", `{"data": {"pw": "MARKER-first"}}`)
	const script = `sed "s/TOKEN/$TOKEN/" *.yaml; test ! -e fail || { echo "denied: $TOKEN" >&2; exit 1; }`
	s.configure("conf.d/plugin.yaml", plugin("tool", script))

	manifests := documents(secret("a", "<path:secret/data/shop#pw>"), configMap("a", "db://till:<pw>@host", avpPath))
	revision = s.commit(
		"shop/all.yaml", manifests,
		"shop/till.yaml", tillWithPassword("<pw>"),
		"shop/sealed.yaml", encrypt("s.yaml", configMap("sealed", "MARKER-sops"), "--encrypted-regex", "^data$"),
		"tool/b.yaml", configMap("b", "TOKEN"),
	)
	s.defineWithPlugin("shop", "{name: argocd-vault-plugin}")
	s.defineWithPlugin("tool", "{name: tool}")
	return revision
}

// outputOfEveryReader is what the commands that read the history print about shop and tool.
func (s *site) outputOfEveryReader() (shown string) {
	s.Helper()
	lines := []string{
		"status -o json", "history --all -o json", "syncs -o json", "drift -o json", "events",
		"diff tool", "blame deploy/till -o json", "report --out -", "doctor",
	}
	for _, line := range lines {
		o := s.runToEnd(s.command(strings.Fields(line)...))
		shown += o.stdout + o.stderr
	}
	for _, c := range s.comparisons("shop") {
		shown += s.runToEnd(s.command("diff", "shop", "--at", c.ObservedAt.String())).stdout
	}
	return shown
}

// contentOfStateFolder joins the files of the state folder. It leaves out any that the daemon deletes meanwhile.
func (s *site) contentOfStateFolder() (content string) {
	s.Helper()
	s.ok(filepath.WalkDir(s.path("state"), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(name)
			content += string(data)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	return content
}

// checkNoMarker fails the test if the text has a marker, either plain or in base64 at any of its three alignments.
func (s *site) checkNoMarker(text string) {
	s.Helper()
	for _, lead := range []string{"", "x", "xx"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(lead + "MARKER-"))
		if strings.Contains(text, encoded[2*len(lead):8]) {
			s.Fatalf("a marker is shown in base64")
		}
	}
	check.Equal(s, "markers", regexp.MustCompile(`.{0,80}MARKER.{0,40}`).FindAllString(text, 5), nil)
}

func TestRule9NoMarkerLeaksThroughDriftErrorsRotationOrAnOutage(t *testing.T) {
	s := newSite(t)
	v := s.startVault()
	metrics := s.freeAddress()
	sha := s.setUpMarkedSecrets(metrics, v)

	d := s.start("--log-level", "debug")
	s.awaitGood("shop", sha)
	s.awaitGood("tool", sha)
	shown := s.run("render shop") + s.run("render tool")

	v.post("secret/data/shop", `{"data": {"pw": "MARKER-second"}}`)
	s.untilHas("configmaps/a", "data.value", "db://till:MARKER-second@host")
	check.Contains(t, s.run("blame cm/a"), "secret changed")
	values := map[string]string{"a": "db://till:MARKER-second@host", "sealed": "MARKER-sops", "b": "MARKER-plugin"}
	for name, want := range values {
		s.edit("configmaps/"+name, "data: {value: MARKER-by-hand}")
		s.untilHas("configmaps/"+name, "data.value", want)
	}
	s.edit("deployments/till", "spec: {template: {spec: {containers: [{name: main, image: readable}]}}}")
	s.untilHas("deployments/till", image, "till:1")
	check.Contains(t, s.run("drift --diff"), "readable", "data.value")

	// The server quotes a bad label, and the plugin its token.
	const withLabel = "  name: bad\n  labels: {a: '<pw> !'}"
	badLabel := strings.Replace(configMap("bad", "1", avpPath), "  name: bad", withLabel, 1)
	s.commit("shop/bad.yaml", badLabel, "tool/fail", "")
	s.run("refresh")
	s.await("shop", "fails", func(st model.Status) bool {
		return strings.Contains(condition(st, model.SyncError), "metadata.labels")
	})
	// The live secret must stay masked once git no longer calls it one.
	sha = s.commit("shop/bad.yaml", lab.Gone, "shop/till.yaml", tillWithPassword("public"))
	s.run("refresh")
	s.awaitGood("shop", sha)
	shown += s.fetch("http://" + metrics + "/metrics")

	v.link.LeadTo("")
	s.awaitSync("shop", model.SyncUnknown)
	d.stop()
	s.delete("secrets/a")
	again := s.start()
	s.untilSecretHas("a", "password", "MARKER-second")

	shown += s.outputOfEveryReader()
	check.Contains(t, shown, "denied: (secret)", "env[name=PW].value")
	s.checkNoMarker(shown + s.contentOfStateFolder() + d.log() + again.log())
}
