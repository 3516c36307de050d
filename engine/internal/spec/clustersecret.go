package spec

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// clusterConfig is the key config of Argo CD's cluster Secret.
type clusterConfig struct {
	Username, Password, BearerToken string
	TLSClientConfig                 struct {
		Insecure                  bool
		ServerName                string
		CAData, CertData, KeyData []byte
	}
	ExecProviderConfig *struct {
		Command, APIVersion, InstallHint string
		Args                             []string
		Env                              map[string]string
	}
	AWSAuthConfig      *json.RawMessage
	ProxyURL           string
	DisableCompression bool
}

var clusterKeys = []string{"name", "server", "config", "project", "shard"}

func decodeClusterSecret(d *decoder, s keyValues) *Target {
	values, field := s.secretValues(d)
	line := func(key string) string { return strings.TrimSpace(values[key]) }
	t := &Target{Cluster: Cluster{
		Name: cmp.Or(line("name"), s.Metadata.Name), Server: strings.TrimSuffix(line("server"), "/"), Project: line("project"),
		Labels: s.Metadata.Labels, Annotations: s.Metadata.Annotations,
	}}
	// kubectl keeps a copy of the credentials there, and a generator would hand it to git's templates.
	delete(t.Annotations, manifest.LastApplied)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if key == "namespaces" || key == "clusterResources" {
			d.warnf(field(key), "is ignored; limit what goes to the cluster with an AppProject")
		} else if !slices.Contains(clusterKeys, key) {
			d.warnf(field(key), "is ignored; %s", hint(key, clusterKeys))
		}
	}
	if t.ID = t.Name; t.Server == DefaultServer {
		t.ID = DefaultTarget
		return t
	}
	if u, err := url.Parse(t.Server); err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
		t.Server = ""
		d.errorf(field("server"), "is not an API server's address; write it like https://10.0.0.2:6443")
	}
	var config clusterConfig
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(line("config"), "{}")))
	decoder.DisallowUnknownFields()
	// Only this message of the parser's cannot quote a credential.
	if err := decoder.Decode(&config); err != nil && strings.HasPrefix(err.Error(), "json: unknown field") {
		d.errorf(field("config"), "has an %s; correct or remove it", strings.TrimPrefix(err.Error(), "json: "))
	} else if err != nil {
		d.errorf(field("config"), `is not a cluster's JSON; write it like {"bearerToken": "...", "tlsClientConfig": {"caData": "BASE64"}}`)
	} else if config.AWSAuthConfig != nil {
		d.errorf(field("config"), "awsAuthConfig is not supported; use execProviderConfig, or a token")
	}
	t.source = kubeconfig.Source{File: "in the Secret " + s.Metadata.Name + " of " + d.file, Inline: config.kubeconfig(t.Server)}
	return t
}

func (c clusterConfig) kubeconfig(server string) string {
	tls := c.TLSClientConfig
	user := &api.AuthInfo{Username: c.Username, Password: c.Password, Token: c.BearerToken, ClientCertificateData: tls.CertData, ClientKeyData: tls.KeyData}
	if e := c.ExecProviderConfig; e != nil {
		user.Exec = &api.ExecConfig{Command: e.Command, Args: e.Args, APIVersion: e.APIVersion, InstallHint: e.InstallHint, InteractiveMode: api.NeverExecInteractiveMode}
		for _, name := range slices.Sorted(maps.Keys(e.Env)) {
			user.Exec.Env = append(user.Exec.Env, api.ExecEnvVar{Name: name, Value: e.Env[name]})
		}
	}
	const name = "reckon"
	text, _ := clientcmd.Write(api.Config{ // Plain values always encode.
		CurrentContext: name, Contexts: map[string]*api.Context{name: {Cluster: name, AuthInfo: name}}, AuthInfos: map[string]*api.AuthInfo{name: user},
		Clusters: map[string]*api.Cluster{name: {
			Server: server, InsecureSkipTLSVerify: tls.Insecure, TLSServerName: tls.ServerName, CertificateAuthorityData: tls.CAData,
			ProxyURL: c.ProxyURL, DisableCompression: c.DisableCompression,
		}},
	})
	return string(text)
}
