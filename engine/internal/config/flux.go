package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/config/flux"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// fluxObjects holds what conf.d says for Flux's objects until every file is read, since they refer to each other.
type fluxObjects struct {
	definitions []*flux.Definition
	// bundled holds those of them that a bundle has brought.
	bundled map[*flux.Definition]bool
	secrets flux.Secrets
	// ifUnused holds the problem that a ConfigMap or a Secret has if nothing turns out to need it.
	ifUnused map[model.ResourceKey]api.Problem
}

func (l *loader) addFluxObject(d *decode.Decoder, doc decode.Document) {
	def := flux.Read(d, doc.Node)
	if def == nil {
		return
	}
	kind := doc.Kind
	if def.IsApp() {
		kind = "Application"
	}
	if l.define(d, kind, &def.Problems, def.Name()) {
		l.flux.definitions = append(l.flux.definitions, def)
		l.flux.bundled[def] = d.File == l.objects.DroppedFile || filepath.Base(d.File) == bundleFileName
	}
}

func (l *loader) addSecret(d *decode.Decoder, doc decode.Document) {
	var secret decode.KeyValues
	d.Decode(doc.Node, &secret)
	target, isArgos := l.objects.AddSecret(d, secret)
	switch {
	case target != nil:
		l.addTarget(d, target)
	case !isArgos:
		l.flux.secrets.Add(d, secret)
		const format = "says nothing of what this Secret is for; label it '%s: repository', " +
			"'repo-creds' or 'cluster', or for a generator's token '%s: argocd', " +
			"or name it in a Flux source of conf.d"
		message := fmt.Sprintf(format, argocd.SecretTypeLabel, api.PartOfLabel)
		l.reportIfUnused(flux.KeyOf("Secret", secret.Metadata), d.Problem(api.Error, "metadata.labels", message))
	}
}

func (l *loader) addConfigMap(d *decode.Decoder, doc decode.Document) {
	var configMap decode.KeyValues
	d.Decode(doc.Node, &configMap)
	if l.objects.AddConfigMap(d, configMap) {
		return
	}
	key := flux.KeyOf("ConfigMap", configMap.Metadata)
	l.objects.fluxConfigMaps[key] = configMap.Data
	const format = "the ConfigMap %s is ignored; " +
		"reckon reads argocd-cm, argocd-ssh-known-hosts-cm and argocd-tls-certs-cm"
	l.reportIfUnused(key, d.Problem(api.Warning, "metadata.name", fmt.Sprintf(format, key.Name)))
}

func (l *loader) reportIfUnused(key model.ResourceKey, problem api.Problem) {
	if l.stale == nil {
		l.flux.ifUnused[key] = problem
	}
}

// finishFlux makes the applications, and gives each source the login that it names.
func (l *loader) finishFlux() {
	o, f := l.objects, l.flux
	var sources []*flux.Definition
	for _, def := range f.definitions {
		// A bundle may not say where the node's credentials go.
		if login, found := f.secrets.Login(def); found && !f.bundled[def] {
			o.Credentials.Repositories = append(o.Credentials.Repositories, login)
		}
		if !def.IsApp() {
			sources = append(sources, def)
		}
	}
	o.Flux = flux.NewCatalog(sources, f.secrets, o.Credentials)
	o.fluxOnNode, o.ageKeys = flux.OnNode(f.definitions), f.secrets.AgeKeys()

	for _, def := range f.definitions {
		if def.IsApp() {
			app := o.Flux.App(def)
			o.Apps = append(o.Apps, app)
			l.reportNew(app.Problems[len(def.Problems):])
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(f.ifUnused), model.ResourceKey.Compare) {
		// Any application in git may come to read a ConfigMap.
		inUse := key.Kind == "Secret" && f.secrets.InUse(key) || key.Kind == "ConfigMap" && len(f.definitions) > 0
		if !inUse {
			l.report(f.ifUnused[key])
		}
	}
}

// reportNew reports the problems that following references has found. Those of a source have been reported with it.
func (l *loader) reportNew(problems api.Problems) {
	for _, problem := range problems {
		if !l.singleFile && !slices.Contains(l.objects.Problems, problem) {
			l.report(problem)
		}
	}
}

// Child reads an Application, a Kustomization or a HelmRelease that another application has rendered.
// sources are those that it may refer to. The result is nil if the object has no usable name.
func (o *Objects) Child(object []byte, from api.Lineage, sources flux.Catalog) *api.App {
	var app *api.App
	switch def := flux.ReadChild(object, from); {
	case def == nil:
		// The application keeps its own problems.
		app, _ = argocd.Child(object, from, o.Projects, o.Targets)
	case def.IsApp():
		app = sources.App(def)
		app.Problems = append(app.Problems, argocd.Confine(app, o.Projects, o.Targets)...)
	}
	if app != nil {
		app.SecretValues = secrets.ValuesInJSON(object)
		app.Problems = secrets.RedactProblems(app.Problems, app.SecretValues)
	}
	return app
}
