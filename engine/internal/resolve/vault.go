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
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/secrets/avp"
)

const vaultTimeout = 20 * time.Second

var errDenied = errors.New("Vault denies it") //nolint:staticcheck // Vault is a name.

// forbiddenPath matches the paths that would give out the node's own token, or lead elsewhere than they seem to.
var forbiddenPath = regexp.MustCompile(`(^|/)(auth/token|sys/(wrapping|raw)|identity/oidc|\.\.?)(/|$)|^(auth|sys)/|//`)

// vault is one server, and a way to log in to it.
type vault struct {
	settings
	caller cluster.Caller
}

// response is the part of Vault's responses that is read.
type response struct {
	Data map[string]any `json:"data"`
	Auth lease          `json:"auth"`
}

// lease is a token, and how long it lasts.
type lease struct {
	Token     string `json:"client_token"`
	Seconds   int64  `json:"lease_duration"`
	Renewable bool   `json:"renewable"`
}

func (r *Resolver) readVault(
	ctx context.Context, s settings, node api.Settings, at avp.Address,
) (map[string]any, error) {
	v, err := r.newVault(s, node)
	if err != nil {
		return nil, err
	}
	path := strings.Trim(at.Path, "/")
	if !v.isSecretPath(path) {
		return nil, errors.New("it is not the path of a secret; write it like kv/data/shop")
	}
	kvVersion := cmp.Or(at.KVVersion, s.values["AVP_KV_VERSION"], "2")
	if kvVersion != "1" && kvVersion != "2" {
		return nil, fmt.Errorf("%q is not a version of KV; write 1 or 2", kvVersion)
	}

	address := (&url.URL{Path: path}).EscapedPath()
	if kvVersion == "2" && at.Version != "" {
		address += "?version=" + url.QueryEscape(at.Version)
	}
	secret, err := r.sessionFor(v).get(ctx, v, address)
	if err != nil {
		return nil, err
	}
	if kvVersion == "1" {
		return secret.Data, nil
	}

	keys, ok := secret.Data["data"].(map[string]any)
	if !ok {
		return nil, errors.New("it is not a secret of KV 2; put data/ after the mount, or set AVP_KV_VERSION to 1")
	}
	return keys, nil
}

// isSecretPath also checks the path behind its namespace, since Vault joins the two.
func (v vault) isSecretPath(path string) bool {
	if forbiddenPath.MatchString(path) {
		return false
	}
	namespace := v.values[vaultNamespace]
	return namespace == "" || !forbiddenPath.MatchString(strings.TrimPrefix(namespace, "/")+"/"+path)
}

func (r *Resolver) newVault(s settings, node api.Settings) (vault, error) {
	if s.values[vaultAddress] == "" {
		return vault{}, errors.New("the node has no Vault; set secrets.vault.address in reckon.yaml")
	}
	roots, err := readRoots(s.values["VAULT_CACERT"])
	if err != nil {
		return vault{}, err
	}

	skipVerify, _ := strconv.ParseBool(s.values["VAULT_SKIP_VERIFY"]) // Anything unclear means that TLS is verified.
	v := vault{settings: s, caller: cluster.Caller{
		Target:   r.target,
		Allowed:  node.Allows,
		Trusted:  !s.appVault,
		Guarded:  true,
		Insecure: skipVerify,
		Roots:    roots,
	}}

	// The file is read each time, since an agent may rotate the token.
	if file := s.values[tokenFile]; file != "" && v.authMethod() == authToken {
		token, err := os.ReadFile(file)
		if err != nil {
			return vault{}, fmt.Errorf("%w; check %s", err, tokenFile)
		}
		v.values = maps.Clone(s.values)
		v.values[vaultToken] = strings.TrimSpace(string(token))
	}
	return v, nil
}

// readRoots returns nil, which means the system's certificates, if no file is named.
func readRoots(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}

	roots := x509.NewCertPool()
	pem, err := os.ReadFile(file)
	if err != nil || !roots.AppendCertsFromPEM(pem) {
		const format = "VAULT_CACERT: %s holds no certificate that reckon's user may read; give one in PEM form"
		return nil, fmt.Errorf(format, file)
	}
	return roots, nil
}

// call makes one request to Vault's API. token and body may be empty.
func (v vault) call(ctx context.Context, method, address, token string, body map[string]string) (response, error) {
	header := http.Header{"X-Vault-Request": {"true"}}
	if token != "" {
		header.Set("X-Vault-Token", token)
	}
	if namespace := v.values[vaultNamespace]; namespace != "" {
		header.Set("X-Vault-Namespace", namespace)
	}
	var data []byte
	if body != nil {
		data, _ = json.Marshal(body) // It holds only text.
	}

	ctx, cancel := context.WithTimeout(ctx, vaultTimeout)
	defer cancel()
	base := strings.TrimSuffix(v.values[vaultAddress], "/")
	reply, err := v.caller.Call(ctx, method, base+"/v1/"+address, header, data)
	if err != nil {
		return response{}, err
	}
	return parseReply(method, reply)
}

// parseReply leaves Vault's own messages out of its errors, because they may quote what was sent.
func parseReply(method string, reply cluster.Reply) (response, error) {
	// Vault answers a failed login or renewal with 400.
	loginRefused := reply.Status == http.StatusBadRequest && method == http.MethodPost
	if loginRefused || reply.Status == http.StatusForbidden {
		return response{}, fmt.Errorf("%w; check the credentials, and their policy", errDenied)
	}
	if reply.Status == http.StatusNotFound {
		return response{}, errors.New("there is no such secret or version in Vault; " +
			"check the path, which for KV 2 has data/ after the mount")
	}

	var parsed response
	if err := kjson.Unmarshal(reply.Body, &parsed); err != nil || reply.Status != http.StatusOK {
		const format = "the answer of Vault is %d %s; " +
			"check that it is unsealed, and that the address is the active server's"
		return response{}, fmt.Errorf(format, reply.Status, http.StatusText(reply.Status))
	}
	return parsed, nil
}

func (v vault) renew(ctx context.Context, token string) (lease, error) {
	renewed, err := v.call(ctx, http.MethodPost, "auth/token/renew-self", token, nil)
	return renewed.Auth, err
}

// hasExpired reports whether Vault refuses a token altogether.
func (v vault) hasExpired(ctx context.Context, token string) bool {
	_, err := v.call(ctx, http.MethodGet, "auth/token/lookup-self", token, nil)
	return errors.Is(err, errDenied)
}
