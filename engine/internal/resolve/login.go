package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
)

// authMount keeps a login among Vault's own, so that credentials cannot be written where git could read them.
var authMount = regexp.MustCompile(`^auth(/[\w-][\w.-]*)+$`)

func (r *Resolver) login(ctx context.Context, v vault) (a answer, err error) {
	need := func(name string) string {
		if v.values[name] == "" {
			err = cmp.Or(err, fmt.Errorf("%s is not set; set it in the node's environment%s", name, map[bool]string{true: ", or secrets.vault.tokenFile"}[name == "VAULT_TOKEN"]))
			if v.foreign {
				err = fmt.Errorf("%s is not set, and the node's credentials go to no Vault but its own; leave VAULT_ADDR out of the Application", name)
			}
		}
		return v.values[name]
	}
	var body map[string]string
	mount, suffix := cmp.Or(v.values["AVP_MOUNT_PATH"], "auth/"+v.method()), ""
	switch v.method() {
	case "token":
		if token := need("VAULT_TOKEN"); err == nil {
			// This says whether it can be renewed, and for how long. One that cannot is still good.
			var failure error
			if a, failure = v.call(ctx, http.MethodPost, "auth/token/renew-self", token, nil); failure != nil {
				// It may have been a passing fault, so it is tried once more.
				a.Auth.Renewable, a.Auth.Seconds = true, 2
			}
			a.Auth.Token = token
		}
		return a, err
	case "approle":
		body = map[string]string{"role_id": need("AVP_ROLE_ID"), "secret_id": need("AVP_SECRET_ID")}
	case "userpass":
		body, suffix = map[string]string{"password": need("AVP_PASSWORD")}, "/"+url.PathEscape(need("AVP_USERNAME"))
	case "k8s":
		mount, body = cmp.Or(v.values["AVP_K8S_MOUNT_PATH"], v.values["AVP_MOUNT_PATH"], "auth/kubernetes"), map[string]string{"role": need("AVP_K8S_ROLE")}
		if err == nil {
			body["jwt"], err = r.accountToken(ctx, v)
		}
	default:
		err = errors.New("it is not built in; set AVP_AUTH_TYPE to token, approle, k8s or userpass")
	}
	if mount = strings.Trim(mount, "/"); err == nil && (!authMount.MatchString(mount) || strings.Contains(suffix, "..")) {
		err = fmt.Errorf("%q is not the mount of a login; write it like auth/%s", mount, v.method())
	}
	if err != nil {
		return a, err
	}
	if a, err = v.call(ctx, http.MethodPost, mount+"/login"+suffix, "", body); err == nil && a.Auth.Token == "" {
		err = errors.New("it gave no token; check the mount")
	}
	return a, err
}

// accountToken reads a service account's token, or has the cluster make one, since the node is no pod.
func (r *Resolver) accountToken(ctx context.Context, v vault) (string, error) {
	if v.foreign {
		return "", errors.New("the node's identity goes to no Vault but its own; leave VAULT_ADDR out of the Application")
	}
	if namespace, name, ok := strings.Cut(v.values[serviceAccount], "/"); ok {
		conn, err := r.connect(ctx)
		if err != nil {
			return "", err
		}
		return conn.AccountToken(ctx, namespace, name)
	}
	token, err := os.ReadFile(cmp.Or(v.values["AVP_K8S_TOKEN_PATH"], "/var/run/secrets/kubernetes.io/serviceaccount/token"))
	if err != nil {
		return "", fmt.Errorf("%w; set %s to NAMESPACE/NAME in reckon.yaml, or AVP_K8S_TOKEN_PATH", err, serviceAccount)
	}
	return strings.TrimSpace(string(token)), nil
}
