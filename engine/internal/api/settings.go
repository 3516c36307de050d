package api

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/trust"
)

// Settings holds what applies to the whole node. The JSON names are the keys of reckon.yaml.
type Settings struct {
	Kubeconfig     string           `json:"kubeconfig"`
	Schedules      Schedules        `json:"schedules"`
	Watch          bool             `json:"watch"`
	Offline        bool             `json:"offline"`
	History        History          `json:"history"`
	AutoRollback   Deadline         `json:"autoRollback"`
	Metrics        MetricsSettings  `json:"metrics"`
	Trust          Trust            `json:"trust"`
	DropFolder     string           `json:"dropFolder"`
	DropFolderApps bool             `json:"dropFolderApps"`
	Mirrors        Mirrors          `json:"mirrors"`
	Registry       RegistrySettings `json:"registry"`
	Images         ImageSettings    `json:"images"`
	Notifications  []Webhook        `json:"notifications"`
	Passthrough    []string         `json:"passthrough"`
	AllowHosts     []string         `json:"allowHosts"`
	Canary         CanarySettings   `json:"canary"`
	Secrets        Secrets          `json:"secrets"`
	Plugins        PluginSettings   `json:"plugins"`
	Site           SiteSettings     `json:"site"`
	Hub            HubSettings      `json:"hub"`
	Flux           FluxSettings     `json:"flux"`

	// IgnoreIndexDigests lists the chart repositories whose archives need not match the digests in their index.
	IgnoreIndexDigests []RepoURL `json:"ignoreIndexDigests"`
}

// Allows reports whether an address that comes from git may be called. An entry with no port allows any port.
func (s Settings) Allows(address *url.URL) bool {
	withoutPort := strings.ToLower(address.Hostname())
	withPort := net.JoinHostPort(withoutPort, cmp.Or(address.Port(), defaultPorts[address.Scheme]))
	asWritten := strings.ToLower(address.Host)
	return slices.ContainsFunc(s.AllowHosts, func(pattern string) bool {
		pattern = strings.ToLower(pattern)
		return matchGlob(pattern, withPort) || matchGlob(pattern, withoutPort) || matchGlob(pattern, asWritten)
	})
}

// Schedules says when git, the cluster and secrets are polled.
type Schedules struct {
	Git     schedule.Schedule `json:"git"`
	Cluster schedule.Schedule `json:"cluster"`
	Secrets schedule.Schedule `json:"secrets"`
}

// History bounds what the database keeps.
type History struct {
	Detail  Duration `json:"detail"`
	Keep    Duration `json:"keep"`
	MaxSize Size     `json:"maxSize"`
	// Logs is set if the last lines of failed containers are kept.
	Logs bool `json:"logs"`
}

// MetricsSettings says where the node serves its own metrics.
type MetricsSettings struct {
	Listen string `json:"listen"`
}

// RegistrySettings says where the node serves the images that bundles have brought.
type RegistrySettings struct {
	Listen string `json:"listen"`
}

// ImageSettings corrects the list of images that the manifests give.
type ImageSettings struct {
	// Extra lists images that no manifest shows, and Skip globs of those that reach the node another way.
	Extra []string `json:"extra"`
	Skip  []string `json:"skip"`
}

// WaitsForImages reports whether the node's own registry is the only one that its cluster can pull from.
func (s Settings) WaitsForImages() bool { return s.Offline && s.Registry.Listen != "" }

// CanarySettings holds the defaults of canaries.
type CanarySettings struct {
	MetricsServer string `json:"metricsServer"`
}

// Trust holds the keys that must have signed what is applied.
type Trust struct {
	KeyFiles         []string `json:"keys"`
	BundleKeyFiles   []string `json:"bundleKeys"`
	ArtifactKeyFiles []string `json:"artifactKeys"`
	// These are the contents of those files. ArtifactKeys are cosign's, for what sources take from a registry.
	ArtifactKeys []string   `json:"-"`
	Keys         trust.Keys `json:"-"`
	BundleKeys   trust.Keys `json:"-"`
}

// ForCommits returns the keys for commits and tags. With no keys, these need no signature.
func (t Trust) ForCommits() trust.Keys { return t.Keys }

// ForBundles returns the keys for bundles. Whoever may sign a commit may sign a bundle too.
func (t Trust) ForBundles() trust.Keys { return slices.Concat(t.Keys, t.BundleKeys) }

// Webhook is told of each change of state. Its URL may be a secret.
type Webhook struct {
	URL       string `json:"url"`
	TokenFile string `json:"tokenFile"`
}

// Host returns the part of the URL that may be shown, or "" if the URL is not an HTTP address.
func (w Webhook) Host() string { return HTTPHost(w.URL) }

// HTTPHost returns the host of an http or https address, and "" for any other text.
func HTTPHost(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	return u.Host
}

// Secrets says where placeholders and encrypted files get their values.
type Secrets struct {
	Vault      VaultSettings `json:"vault"`
	AgeKeyFile string        `json:"ageKeyFile"`
	// Credentials holds the variables, such as VAULT_ADDR, that a Secret in conf.d gives.
	Credentials map[string]string `json:"-"`
	// AgeKeys holds the keys named *.agekey of the Secrets in conf.d.
	AgeKeys []string `json:"-"`
}

// VaultSettings says where Vault is and how to log in to it.
type VaultSettings struct {
	Address        string `json:"address"`
	TokenFile      string `json:"tokenFile"`
	ServiceAccount string `json:"serviceAccount"`
}

// PluginSettings says how plugins are found and run.
type PluginSettings struct {
	// Env lists what a plugin gets besides PATH: NAME for the daemon's own value, or NAME=value.
	Env     []string `json:"env"`
	Timeout Duration `json:"timeout"`
	// Sockets lists the folders in which sidecars listen.
	Sockets []string `json:"sockets"`
	// Retired lists the plugins whose applications may be rendered by another tool.
	Retired []string `json:"retired"`
	// Defined holds the plugins of conf.d.
	Defined Plugins `json:"-"`
}
