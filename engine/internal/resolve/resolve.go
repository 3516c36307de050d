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

// Resolver reads secrets for all applications, and keeps their logins. It is safe for concurrent use.
type Resolver struct {
	target *cluster.Target

	mu       sync.Mutex
	sessions map[string]*session
}

// New returns a resolver that reaches Services and Secrets in a target.
func New(target *cluster.Target) *Resolver {
	return &Resolver{target: target, sessions: map[string]*session{}}
}

// Unseal decrypts a SOPS file with the node's key.
func Unseal(config api.Secrets, name string, data []byte) (sops.Plain, error) {
	keys, err := identities(nodeSettings(config, os.Environ()))
	if err != nil {
		return sops.Plain{}, fmt.Errorf("%s: %w", name, err)
	}
	return sops.Decrypt(name, data, keys)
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

// Reader returns what reads the secrets of a request, each only once.
func (r *Resolver) Reader(ctx context.Context, req Request) avp.Read {
	node := nodeSettings(req.Settings.Secrets, os.Environ())
	s, unusable := merge(node, req.Env)
	known := map[avp.Address]map[string]any{}
	return func(at avp.Address) (keys map[string]any, err error) {
		if err := cmp.Or(unusable, s.checkPath(at.Path)); err != nil || known[at] != nil {
			return known[at], err
		}
		switch kind := cmp.Or(s.values["AVP_TYPE"], "vault"); kind {
		case "vault":
			keys, err = r.readVault(ctx, s, req.Settings, at)
		case "sops":
			keys, err = readSOPS(req, at.Path)
		case "kubernetessecret":
			keys, err = r.readSecret(ctx, req.Project, at.Path)
		default:
			err = fmt.Errorf("the back end %q is not built in; set AVP_TYPE to vault, sops or kubernetessecret, or install argocd-vault-plugin as a plugin", kind)
		}
		known[at] = keys
		return keys, err
	}
}

func readSOPS(req Request, name string) (keys map[string]any, err error) {
	data, err := req.ReadFile(name)
	if err != nil {
		return nil, fmt.Errorf("%w; name a file of the repository, counting from the source's folder", err)
	} else if !sops.Encrypted(data) {
		return nil, errors.New("SOPS has not encrypted it; run 'sops encrypt -i' on it")
	}
	plain, err := Unseal(req.Settings.Secrets, name, data)
	if err != nil {
		return nil, err
	}
	if data, err = yaml.YAMLToJSON(plain.Data); err != nil || kjson.Unmarshal(data, &keys) != nil {
		return nil, errors.New("it does not hold keys with values; make it YAML or JSON")
	}
	return keys, nil
}

func (r *Resolver) connect(ctx context.Context) (*cluster.Conn, error) {
	return r.target.Connect(ctx, schedule.Since{Asked: time.Now(), Oldest: time.Now().Add(-time.Minute)})
}

func (r *Resolver) readSecret(ctx context.Context, project *api.Project, name string) (map[string]any, error) {
	key := model.ResourceKey{Kind: "Secret", Namespace: "argocd", Name: name}
	if namespace, name, named := strings.Cut(name, ":"); named {
		key.Namespace, key.Name = namespace, name
	}
	if why := project.In(nil).Forbids(key, false); why != "" {
		return nil, errors.New(why)
	}
	conn, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	values, err := conn.Values(ctx, key)
	if values == nil {
		return nil, cmp.Or(err, fmt.Errorf("the cluster has no %s; create it, or write the path as NAMESPACE:NAME", key))
	}
	keys := make(map[string]any, len(values))
	for name, value := range values {
		keys[name] = value
	}
	return keys, nil
}
