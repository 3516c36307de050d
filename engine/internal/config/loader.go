package config

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/config/flux"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/store/model"
)

// loader builds Objects from files, one file at a time.
type loader struct {
	objects *Objects
	// defined holds the first definition of each name, so that a second can be refused.
	defined map[objectID]definition
	// seen holds every object so far, of whatever kind, so that those of a dropped bundle can give way.
	seen map[objectID]bool
	// stale is set while the last good version of a file is read in its place. It says what is wrong with the file.
	stale *api.Problem
	// singleFile is set if other files, which are not read, may define what this one names.
	singleFile bool
	flux       fluxObjects
}

type objectID struct {
	kind, name string
}

// definition says where an object is defined, and where its problems go.
type definition struct {
	file     string
	line     int
	problems *api.Problems
}

func newLoader() *loader {
	return &loader{
		objects: &Objects{
			Good: Files{}, Projects: api.Projects{}, NodeConfig: argocd.NewNodeConfig(),
			fluxConfigMaps: map[model.ResourceKey]map[string]string{},
		},
		flux: fluxObjects{
			bundled: map[*flux.Definition]bool{}, secrets: flux.Secrets{},
			ifUnused: map[model.ResourceKey]api.Problem{},
		},
		defined: map[objectID]definition{},
		seen:    map[objectID]bool{},
	}
}

// report adds to the problems of the folder. Those of a last good version are left out, since no file has them.
func (l *loader) report(problems ...api.Problem) {
	if l.stale == nil {
		l.objects.Problems = append(l.objects.Problems, problems...)
	}
}

// addFiles adds the objects of some files, and then the last good version of each file that has failed, to be read or
// here. It reports whether none has.
func (l *loader) addFiles(files Files, failures api.Problems, good Files) bool {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		problem := l.addFile(name, files[name])
		switch {
		case problem == nil:
			l.objects.Good[name] = files[name]
		case problem.Severity == api.Warning && good[name] == nil:
			// An empty file is only worth a warning if it never defined anything.
			l.report(*problem)
		default:
			problem.Severity = api.Error
			failures = append(failures, *problem)
		}
	}
	for _, failure := range failures {
		l.addLastGood(failure, good)
	}
	return len(failures) == 0
}

// addFile adds a file's objects, or says why it defines none.
func (l *loader) addFile(name string, data []byte) *api.Problem {
	docs, problem := documents(name, data)
	for _, doc := range docs {
		if name == l.objects.DroppedFile && l.seen[idOf(doc)] {
			continue
		}
		l.seen[idOf(doc)] = true
		d := decode.NewFor(name, doc)
		l.addObject(d, doc)
		l.report(d.Problems...)
	}
	return problem
}

// addLastGood adds the last good version of the file that has failed, or of every file in a folder that has.
func (l *loader) addLastGood(failure api.Problem, good Files) {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(good)) {
		if name == failure.File || strings.HasPrefix(name, failure.File+"/") {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		failure.Message += "; its last good definition stays in force"
	}
	l.report(failure)

	// The objects go on running, so for them the failure is a warning.
	failure.Severity = api.Warning
	l.stale = &failure
	for _, name := range names {
		l.objects.Good[name] = good[name]
		l.addFile(name, good[name])
	}
	l.stale = nil
}

var knownKinds = append([]string{
	"Application", "Secret", "ConfigMap", "AppProject", "ApplicationSet", "ConfigManagementPlugin",
	targetKind, upsyncKind,
}, flux.Kinds()...)

func (l *loader) addObject(d *decode.Decoder, doc decode.Document) {
	switch kindOf(doc) {
	case "Application":
		l.addApplication(d, doc)
	case "ApplicationSet":
		l.addSet(d, doc)
	case "AppProject":
		argocd.AddProject(d, doc, l.objects.Projects)
	case "ConfigManagementPlugin":
		l.objects.AddPlugin(d, doc.Node)
	case "ConfigMap":
		l.addConfigMap(d, doc)
	case "Secret":
		l.addSecret(d, doc)
	case targetKind:
		l.addTarget(d, readTarget(d, doc))
	case upsyncKind:
		l.addUpsync(d, readUpsync(d, doc))
	default:
		if slices.Contains(flux.Kinds(), doc.Kind) {
			l.addFluxObject(d, doc)
			return
		}
		d.Errorf("kind", "%q does not belong in conf.d, whose objects configure reckon; move it to git, or %s",
			doc.Kind, suggest.Hint(doc.Kind, knownKinds))
	}
}

// kindOf returns the kind to read a document as. A target or an upsync whose kind is mistyped is still read as one,
// with an error, since otherwise it would count as removed.
func kindOf(doc decode.Document) string {
	if nearest, _ := suggest.Nearest(doc.Kind, knownKinds); nearest == targetKind || nearest == upsyncKind {
		return nearest
	}
	return doc.Kind
}

func (l *loader) addApplication(d *decode.Decoder, doc decode.Document) {
	if doc.APIVersion != argocd.APIVersion {
		d.Errorf("apiVersion", "%q is not an Argo CD Application's; write %s", doc.APIVersion, argocd.APIVersion)
	}
	app := argocd.ReadApplication(d, doc.Node)
	if app != nil && l.define(d, "Application", &app.Problems, app.Name) {
		l.objects.Apps = append(l.objects.Apps, app)
	}
}

func (l *loader) addSet(d *decode.Decoder, doc decode.Document) {
	set := argocd.ReadSet(d, doc.Node)
	if set != nil && l.define(d, "ApplicationSet", &set.Problems, set.Name()) {
		l.objects.Sets = append(l.objects.Sets, set)
	}
}

func (l *loader) addTarget(d *decode.Decoder, target *api.Target) {
	target.File, target.Line = d.File, d.Line()
	target.Problems = slices.Clone(d.Problems)
	if l.define(d, targetKind, &target.Problems, target.ID, target.Name) {
		l.objects.Targets = append(l.objects.Targets, target)
	}
}

func (l *loader) addUpsync(d *decode.Decoder, upsync *api.Upsync) {
	if l.define(d, upsyncKind, &upsync.Problems, upsync.Name) {
		l.objects.Upsyncs = append(l.objects.Upsyncs, upsync)
	}
}

// define gives some names to the object that d has read, and reports whether they were free. If one was not, the
// object that has it gets an error too, since a stray copy of a file must not decide what is deployed.
func (l *loader) define(d *decode.Decoder, kind string, problems *api.Problems, names ...string) bool {
	for _, name := range names {
		first, taken := l.defined[objectID{kind, name}]
		if !taken {
			continue
		}
		// An object in a last good version may have moved to another file, which is no mistake.
		if l.stale == nil {
			refuseDuplicate(d, kind, names[0], first)
		}
		return false
	}
	for _, name := range names {
		l.defined[objectID{kind, name}] = definition{file: d.File, line: d.Line(), problems: problems}
	}
	if l.stale != nil {
		*problems = append(*problems, *l.stale)
	}
	return true
}

func refuseDuplicate(d *decode.Decoder, kind, name string, first definition) {
	subject := strconv.Quote(name)
	if kind == targetKind {
		subject = "the target " + subject
	}
	d.Errorf("metadata.name", "%s is also defined at %s:%d; rename or remove one", subject, first.file, first.line)
	*first.problems = append(*first.problems, d.Problems[len(d.Problems)-1])
}

// finish does what has to wait until every file is read.
func (l *loader) finish() *Objects {
	o := l.objects
	o.Targets = api.NewTargets(o.Targets...)
	o.labelDefaultTarget()
	l.finishFlux()
	slices.SortFunc(o.Apps, func(a, b *api.App) int { return cmp.Compare(a.Name, b.Name) })
	if !l.singleFile {
		l.checkReferences()
	}
	slices.SortStableFunc(o.Problems, func(a, b api.Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return o
}

// checkReferences looks for the targets and projects that objects name, and for cycles of dependencies.
func (l *loader) checkReferences() {
	o := l.objects
	for _, upsync := range o.Upsyncs {
		problems := missingTargets(upsync, o.Targets)
		upsync.Problems = append(upsync.Problems, problems...)
		l.report(problems...)
	}
	cycles := api.DependencyCycles(o.Apps)
	for _, app := range o.Apps {
		problems := argocd.Confine(app, o.Projects, o.Targets)
		if problem, inCycle := cycles[app.Name]; inCycle {
			problems = append(problems, problem)
		}
		app.Problems = append(app.Problems, problems...)
		l.report(problems...)
	}
}
