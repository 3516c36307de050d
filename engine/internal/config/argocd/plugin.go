package argocd

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
)

const (
	// LegacyPluginsKey is the key of argocd-cm under which Argo CD listed plugins before it had sidecars.
	LegacyPluginsKey = "configManagementPlugins"
	// publicAnnotation says that a plugin's output holds no secret outside Secrets.
	publicAnnotation = "reckon/public"
)

type pluginSpec struct {
	decode.Open
	// Name is set only in the legacy list.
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

type command struct {
	decode.Open
	Command []string `json:"command"`
	Args    []string `json:"args"`
}

func (c command) words() api.Command {
	if len(c.Command) == 0 {
		return nil
	}
	return slices.Concat(c.Command, c.Args)
}

// AddPlugin reads a ConfigManagementPlugin.
func (c *NodeConfig) AddPlugin(d *decode.Decoder, node *yaml.Node) {
	var doc struct {
		decode.Open
		Metadata decode.Metadata `json:"metadata"`
		Spec     pluginSpec      `json:"spec"`
	}
	d.Decode(node, &doc)
	plugin := readPlugin(d, "spec", doc.Metadata.Name, doc.Spec)
	plugin.Public = doc.Metadata.Annotations[publicAnnotation] == "true"
	c.addPlugin(d, plugin)
}

func (c *NodeConfig) addLegacyPlugins(d *decode.Decoder, node *yaml.Node) {
	var specs []pluginSpec
	d.Decode(node, &specs)
	for _, spec := range specs {
		// Argo CD ran these in the checkout itself, where files have their modes.
		spec.PreserveFileMode = true
		c.addPlugin(d, readPlugin(d, "", spec.Name, spec))
	}
}

func (c *NodeConfig) addPlugin(d *decode.Decoder, plugin api.Plugin) {
	if _, defined := c.Plugins[plugin.Name]; defined {
		d.Errorf("", "the plugin %s is defined twice; remove one", plugin.Name)
	}
	if d.Problems.Err() != nil {
		plugin.Generate = nil
	}
	c.Plugins[plugin.Name] = plugin
}

func readPlugin(d *decode.Decoder, field, name string, spec pluginSpec) api.Plugin {
	plugin := api.Plugin{
		Name:             strings.TrimSuffix(name+"-"+spec.Version, "-"),
		Init:             spec.Init.words(),
		Generate:         spec.Generate.words(),
		PreserveFileMode: spec.PreserveFileMode,
	}
	switch {
	case spec.Discover.FileName != "":
		plugin.Discover.FileName = spec.Discover.FileName
	case spec.Discover.Find.Glob != "":
		plugin.Discover.Glob = spec.Discover.Find.Glob
	default:
		plugin.Discover.Command = spec.Discover.Find.words()
	}
	if name == "" || plugin.Generate == nil {
		d.Errorf(field, "the plugin %s lacks a name or generate.command; give it both", name)
	}
	if spec.ProvideGitCreds {
		d.Warnf(field, "provideGitCreds is ignored; give the plugin %s credentials of its own", name)
	}
	return plugin
}

// pluginKeys lists the keys of a ConfigMap whose values define plugins.
func pluginKeys(data map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(data)), func(key string) bool {
		return key != LegacyPluginsKey && !strings.Contains(data[key], "ConfigManagementPlugin")
	})
}

// addEmbeddedPlugins reads the plugins in a ConfigMap's values. Their problems are reported at the key.
func (c *NodeConfig) addEmbeddedPlugins(d *decode.Decoder, data map[string]string) {
	for _, key := range pluginKeys(data) {
		nodes, err := decode.Parse("plugin.yaml", []byte(data[key]))
		if err != nil {
			d.Errorf("data."+key, "line %v", err)
		}
		inner := decode.New(d.File)
		for _, node := range nodes {
			if key == LegacyPluginsKey {
				c.addLegacyPlugins(inner, node)
			} else {
				c.AddPlugin(inner, node)
			}
		}
		for _, problem := range inner.Problems {
			d.Report(problem.Severity, "data."+key, strings.TrimPrefix(problem.Field+": "+problem.Message, ": "))
		}
	}
}
