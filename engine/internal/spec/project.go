package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gobwas/glob"
	yaml "go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/store/model"
)

// Project is an AppProject's limits. A nil one allows everything.
type Project struct {
	Name string `json:"-"`
	// Broken is why it cannot be followed, and so allows nothing.
	Broken string `json:"-"`
	// in is the target that its rules are applied to; nil for the default one.
	in *Cluster

	SourceRepos                []string      `json:"sourceRepos"`
	Destinations               []Destination `json:"destinations"`
	ClusterResourceWhitelist   []kindRule    `json:"clusterResourceWhitelist"`
	ClusterResourceBlacklist   []kindRule    `json:"clusterResourceBlacklist"`
	NamespaceResourceWhitelist []kindRule    `json:"namespaceResourceWhitelist"`
	NamespaceResourceBlacklist []kindRule    `json:"namespaceResourceBlacklist"`
	SyncWindows                []Window      `json:"syncWindows"`
}

type kindRule struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`
}

// Projects holds the node's projects by name.
type Projects map[string]*Project

func (all Projects) add(d *decoder, doc document) {
	var parsed struct {
		open
		Spec struct {
			Project
			Description       string      `json:"description"`
			SourceNamespaces  []string    `json:"sourceNamespaces"`
			Roles             yaml.Node   `json:"roles"`
			OrphanedResources yaml.Node   `json:"orphanedResources"`
			SignatureKeys     Unsupported `json:"signatureKeys"`
			SourceIntegrity   Unsupported `json:"sourceIntegrity"`
			ServiceAccounts   Unsupported `json:"destinationServiceAccounts"`
			OnlyOwnClusters   Unsupported `json:"permitOnlyProjectScopedClusters"`
		} `json:"spec"`
	}
	d.decode(doc.node, &parsed)
	p := &parsed.Spec.Project
	if p.Name = doc.head.Metadata.Name; all[p.Name] != nil {
		d.errorf("metadata.name", "the project %s is defined twice; remove one", p.Name)
	}
	for _, field := range []string{"spec.roles", "spec.orphanedResources"} {
		if d.has(field) {
			d.warnf(field, "is ignored; reckon has no users, and looks only at its own objects")
		}
	}
	for _, problem := range d.problems.Of(Error) {
		p.Broken = problem.String()
	}
	// A bad window blocks syncs, and leaves comparisons alone.
	for i := range p.SyncWindows {
		p.SyncWindows[i].check(d, fmt.Sprintf("spec.syncWindows[%d]", i))
	}
	all[p.Name] = p
}

// matches reports whether text fits a glob. One that is malformed fits only itself.
func matches(pattern, text string, separators ...rune) bool {
	if pattern == text || pattern == "*" {
		return true
	}
	compiled, err := glob.Compile(pattern, separators...)
	return err == nil && compiled.Match(text)
}

// In returns the project as it holds in a target, or with nil in the default one.
func (p *Project) In(target *Target) *Project {
	if p == nil {
		return nil
	}
	bound := *p
	if bound.in = nil; target != nil {
		bound.in = &target.Cluster
	}
	return &bound
}

func (p *Project) cluster() *Cluster {
	return cmp.Or(p.in, &Cluster{Name: DefaultTarget, Server: DefaultServer})
}

// Admits reports whether the project lets an application run in a target.
func (p *Project) Admits(app *Application, target *Target) bool {
	return p == nil || p.In(target).allowsPlace(app.Spec.Destination.Namespace, true)
}

// confine finds an application's target, and lists what it asks for that the node or its project does not allow.
func (all Projects) confine(app *Application, targets Targets) (problems Problems) {
	fail := func(field, format string, values ...any) {
		problems = append(problems, Problem{Error, app.File, app.Line, field, fmt.Sprintf(format, values...)})
	}
	target, field, err := targets.meant(app.Spec.Destination)
	if err != nil {
		fail("spec.destination."+field, "%v", err)
	} else if target != nil && app.Placement == nil {
		app.Target = target.ID
	}
	name := app.Spec.ProjectName()
	p := all[name]
	switch {
	case p == nil && name != "default":
		fail("spec.project", "no AppProject is called %q; define it in conf.d, or %s", name, hint(name, append(slices.Collect(maps.Keys(all)), "default")))
	case p == nil:
	case p.Broken != "":
		fail("spec.project", "the project %s has a mistake: %s", name, p.Broken)
	default:
		for _, src := range app.Spec.Sources {
			if !p.allowsRepo(src) {
				fail("spec.source.repoURL", "the project %s does not allow the repository %s; add it to sourceRepos", name, src.RepoURL)
			}
		}
		if target != nil && !p.Admits(app, target) {
			fail("spec.destination", "the project %s does not allow the namespace %q of %s; add it to destinations", name, app.Spec.Destination.Namespace, target.ID)
		}
	}
	return problems
}

func (p *Project) allowsRepo(src Source) (allowed bool) {
	normal := func(text string) string {
		text = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(text), "/"), ".git")
		return strings.TrimPrefix(strings.TrimPrefix(text, "file://"), "oci://")
	}
	spellings := []string{normal(src.RepoURL.String())}
	if u := src.RepoURL; u.Scheme == "ssh" {
		user, name := strings.TrimPrefix(u.User+"@", "@"), strings.TrimPrefix(u.Path, "/")
		spellings = []string{normal(user + u.Host + ":" + name), normal("ssh://" + user + u.Host + "/" + name)}
	} else if u.Scheme == "oci" {
		spellings = append(spellings, normal(u.String()+"/"+src.Chart))
	}
	for _, rule := range p.SourceRepos {
		pattern, denies := strings.CutPrefix(rule, "!")
		if slices.ContainsFunc(spellings, func(text string) bool { return matches(normal(pattern), text, '/') }) {
			if allowed = true; denies {
				return false
			}
		}
		// As in Argo CD, a denial allows all that it does not name.
		allowed = allowed || denies
	}
	return allowed
}

// allowsPlace checks a namespace of the target. With loosely set, no namespace needs only the target to be allowed.
func (p *Project) allowsPlace(namespace string, loosely bool) (allowed bool) {
	fits := func(rule, text string) (fits, denied bool) {
		pattern, denies := strings.CutPrefix(rule, "!")
		match := pattern != "" && matches(strings.TrimSuffix(pattern, "/"), text)
		return match != denies, match && denies
	}
	// A cluster Secret may name the project that it is for.
	allowed = p.cluster().Project == p.Name
	for _, rule := range p.Destinations {
		server, serverDenied := fits(rule.Server, p.cluster().Server)
		name, nameDenied := fits(rule.Name, p.cluster().Name)
		space, spaceDenied := fits(rule.Namespace, namespace)
		if space = space || loosely && namespace == ""; (serverDenied || nameDenied) && space || (server || name) && spaceDenied {
			return false
		}
		allowed = allowed || (server || name) && space
	}
	return allowed
}

// Forbids says why the project does not allow an object, or returns "". One that
// reckon runs itself counts as namespaced, and is in no namespace.
func (p *Project) Forbids(key model.ResourceKey, runByReckon bool) string {
	if p == nil {
		return ""
	}
	listed := func(rules []kindRule) bool {
		return slices.ContainsFunc(rules, func(r kindRule) bool {
			return matches(r.Group, key.Group) && matches(r.Kind, key.Kind) && matches(cmp.Or(r.Name, "*"), key.Name)
		})
	}
	var remedy string
	switch clusterScoped := key.Namespace == "" && !runByReckon; {
	case clusterScoped && listed(p.ClusterResourceBlacklist):
		remedy = "take its kind out of clusterResourceBlacklist"
	case clusterScoped && !listed(p.ClusterResourceWhitelist):
		remedy = "add its kind to clusterResourceWhitelist"
	case clusterScoped:
		return ""
	case listed(p.NamespaceResourceBlacklist):
		remedy = "take its kind out of namespaceResourceBlacklist"
	case p.NamespaceResourceWhitelist != nil && !listed(p.NamespaceResourceWhitelist):
		remedy = "add its kind to namespaceResourceWhitelist"
	case !runByReckon && !p.allowsPlace(key.Namespace, false):
		remedy = "add its namespace to destinations"
	default:
		return ""
	}
	return fmt.Sprintf("the project %s does not allow %s; remove it from git, or %s", p.Name, key, remedy)
}
