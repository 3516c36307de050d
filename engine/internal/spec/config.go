// Package spec reads and checks the objects that users write in the
// configuration folder.
//
// A mistake stops only the object that has it. A file that cannot be read or
// parsed has not been removed: what it last defined stays defined.
package spec

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// Objects is all that conf.d defines.
type Objects struct {
	// Apps is sorted by name.
	Apps        []*Application
	Sets        []*ApplicationSet
	Credentials Credentials
	// ConfigMaps and Secrets are those of plugin generators, and of the built-in argocd-vault-plugin.
	ConfigMaps, Secrets Values
	Targets             Targets
	Upsyncs             []*Upsync
	Projects            Projects
	Plugins             Plugins
	Custom              Custom
	Problems            Problems
	// Good is what to pass to the next Load.
	Good Files
	// whole is set if Good is all that was in the folder.
	whole bool
}

// App returns the named application, or nil.
func (o *Objects) App(name string) *Application {
	if i := slices.IndexFunc(o.Apps, func(a *Application) bool { return a.Name() == name }); i >= 0 {
		return o.Apps[i]
	}
	return nil
}

// Set returns the named ApplicationSet, or nil.
func (o *Objects) Set(name string) *ApplicationSet {
	if i := slices.IndexFunc(o.Sets, func(s *ApplicationSet) bool { return s.Name() == SetName(name) }); i >= 0 {
		return o.Sets[i]
	}
	return nil
}

// Names lists the applications.
func (o *Objects) Names() []string {
	names := make([]string, len(o.Apps))
	for i, app := range o.Apps {
		names[i] = app.Name()
	}
	return names
}

// Load reads dir's conf.d. good holds each file as it last parsed.
func Load(dir string, good Files) *Objects { return (&Objects{Good: good}).Reload(dir) }

// Reload is Load after an earlier one, which it returns if nothing has changed.
func (o *Objects) Reload(dir string) *Objects {
	good := o.Good
	files, unread := readFolder(Folder(dir), good)
	if o.whole && len(unread) == 0 && maps.EqualFunc(files, good, bytes.Equal) && !slices.ContainsFunc(o.Targets, (*Target).readdressed) {
		return o
	}
	l := newLoader()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if problem := l.file(name, files[name]); problem == nil {
			l.Good[name] = files[name]
		} else if problem.Severity == Warning && good[name] == nil {
			l.Problems = append(l.Problems, *problem)
		} else {
			problem.Severity = Error
			unread = append(unread, *problem)
		}
	}
	for _, problem := range unread {
		l.keep(problem, good)
	}
	l.whole = len(unread) == 0 && len(files) == len(l.Good)
	return l.finish()
}

type loader struct {
	*Objects
	apps map[string]*Application
	// stale is set while an earlier version of a file stands in for it.
	stale *Problem
	// partial is set when other files may define what this one needs.
	partial bool
}

func newLoader() *loader {
	return &loader{Objects: &Objects{Good: Files{}, Projects: Projects{}, Plugins: Plugins{}, ConfigMaps: Values{}, Secrets: Values{}}, apps: map[string]*Application{}}
}

// keep loads the last good version of all that a problem makes unreadable.
func (l *loader) keep(problem Problem, good Files) {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(good)) {
		if name == problem.File || strings.HasPrefix(name, problem.File+"/") {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		problem.Message += "; its last good definition stays in force"
	}
	l.Problems = append(l.Problems, problem)
	reported := len(l.Problems)
	problem.Severity = Warning
	l.stale = &problem
	for _, name := range names {
		l.Good[name] = good[name]
		l.file(name, good[name])
	}
	l.Problems, l.stale = l.Problems[:reported], nil
}

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

type document struct {
	node *yaml.Node
	head struct {
		open
		typeMeta
		Metadata Metadata    `json:"metadata"`
		Items    []yaml.Node `json:"items"`
	}
}

func parseNodes(file string, data []byte) ([]*yaml.Node, error) {
	docs, err := manifest.Split(file, data)
	if err != nil {
		return nil, err
	}
	var nodes []*yaml.Node
	for _, doc := range docs {
		node, err := doc.Node()
		if err != nil {
			return nil, err
		}
		if node.Tag != "!!null" {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

// identify finds each document's kind and name, and opens lists. Without both,
// nothing says which object a mistake belongs to, so the file as a whole is bad.
func identify(file string, nodes []*yaml.Node) ([]document, *Problem) {
	var docs []document
	for _, node := range nodes {
		doc, d := document{node: node}, newDecoder(file)
		d.decode(node, &doc.head)
		list := strings.HasSuffix(doc.head.Kind, "List")
		if doc.head.Kind == "" {
			d.errorf("kind", "is missing; each document in conf.d is an object with apiVersion, kind and metadata")
		} else if doc.head.Metadata.Name == "" && !list {
			d.errorf("metadata.name", "is missing; give the %s a name", doc.head.Kind)
		}
		if len(d.problems) > 0 {
			return nil, &d.problems[0]
		}
		if !list {
			docs = append(docs, doc)
		}
		for i := range doc.head.Items {
			items, problem := identify(file, []*yaml.Node{&doc.head.Items[i]})
			if problem != nil {
				return nil, problem
			}
			docs = append(docs, items...)
		}
	}
	return docs, nil
}

// file adds a file's objects, or says why it defines none.
func (l *loader) file(name string, data []byte) *Problem {
	nodes, err := parseNodes(name, data)
	if err != nil {
		return new(fileProblem(name, err))
	}
	if len(nodes) == 0 {
		return &Problem{Severity: Warning, File: name, Message: "the file is empty; fill it or delete it"}
	}
	docs, problem := identify(name, nodes)
	for _, doc := range docs {
		d := newDecoder(name)
		l.object(d, doc)
		l.Problems = append(l.Problems, d.problems...)
	}
	return problem
}

var knownKinds = []string{
	"Application", "Secret", "ConfigMap", "AppProject", "ApplicationSet", "ConfigManagementPlugin", "SyncTarget", "Upsync",
}

func (l *loader) object(d *decoder, doc document) {
	d.decode(doc.node, &doc.head)
	nearest, _ := suggest.Nearest(doc.head.Kind, knownKinds)
	switch kind := doc.head.Kind; {
	case kind == "Application":
		if doc.head.APIVersion != "argoproj.io/v1alpha1" {
			d.errorf("apiVersion", "%q is not an Argo CD Application's; write argoproj.io/v1alpha1", doc.head.APIVersion)
		}
		l.application(d, decodeApplication(d, doc.node))
	case kind == "Secret" || kind == "ConfigMap":
		var values keyValues
		d.decode(doc.node, &values)
		l.keyValues(d, kind, values)
	case kind == "ApplicationSet":
		l.set(d, decodeSet(d, doc.node))
	case nearest == "SyncTarget":
		// With its kind mistyped, it has still not been removed.
		l.target(d, decodeTarget(d, doc))
	case nearest == "Upsync":
		l.upsync(d, decodeUpsync(d, doc))
	case kind == "ConfigManagementPlugin":
		l.Plugins.add(d, decodePlugin(d, doc.node))
	case kind == "AppProject":
		l.Projects.add(d, doc)
	default:
		d.errorf("kind", "%q does not belong in conf.d, whose objects configure reckon; move it to git, or %s", kind, hint(kind, knownKinds))
	}
}

func (l *loader) application(d *decoder, app *Application) {
	if app == nil {
		return
	}
	first := l.apps[app.Name()]
	switch {
	case first == nil && l.stale != nil:
		app.Problems = append(app.Problems, *l.stale)
		fallthrough
	case first == nil:
		l.apps[app.Name()] = app
	case l.stale == nil:
		// Neither wins: a stray copy must not decide what is deployed.
		d.errorf("metadata.name", "%q is also defined at %s:%d; rename or remove one", app.Name(), first.File, first.Line)
		first.Problems = append(first.Problems, d.problems[len(d.problems)-1])
	}
}

func (l *loader) set(d *decoder, set *ApplicationSet) {
	if set == nil {
		return
	}
	switch first := l.Set(set.Name()); {
	case first == nil:
		if l.Sets = append(l.Sets, set); l.stale != nil {
			set.Problems = append(set.Problems, *l.stale)
		}
	case l.stale == nil:
		d.errorf("metadata.name", "%q is also defined at %s:%d; rename or remove one", set.Name(), first.File, first.Line)
		first.Problems = append(first.Problems, d.problems[len(d.problems)-1])
	}
}

func (l *loader) keyValues(d *decoder, kind string, v keyValues) {
	switch role := v.Metadata.Labels[SecretTypeLabel]; {
	case kind == "Secret" && (role == "repository" || role == "repo-creds"):
		l.Credentials.addSecret(d, v, role == "repo-creds")
	case kind == "Secret" && role == "cluster":
		l.target(d, decodeClusterSecret(d, v))
	case kind == "Secret" && (v.Metadata.Name == "argocd-secret" || v.Metadata.Name == AVPSecret || v.Metadata.Labels["app.kubernetes.io/part-of"] == "argocd"):
		l.Secrets[v.Metadata.Name], _ = v.secretValues(d)
	case kind == "Secret":
		d.errorf("metadata.labels", "says nothing of what this Secret is for; label it '%s: repository', 'repo-creds' or 'cluster', or for a generator's token 'app.kubernetes.io/part-of: argocd'", SecretTypeLabel)
	case v.Metadata.Name == "argocd-ssh-known-hosts-cm":
		l.Credentials.knownHosts += v.Data["ssh_known_hosts"] + "\n"
	case v.Metadata.Name == "argocd-tls-certs-cm":
		l.Credentials.addAuthorities(d, v.Data)
	case v.Data["baseUrl"] != "":
		l.ConfigMaps[v.Metadata.Name] = v.Data
	case v.Metadata.Name == "argocd-cm":
		l.Plugins.addEmbedded(d, v.Data)
		delete(v.Data, olderPlugins)
		l.Custom.add(d, v.Data)
	case l.Plugins.addEmbedded(d, v.Data):
	default:
		d.warnf("metadata.name", "the ConfigMap %s is ignored; reckon reads argocd-cm, argocd-ssh-known-hosts-cm and argocd-tls-certs-cm", v.Metadata.Name)
	}
}

func (l *loader) finish() *Objects {
	l.Targets = l.Targets.completed()
	for _, u := range l.Upsyncs {
		if !l.partial {
			l.Problems = append(l.Problems, u.findTargets(l.Targets)...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.apps)) {
		app := l.apps[name]
		if !l.partial {
			problems := l.Projects.confine(app, l.Targets)
			app.Problems, l.Problems = append(app.Problems, problems...), append(l.Problems, problems...)
		}
		l.Apps = append(l.Apps, app)
	}
	slices.SortStableFunc(l.Problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	return l.Objects
}

// Check reads one file's content as if it were in conf.d, and returns what it defines.
func Check(name string, data []byte) *Objects {
	l := newLoader()
	l.partial = true
	if problem := l.file(name, data); problem != nil {
		l.Problems = append(l.Problems, *problem)
	}
	return l.finish()
}

// Count is the number of objects in a file that parses.
func Count(name string, data []byte) int {
	nodes, _ := parseNodes(name, data)
	docs, _ := identify(name, nodes)
	return len(docs)
}
