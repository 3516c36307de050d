package argocd

import (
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

// AddSecret reads a Secret, and reports whether it is one of Argo CD's. If it is a cluster's, AddSecret returns the
// target and leaves the adding to the caller.
func (c *NodeConfig) AddSecret(d *decode.Decoder, s decode.KeyValues) (target *api.Target, isOwn bool) {
	name, role := s.Metadata.Name, s.Metadata.Labels[SecretTypeLabel]
	switch {
	case role == "repository":
		addRepository(d, s, &c.Credentials)
	case role == "repo-creds":
		addCredentialTemplate(d, s, &c.Credentials)
	case role == "cluster":
		return readClusterSecret(d, s), true
	case name == "argocd-secret", name == AVPSecret, s.Metadata.Labels[api.PartOfLabel] == "argocd":
		c.Secrets[name] = s.SecretValues(d)
	default:
		return nil, false
	}
	return nil, true
}

// AddConfigMap reads a ConfigMap, and reports whether it is one of Argo CD's.
func (c *NodeConfig) AddConfigMap(d *decode.Decoder, m decode.KeyValues) (isOwn bool) {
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
		return false
	}
	return true
}
