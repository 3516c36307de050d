package render

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// These are the plugins that reckon implements itself, unless one of that name is installed.
const (
	avpPlain     = "argocd-vault-plugin"
	avpHelm      = avpPlain + "-helm"
	avpKustomize = avpPlain + "-kustomize"
)

// toolForVaultPlugin returns the settings with which reckon's own tools do the work of argocd-vault-plugin,
// and marks the source's placeholders to be replaced.
func toolForVaultPlugin(t task, files *files, out *collector) (api.Tool, error) {
	env := map[string]string{}
	for _, entry := range t.Plugin.Env {
		env[entry.Name] = files.expand(entry.Value)
	}
	out.pending = &Pending{Source: files.place.Source, Folder: t.Path, Env: env}

	name := t.Plugin.Name
	if name == "" {
		name = discoverVaultPlugin(t.Path, files)
	}

	switch {
	case name == "":
		return api.Tool{}, errors.New("no plugin discovers the folder; " +
			"name one in spec.source.plugin, or see 'reckon plugin list'")
	case name == avpHelm:
		helm, err := parseHelmArgs(env["HELM_ARGS"])
		helm.Values = env["HELM_VALUES"]
		return api.Tool{Helm: helm}, err
	case name != avpPlain && name != avpKustomize:
		const format = "no plugin is called %q; define it in conf.d or start its sidecar, and see 'reckon plugin list'"
		return api.Tool{}, fmt.Errorf(format, name)
	case t.Path == "":
		return api.Tool{}, fmt.Errorf("a chart needs the plugin %s; name that one", avpHelm)
	case name == avpPlain:
		return api.Tool{Directory: api.Directory{Recurse: true, Exclude: "*.jsonnet"}}, nil
	case kustomizationIn(t.Path, files) == "":
		return api.Tool{}, fmt.Errorf("the folder has no kustomization.yaml, which %s needs; check the path", name)
	default:
		return api.Tool{}, nil
	}
}

// discoverVaultPlugin returns the variant of the plugin that suits a folder, or "". A chart source has no folder.
func discoverVaultPlugin(folder string, files *files) string {
	switch {
	case folder == "" || files.exists(path.Join(folder, chartFileName)):
		return avpHelm
	case kustomizationIn(folder, files) != "":
		return avpKustomize
	case hasPlaceholders(folder, files):
		return avpPlain
	default:
		return ""
	}
}

func hasPlaceholders(folder string, files *files) bool {
	found := false
	skip := func(name string, isDir bool) bool { return found || !isDir && path.Ext(name) != ".yaml" }

	// Any error but a link that leads nowhere becomes the session's failure.
	_ = files.walk(folder, skip, func(name string) error {
		data, err := files.read(path.Join(folder, name))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		found = bytes.Contains(data, []byte("<path")) || bytes.Contains(data, []byte("avp.kubernetes.io"))
		return err
	})
	return found
}

// parseHelmArgs reads the flags of 'helm template' that only choose values.
func parseHelmArgs(text string) (api.Helm, error) {
	// The version keeps the settings from being empty, which would not select Helm.
	helm := api.Helm{Version: "v4"}

	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringSliceVarP(&helm.ValueFiles, "values", "f", nil, "")
	flags.StringVarP(&helm.Namespace, "namespace", "n", "", "")
	flags.StringVar(&helm.KubeVersion, "kube-version", "", "")
	flags.StringSliceVarP(&helm.APIVersions, "api-versions", "a", nil, "")
	flags.BoolVar(&helm.SkipTests, "skip-tests", false, "")
	flags.BoolVar(&helm.SkipSchemaValidation, "skip-schema-validation", false, "")
	flags.Bool("dependency-update", false, "")
	includeCRDs := flags.Bool("include-crds", false, "")
	for _, flag := range []string{"set", "set-string", "set-file"} {
		flags.Func(flag, "", func(list string) error {
			addAssignments(&helm, flag, list)
			return nil
		})
	}

	err := flags.Parse(strings.Fields(text))
	if err == nil && flags.NArg() > 0 {
		err = errors.New("a word is no flag")
	}
	if err != nil {
		const format = "HELM_ARGS: %w; keep to the flags that choose values, or install %s as a plugin"
		return api.Helm{}, fmt.Errorf(format, err, avpHelm)
	}
	helm.SkipCRDs = !*includeCRDs
	return helm, nil
}

// assignment matches one name=value of a --set flag. A value is a {list}, or ends at a comma that is not escaped.
var assignment = regexp.MustCompile(`([^=,]+)=(\{[^}]*\}|(?:\\.|[^,\\])*)`)

func addAssignments(helm *api.Helm, flag, list string) {
	for _, match := range assignment.FindAllStringSubmatch(list, -1) {
		name, value := match[1], match[2]
		if flag == "set-file" {
			helm.FileParameters = append(helm.FileParameters, api.HelmFile{Name: name, Path: value})
			continue
		}
		helm.Parameters = append(helm.Parameters, api.HelmParameter{
			Name: name,
			// The build variables have been expanded once, and must not be expanded again.
			Value:       strings.ReplaceAll(value, "$", "$$"),
			ForceString: flag == "set-string",
		})
	}
}
