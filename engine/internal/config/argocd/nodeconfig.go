package argocd

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
)

const (
	// SecretTypeLabel says what a Secret that configures Argo CD is for.
	SecretTypeLabel = "argocd.argoproj.io/secret-type" //nolint:gosec // This is a label's name.
	// MainConfigMap is the name of Argo CD's own ConfigMap.
	MainConfigMap = "argocd-cm"
	// AVPSecret is the name under which the users of argocd-vault-plugin commonly keep its settings.
	AVPSecret = "argocd-vault-plugin-credentials" //nolint:gosec // This is a Secret's name.
)

// Values holds the keys of ConfigMaps or Secrets, by the names of those.
type Values map[string]map[string]string

// NodeConfig collects what Argo CD's Secrets, ConfigMaps and plugins say about the whole node.
type NodeConfig struct {
	Credentials api.Credentials
	Plugins     api.Plugins
	Custom      api.Custom
	// ConfigMaps and Secrets are those of plugin generators, and of the built-in argocd-vault-plugin.
	ConfigMaps, Secrets Values
}

// NewNodeConfig returns a NodeConfig to which nothing has been added.
func NewNodeConfig() NodeConfig {
	return NodeConfig{Plugins: api.Plugins{}, ConfigMaps: Values{}, Secrets: Values{}}
}

// AddSecret reads a Secret. If it is a cluster's, AddSecret returns the target and leaves the adding to the caller.
func (c *NodeConfig) AddSecret(d *decode.Decoder, node *yaml.Node) *api.Target {
	var s keyValues
	d.Decode(node, &s)
	name, role := s.Metadata.Name, s.Metadata.Labels[SecretTypeLabel]
	switch {
	case role == "repository":
		addRepository(d, s, &c.Credentials)
	case role == "repo-creds":
		addCredentialTemplate(d, s, &c.Credentials)
	case role == "cluster":
		return readClusterSecret(d, s)
	case name == "argocd-secret", name == AVPSecret, s.Metadata.Labels["app.kubernetes.io/part-of"] == "argocd":
		c.Secrets[name] = s.secretValues(d)
	default:
		d.Errorf("metadata.labels", "says nothing of what this Secret is for; label it '%s: repository', "+
			"'repo-creds' or 'cluster', or for a generator's token 'app.kubernetes.io/part-of: argocd'",
			SecretTypeLabel)
	}
	return nil
}

// AddConfigMap reads a ConfigMap.
func (c *NodeConfig) AddConfigMap(d *decode.Decoder, node *yaml.Node) {
	var m keyValues
	d.Decode(node, &m)
	name := m.Metadata.Name
	switch {
	case name == "argocd-ssh-known-hosts-cm":
		c.Credentials.KnownHosts += m.Data["ssh_known_hosts"] + "\n"
	case name == "argocd-tls-certs-cm":
		addAuthorities(d, m.Data, &c.Credentials)
	case m.Data["baseUrl"] != "":
		c.ConfigMaps[name] = m.Data
	case name == MainConfigMap:
		c.addEmbeddedPlugins(d, m.Data)
		delete(m.Data, LegacyPluginsKey)
		addCustomizations(d, m.Data, &c.Custom)
	case len(pluginKeys(m.Data)) > 0:
		c.addEmbeddedPlugins(d, m.Data)
	default:
		d.Warnf("metadata.name", "the ConfigMap %s is ignored; "+
			"reckon reads argocd-cm, argocd-ssh-known-hosts-cm and argocd-tls-certs-cm", name)
	}
}

// keyValues is a Secret or a ConfigMap.
type keyValues struct {
	decode.Open
	Metadata   decode.Metadata   `json:"metadata"`
	Data       map[string]string `json:"data"`
	StringData map[string]string `json:"stringData"`
}

// secretValues decodes a Secret's data, and lays its stringData over that.
func (s keyValues) secretValues(d *decode.Decoder) map[string]string {
	values := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(s.Data)) {
		unwrapped := strings.Join(strings.Fields(s.Data[key]), "")
		plain, err := base64.StdEncoding.DecodeString(unwrapped)
		if err != nil {
			d.Errorf("data."+key, "is not base64; encode it, or move it under stringData")
		}
		values[key] = string(plain)
	}
	maps.Copy(values, s.StringData)
	return values
}

// field returns the path of the field that holds one of a Secret's keys.
func (s keyValues) field(key string) string {
	if _, encoded := s.Data[key]; encoded {
		return "data." + key
	}
	return "stringData." + key
}
