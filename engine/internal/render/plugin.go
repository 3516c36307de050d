package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Host is implemented by Inputs that have plugins, and the key to encrypted files.
type Host interface {
	HasPlugins() bool
	// ChoosePlugin returns a choice with no name if no installed plugin is for the source.
	ChoosePlugin(PluginCall) (Choice, error)
	RunPlugin(PluginCall) ([]byte, error)
	Unseal(name string, data []byte) (plain []byte, secrets []string, err error)
}

// PluginCall is a question about one source. Its JSON form is stored in cache keys.
type PluginCall struct {
	Source int
	Folder string
	Use    *api.PluginUse
	// Tree is the source's repository, or its chart.
	Tree func() (Tree, error) `json:"-"`
}

// Choice is an installed plugin. Its printed form is stored in cache keys, so its fields keep their order.
type Choice struct {
	Name, Digest string
	// Public is set if the plugin's output holds no secrets outside of Secrets.
	Public bool
	// Skipped is set where plugins are not run, as in making a bundle.
	Skipped bool
}

func (c Choice) sum(err error) string {
	if c.Name == "" && err == nil {
		return ""
	}
	return fmt.Sprint(c, err)
}

// decodePluginCall reads a worker's question in the daemon, and adds the source's files to it.
func decodePluginCall(inputs Inputs, place Place, encoded string) PluginCall {
	var call PluginCall
	_ = json.Unmarshal([]byte(encoded), &call) // renderByPlugin encoded it.

	call.Tree = sync.OnceValues(func() (Tree, error) {
		if call.Folder != "" {
			return inputs.Tree(place)
		}
		archive, err := inputs.Archive(place.Source)
		if err != nil {
			return nil, err
		}
		tree, _, err := unpackChart(archive.Data)
		return tree, err
	})
	return call
}

// renderByPlugin reports whether an installed plugin is for the source, and runs it if so.
func renderByPlugin(t task, files *files, out *collector) (handled bool, err error) {
	source := files.place.Source
	call, _ := json.Marshal(PluginCall{Source: source, Folder: t.Path, Use: t.Plugin}) // It holds only plain values.
	chosen, err := files.get(opChoosePlugin, string(call))
	if err != nil {
		return false, err
	}
	plugin := chosen.Choice
	if plugin.Skipped {
		return true, nil
	}
	if plugin.Name == "" {
		return false, nil
	}

	out.Plugins[source] = plugin.Name
	if !plugin.Public {
		out.opaque = true
	}
	output, err := files.get(opRunPlugin, string(call))
	if err != nil {
		return true, err
	}
	return true, addPluginOutput(t, plugin.Name, output.Data, out)
}

func addPluginOutput(t task, plugin string, output []byte, out *collector) error {
	origin := "the output of the plugin " + plugin
	docs, err := splitJSONOrYAML(output)
	if err != nil {
		return fmt.Errorf("%s:%w", origin, err)
	}

	before := len(out.Objects)
	err = forEachDocument(origin, docs, func(line int, value any) error {
		return out.add(fmt.Sprintf("%s:%d", origin, line), value)
	})
	if err != nil {
		return err
	}

	if len(out.Objects) == before && !t.AllowEmpty {
		// A shell pipeline whose first command fails also succeeds with no output.
		const format = "%s is empty, which would remove every object; " +
			"check the plugin, or set syncPolicy.automated.allowEmpty"
		return fmt.Errorf(format, origin)
	}
	return nil
}

func splitJSONOrYAML(data []byte) ([]manifest.Document, error) {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		if docs, err := manifest.Split("output.json", data); err == nil {
			return docs, nil
		}
	}
	return manifest.Split("output.yaml", data)
}
