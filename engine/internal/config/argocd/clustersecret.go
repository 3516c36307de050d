package argocd

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// clusterConfig is the JSON under the key config of a cluster Secret.
type clusterConfig struct {
	Username, Password, BearerToken string
	TLSClientConfig                 struct {
		Insecure                  bool
		ServerName                string
		CAData, CertData, KeyData []byte
	}
	ExecProviderConfig *execProvider
	AWSAuthConfig      *json.RawMessage
	ProxyURL           string
	DisableCompression bool
}

type execProvider struct {
	Command, APIVersion, InstallHint string
	Args                             []string
	Env                              map[string]string
}

var clusterKeys = []string{"name", "server", "config", "project", "shard"}

// readClusterSecret translates a Secret of the type cluster.
func readClusterSecret(d *decode.Decoder, s decode.KeyValues) *api.Target {
	values := s.SecretValues(d)
	checkClusterKeys(d, s, values)
	line := func(key string) string { return strings.TrimSpace(values[key]) }
	cluster := api.Cluster{
		Name:        cmp.Or(line("name"), s.Metadata.Name),
		Server:      strings.TrimSuffix(line("server"), "/"),
		Project:     line("project"),
		Labels:      s.Metadata.Labels,
		Annotations: s.Metadata.Annotations,
	}
	// kubectl keeps a copy of the credentials in this annotation, and a generator would hand it to git's templates.
	delete(cluster.Annotations, manifest.LastApplied)
	if cluster.Server == api.DefaultServer {
		return &api.Target{ID: api.DefaultTarget, Cluster: cluster}
	}
	if !isServerAddress(cluster.Server) {
		cluster.Server = ""
		d.Errorf(s.Field("server"), "is not an API server's address; write it like https://10.0.0.2:6443")
	}
	config := readClusterConfig(d, s.Field("config"), line("config"))
	inline, err := clientcmd.Write(config.kubeconfig(cluster.Server))
	if err != nil {
		d.Errorf(s.Field("config"), "cannot be written as a kubeconfig; check its values")
	}
	source := kubeconfig.Source{File: "in the Secret " + s.Metadata.Name + " of " + d.File, Inline: string(inline)}
	return &api.Target{ID: cluster.Name, Cluster: cluster, Kubeconfig: source}
}

func checkClusterKeys(d *decode.Decoder, s decode.KeyValues, values map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch {
		case key == "namespaces" || key == "clusterResources":
			d.Warnf(s.Field(key), "is ignored; limit what goes to the cluster with an AppProject")
		case !slices.Contains(clusterKeys, key):
			d.Warnf(s.Field(key), "is ignored; %s", suggest.Hint(key, clusterKeys))
		}
	}
}

func isServerAddress(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.User == nil && api.HTTPHost(text) != ""
}

func readClusterConfig(d *decode.Decoder, field, text string) clusterConfig {
	var config clusterConfig
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(text, "{}")))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&config)
	switch {
	case err != nil && strings.HasPrefix(err.Error(), "json: unknown field"):
		// This is the only message of the parser that cannot quote a credential.
		d.Errorf(field, "has an %s; correct or remove it", strings.TrimPrefix(err.Error(), "json: "))
	case err != nil:
		d.Errorf(field,
			`is not a cluster's JSON; write it like {"bearerToken": "...", "tlsClientConfig": {"caData": "BASE64"}}`)
	case config.AWSAuthConfig != nil:
		d.Errorf(field, "awsAuthConfig is not supported; use execProviderConfig, or a token")
	}
	return config
}

func (c clusterConfig) kubeconfig(server string) clientcmdapi.Config {
	tls := c.TLSClientConfig
	cluster := &clientcmdapi.Cluster{
		Server:                   server,
		InsecureSkipTLSVerify:    tls.Insecure,
		TLSServerName:            tls.ServerName,
		CertificateAuthorityData: tls.CAData,
		ProxyURL:                 c.ProxyURL,
		DisableCompression:       c.DisableCompression,
	}
	user := &clientcmdapi.AuthInfo{
		Username:              c.Username,
		Password:              c.Password,
		Token:                 c.BearerToken,
		ClientCertificateData: tls.CertData,
		ClientKeyData:         tls.KeyData,
	}
	if c.ExecProviderConfig != nil {
		user.Exec = c.ExecProviderConfig.execConfig()
	}
	const name = "reckon"
	return clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
	}
}

func (e execProvider) execConfig() *clientcmdapi.ExecConfig {
	config := &clientcmdapi.ExecConfig{
		Command:         e.Command,
		Args:            e.Args,
		APIVersion:      e.APIVersion,
		InstallHint:     e.InstallHint,
		InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		config.Env = append(config.Env, clientcmdapi.ExecEnvVar{Name: name, Value: e.Env[name]})
	}
	return config
}
