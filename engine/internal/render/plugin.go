package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Host is a World that has plugins, and the key to encrypted files.
type Host interface {
	HasPlugins() bool
	// ChoosePlugin returns a choice with no name if no installed plugin is for the source.
	ChoosePlugin(PluginCall) (Choice, error)
	RunPlugin(PluginCall) ([]byte, error)
	Unseal(name string, data []byte) (plain []byte, secrets []string, err error)
}

// PluginCall is a question about one source.
type PluginCall struct {
	Source int
	Folder string
	Use    *api.PluginUse
	// Tree is the source's repository, or its chart.
	Tree func() (Tree, error) `json:"-"`
}

// Choice is an installed plugin.
type Choice struct {
	Name, Digest string
	Public       bool
	// Skipped is set where plugins are not run, as in making a bundle.
	Skipped bool
}

func (c Choice) sum(err error) string {
	if c.Name == "" && err == nil {
		return ""
	}
	return fmt.Sprint(c, err)
}

// The plugins that reckon serves itself, unless one of that name is installed.
const (
	avpPlain     = "argocd-vault-plugin"
	avpHelm      = avpPlain + "-helm"
	avpKustomize = avpPlain + "-kustomize"
)

// pluginCall is the parent's reading of a worker's question.
func pluginCall(world World, place Place, encoded string) (call PluginCall) {
	_ = json.Unmarshal([]byte(encoded), &call) // The worker wrote it.
	call.Tree = sync.OnceValues(func() (Tree, error) {
		if call.Folder != "" {
			return world.Tree(place)
		}
		data, err := world.Archive(place.Source)
		if err != nil {
			return nil, err
		}
		tree, _, err := unpackChart(data)
		return tree, err
	})
	return call
}

// renderByPlugin reports whether an installed plugin has rendered the source.
func renderByPlugin(t task, files *files, out *collector) (bool, error) {
	call, _ := json.Marshal(PluginCall{Source: files.place.Source, Folder: t.Path, Use: t.Plugin})
	a, err := files.get(opChoosePlugin, string(call))
	if err != nil || a.Choice.Name == "" || a.Choice.Skipped {
		return a.Choice.Skipped, err
	}
	name := "the output of the plugin " + a.Choice.Name
	out.Plugins[files.place.Source], out.opaque = a.Choice.Name, out.opaque || !a.Choice.Public
	if a, err = files.get(opRunPlugin, string(call)); err != nil {
		return true, err
	}
	docs, err := manifest.Split("output.json", a.Data)
	if err != nil || !bytes.HasPrefix(bytes.TrimSpace(a.Data), []byte("{")) {
		docs, err = manifest.Split("output.yaml", a.Data)
	}
	before := len(out.Objects)
	for i := 0; err == nil && i < len(docs); i++ {
		var value any
		if value, err = docs[i].Value(); err == nil && value != nil {
			if err := out.add(fmt.Sprintf("%s:%d", name, docs[i].Line), value); err != nil {
				return true, err
			}
		}
	}
	switch {
	case err != nil:
		return true, fmt.Errorf("%s:%w", name, err)
	case len(out.Objects) == before && !t.AllowEmpty:
		// A shell pipe whose first half fails looks just so.
		return true, fmt.Errorf("%s is empty, which would remove every object; check the plugin, or set syncPolicy.automated.allowEmpty", name)
	}
	return true, nil
}

// builtIn turns a source that names argocd-vault-plugin into one for reckon's own renderers.
func builtIn(t task, files *files, out *collector) (tool api.Tool, err error) {
	env := map[string]string{}
	for _, entry := range t.Plugin.Env {
		env[entry.Name] = files.expand(entry.Value)
	}
	out.pending = &Pending{Source: files.place.Source, Folder: t.Path, Env: env}
	name := t.Plugin.Name
	switch {
	case name != "":
	case t.Path == "" || files.exists(path.Join(t.Path, "Chart.yaml")):
		name = avpHelm
	case kustomizationIn(t.Path, files) != "":
		name = avpKustomize
	case hasPlaceholders(t.Path, files):
		name = avpPlain
	default:
		return tool, errors.New("no plugin discovers the folder; name one in spec.source.plugin, or see 'reckon plugin list'")
	}
	switch {
	case name == avpHelm:
		tool.Helm, err = helmArguments(env["HELM_ARGS"])
		tool.Helm.Values = env["HELM_VALUES"]
	case name != avpPlain && name != avpKustomize:
		err = fmt.Errorf("no plugin is called %q; define it in conf.d or start its sidecar, and see 'reckon plugin list'", name)
	case t.Path == "":
		err = fmt.Errorf("a chart needs the plugin %s; name that one", avpHelm)
	case name == avpPlain:
		tool.Directory = api.Directory{Recurse: true, Exclude: "*.jsonnet"}
	case kustomizationIn(t.Path, files) == "":
		err = fmt.Errorf("the folder has no kustomization.yaml, which %s needs; check the path", name)
	}
	return tool, err
}

func hasPlaceholders(folder string, files *files) (found bool) {
	// A failure is noted as the files' refusal.
	_ = files.walk(folder, func(name string, isDir bool) bool { return found || !isDir && path.Ext(name) != ".yaml" }, func(name string) error {
		data, err := files.read(path.Join(folder, name))
		found = bytes.Contains(data, []byte("<path")) || bytes.Contains(data, []byte("avp.kubernetes.io"))
		return err
	})
	return found
}

// helmArguments reads the flags of 'helm template' that only choose values.
func helmArguments(text string) (h api.Helm, err error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringSliceVarP(&h.ValueFiles, "values", "f", nil, "")
	flags.StringVarP(&h.Namespace, "namespace", "n", "", "")
	flags.StringVar(&h.KubeVersion, "kube-version", "", "")
	flags.StringSliceVarP(&h.APIVersions, "api-versions", "a", nil, "")
	flags.BoolVar(&h.SkipTests, "skip-tests", false, "")
	flags.BoolVar(&h.SkipSchemaValidation, "skip-schema-validation", false, "")
	flags.Bool("dependency-update", false, "")
	crds := flags.Bool("include-crds", false, "")
	for _, flag := range []string{"set", "set-string", "set-file"} {
		flags.Func(flag, "", func(list string) error {
			for _, pair := range assignment.FindAllStringSubmatch(list, -1) {
				if flag == "set-file" {
					h.FileParameters = append(h.FileParameters, api.HelmFile{Name: pair[1], Path: pair[2]})
				} else {
					h.Parameters = append(h.Parameters, api.HelmParameter{Name: pair[1], Value: strings.ReplaceAll(pair[2], "$", "$$"), ForceString: flag != "set"})
				}
			}
			return nil
		})
	}
	if err := flags.Parse(strings.Fields(text)); err != nil || flags.NArg() > 0 {
		return h, fmt.Errorf("HELM_ARGS: %w; keep to the flags that choose values, or install %s as a plugin", cmp.Or(err, errors.New("a word is no flag")), avpHelm)
	}
	// A block with no value would choose no tool.
	h.SkipCRDs, h.Version = !*crds, "v4"
	return h, nil
}

var assignment = regexp.MustCompile(`([^=,]+)=(\{[^}]*\}|(?:\\.|[^,\\])*)`)
