package resolve

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/secrets/avp"
)

const (
	vaultTimeout = 20 * time.Second
	// sessionIdle is how long a token that nobody uses is still renewed.
	sessionIdle = 48 * time.Hour
)

// vault is one server, and a way to log in to it.
type vault struct {
	settings
	caller cluster.Caller
}

// session is a token, which is renewed at half of its life.
type session struct {
	mu      sync.Mutex
	token   string
	used    time.Time
	renewal *time.Timer
	closed  bool
}

// answer is as much of Vault's answers as is read.
type answer struct {
	Data map[string]any `json:"data"`
	Auth struct {
		Token     string `json:"client_token"`
		Seconds   int64  `json:"lease_duration"`
		Renewable bool   `json:"renewable"`
	} `json:"auth"`
}

var errDenied = errors.New("Vault denies it") //nolint:staticcheck // It is a name.

// notSecrets matches the paths that would give out the node's own token, or lead elsewhere than they seem to.
var notSecrets = regexp.MustCompile(`(^|/)(auth/token|sys/(wrapping|raw)|identity/oidc|\.\.?)(/|$)|^(auth|sys)/|//`)

func (r *Resolver) readVault(ctx context.Context, s settings, node api.Settings, at avp.Address) (map[string]any, error) {
	v, err := r.newVault(s, node)
	name := strings.Trim(at.Path, "/")
	if err != nil {
		return nil, err
	} else if notSecrets.MatchString(name) || notSecrets.MatchString(strings.TrimPrefix(s.values["VAULT_NAMESPACE"], "/")+"/"+name) && s.values["VAULT_NAMESPACE"] != "" {
		return nil, errors.New("it is not the path of a secret; write it like kv/data/shop")
	}
	address, kv := (&url.URL{Path: name}).EscapedPath(), cmp.Or(at.KVVersion, s.values["AVP_KV_VERSION"], "2")
	if kv != "1" && kv != "2" {
		return nil, fmt.Errorf("%q is not a version of KV; write 1 or 2", kv)
	} else if kv == "2" && at.Version != "" {
		address += "?version=" + url.QueryEscape(at.Version)
	}
	a, err := r.withToken(ctx, v, func(token string) (answer, error) { return v.call(ctx, http.MethodGet, address, token, nil) })
	if err != nil || kv == "1" {
		return a.Data, err
	}
	keys, ok := a.Data["data"].(map[string]any)
	if !ok {
		return nil, errors.New("it is not a secret of KV 2; put data/ after the mount, or set AVP_KV_VERSION to 1")
	}
	return keys, nil
}

func (r *Resolver) newVault(s settings, node api.Settings) (vault, error) {
	skip, _ := strconv.ParseBool(s.values["VAULT_SKIP_VERIFY"])
	v := vault{s, cluster.Caller{Target: r.target, Allowed: node.Allows, Trusted: !s.foreign, Guarded: true, Insecure: skip}}
	if s.values["VAULT_ADDR"] == "" {
		return v, errors.New("the node has no Vault; set secrets.vault.address in reckon.yaml")
	}
	if file := s.values["VAULT_CACERT"]; file != "" {
		pem, _ := os.ReadFile(file)
		if v.caller.Roots = x509.NewCertPool(); !v.caller.Roots.AppendCertsFromPEM(pem) {
			return v, fmt.Errorf("VAULT_CACERT: %s holds no certificate that reckon's user may read; give one in PEM form", file)
		}
	}
	if file := s.values[tokenFile]; file != "" && v.method() == "token" {
		token, err := os.ReadFile(file)
		if err != nil {
			return v, fmt.Errorf("%w; check %s", err, tokenFile)
		}
		v.values = maps.Clone(s.values)
		v.values["VAULT_TOKEN"] = strings.TrimSpace(string(token))
	}
	return v, nil
}

func (v vault) method() string { return cmp.Or(v.values["AVP_AUTH_TYPE"], "token") }

func (v vault) call(ctx context.Context, method, address, token string, body map[string]string) (a answer, err error) {
	header := http.Header{"X-Vault-Request": {"true"}}
	for name, value := range map[string]string{"X-Vault-Token": token, "X-Vault-Namespace": v.values["VAULT_NAMESPACE"]} {
		if value != "" {
			header.Set(name, value)
		}
	}
	var data []byte
	if body != nil {
		data, _ = json.Marshal(body)
	}
	ctx, cancel := context.WithTimeout(ctx, vaultTimeout)
	defer cancel()
	reply, err := v.caller.Call(ctx, method, strings.TrimSuffix(v.values["VAULT_ADDR"], "/")+"/v1/"+address, header, data)
	// Vault's own words are left out: they may quote what it was sent.
	switch {
	case err != nil:
		return a, err
	case reply.Status == http.StatusForbidden || reply.Status == http.StatusBadRequest && method == http.MethodPost:
		return a, fmt.Errorf("%w; check the credentials, and their policy", errDenied)
	case reply.Status == http.StatusNotFound:
		return a, errors.New("there is no such secret or version in Vault; check the path, which for KV 2 has data/ after the mount")
	case reply.Status != http.StatusOK || kjson.Unmarshal(reply.Body, &a) != nil:
		return a, fmt.Errorf("the answer of Vault is %d %s; check that it is unsealed, and that the address is the active server's", reply.Status, http.StatusText(reply.Status))
	}
	return a, nil
}

// withToken calls use with the session's token, and once more with a new one if that has run out.
func (r *Resolver) withToken(ctx context.Context, v vault, use func(token string) (answer, error)) (answer, error) {
	id := fmt.Sprint(v.values)
	r.mu.Lock()
	if r.sessions[id] == nil {
		r.sessions[id] = &session{}
	}
	s := r.sessions[id]
	r.mu.Unlock()
	for refused := ""; ; {
		token, fresh, err := s.current(ctx, r, v, refused)
		if err != nil {
			return answer{}, fmt.Errorf("log in with %s: %w", v.method(), err)
		}
		a, err := use(token)
		if !errors.Is(err, errDenied) || fresh || refused != "" {
			return a, err
		}
		refused = token
	}
}

func (s *session) current(ctx context.Context, r *Resolver, v vault, refused string) (token string, fresh bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used = time.Now(); s.token != "" && s.token == refused {
		// The policy may deny that one path. A login for each such read would pile up tokens.
		if _, err := v.call(ctx, http.MethodGet, "auth/token/lookup-self", s.token, nil); errors.Is(err, errDenied) {
			s.token = ""
		}
	}
	if s.token != "" {
		return s.token, false, nil
	}
	a, err := r.login(ctx, v)
	if s.token = a.Auth.Token; err == nil && a.Auth.Renewable {
		s.renewAfter(v, time.Duration(a.Auth.Seconds)*time.Second/2)
	}
	return s.token, true, err
}

// renewAfter plans the next renewal. mu must be held.
func (s *session) renewAfter(v vault, wait time.Duration) {
	if s.renewal != nil {
		s.renewal.Stop()
	}
	s.renewal = time.AfterFunc(max(wait, time.Second/2), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.closed || s.token == "" || time.Since(s.used) > sessionIdle {
			s.token = ""
			return
		}
		switch a, err := v.call(context.Background(), http.MethodPost, "auth/token/renew-self", s.token, nil); {
		case errors.Is(err, errDenied):
			s.token = ""
		case err != nil:
			s.renewAfter(v, min(wait, time.Minute))
		default:
			s.renewAfter(v, time.Duration(a.Auth.Seconds)*time.Second/2)
		}
	})
}

// Close ends the renewals.
func (r *Resolver) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sessions {
		s.mu.Lock()
		s.closed = true
		s.mu.Unlock()
	}
}
