package resolve

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/secrets/avp"
	"github.com/reckon-cd/reckon/test/check"
)

type env = map[string]string

// TestMain keeps the settings of whoever runs the tests out of them.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if isSetting(strings.TrimPrefix(name, "ARGOCD_ENV_")) {
			_ = os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

// fakeVault accepts the token "root" and the one of its latest login. It denies the path kv/data/denied to all.
type fakeVault struct {
	*httptest.Server

	mu           sync.Mutex
	leaseSeconds int
	token        string
	logins       int
	// requests holds the address and the body of each.
	requests []string
}

func newFakeVault(t *testing.T) *fakeVault {
	v := &fakeVault{leaseSeconds: 3600}
	v.Server = httptest.NewServer(v)
	t.Cleanup(v.Close)
	return v
}

func (v *fakeVault) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v.mu.Lock()
	defer v.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	v.requests = append(v.requests, r.URL.RequestURI()+" "+string(body))

	const auth = `{"auth": {"client_token": %q, "lease_duration": %d, "renewable": true}}`
	path := strings.TrimPrefix(r.URL.Path, "/v1/")
	token := r.Header.Get("X-Vault-Token")
	switch {
	case strings.Contains(path, "/login"):
		v.logins++
		v.token = fmt.Sprint("token-", v.logins)
		fmt.Fprintf(w, auth, v.token, v.leaseSeconds)
	case token != "root" && token != v.token, path == "kv/data/denied":
		http.Error(w, "denied hunter22", http.StatusForbidden)
	case strings.HasPrefix(path, "auth/token/"):
		fmt.Fprintf(w, auth, token, v.leaseSeconds)
	case path == "kv/data/shop":
		fmt.Fprintf(w, `{"data": {"data": {"pin": "two%s"}}}`, r.URL.Query().Get("version"))
	case path == "old/shop":
		fmt.Fprint(w, `{"data": {"pin": "one"}}`)
	default:
		http.NotFound(w, r)
	}
}

func (v *fakeVault) log() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return strings.Join(v.requests, "\n")
}

func newResolver(t *testing.T) *Resolver {
	r := New(cluster.Unreachable("there is no cluster"))
	t.Cleanup(r.Close)
	return r
}

func (v *fakeVault) request(node, app env) Request {
	secrets := api.Secrets{Vault: api.VaultSettings{Address: v.URL}, Credentials: node}
	return Request{Settings: api.Settings{Secrets: secrets}, Env: app}
}

// readPin returns "pin: " and the secret's key of that name, or the error.
func readPin(t *testing.T, r *Resolver, req Request, at avp.Address) string {
	keys, err := r.Reader(t.Context(), req)(at)
	if err != nil {
		check.Lacks(t, err.Error(), "hunter22")
		return err.Error()
	}
	return fmt.Sprint("pin: ", keys["pin"])
}

var (
	shop    = avp.Address{Path: "kv/data/shop"}
	appRole = env{"AVP_AUTH_TYPE": "approle", "AVP_ROLE_ID": "r", "AVP_SECRET_ID": "s"}
)

func TestTheOrderOfTheNodesSettings(t *testing.T) {
	config := api.Secrets{
		Credentials: env{"AVP_A": "secret", "AVP_B": "secret", "AVP_C": "secret"},
		Vault:       api.VaultSettings{Address: "file"},
	}
	environ := []string{"ARGOCD_ENV_AVP_C=prefixed", "AVP_A=", "AVP_B=plain", "AVP_C=plain", "VAULT_ADDR=plain", "X=1"}
	want := env{"AVP_A": "secret", "AVP_B": "plain", "AVP_C": "prefixed", "VAULT_ADDR": "file"}
	check.Equal(t, "the settings", nodeSettings(config, environ), want)
}

func TestPathsOfVault(t *testing.T) {
	const refused = "not the path of a secret"
	tests := map[string]struct {
		at   avp.Address
		want string
	}{
		"KV 2":                 {shop, "pin: two"},
		"a version":            {avp.Address{Path: "/kv/data/shop/", Version: "3"}, "pin: two3"},
		"KV 1":                 {avp.Address{Path: "old/shop", KVVersion: "1"}, "pin: one"},
		"KV 1 taken for KV 2":  {avp.Address{Path: "old/shop"}, "not a secret of KV 2"},
		"an unknown KV":        {avp.Address{Path: "old/shop", KVVersion: "3"}, "not a version of KV"},
		"a missing secret":     {avp.Address{Path: "kv/data/gone"}, "no such secret"},
		"a denied secret":      {avp.Address{Path: "kv/data/denied"}, "Vault denies it"},
		"the node's own token": {avp.Address{Path: "auth/token/lookup-self"}, refused},
		"a path that climbs":   {avp.Address{Path: "kv/../old/shop"}, refused},
	}
	req := newFakeVault(t).request(env{"VAULT_TOKEN": "root"}, nil)
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) { check.Contains(t, readPin(t, newResolver(t), req, tt.at), tt.want) })
	}
}

func TestWhatAnApplicationMaySet(t *testing.T) {
	other := newFakeVault(t)
	tests := map[string]struct {
		app  env
		want string
	}{
		"a variable for another tool": {env{"HELM_ARGS": "-f a"}, "pin: two"},
		"its own token":               {env{"VAULT_TOKEN": "wrong"}, "Vault denies it"},
		"not a weaker TLS":            {env{"VAULT_SKIP_VERIFY": "true"}, "may not set VAULT_SKIP_VERIFY"},
		"narrower paths":              {env{"AVP_PATH_VALIDATION": "^kv/data/till"}, "does not allow it"},
		"not an unknown back end":     {env{"AVP_TYPE": "other"}, `"other" is not built in`},
		"not a namespace that hides":  {env{"VAULT_NAMESPACE": "auth/token"}, "not the path of a secret"},
		"another Vault gets no token": {env{"VAULT_ADDR": other.URL}, "go to no Vault but its own"},
		"nor the node's identity": {
			env{"VAULT_ADDR": other.URL, "AVP_AUTH_TYPE": "k8s", "AVP_K8S_ROLE": "r"}, "goes to no Vault but its own",
		},
		"and must be allowed": {env{"VAULT_ADDR": other.URL, "VAULT_TOKEN": "root"}, "allowHosts"},
	}
	v := newFakeVault(t)
	node := env{"VAULT_TOKEN": "root", "AVP_PATH_VALIDATION": "^kv/"}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			check.Contains(t, readPin(t, newResolver(t), v.request(node, tt.app), shop), tt.want)
		})
	}
	check.Equal(t, "the requests to the other Vault", other.log(), "")

	wider := v.request(node, env{"AVP_PATH_VALIDATION": ".*"})
	check.Contains(t, readPin(t, newResolver(t), wider, avp.Address{Path: "old/shop"}), "does not allow it")
}

func TestLogins(t *testing.T) {
	jwt := filepath.Join(t.TempDir(), "token")
	check.OK(t, os.WriteFile(jwt, []byte("jwt\n"), 0o600))
	tests := map[string]struct {
		node env
		want string
	}{
		"approle": {appRole, `/v1/auth/approle/login {"role_id":"r","secret_id":"s"}`},
		"userpass": {
			env{"AVP_AUTH_TYPE": "userpass", "AVP_USERNAME": "a b", "AVP_PASSWORD": "p", "AVP_MOUNT_PATH": "auth/x/"},
			`/v1/auth/x/login/a%20b {"password":"p"}`,
		},
		"k8s": {
			env{"AVP_AUTH_TYPE": "k8s", "AVP_K8S_ROLE": "r", "AVP_K8S_TOKEN_PATH": jwt},
			`/v1/auth/kubernetes/login {"jwt":"jwt","role":"r"}`,
		},
		"no token":       {nil, "VAULT_TOKEN is not set; set it in the node's environment, or secrets.vault.tokenFile"},
		"half a login":   {env{"AVP_AUTH_TYPE": "approle", "AVP_ROLE_ID": "r"}, "AVP_SECRET_ID is not set"},
		"another method": {env{"AVP_AUTH_TYPE": "github"}, "log in with github: it is not built in"},
		"a mount outside auth/": {
			env{"AVP_AUTH_TYPE": "approle", "AVP_ROLE_ID": "r", "AVP_SECRET_ID": "s", "AVP_MOUNT_PATH": "kv/data"},
			"is not the mount of a login",
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			v := newFakeVault(t)
			result := readPin(t, newResolver(t), v.request(tt.node, nil), shop)
			check.Contains(t, result+"\n"+v.log(), tt.want)
		})
	}
}

func TestALoginLastsUntilItsTokenExpires(t *testing.T) {
	v := newFakeVault(t)
	r := newResolver(t)
	req := v.request(appRole, nil)
	logins := func() int { return strings.Count(v.log(), "/login") }

	read := r.Reader(t.Context(), req)
	check.Must(read(shop))(t)
	check.Must(read(shop))(t)
	check.Equal(t, "the reads of one request", strings.Count(v.log(), shop.Path), 1)

	check.Contains(t, readPin(t, r, req, avp.Address{Path: "kv/data/denied"}), "Vault denies it")
	check.Equal(t, "the logins after a denied path", logins(), 1)

	v.mu.Lock()
	v.token = "revoked"
	v.mu.Unlock()
	check.Equal(t, "the secret", readPin(t, r, req, shop), "pin: two")
	check.Equal(t, "the logins after an expiry", logins(), 2)
}

func TestATokenIsRenewedBeforeItExpires(t *testing.T) {
	v := newFakeVault(t)
	v.leaseSeconds = 1
	readPin(t, newResolver(t), v.request(appRole, nil), shop)

	deadline := time.Now().Add(20 * time.Second)
	for !strings.Contains(v.log(), "renew-self") && time.Now().Before(deadline) {
		time.Sleep(20 * time.Millisecond)
	}
	check.Contains(t, v.log(), "renew-self")
}

func TestASOPSFileNeedsEncryptionAndAUsableKey(t *testing.T) {
	const encrypted = "sops:\n  mac: ENC[AES256_GCM,data:a,iv:a,tag:a,type:str]\n  age: [{enc: a}]\n"
	tests := map[string]struct{ file, key, want string }{
		"a plain file": {"pin: hunter22", "", "SOPS has not encrypted it"},
		"no key":       {encrypted, "", "the node has no key"},
		"a bad key":    {encrypted, "hunter22", "the node's age key is not one"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			req := Request{
				Settings: api.Settings{Secrets: api.Secrets{Credentials: env{"SOPS_AGE_KEY": tt.key}}},
				Env:      env{"AVP_TYPE": "sops"},
				ReadFile: func(string) ([]byte, error) { return []byte(tt.file), nil },
			}
			check.Contains(t, readPin(t, newResolver(t), req, avp.Address{Path: "a.yaml"}), tt.want)
		})
	}
}
