package spec

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// PluginUse is a source's plugin block. With no name, a plugin is discovered.
type PluginUse struct {
	Name string `json:"name,omitempty"`
	Env  []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"env,omitempty"`
	Parameters []struct {
		Name   string            `json:"name"`
		String *string           `json:"string,omitempty"`
		Array  []string          `json:"array,omitempty"`
		Map    map[string]string `json:"map,omitempty"`
	} `json:"parameters,omitempty"`
}

// PublicAnnotation, on a plugin, says that its output holds no secret outside Secrets.
const PublicAnnotation = "reckon/public"

// Plugin is a ConfigManagementPlugin.
type Plugin struct {
	// Name includes the version, if it has one.
	Name             string
	Init, Generate   Command
	Discover         Discovery
	PreserveFileMode bool
	Public           bool
}

// Command is a program with its arguments.
type Command []string

// Discovery says which folders a plugin is for. At most one field is set.
type Discovery struct {
	FileName, Glob string
	Command        Command
}

// IsSet reports whether the plugin can be chosen without its name.
func (d Discovery) IsSet() bool { return d.FileName != "" || d.Glob != "" || len(d.Command) > 0 }

type command struct {
	open
	Command []string `json:"command"`
	Args    []string `json:"args"`
}

func (c command) words() Command {
	if len(c.Command) == 0 {
		return nil
	}
	return slices.Concat(c.Command, c.Args)
}

type pluginSpec struct {
	open
	// Name is for the older list.
	Name     string  `json:"name"`
	Version  string  `json:"version"`
	Init     command `json:"init"`
	Generate command `json:"generate"`
	Discover struct {
		FileName string `json:"fileName"`
		Find     struct {
			command
			Glob string `json:"glob"`
		} `json:"find"`
	} `json:"discover"`
	PreserveFileMode bool `json:"preserveFileMode"`
	ProvideGitCreds  bool `json:"provideGitCreds"`
}

func (s pluginSpec) plugin(d *decoder, field, name string) Plugin {
	p := Plugin{Name: strings.TrimSuffix(name+"-"+s.Version, "-"), Init: s.Init.words(), Generate: s.Generate.words(), PreserveFileMode: s.PreserveFileMode}
	switch find := s.Discover.Find; {
	case s.Discover.FileName != "":
		p.Discover.FileName = s.Discover.FileName
	case find.Glob != "":
		p.Discover.Glob = find.Glob
	default:
		p.Discover.Command = find.words()
	}
	if name == "" || p.Generate == nil {
		d.errorf(field, "the plugin %s lacks a name or generate.command; give it both", name)
	}
	if s.ProvideGitCreds {
		d.warnf(field, "provideGitCreds is ignored; give the plugin %s credentials of its own", name)
	}
	return p
}

func decodePlugin(d *decoder, node *yaml.Node) Plugin {
	var doc struct {
		open
		Metadata Metadata   `json:"metadata"`
		Spec     pluginSpec `json:"spec"`
	}
	d.decode(node, &doc)
	p := doc.Spec.plugin(d, "spec", doc.Metadata.Name)
	p.Public = doc.Metadata.Annotations[PublicAnnotation] == "true"
	return p
}

// Plugins holds definitions by name. One with a mistake has no Generate, and fails the applications that it would serve.
type Plugins map[string]Plugin

func (all Plugins) add(d *decoder, p Plugin) {
	if _, twice := all[p.Name]; twice {
		d.errorf("", "the plugin %s is defined twice; remove one", p.Name)
	}
	if d.problems.Err() != nil {
		p.Generate = nil
	}
	all[p.Name] = p
}

// addEmbedded reads the definitions in a ConfigMap's values, and reports whether it has any.
func (all Plugins) addEmbedded(d *decoder, data map[string]string) (found bool) {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if key != olderPlugins && !strings.Contains(data[key], "ConfigManagementPlugin") {
			continue
		}
		inner := newDecoder(d.file)
		nodes, err := parseNodes("plugin.yaml", []byte(data[key]))
		if found = true; err != nil {
			d.errorf("data."+key, "line %v", err)
		}
		for _, node := range nodes {
			var older []pluginSpec
			if key != olderPlugins {
				all.add(inner, decodePlugin(inner, node))
			} else if inner.decode(node, &older); len(older) > 0 {
				for _, s := range older {
					// These ran in the checkout itself.
					s.PreserveFileMode = true
					all.add(inner, s.plugin(inner, "", s.Name))
				}
			}
		}
		for _, problem := range inner.problems {
			d.report(problem.Severity, "data."+key, "%s", strings.TrimPrefix(problem.Field+": "+problem.Message, ": "))
		}
	}
	return found
}

const olderPlugins = "configManagementPlugins"

// PluginSettings says how plugins are run and found.
type PluginSettings struct {
	// Env lists what a plugin gets besides PATH: NAME for the daemon's own value, or NAME=value.
	Env     []string `json:"env"`
	Timeout Duration `json:"timeout"`
	// Sockets lists the folders in which sidecars listen.
	Sockets []string `json:"sockets"`
	// Retired lists those whose applications may now be rendered by another tool.
	Retired []string `json:"retired"`
	// Defined holds those of conf.d.
	Defined Plugins `json:"-"`
}

// AVPSecret is the name under which argocd-vault-plugin's users commonly keep its settings.
const AVPSecret = "argocd-vault-plugin-credentials" //nolint:gosec // A name.

// Secrets says where placeholders and encrypted files get their values.
type Secrets struct {
	Vault struct {
		Address        string `json:"address"`
		TokenFile      string `json:"tokenFile"`
		ServiceAccount string `json:"serviceAccount"`
	} `json:"vault"`
	AgeKeyFile string `json:"ageKeyFile"`
	// Credentials holds the keys of conf.d's AVPSecret.
	Credentials map[string]string `json:"-"`
}

// With adds to the settings the parts of conf.d that belong with them.
func (s Settings) With(objects *Objects) Settings {
	s.Plugins.Defined, s.Secrets.Credentials = objects.Plugins, objects.Secrets[AVPSecret]
	return s
}
