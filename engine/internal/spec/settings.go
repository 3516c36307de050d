package spec

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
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
	Passthrough []string `json:"passthrough"`
	AllowHosts  []string `json:"allowHosts"`
	Canary      struct {
		MetricsServer string `json:"metricsServer"`
	} `json:"canary"`
	Secrets struct {
		Vault struct {
			Address   string `json:"address"`
			TokenFile string `json:"tokenFile"`
		} `json:"vault"`
		AgeKeyFile string `json:"ageKeyFile"`
	} `json:"secrets"`
}

// Schedules says when git and the cluster are polled.
type Schedules struct {
	Git     schedule.Schedule `json:"git"`
	Cluster schedule.Schedule `json:"cluster"`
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
		Schedules: Schedules{Git: schedule.Every(time.Minute), Cluster: schedule.Every(30 * time.Second)},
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
	if s.Kubeconfig != "" && !filepath.IsAbs(s.Kubeconfig) {
		s.Kubeconfig = filepath.Join(filepath.Dir(file), s.Kubeconfig)
	}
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
	idle := []struct {
		field string
		set   bool
	}{
		{"metrics.listen", s.Metrics.Listen != ""},
		{"canary.metricsServer", s.Canary.MetricsServer != ""},
		{"secrets", s.Secrets != DefaultSettings().Secrets},
	}
	for _, setting := range idle {
		if setting.set {
			d.warnf(setting.field, "has no effect in this release")
		}
	}
}
