package e2e

import (
	"context"
	"encoding/base64"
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
	s.background(check.Must(lab.Vault.Find(s.Context()))(s)["vault"], "server", "-dev", "-dev-root-token-id=root", "-dev-no-store-token", "-dev-listen-address="+v.address)
	s.until("Vault is ready", func() (bool, string) {
		status, body := v.try("secret/data/ready", `{"data": {}}`)
		return status == http.StatusOK, body
	})
	v.link = check.Must(lab.NewLink(context.WithoutCancel(s.Context()), v.address))(s)
	s.Cleanup(v.link.Close)
	v.post("sys/policies/acl/reader", `{"policy": "path \"secret/*\" {capabilities = [\"read\"]}"}`)
	return v
}

func (v *vault) try(path, body string) (int, string) {
	req := check.Must(http.NewRequestWithContext(v.Context(), http.MethodPost, "http://"+v.address+"/v1/"+path, strings.NewReader(body)))(v)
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
	v.configure("reckon.yaml", fmt.Sprintf("{%s secrets: {%s vault: {address: 'http://%s', tokenFile: token, serviceAccount: %s/default}}}", top, secrets, v.link.Address, v.ns))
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
	s.commit(slices.Concat(chartFiles("chart", "chart", "1.0.0", "chart/prod.yaml", "value: <path:secret/data/shop#pw#1>"), []string{
		"plain/deep/all.yaml", documents(
			"apiVersion: v1\nkind: Secret\n"+metadata("a", avpPath, "avp.kubernetes.io/remove-missing: 'true'")+
				"stringData: {url: 'db://<db | jsonPath {.user}>:<pw>', zero: <none>}\ndata: {raw: <pw | base64encode>, packed: "+base64.StdEncoding.EncodeToString([]byte("x=<pw>"))+"}\n",
			deployment("till", "till:1", avpPath)+"  replicas: <replicas>\n",
			configMap("old", "<path:old/shop#pw>", "avp.kubernetes.io/kv-version: '1'"), configMap("left", "<pw>", avpPath, "avp.kubernetes.io/ignore: 'true'")),
		"built/kustomization.yaml", "secretGenerator: [{name: b, literals: ['password=<path:secret/data/shop#pw>'], options: {disableNameSuffixHash: true}}]",
		"marked/c.yaml", secret("c", "<path:"+s.ns+":a#url>"),
	})...)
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
	s.configure("conf.d/shop.yaml", strings.Replace(s.application("shop", fmt.Sprintf("source: {repoURL: %q, path: shop}", s.repoURL()), "syncPolicy: "+automated),
		"{name: shop}", "{name: shop, annotations: {reckon/secrets: 'true'}}", 1))
	for _, method := range []string{"approle", "userpass", "kubernetes"} {
		v.post("sys/auth/"+method, `{"type": "`+method+`"}`)
	}
	v.post("auth/approle/role/node", `{"token_policies": "reader"}`)
	v.post("auth/approle/role/node/role-id", `{"role_id": "node"}`)
	v.post("auth/approle/role/node/custom-secret-id", `{"secret_id": "hunter22"}`)
	v.post("auth/userpass/users/node", `{"password": "hunter22", "token_policies": "reader"}`)
	admin := check.Must(clientcmd.BuildConfigFromFlags("", s.cluster.Kubeconfig))(t)
	v.post("auth/kubernetes/config", fmt.Sprintf(`{"kubernetes_host": %q, "kubernetes_ca_cert": %q, "token_reviewer_jwt": %q, "disable_local_ca_jwt": true}`, admin.Host, admin.CAData, admin.BearerToken))
	v.post("auth/kubernetes/role/node", `{"bound_service_account_names": "default", "bound_service_account_namespaces": "`+s.ns+`", "token_policies": "reader"}`)

	v.settings("wrong", "", "")
	own := s.env
	for _, variables := range []string{
		"AVP_AUTH_TYPE=approle AVP_ROLE_ID=node AVP_SECRET_ID=hunter22", "ARGOCD_ENV_AVP_AUTH_TYPE=userpass AVP_USERNAME=node ARGOCD_ENV_AVP_PASSWORD=hunter22", "AVP_AUTH_TYPE=k8s AVP_K8S_ROLE=node",
	} {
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
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was called", r.URL) }))
	defer elsewhere.Close()
	v.settings("root", "allowHosts: [127.0.0.1],", "")
	s.env = append(s.env, "AVP_PATH_VALIDATION=^secret/data/shop|token", "AVP_ROLE_ID=node", "AVP_SECRET_ID=hunter22")
	for _, tt := range []struct{ path, env, want string }{
		{"secret/data/shop", "VAULT_ADDR=" + elsewhere.URL, "go to no Vault but its own"},
		{"secret/data/shop", "AVP_AUTH_TYPE=k8s AVP_K8S_ROLE=r VAULT_ADDR=" + elsewhere.URL, "goes to no Vault but its own"},
		{"secret/data/shop", "AVP_AUTH_TYPE=approle AVP_MOUNT_PATH=auth/../secret/data/shop", "not the mount of a login"},
		{"secret/data/shop", "AVP_K8S_TOKEN_PATH=/etc/passwd", "may not set AVP_K8S_TOKEN_PATH"},
		{"secret/data/other", "AVP_PATH_VALIDATION=.*", "does not allow it"},
		{"secret/data/shop/../other", "", "does not allow it"},
		{"auth/token/lookup-self", "AVP_KV_VERSION=1", "not the path of a secret"},
		{s.path("config/token"), "AVP_TYPE=sops", "outside the repository"},
	} {
		s.commit("shop/a.yaml", secret("a", "<path:"+tt.path+"#pw>"))
		s.defineWithPlugin("shop", "{name: argocd-vault-plugin, env: ["+regexp.MustCompile(`(\w+)=(\S+)`).ReplaceAllString(tt.env, "{name: $1, value: '$2'},")+"]}")
		check.Contains(t, s.exits(1, "daemon --once").stdout, tt.want)
	}
}

// newEncrypter gives the node an age key, and returns what encrypts a file to it with the real sops.
func (s *site) newEncrypter() func(name, content string, flags ...string) string {
	key := check.Must(age.GenerateX25519Identity())(s)
	s.configure("age.key", "# a comment\n"+key.String()+"\n")
	return func(name, content string, flags ...string) string {
		s.Helper()
		return s.runProgram(check.Must(lab.SOPS.Find(s.Context()))(s)["sops"], slices.Concat([]string{"--encrypt", "--age", key.Recipient().String()}, flags, []string{s.write("clear/"+name, []byte(content))})...)
	}
}

func TestFilesThatSOPSHasEncrypted(t *testing.T) {
	s := newSite(t)
	encrypt, office := s.newEncrypter(), s.office()
	partly := encrypt("a.yaml", documents("# A comment.\n"+secret("a", "yes"), deployment("till", "till:1")+"  replicas: 2\n  paused: false\n"), "--encrypted-regex", "^(data|stringData)$")
	s.commit(slices.Concat(chartFiles("chart", "chart", "1.0.0", "chart/secrets.yaml", encrypt("v.yaml", "value: from-values\nlist:\n# A comment.\n- 1.5\n- null\n- ''\nwhen: 2026-01-02\non: true")), []string{
		"plain/a.yaml", partly, "plain/whole.yaml", encrypt("w.yaml", configMap("whole", "007")+"immutable: false\n"),
		"plain/b.json", encrypt("b.json", `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b"}, "stringData": {"password": "a\nb"}}`, "--mac-only-encrypted", "--encrypted-regex", "stringData"),
		"built/kustomization.yaml", "secretGenerator: [{name: c, envs: [c.env], files: [key=key.pem], options: {disableNameSuffixHash: true}}]",
		"built/c.env", encrypt("c.env", "# A comment.\npassword=from-env\n"), "built/key.pem", encrypt("key.pem", "line\nline\n"),
		"placed/d.yaml", secret("d", "<path:../keys.yaml#pw>"), "keys.yaml", encrypt("keys.yaml", "pw: from-keys"),
	})...)
	office.app("plain", automated)
	office.app("built", automated)
	office.define("chart", fmt.Sprintf("source: {repoURL: %q, path: chart, helm: {valueFiles: [secrets.yaml]}}", s.repoURL()), "syncPolicy: "+automated)
	office.defineWithPlugin("placed", "{name: argocd-vault-plugin, env: [{name: AVP_TYPE, value: sops}]}")
	s.run("bundle import", office.bundle("made without the key"))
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

	for file, want := range map[string]string{
		strings.Replace(partly, "replicas: 2", "replicas: 3", 1): "MAC does not match", strings.ReplaceAll(partly, " age:\n", " pgp:\n"): "no age recipient",
	} {
		s.commit("plain/a.yaml", file)
		check.Contains(t, s.exits(1, "daemon --once").stdout, "plain/a.yaml", want)
	}
	s.has("deployments/till", "spec.replicas", "2")
}

func TestRule9NoMarkerLeaksThroughDriftErrorsRotationOrAnOutage(t *testing.T) {
	s := newSite(t)
	v, encrypt, metrics := s.startVault(), s.newEncrypter(), s.freeAddress()
	v.settings("root", fmt.Sprintf(`schedules: {secrets: "@every 1s"}, metrics: {listen: %q}, plugins: {env: [PATH=/usr/bin:/bin, TOKEN=MARKER-plugin]},`, metrics), "ageKeyFile: age.key,")
	v.post("secret/data/shop", `{"data": {"pw": "MARKER-first"}}`)
	till := func(value string) string {
		return strings.Replace(deployment("till", "till:1", avpPath), "name: main,", "name: main, env: [{name: PW, value: "+value+"}],", 1)
	}
	s.configure("conf.d/plugin.yaml", plugin("tool", `sed "s/TOKEN/$TOKEN/" *.yaml; test ! -e fail || { echo "denied: $TOKEN" >&2; exit 1; }`))
	sha := s.commit("shop/all.yaml", documents(secret("a", "<path:secret/data/shop#pw>"), configMap("a", "db://till:<pw>@host", avpPath)), "shop/till.yaml", till("<pw>"),
		"shop/sealed.yaml", encrypt("s.yaml", configMap("sealed", "MARKER-sops"), "--encrypted-regex", "^data$"), "tool/b.yaml", configMap("b", "TOKEN"))
	s.defineWithPlugin("shop", "{name: argocd-vault-plugin}")
	s.defineWithPlugin("tool", "{name: tool}")
	d := s.start("--log-level", "debug")
	s.awaitGood("shop", sha)
	s.awaitGood("tool", sha)
	shown := s.run("render shop") + s.run("render tool")

	v.post("secret/data/shop", `{"data": {"pw": "MARKER-second"}}`)
	s.untilHas("configmaps/a", "data.value", "db://till:MARKER-second@host")
	check.Contains(t, s.run("blame cm/a"), "secret changed")
	for name, want := range map[string]string{"a": "db://till:MARKER-second@host", "sealed": "MARKER-sops", "b": "MARKER-plugin"} {
		s.edit("configmaps/"+name, "data: {value: MARKER-by-hand}")
		s.untilHas("configmaps/"+name, "data.value", want)
	}
	s.edit("deployments/till", "spec: {template: {spec: {containers: [{name: main, image: readable}]}}}")
	s.untilHas("deployments/till", image, "till:1")
	check.Contains(t, s.run("drift --diff"), "readable", "data.value")

	// The server quotes a bad label, and the plugin its token.
	s.commit("shop/bad.yaml", strings.Replace(configMap("bad", "1", avpPath), "  name: bad", "  name: bad\n  labels: {a: '<pw> !'}", 1), "tool/fail", "")
	s.run("refresh")
	s.await("shop", "fails", func(st model.Status) bool { return strings.Contains(condition(st, model.SyncError), "metadata.labels") })
	// The live secret must stay masked once git no longer calls it one.
	sha = s.commit("shop/bad.yaml", lab.Gone, "shop/till.yaml", till("public"))
	s.run("refresh")
	s.awaitGood("shop", sha)
	shown += s.fetch("http://" + metrics + "/metrics")

	v.link.LeadTo("")
	s.awaitSync("shop", model.SyncUnknown)
	d.stop()
	s.delete("secrets/a")
	again := s.start()
	s.untilSecretHas("a", "password", "MARKER-second")

	for _, line := range []string{"status -o json", "history --all -o json", "syncs -o json", "drift -o json", "events", "diff tool", "blame deploy/till -o json", "report --out -", "doctor"} {
		o := s.runToEnd(s.command(strings.Fields(line)...))
		shown += o.stdout + o.stderr
	}
	for _, c := range s.comparisons("shop") {
		shown += s.runToEnd(s.command("diff", "shop", "--at", c.ObservedAt.String())).stdout
	}
	check.Contains(t, shown, "denied: (secret)", "env[name=PW].value")
	s.ok(filepath.WalkDir(s.path("state"), func(name string, entry fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(name); err == nil && entry.Type().IsRegular() {
			shown += string(data)
		}
		return nil
	}))
	for _, lead := range []string{"", "x", "xx"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(lead + "MARKER-"))
		if i := strings.Index(shown+d.log()+again.log(), encoded[2*len(lead):8]); i >= 0 {
			t.Fatalf("a marker is shown in base64")
		}
	}
	check.Equal(t, "markers", regexp.MustCompile(`.{0,80}MARKER.{0,40}`).FindAllString(shown+d.log()+again.log(), 5), nil)
}
