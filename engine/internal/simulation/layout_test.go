package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The site has these applications:
//
//	east, west  folders of the main repository, on schedules of their own
//	far         a folder of another repository
//	chart       a Helm chart with a generated password, and an object that depends on the cluster's APIs
//	root        an application of applications, whose children are child-N
//	shop-N      the children of the ApplicationSet shops, one for each folder
const (
	mainURL   = "https://git.example.com/main.git"
	otherURL  = "https://git.example.com/other.git"
	namespace = "site"
)

// placed is where git, or the cluster, has a ConfigMap, and its value.
type placed struct{ App, Value string }

// layout is what git wants. No name is used again once it has been dropped, so
// an object that is in the layout has been wanted throughout its life.
type layout struct {
	// apps holds the applications that objects can move between, with the sync wave of those that root renders.
	apps map[string]int
	// objects holds the ConfigMaps that move. Each application also has one that stays, under its own name.
	objects map[string]placed
	// broken holds the applications whose folder has a file that does not parse.
	broken map[string]bool
}

func (l *layout) appNames() []string    { return slices.Sorted(maps.Keys(l.apps)) }
func (l *layout) objectNames() []string { return slices.Sorted(maps.Keys(l.objects)) }

func isChild(app string) bool { return strings.Contains(app, "-") }

func repositoryOf(app string) string {
	if app == "far" {
		return otherURL
	}
	return mainURL
}

func folderOf(app string) string {
	if strings.HasPrefix(app, "shop-") {
		return "shops/" + app
	}
	return app
}

// configMaps lists all that the cluster is to have.
func (l *layout) configMaps() map[string]placed {
	all := maps.Clone(l.objects)
	all["probe"] = placed{App: "chart", Value: "1"}
	all["root"] = placed{App: "root", Value: "1"}
	for app := range l.apps {
		all[app] = placed{App: app, Value: "1"}
	}
	return all
}

// filesOf returns the content of a repository.
func (l *layout) filesOf(url string) files {
	all := files{}
	add := func(app, name, content string) {
		if repositoryOf(app) == url {
			all[folderOf(app)+"/"+name] = content
		}
	}
	for name, o := range l.configMaps() {
		if o.App != "chart" {
			add(o.App, name+".yaml", configMapYAML(name, o.Value))
		}
	}
	for app, wave := range l.apps {
		if strings.HasPrefix(app, "child-") {
			add("root", app+".yaml", fmt.Sprintf(childYAML, app, wave, specYAML(app)))
		}
	}
	for app := range l.broken {
		add(app, "broken.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: broken}\ndata: [\n")
	}

	add("chart", "Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}")
	add("chart", "templates/password.yaml", passwordYAML)
	add("chart", "templates/probe.yaml", fmt.Sprintf(probeYAML, customAPI, configMapYAML("probe", "1")))
	return all
}

func configMapYAML(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: %q}}\n", name, value)
}

func specYAML(app string) string {
	const format = "{project: default, source: {repoURL: %q, path: %q}, " +
		"destination: {name: in-cluster, namespace: %s}, " +
		"syncPolicy: {automated: {prune: true, selfHeal: true, allowEmpty: true}}}"
	return fmt.Sprintf(format, repositoryOf(app), folderOf(app), namespace)
}

const passwordYAML = `apiVersion: v1
kind: Secret
metadata: {name: password}
data: {value: {{ randAlphaNum 16 | b64enc | quote }} }
`

const probeYAML = `{{ if .Capabilities.APIVersions.Has %q }}
%s{{ end }}
`

const childYAML = `apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: %s
  annotations: {argocd.argoproj.io/sync-wave: "%d"}
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec: %s
`

const applicationYAML = `apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: %s
  annotations: {reckon/git-schedule: "@every %ds"}
spec: %s
`

const setYAML = `apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: shops}
spec:
  goTemplate: true
  generators:
    - git: {repoURL: %q, directories: [{path: "shops/*"}], requeueAfterSeconds: %d}
  template:
    metadata: {name: "{{ .path.basename }}"}
    spec: %s
`

const settingsYAML = `schedules: {git: "@every 60s", cluster: "@every 60s"}
watch: %t
`

const kubeconfigYAML = `apiVersion: v1
kind: Config
current-context: model
clusters: [{name: model, cluster: {server: "http://cluster.invalid"}}]
contexts: [{name: model, context: {cluster: model}}]
`
