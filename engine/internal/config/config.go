// Package config reads and checks the configuration folder: the settings in reckon.yaml, and the objects in conf.d.
// It gives them as the values of package api. The packages below it translate the kinds of other tools.
//
// A mistake stops only the object that has it. A file that cannot be read or parsed has not been removed: what it
// last defined stays defined.
package config

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/config/flux"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/store/model"
)

// Objects is all that conf.d defines.
type Objects struct {
	// Apps is sorted by name.
	Apps     []*api.App
	Sets     []*argocd.ApplicationSet
	Targets  api.Targets
	Upsyncs  []*api.Upsync
	Projects api.Projects
	argocd.NodeConfig
	// Flux holds the sources of Flux applications.
	Flux flux.Catalog

	Problems api.Problems
	// Good holds each file as it last parsed. Pass it to the next Load.
	Good Files
	// DroppedFile, if set, is where the objects of a dropped bundle may be; see bundled.go.
	DroppedFile string
	// allGood is set if Good is exactly what was in the folder.
	allGood bool
	// siteLabels are those that the default target has from reckon.yaml.
	siteLabels map[string]string

	// Complete adds these to the settings.
	fluxConfigMaps map[model.ResourceKey]map[string]string
	fluxOnNode     api.FluxOnNode
	ageKeys        []string
}

// App returns the application that has a name, or nil.
func (o *Objects) App(name string) *api.App {
	for _, app := range o.Apps {
		if app.Name == name {
			return app
		}
	}
	return nil
}

// Set returns the ApplicationSet that has a name, or nil. The name may start with api.SetPrefix.
func (o *Objects) Set(name string) *argocd.ApplicationSet {
	for _, set := range o.Sets {
		if set.Name() == api.SetName(name) {
			return set
		}
	}
	return nil
}

// Names lists the names of the applications.
func (o *Objects) Names() []string {
	names := make([]string, len(o.Apps))
	for i, app := range o.Apps {
		names[i] = app.Name
	}
	return names
}

// Load reads the conf.d of a configuration folder.
func Load(dir string) *Objects { return new(Objects).Reload(dir) }

// LoadWithDropped is Load for a node that may have the objects of a dropped bundle in a file.
func LoadWithDropped(dir, droppedFile string) *Objects {
	return (&Objects{DroppedFile: droppedFile}).Reload(dir)
}

// ForSite returns the Objects to call Reload on, so that the default target gets a site's labels.
func (o *Objects) ForSite(site api.SiteSettings) *Objects {
	if maps.Equal(o.siteLabels, site.Labels) {
		return o
	}
	return &Objects{Good: o.Good, DroppedFile: o.DroppedFile, siteLabels: site.Labels}
}

// Reload reads conf.d again. It returns o itself if nothing has changed.
func (o *Objects) Reload(dir string) *Objects {
	files, failures := readFolder(Folder(dir), o.Good)
	dropped, droppedFailures := o.readDroppedFile()
	if len(dropped)+len(droppedFailures) > 0 {
		delete(files, BundleFile(dir))
	}
	if len(failures)+len(droppedFailures) == 0 && o.isCurrent(files, dropped) {
		return o
	}

	l := newLoader()
	l.objects.DroppedFile, l.objects.siteLabels = o.DroppedFile, o.siteLabels
	allRead := l.addFiles(files, failures, o.Good)
	// It comes after the last good versions too, so that a slip in the node's own file does not hand an object to it.
	allRead = l.addFiles(dropped, droppedFailures, o.Good) && allRead
	l.objects.allGood = allRead && len(files)+len(dropped) == len(l.objects.Good)
	return l.finish()
}

// isCurrent reports whether loading some files would give the same objects again.
func (o *Objects) isCurrent(own, dropped Files) bool {
	files := maps.Clone(own)
	maps.Copy(files, dropped)
	return o.allGood && maps.EqualFunc(files, o.Good, bytes.Equal) && !slices.ContainsFunc(o.Targets, serverChanged)
}

// Check reads one file's content as if it were in conf.d, and returns what it defines.
// It does not look for the projects and targets that the file names, since other files may define those.
func Check(name string, data []byte) *Objects {
	l := newLoader()
	l.singleFile = true
	if problem := l.addFile(name, data); problem != nil {
		l.report(*problem)
	}
	return l.finish()
}

// Count returns the number of objects in a file.
func Count(name string, data []byte) (int, error) {
	docs, problem := documents(name, data)
	if problem != nil {
		return 0, api.Problems{*problem}.Err()
	}
	return len(docs), nil
}

// documents returns the objects in a file, or the problem that keeps the whole file from being read.
func documents(name string, data []byte) ([]decode.Document, *api.Problem) {
	nodes, err := decode.Parse(name, data)
	if err != nil {
		return nil, new(decode.FileProblem(name, err))
	}
	if len(nodes) == 0 {
		return nil, &api.Problem{Severity: api.Warning, File: name, Message: "the file is empty; fill it or delete it"}
	}
	return decode.Identify(name, nodes)
}

// NoSuchApp returns the error for a name that is not among the known ones.
func NoSuchApp(dir, name string, known []string) error {
	if len(known) == 0 {
		return fmt.Errorf("no application is called %q, and %s defines none; add one with 'reckon app add'",
			name, Folder(dir))
	}
	return fmt.Errorf("no application is called %q; %s", name, suggest.Hint(name, known))
}
