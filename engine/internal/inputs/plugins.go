package inputs

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/plugin"
	"github.com/reckon-cd/reckon/engine/internal/render"
)

// LastPlugins is what is known of the plugins of an application's last render.
type LastPlugins struct {
	// Rendered is set if there has been one, and By holds the plugin of each source that had one.
	Rendered bool
	By       map[int]string
}

func (s *Set) pluginRequest(call render.PluginCall) plugin.Request {
	return plugin.Request{
		Settings:   s.Settings.Plugins,
		Asked:      s.Asked,
		ID:         fmt.Sprint(s.App.Name, " ", call.Source),
		Folder:     cmp.Or(call.Folder, "."),
		Use:        call.Use,
		Tree:       func() (plugin.Tree, error) { return call.Tree() },
		Variables:  s.variables(call.Source),
		LastPlugin: s.LastPlugins.By[call.Source],
		Rendered:   s.LastPlugins.Rendered,
	}
}

// HasPlugins reports whether the node has any.
func (s *Set) HasPlugins() bool { return s.Plugins != nil && s.Plugins.Any(s.Settings.Plugins) }

// ChoosePlugin returns the plugin that renders a source, if one does.
func (s *Set) ChoosePlugin(call render.PluginCall) (render.Choice, error) {
	if s.Plugins == nil {
		return render.Choice{}, nil
	}
	chosen, err := s.Plugins.Choose(s.ctx, s.pluginRequest(call))
	builtIn := call.Use == nil || strings.HasPrefix(call.Use.Name, "argocd-vault-plugin")
	if s.Packing && (chosen.Name != "" || !builtIn) {
		// A plugin gets the commit and nothing else, so only that need travel.
		_, err := call.Tree()
		return render.Choice{Skipped: true}, err
	}
	s.Unreachable = s.Unreachable || err != nil
	return render.Choice{Name: chosen.Name, Digest: chosen.Digest, Public: chosen.Public}, err
}

// RunPlugin returns a plugin's output. Any failure may pass, since there is no telling what a plugin reads.
func (s *Set) RunPlugin(call render.PluginCall) (output []byte, err error) {
	defer func() { s.Unreachable = s.Unreachable || err != nil }()
	request := s.pluginRequest(call)
	chosen, err := s.Plugins.Choose(s.ctx, request)
	if err != nil {
		return nil, err
	}
	if chosen.Name == "" {
		return nil, errors.New("its plugin has gone; bring it back")
	}

	capabilities, err := s.Capabilities()
	if err != nil {
		return nil, err
	}
	request.Variables["KUBE_VERSION"] = strings.TrimPrefix(capabilities.KubeVersion, "v")
	request.Variables["KUBE_API_VERSIONS"] = strings.Join(capabilities.APIVersions, ",")
	return s.Plugins.Generate(s.ctx, chosen, request)
}
