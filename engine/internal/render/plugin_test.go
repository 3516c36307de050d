package render

import (
	"errors"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

// pluginHost is a tree with one installed plugin, which is for every source.
type pluginHost struct {
	tree
	choice Choice
	output string
	runs   int
}

func (*pluginHost) HasPlugins() bool                          { return true }
func (h *pluginHost) ChoosePlugin(PluginCall) (Choice, error) { return h.choice, nil }

func (h *pluginHost) RunPlugin(PluginCall) ([]byte, error) {
	h.runs++
	return []byte(h.output), nil
}

func (*pluginHost) Unseal(string, []byte) ([]byte, []string, error) {
	return nil, nil, errors.ErrUnsupported
}

func TestWhenAnInstalledPluginRuns(t *testing.T) {
	installed := Choice{Name: "cue", Public: true}
	tests := map[string]struct {
		source string
		choice Choice
		want   string
		runs   int
	}{
		"it discovers a source that names no tool": {"", installed, "from-plugin", 1},
		"it leaves a source that names a tool":     {"directory: {recurse: true}", installed, "from-file", 0},
		"no plugin discovers the source":           {"", Choice{}, "from-file", 0},
		"a skipped plugin makes nothing":           {"", Choice{Name: "cue", Skipped: true}, "", 0},
	}
	r := newRenderer(t, DefaultLimits)
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			files := tree{"app/a.yaml": configMap("from-file")}
			host := &pluginHost{tree: files, choice: tt.choice, output: configMap("from-plugin")}
			output, _, err := r.Render(t.Context(), host, jobFor(t, tt.source))
			check.OK(t, err)
			check.Equal(t, "the names", names(t, output), tt.want)
			check.Equal(t, "the runs", host.runs, tt.runs)
		})
	}
}

func TestEmptyPluginOutputNeedsAllowEmpty(t *testing.T) {
	r := newRenderer(t, DefaultLimits)
	host := &pluginHost{tree: tree{"app/a.cue": ""}, choice: Choice{Name: "cue"}}
	job := jobFor(t, "")
	_, _, err := r.Render(t.Context(), host, job)
	check.Fails(t, err, "the output of the plugin cue is empty")

	job.AllowEmpty = true
	_, _, err = r.Render(t.Context(), host, job)
	check.OK(t, err)
}

func TestTheVaultPluginIsBuiltIn(t *testing.T) {
	const helmArgs = `plugin: {env: [{name: HELM_ARGS, value: "--set a=x,b=z"}]}`
	tests := map[string]struct {
		files        tree
		source, want string
	}{
		"plain manifests": {tree{"app/sub/a.yaml": configMap("a") + "data: {a: <path:a#b>}"}, "plugin: {}", "a"},
		"a kustomization": {kustomized, "plugin: {}", "own-till"},
		"a chart":         {chartWith(configMap("{{ .Values.a }}-{{ .Values.b }}")), helmArgs, "x-z"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			output := mustRender(t, tt.files, tt.source)
			check.Equal(t, "the names", names(t, output), tt.want)
			check.Equal(t, "the pending sources", len(output.Pending), 1)
			check.Equal(t, "the end of its objects", output.Pending[0].End, 1)
		})
	}
}
