package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestMain(m *testing.M) {
	ServeIfWorker()
	os.Exit(m.Run())
}

// link starts the content of a file that is a symbolic link.
const link = "-> "

// tree is a Tree of files by path. It is also Inputs, in which every repository has these files. The entries
// "revision" and "apis" set the short revision and the cluster's APIs, and an entry that is a URL can be downloaded.
type tree map[string]string

func (t tree) with(name, content string) tree {
	changed := maps.Clone(t)
	changed[name] = content
	return changed
}

func (t tree) Stat(name string) (fs.FileMode, string, error) {
	content, isFile := t[name]
	switch {
	case isFile && strings.HasPrefix(content, link):
		return fs.ModeSymlink, digest(content), nil
	case isFile:
		return 0o644, digest(content), nil
	}
	_, err := t.List(name)
	return fs.ModeDir, "", err
}

func (t tree) List(name string) (map[string]fs.FileMode, error) {
	names := map[string]fs.FileMode{}
	for file := range t {
		if rest, inside := strings.CutPrefix(file, name+"/"); inside || name == "." {
			child, _, _ := strings.Cut(rest, "/")
			names[child], _, _ = t.Stat(path.Join(name, child))
		}
	}
	if len(names) == 0 {
		return nil, fs.ErrNotExist
	}
	return names, nil
}

func (t tree) Read(name string) ([]byte, error) {
	return []byte(strings.TrimPrefix(t[name], link)), nil
}

func (t tree) Tree(Place) (Tree, error)     { return t, nil }
func (t tree) Archive(int) (Archive, error) { return Archive{}, errors.ErrUnsupported }

// Chart returns the entry "repo name version".
func (t tree) Chart(source int, repo, name, version string) ([]byte, error) {
	return t.Download(source, repo+" "+name+" "+version)
}

func (t tree) Download(_ int, url string) ([]byte, error) {
	content, ok := t[url]
	if !ok {
		return nil, fmt.Errorf("there is no %s", url)
	}
	return []byte(content), nil
}

func (t tree) Variable(_ int, name string) string {
	switch name {
	case "ARGOCD_APP_NAME":
		return "shop"
	case "ARGOCD_APP_REVISION_SHORT":
		return cmp.Or(t["revision"], "0123456")
	default:
		return ""
	}
}

func (t tree) Capabilities() (model.Capabilities, error) {
	return model.Capabilities{KubeVersion: "v1.34.0", APIVersions: strings.Fields("v1 " + t["apis"])}, nil
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n"
}

const chartFile = "apiVersion: v2\nname: shop\nversion: 1.0.0\n"

func chartWith(template string) tree {
	return tree{"app/Chart.yaml": chartFile, "app/templates/a.yaml": template}
}

var kustomized = tree{
	"base/kustomization.yaml": "resources: [till.yaml]\n",
	"base/till.yaml": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: till},
  spec: {selector: {matchLabels: {app: till}}, template: {spec: {containers: [{name: main, image: "till:1"}]}}}}`,
	"app/kustomization.yaml": "resources: [../base]\nnamePrefix: own-\n",
	"app/unused.yaml":        configMap("unused"),
	"extra/kustomization.yaml": `{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component,
  configMapGenerator: [{name: extra, literals: [a=b]}]}`,
}

// jobFor makes the job of an Application on the folder "app", with more fields of its source.
func jobFor(t *testing.T, source string) Job {
	t.Helper()
	const format = `{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: shop},
  spec: {destination: {name: in-cluster}, source: {repoURL: /repo, path: app, %s}}}`
	objects := config.Check("a.yaml", fmt.Appendf(nil, format, source))
	check.OK(t, objects.Problems.Err())
	return NewJob(objects.Apps[0], nil, api.Custom{})
}

func newRenderer(t *testing.T, limits Limits) *Renderer {
	r := New("test", limits)
	t.Cleanup(r.Close)
	return r
}

func names(t *testing.T, output Output) string {
	t.Helper()
	var all []string
	for _, data := range output.Objects {
		var o manifest.Object
		check.OK(t, o.UnmarshalJSON(data))
		all = append(all, o.GetName())
	}
	return strings.Join(all, " ")
}

// mustRender renders the folder "app" in a worker.
func mustRender(t *testing.T, files tree, source string) Output {
	t.Helper()
	output, _, err := newRenderer(t, DefaultLimits).Render(t.Context(), files, jobFor(t, source))
	check.OK(t, err)
	return output
}

func allJSON(output Output) string { return string(bytes.Join(output.Objects, nil)) }
