// Package resolve reads the secrets that placeholders name: from Vault, SOPS files
// and Kubernetes Secrets.
//
// An Application may choose among them, but the credentials of the node go only
// to the address that the node has set.
package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/secrets/avp"
	"github.com/reckon-cd/reckon/engine/internal/secrets/sops"
	"github.com/reckon-cd/reckon/store/model"
)

// defaultSecretNamespace is where argocd-vault-plugin looks for a Secret that is named without a namespace.
const defaultSecretNamespace = "argocd"

// Resolver reads secrets for all applications, and keeps their logins. It is safe for concurrent use.
type Resolver struct {
	target *cluster.Target

	mu sync.Mutex
	// sessions is keyed by all the settings of a login.
	sessions map[string]*session
}

// New returns a resolver that reaches Services and Secrets in a target.
func New(target *cluster.Target) *Resolver {
	return &Resolver{target: target, sessions: map[string]*session{}}
}

// Close ends the renewals of Vault tokens.
func (r *Resolver) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sessions {
		s.close()
	}
}

// Unseal decrypts a SOPS file with the node's key.
func Unseal(config api.Secrets, name string, data []byte, decrypt sops.Decrypter) (sops.Plain, error) {
	identities, err := ageIdentities(nodeSettings(config, os.Environ()))
	if err != nil {
		return sops.Plain{}, fmt.Errorf("%s: %w", name, err)
	}
	return decrypt(name, data, identities)
}

// Request is for the secrets of one source.
type Request struct {
	Settings api.Settings
	Project  *api.Project
	// Env is the Application's plugin.env.
	Env map[string]string
	// ReadFile reads a path that counts from the source's folder.
	ReadFile func(name string) ([]byte, error)
}

// Reader returns a function that reads the secrets of a request, each only once.
// A mistake in the settings is reported only if a secret is read.
func (r *Resolver) Reader(ctx context.Context, req Request) avp.Read {
	s, settingsErr := mergeSettings(nodeSettings(req.Settings.Secrets, os.Environ()), req.Env)
	cache := map[avp.Address]map[string]any{}

	return func(at avp.Address) (map[string]any, error) {
		if settingsErr != nil {
			return nil, settingsErr
		}
		if keys := cache[at]; keys != nil {
			return keys, nil
		}

		keys, err := r.read(ctx, req, s, at)
		if err != nil {
			return nil, err
		}
		cache[at] = keys
		return keys, nil
	}
}

func (r *Resolver) read(ctx context.Context, req Request, s settings, at avp.Address) (map[string]any, error) {
	if err := s.checkPath(at.Path); err != nil {
		return nil, err
	}

	backend := cmp.Or(s.values["AVP_TYPE"], "vault")
	switch backend {
	case "vault":
		return r.readVault(ctx, s, req.Settings, at)
	case "sops":
		return readSOPS(req, at.Path)
	case "kubernetessecret":
		return r.readSecret(ctx, req.Project, at.Path)
	default:
		const format = "the back end %q is not built in; " +
			"set AVP_TYPE to vault, sops or kubernetessecret, or install argocd-vault-plugin as a plugin"
		return nil, fmt.Errorf(format, backend)
	}
}

// errNotAMap replaces the parsers' errors, which may quote a decrypted value.
var errNotAMap = errors.New("it does not hold keys with values; make it YAML or JSON")

func readSOPS(req Request, name string) (map[string]any, error) {
	data, err := req.ReadFile(name)
	if err != nil {
		return nil, fmt.Errorf("%w; name a file of the repository, counting from the source's folder", err)
	}
	if !sops.Encrypted(data) {
		return nil, errors.New("SOPS has not encrypted it; run 'sops encrypt -i' on it")
	}
	plain, err := Unseal(req.Settings.Secrets, name, data, sops.Decrypt)
	if err != nil {
		return nil, err
	}

	asJSON, err := yaml.YAMLToJSON(plain.Data)
	if err != nil {
		return nil, errNotAMap
	}
	var keys map[string]any
	if err := kjson.Unmarshal(asJSON, &keys); err != nil {
		return nil, errNotAMap
	}
	return keys, nil
}

// readSecret reads a Kubernetes Secret, whose path is NAME or NAMESPACE:NAME.
func (r *Resolver) readSecret(ctx context.Context, project *api.Project, path string) (map[string]any, error) {
	key := model.ResourceKey{Kind: "Secret", Namespace: defaultSecretNamespace, Name: path}
	if namespace, name, ok := strings.Cut(path, ":"); ok {
		key.Namespace = namespace
		key.Name = name
	}
	if reason := project.In(nil).Forbids(key, false); reason != "" {
		return nil, errors.New(reason)
	}

	conn, err := connect(ctx, r.target)
	if err != nil {
		return nil, err
	}
	values, err := conn.Values(ctx, key)
	if err != nil {
		return nil, err
	}
	if values == nil {
		return nil, fmt.Errorf("the cluster has no %s; create it, or write the path as NAMESPACE:NAME", key)
	}

	keys := make(map[string]any, len(values))
	for name, value := range values {
		keys[name] = value
	}
	return keys, nil
}

func connect(ctx context.Context, target *cluster.Target) (*cluster.Conn, error) {
	return target.Connect(ctx, schedule.Within(time.Minute))
}
