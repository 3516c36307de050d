package appset

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

const defaultPluginTimeout = 30 * time.Second

// plugin is the server behind a plugin generator. A ConfigMap of
// its name, in conf.d or in the cluster, has its settings.
type plugin struct {
	name   string
	config *Config
	home   *cluster.Target
}

// trusted reports whether conf.d defines the plugin. A ConfigMap in the cluster
// may have come from git, so such a plugin gets no Secret of the node's.
func (p plugin) trusted() bool {
	_, inConfig := p.config.ConfigMaps[p.name]
	return inConfig
}

func (p plugin) namespace() string { return cmp.Or(p.config.Metadata.Namespace, "argocd") }

func (p plugin) ask(ctx context.Context, request []byte) ([]byte, error) {
	settings, err := p.settings(ctx)
	if err != nil {
		return nil, err
	}
	token, err := p.token(ctx, settings["token"])
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {"application/json"}}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}

	timeout := defaultPluginTimeout
	if seconds, err := strconv.Atoi(settings["requestTimeout"]); err == nil && seconds > 0 {
		timeout = time.Duration(seconds) * time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	caller := cluster.Caller{
		Target: p.home, Namespace: p.namespace(), Allowed: p.config.Settings.Allows,
		Trusted: p.trusted(), Guarded: token != "",
	}
	url := strings.TrimSuffix(settings["baseUrl"], "/") + "/api/v1/getparams.execute"
	reply, err := caller.Call(ctx, http.MethodPost, url, header, request)
	if err != nil {
		return nil, err
	}
	if reply.Status/100 != 2 {
		const format = "it answered %d %s; check its token and its log"
		return nil, fmt.Errorf(format, reply.Status, http.StatusText(reply.Status))
	}
	return reply.Body, nil
}

func (p plugin) settings(ctx context.Context) (map[string]string, error) {
	if p.trusted() {
		return p.config.ConfigMaps[p.name], nil
	}
	settings, err := p.readFromCluster(ctx, "ConfigMap", p.name)
	if err == nil && settings["baseUrl"] == "" {
		const format = "no ConfigMap of that name has a baseUrl; add one to conf.d, or to the namespace %s"
		err = fmt.Errorf(format, p.namespace())
	}
	return settings, err
}

// token resolves a setting that is the token itself, "$key" in argocd-secret, or "$secret:key".
func (p plugin) token(ctx context.Context, setting string) (string, error) {
	reference, isReference := strings.CutPrefix(setting, "$")
	if !isReference {
		return setting, nil
	}
	secret, key, namesSecret := strings.Cut(reference, ":")
	if !namesSecret {
		secret, key = "argocd-secret", reference
	}

	values := p.config.Secrets[secret]
	if !p.trusted() {
		var err error
		if values, err = p.readFromCluster(ctx, "Secret", secret); err != nil {
			return "", err
		}
	}
	token := strings.TrimSpace(values[key])
	if token == "" {
		return "", fmt.Errorf("the Secret %s has no key %s; add it beside the ConfigMap", secret, key)
	}
	return token, nil
}

func (p plugin) readFromCluster(ctx context.Context, kind, name string) (map[string]string, error) {
	conn, err := p.home.Connect(ctx, schedule.Since{Asked: time.Now()})
	if err != nil {
		return nil, err
	}
	return conn.Values(ctx, model.ResourceKey{Kind: kind, Namespace: p.namespace(), Name: name})
}
