package world

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/plugin"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/resolve"
	"github.com/reckon-cd/reckon/engine/internal/secrets/avp"
	"github.com/reckon-cd/reckon/engine/internal/secrets/sops"
)

// Plugged is what is known of the plugins of an application's last render.
type Plugged struct {
	// Rendered is set if there has been one, and By holds the plugin of each source that had one.
	Rendered bool
	By       map[int]string
}

var buildVariables = []string{
	"ARGOCD_APP_NAME", "ARGOCD_APP_NAMESPACE", "ARGOCD_APP_PROJECT_NAME", "ARGOCD_APP_REVISION", "ARGOCD_APP_REVISION_SHORT", "ARGOCD_APP_REVISION_SHORT_8",
	"ARGOCD_APP_SOURCE_PATH", "ARGOCD_APP_SOURCE_REPO_URL", "ARGOCD_APP_SOURCE_TARGET_REVISION",
}

func (w *World) pluginRequest(call render.PluginCall) plugin.Request {
	r := plugin.Request{
		Settings: w.Settings.Plugins, Asked: w.Asked, ID: fmt.Sprint(w.App.Name, " ", call.Source), Folder: cmp.Or(call.Folder, "."), Use: call.Use,
		Tree: func() (plugin.Tree, error) { return call.Tree() }, Variables: map[string]string{}, Was: w.Plugged.By[call.Source], Rendered: w.Plugged.Rendered,
	}
	for _, name := range buildVariables {
		r.Variables[name] = w.Variable(call.Source, name)
	}
	return r
}

// HasPlugins is render.Host's.
func (w *World) HasPlugins() bool { return w.Plugins != nil && w.Plugins.Any(w.Settings.Plugins) }

// ChoosePlugin is render.Host's.
func (w *World) ChoosePlugin(call render.PluginCall) (render.Choice, error) {
	if w.Plugins == nil {
		return render.Choice{}, nil
	}
	p, err := w.Plugins.Choose(w.ctx, w.pluginRequest(call))
	if builtIn := call.Use == nil || strings.HasPrefix(call.Use.Name, "argocd-vault-plugin"); w.Packing && (p.Name != "" || !builtIn) {
		// A plugin gets the commit and nothing else, so only that need travel.
		_, err := call.Tree()
		return render.Choice{Skipped: true}, err
	}
	w.Unreachable = w.Unreachable || err != nil
	return render.Choice{Name: p.Name, Digest: p.Digest, Public: p.Public}, err
}

// RunPlugin is render.Host's. A failure may pass, since there is no telling what a plugin reads.
func (w *World) RunPlugin(call render.PluginCall) (output []byte, err error) {
	defer func() { w.Unreachable = w.Unreachable || err != nil }()
	r := w.pluginRequest(call)
	p, err := w.Plugins.Choose(w.ctx, r)
	if err != nil || p.Name == "" {
		return nil, cmp.Or(err, errors.New("its plugin has gone; bring it back"))
	}
	c, err := w.Capabilities()
	if err != nil {
		return nil, err
	}
	r.Variables["KUBE_VERSION"], r.Variables["KUBE_API_VERSIONS"] = strings.TrimPrefix(c.KubeVersion, "v"), strings.Join(c.APIVersions, ",")
	return w.Plugins.Generate(w.ctx, p, r)
}

// Unseal is render.Host's.
func (w *World) Unseal(name string, data []byte) ([]byte, []string, error) {
	if w.Packing {
		plain, err := sops.Blank(name, data)
		return plain.Data, nil, err
	}
	plain, err := resolve.Unseal(w.Settings.Secrets, name, data)
	// The key may yet come.
	w.Unreachable = w.Unreachable || err != nil
	return plain.Data, plain.Values, err
}

// ResolveSecrets replaces the placeholders of a render.
func (w *World) ResolveSecrets(resolver *resolve.Resolver, project *api.Project, objects [][]byte, pending []render.Pending) ([][]byte, error) {
	return render.Resolve(objects, pending, func(p render.Pending) avp.Read {
		return resolver.Reader(w.ctx, resolve.Request{Settings: w.Settings, Project: project, Env: p.Env, ReadFile: func(name string) ([]byte, error) {
			if p.Folder == "" || path.IsAbs(name) {
				return nil, errors.New("it is outside the repository")
			}
			tree, err := w.Tree(render.Place{Source: p.Source})
			if err != nil {
				return nil, err
			}
			return render.ReadFile(tree, path.Join(p.Folder, name))
		}})
	})
}
