package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/engine/internal/trust"
)

// SettingsFile is the name of the settings in the configuration folder.
const SettingsFile = "reckon.yaml"

// minDatabaseSize is what an empty database needs.
const minDatabaseSize = 512 << 10

// passthroughKinds are the kinds that reckon keeps out of the cluster unless it is told otherwise.
var passthroughKinds = []string{"Application", "ApplicationSet", "Canary"}

// DefaultSettings returns the settings that hold where reckon.yaml is silent.
func DefaultSettings() api.Settings {
	const day = api.Duration(24 * time.Hour)
	return api.Settings{
		Schedules: api.Schedules{
			Git:     schedule.Every(time.Minute),
			Cluster: schedule.Every(30 * time.Second),
			Secrets: schedule.Every(10 * time.Minute),
		},
		Hub:     api.HubSettings{Schedule: schedule.Every(time.Minute)},
		Flux:    api.FluxSettings{StrictSubstitution: true, ChartDigestSuffix: true},
		Watch:   true,
		History: api.History{Detail: 7 * day, Keep: 400 * day, MaxSize: 256 << 20, Logs: true},
		Plugins: api.PluginSettings{
			Timeout: api.Duration(90 * time.Second),
			Sockets: []string{cmp.Or(os.Getenv("ARGOCD_PLUGINSOCKFILEPATH"), "/run/reckon-plugins")},
		},
	}
}

// LoadSettings reads the reckon.yaml of a configuration folder. The file may be absent.
func LoadSettings(dir string) (api.Settings, api.Problems) {
	file := filepath.Join(dir, SettingsFile)
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return DefaultSettings(), nil
	}
	if err != nil {
		return DefaultSettings(), api.Problems{unreadable(file, err)}
	}
	return parseSettings(file, data)
}

// Complete returns the settings with the parts of conf.d that belong with them: the plugins, the login to Vault,
// the keys for SOPS, and what Flux's objects may read.
func Complete(settings api.Settings, objects *Objects) api.Settings {
	settings.Plugins.Defined = objects.Plugins
	settings.Secrets.Credentials = objects.Secrets[argocd.AVPSecret]
	settings.Secrets.AgeKeys = objects.ageKeys
	settings.Flux.ConfigMaps, settings.Flux.OnNode = objects.fluxConfigMaps, objects.fluxOnNode
	return settings
}

func parseSettings(file string, data []byte) (api.Settings, api.Problems) {
	settings := DefaultSettings()
	nodes, err := decode.Parse(file, data)
	if err != nil {
		return settings, api.Problems{decode.FileProblem(file, err)}
	}
	if len(nodes) > 1 {
		const message = "a second document starts here; keep the settings in one, and put objects in conf.d"
		return settings, api.Problems{{Severity: api.Error, File: file, Line: nodes[1].Line, Message: message}}
	}
	d := decode.New(file)
	if len(nodes) == 1 {
		d.Decode(nodes[0], &settings)
	}
	resolvePaths(d, &settings)
	checkPassthrough(d, settings.Passthrough)
	checkHistory(d, settings.History)
	readTrust(d, &settings)
	checkMetrics(d, settings.Metrics)
	checkAirgap(d, settings)
	checkSite(d, &settings)
	checkNotifications(d, settings.Notifications)
	checkVault(d, settings.Secrets.Vault)
	if settings.Plugins.Timeout == 0 {
		d.Errorf("plugins.timeout", "leaves no time; write one such as 90s")
	}
	return settings, d.Problems
}

// resolvePaths makes the relative paths in the settings count from the configuration folder.
func resolvePaths(d *decode.Decoder, s *api.Settings) {
	paths := []*string{
		&s.Kubeconfig, &s.DropFolder, &s.Secrets.Vault.TokenFile, &s.Secrets.AgeKeyFile,
		&s.Hub.TokenFile, &s.Hub.CAFile,
	}
	for i := range s.Notifications {
		paths = append(paths, &s.Notifications[i].TokenFile)
	}
	for i := range s.Plugins.Sockets {
		paths = append(paths, &s.Plugins.Sockets[i])
	}
	for _, path := range paths {
		*path = d.BesideFile(*path)
	}
}

func checkPassthrough(d *decode.Decoder, kinds []string) {
	for _, kind := range kinds {
		if !slices.Contains(passthroughKinds, kind) {
			d.Errorf("passthrough",
				"%q is not a kind that reckon holds back; %s", kind, suggest.Hint(kind, passthroughKinds))
		}
	}
}

func checkHistory(d *decode.Decoder, history api.History) {
	switch {
	case history.Keep == 0:
		d.Errorf("history.keep", "is zero, which would keep no history; write a length of time such as 400d")
	case history.MaxSize < minDatabaseSize:
		d.Errorf("history.maxSize", "is less than an empty database needs; write 512Ki or more, with its unit")
	}
}

func readTrust(d *decode.Decoder, s *api.Settings) {
	s.Trust.Keys = readKeys(d, "trust.keys", s.Trust.KeyFiles, trust.Check)
	s.Trust.BundleKeys = readKeys(d, "trust.bundleKeys", s.Trust.BundleKeyFiles, trust.Check)
	s.Trust.ArtifactKeys = readKeys(d, "trust.artifactKeys", s.Trust.ArtifactKeyFiles, trust.CheckCosignKey)
	if s.DropFolder != "" && len(s.Trust.ForBundles()) == 0 {
		d.Errorf("dropFolder", "takes only signed bundles; name a key in trust.bundleKeys")
	}
}

// readKeys returns an entry for each file, even one that fails, since no entries would mean that nothing is checked.
func readKeys(d *decode.Decoder, field string, files []string, check func(content string) error) trust.Keys {
	var keys trust.Keys
	for i, file := range files {
		content, err := readKeyFile(d.BesideFile(file), check)
		if err != nil {
			// The name is cut short, in case someone has pasted a key in its place.
			d.Errorf(decode.Item(field, i), "%.60s: %v", file, err)
		}
		keys = append(keys, content)
	}
	return keys
}

func readKeyFile(file string, check func(content string) error) (string, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("%w; name a file of public keys that reckon's user may read", withoutPath(err))
	}
	return string(content), check(string(content))
}

func checkMetrics(d *decode.Decoder, metrics api.MetricsSettings) {
	if metrics.Listen == "" {
		return
	}
	if _, _, err := net.SplitHostPort(metrics.Listen); err != nil {
		d.Errorf("metrics.listen", `%q is not an address; write it like "127.0.0.1:9464" or ":9464"`, metrics.Listen)
	}
}

func checkNotifications(d *decode.Decoder, webhooks []api.Webhook) {
	seen := map[string]bool{}
	for i, webhook := range webhooks {
		field := decode.Item("notifications", i) + ".url"
		switch {
		case webhook.Host() == "":
			d.Errorf(field, "is not an address; write it like https://hooks.example.com/reckon")
		case seen[webhook.URL]:
			d.Errorf(field, "is listed twice; remove one")
		}
		seen[webhook.URL] = true
	}
}

func checkVault(d *decode.Decoder, vault api.VaultSettings) {
	switch {
	case vault.Address != "" && api.HTTPHost(vault.Address) == "":
		d.Errorf("secrets.vault.address", "is not an address; write it like https://vault.example.com:8200")
	case vault.ServiceAccount != "" && !strings.Contains(vault.ServiceAccount, "/"):
		d.Errorf("secrets.vault.serviceAccount", "has no namespace; write it like kube-system/reckon")
	}
}
