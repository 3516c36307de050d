package spec

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/engine/internal/trust"
)

// SettingsFile is the name of the settings in the configuration folder.
const SettingsFile = "reckon.yaml"

// Settings is the content of reckon.yaml.
type Settings struct {
	Kubeconfig string    `json:"kubeconfig"`
	Schedules  Schedules `json:"schedules"`
	Watch      bool      `json:"watch"`
	Offline    bool      `json:"offline"`
	History    History   `json:"history"`
	Metrics    struct {
		Listen string `json:"listen"`
	} `json:"metrics"`
	Trust         Trust     `json:"trust"`
	DropFolder    string    `json:"dropFolder"`
	Notifications []Webhook `json:"notifications"`
	Passthrough   []string  `json:"passthrough"`
	AllowHosts    []string  `json:"allowHosts"`
	Canary        struct {
		MetricsServer string `json:"metricsServer"`
	} `json:"canary"`
	Secrets Secrets        `json:"secrets"`
	Plugins PluginSettings `json:"plugins"`
}

// Schedules says when git, the cluster and secrets are polled.
type Schedules struct {
	Git     schedule.Schedule `json:"git"`
	Cluster schedule.Schedule `json:"cluster"`
	Secrets schedule.Schedule `json:"secrets"`
}

// Trust names the files of the keys that must have signed what is applied.
type Trust struct {
	Keys       []string `json:"keys"`
	BundleKeys []string `json:"bundleKeys"`
	// These are the files' contents.
	keys, bundleKeys trust.Keys
}

// ForCommits returns the keys for commits and tags. With none, they need no signature.
func (t Trust) ForCommits() trust.Keys { return t.keys }

// ForBundles returns the keys for bundles.
func (t Trust) ForBundles() trust.Keys { return slices.Concat(t.keys, t.bundleKeys) }

func readKeys(d *decoder, field string, files []string) (keys trust.Keys) {
	for i, file := range files {
		content, err := os.ReadFile(d.besideFile(file))
		if err == nil {
			err = trust.Check(string(content))
		} else {
			err = fmt.Errorf("%w; name a file of public keys that reckon's user may read", errors.Unwrap(err))
		}
		if keys = append(keys, string(content)); err != nil {
			d.errorf(fmt.Sprintf("%s[%d]", field, i), "%.60s: %v", file, err)
		}
	}
	return keys
}

// besideFile makes a relative path count from the file that names it.
func (d *decoder) besideFile(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(d.file), path)
}

// Webhook is told of each change of state. Its URL may be a secret.
type Webhook struct {
	URL       string `json:"url"`
	TokenFile string `json:"tokenFile"`
}

// Host is the part of the URL that may be shown, or "" if it is no HTTP address.
func (w Webhook) Host() string {
	if u, err := url.Parse(w.URL); err == nil && (u.Scheme == "http" || u.Scheme == "https") {
		return u.Host
	}
	return ""
}

// Allows reports whether an address from git may be called. An entry with no port allows any.
func (s Settings) Allows(address *url.URL) bool {
	return slices.ContainsFunc(s.AllowHosts, func(host string) bool {
		return matches(strings.ToLower(host), strings.ToLower(address.Host)) || matches(strings.ToLower(host), strings.ToLower(address.Hostname()))
	})
}

// History bounds what the database keeps.
type History struct {
	Detail  Duration `json:"detail"`
	Keep    Duration `json:"keep"`
	MaxSize Size     `json:"maxSize"`
}

// passthroughKinds are the kinds that reckon keeps out of the cluster unless told otherwise.
var passthroughKinds = []string{"Application", "ApplicationSet", "Canary"}

// DefaultSettings holds where reckon.yaml is silent.
func DefaultSettings() Settings {
	const day = Duration(24 * time.Hour)
	return Settings{
		Schedules: Schedules{Git: schedule.Every(time.Minute), Cluster: schedule.Every(30 * time.Second), Secrets: schedule.Every(10 * time.Minute)},
		Plugins:   PluginSettings{Timeout: Duration(90 * time.Second), Sockets: []string{cmp.Or(os.Getenv("ARGOCD_PLUGINSOCKFILEPATH"), "/run/reckon-plugins")}},
		Watch:     true,
		History:   History{Detail: 7 * day, Keep: 400 * day, MaxSize: 256 << 20},
	}
}

// LoadSettings reads dir's reckon.yaml, which may be absent.
func LoadSettings(dir string) (Settings, Problems) {
	file := filepath.Join(dir, SettingsFile)
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return DefaultSettings(), nil
	} else if err != nil {
		return DefaultSettings(), Problems{unreadable(file, err)}
	}
	return parseSettings(file, data)
}

func parseSettings(file string, data []byte) (Settings, Problems) {
	s := DefaultSettings()
	nodes, err := parseNodes(file, data)
	if err == nil && len(nodes) > 1 {
		err = &manifest.Error{Line: nodes[1].Line, Message: "a second document starts here; keep the settings in one, and put objects in conf.d"}
	}
	if err != nil {
		return s, Problems{fileProblem(file, err)}
	}
	d := newDecoder(file)
	if len(nodes) == 1 {
		d.decode(nodes[0], &s)
	}
	s.check(d)
	return s, d.problems
}

func (s *Settings) check(d *decoder) {
	for _, kind := range s.Passthrough {
		if nearest, _ := suggest.Nearest(kind, passthroughKinds); nearest != kind {
			d.errorf("passthrough", "%q is not a kind that reckon holds back; %s", kind, suggest.Hint(kind, passthroughKinds))
		}
	}
	if h := s.History; h.Keep == 0 {
		d.errorf("history.keep", "is zero, which would keep no history; write a length of time such as 400d")
	} else if h.MaxSize < 512<<10 {
		d.errorf("history.maxSize", "is less than an empty database needs; write 512Ki or more, with its unit")
	}
	s.Kubeconfig, s.DropFolder = d.besideFile(s.Kubeconfig), d.besideFile(s.DropFolder)
	s.Trust.keys, s.Trust.bundleKeys = readKeys(d, "trust.keys", s.Trust.Keys), readKeys(d, "trust.bundleKeys", s.Trust.BundleKeys)
	if s.DropFolder != "" && len(s.Trust.ForBundles()) == 0 {
		d.errorf("dropFolder", "takes only signed bundles; name a key in trust.bundleKeys")
	}
	if _, _, err := net.SplitHostPort(s.Metrics.Listen); s.Metrics.Listen != "" && err != nil {
		d.errorf("metrics.listen", `%q is not an address; write it like "127.0.0.1:9464" or ":9464"`, s.Metrics.Listen)
	}
	for i, webhook := range s.Notifications {
		if s.Notifications[i].TokenFile = d.besideFile(webhook.TokenFile); webhook.Host() == "" {
			d.errorf(fmt.Sprintf("notifications[%d].url", i), "is not an address; write it like https://hooks.example.com/reckon")
		} else if slices.ContainsFunc(s.Notifications[:i], func(other Webhook) bool { return other.URL == webhook.URL }) {
			d.errorf(fmt.Sprintf("notifications[%d].url", i), "is listed twice; remove one")
		}
	}
	s.Secrets.Vault.TokenFile, s.Secrets.AgeKeyFile = d.besideFile(s.Secrets.Vault.TokenFile), d.besideFile(s.Secrets.AgeKeyFile)
	if vault := s.Secrets.Vault; vault.Address != "" && (Webhook{URL: vault.Address}).Host() == "" {
		d.errorf("secrets.vault.address", "is not an address; write it like https://vault.example.com:8200")
	} else if vault.ServiceAccount != "" && !strings.Contains(vault.ServiceAccount, "/") {
		d.errorf("secrets.vault.serviceAccount", "has no namespace; write it like kube-system/reckon")
	}
	for i, dir := range s.Plugins.Sockets {
		s.Plugins.Sockets[i] = d.besideFile(dir)
	}
	if s.Plugins.Timeout == 0 {
		d.errorf("plugins.timeout", "leaves no time; write one such as 90s")
	}
}
