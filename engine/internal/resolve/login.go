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
	"slices"
	"strings"
)

// These are the values of AVP_AUTH_TYPE.
const (
	authToken      = "token"
	authAppRole    = "approle"
	authUserPass   = "userpass"
	authKubernetes = "k8s"
)

const (
	podTokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token" //nolint:gosec // It is a path.
	// unknownLeaseSeconds is assumed for a token whose first renewal failed, so that another follows soon.
	unknownLeaseSeconds = 2
)

// authMount keeps a login among Vault's own paths, so that credentials cannot be written where git could read them.
var authMount = regexp.MustCompile(`^auth(/[\w-][\w.-]*)+$`)

// loginRequest is a POST to mount/login, with suffix after that.
type loginRequest struct {
	mount, suffix string
	body          map[string]string
}

func (v vault) authMethod() string { return cmp.Or(v.values["AVP_AUTH_TYPE"], authToken) }

func (v vault) login(ctx context.Context) (lease, error) {
	if v.authMethod() == authToken {
		return v.leaseOfGivenToken(ctx)
	}

	req, err := v.newLoginRequest(ctx)
	if err != nil {
		return lease{}, err
	}
	mount := strings.Trim(req.mount, "/")
	if !authMount.MatchString(mount) || strings.Contains(req.suffix, "..") {
		return lease{}, fmt.Errorf("%q is not the mount of a login; write it like auth/%s", mount, v.authMethod())
	}

	loggedIn, err := v.call(ctx, http.MethodPost, mount+"/login"+req.suffix, "", req.body)
	if err != nil {
		return lease{}, err
	}
	if loggedIn.Auth.Token == "" {
		return lease{}, errors.New("it gave no token; check the mount")
	}
	return loggedIn.Auth, nil
}

// leaseOfGivenToken renews the configured token, to learn whether that is possible and how long it lasts.
func (v vault) leaseOfGivenToken(ctx context.Context) (lease, error) {
	if err := v.require(vaultToken); err != nil {
		return lease{}, err
	}
	token := v.values[vaultToken]

	l, err := v.renew(ctx, token)
	if err != nil {
		// A token that cannot be renewed may still be good for reading, and the failure may be transient.
		l = lease{Renewable: true, Seconds: unknownLeaseSeconds}
	}
	l.Token = token
	return l, nil
}

func (v vault) newLoginRequest(ctx context.Context) (loginRequest, error) {
	mount := cmp.Or(v.values["AVP_MOUNT_PATH"], "auth/"+v.authMethod())
	switch v.authMethod() {
	case authAppRole:
		body := map[string]string{"role_id": v.values["AVP_ROLE_ID"], "secret_id": v.values["AVP_SECRET_ID"]}
		return loginRequest{mount: mount, body: body}, v.require("AVP_ROLE_ID", "AVP_SECRET_ID")
	case authUserPass:
		body := map[string]string{"password": v.values["AVP_PASSWORD"]}
		suffix := "/" + url.PathEscape(v.values["AVP_USERNAME"])
		return loginRequest{mount: mount, suffix: suffix, body: body}, v.require("AVP_PASSWORD", "AVP_USERNAME")
	case authKubernetes:
		return v.newKubernetesLogin(ctx)
	default:
		return loginRequest{}, errors.New("it is not built in; set AVP_AUTH_TYPE to token, approle, k8s or userpass")
	}
}

func (v vault) newKubernetesLogin(ctx context.Context) (loginRequest, error) {
	if err := v.require("AVP_K8S_ROLE"); err != nil {
		return loginRequest{}, err
	}
	token, err := v.serviceAccountToken(ctx)
	if err != nil {
		return loginRequest{}, err
	}

	return loginRequest{
		mount: cmp.Or(v.values["AVP_K8S_MOUNT_PATH"], v.values["AVP_MOUNT_PATH"], "auth/kubernetes"),
		body:  map[string]string{"role": v.values["AVP_K8S_ROLE"], "jwt": token},
	}, nil
}

// require returns an error about the first of some settings that is not set.
func (v vault) require(names ...string) error {
	i := slices.IndexFunc(names, func(name string) bool { return v.values[name] == "" })
	switch {
	case i < 0:
		return nil
	case v.appVault:
		const format = "%s is not set, and the node's credentials go to no Vault but its own; " +
			"leave VAULT_ADDR out of the Application"
		return fmt.Errorf(format, names[i])
	case names[i] == vaultToken:
		return fmt.Errorf("%s is not set; set it in the node's environment, or %s", vaultToken, tokenFile)
	default:
		return fmt.Errorf("%s is not set; set it in the node's environment", names[i])
	}
}

// serviceAccountToken has the cluster make a token, since reckon usually runs outside a pod, or else reads one.
func (v vault) serviceAccountToken(ctx context.Context) (string, error) {
	if v.appVault {
		return "", errors.New("the node's identity goes to no Vault but its own; " +
			"leave VAULT_ADDR out of the Application")
	}

	if namespace, name, ok := strings.Cut(v.values[serviceAccount], "/"); ok {
		conn, err := connect(ctx, v.caller.Target)
		if err != nil {
			return "", err
		}
		return conn.AccountToken(ctx, namespace, name)
	}

	token, err := os.ReadFile(cmp.Or(v.values["AVP_K8S_TOKEN_PATH"], podTokenFile))
	if err != nil {
		const format = "%w; set %s to NAMESPACE/NAME in reckon.yaml, or AVP_K8S_TOKEN_PATH"
		return "", fmt.Errorf(format, err, serviceAccount)
	}
	return strings.TrimSpace(string(token)), nil
}
