package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// Project limits what its applications may read, where they may write, and when. A nil Project allows everything.
type Project struct {
	Name string
	// Broken describes a mistake in the definition. The applications of a broken project do not run.
	Broken string

	// Repos lists globs over repository addresses. One that starts with ! denies.
	Repos        []string
	Destinations []DestinationRule
	// A kind with no namespace is allowed only if ClusterKinds.Allow lists it.
	ClusterKinds KindRules
	// A kind with a namespace is allowed too if NamespacedKinds.Allow is nil.
	NamespacedKinds KindRules
	Windows         []Window

	// boundTo is the cluster that the rules are applied to. It is nil for the default one.
	boundTo *Cluster
}

// Projects holds the node's projects by name.
type Projects map[string]*Project

// DestinationRule holds globs over a cluster's address or name, and over a namespace. One that starts with ! denies.
type DestinationRule struct {
	Server, Name, Namespace string
}

// KindRules lists the kinds that are allowed and those that are denied. A denial wins.
type KindRules struct {
	Allow, Deny []KindRule
}

// KindRule holds globs over an object's group, kind and name. An empty Name means any.
type KindRule struct {
	Group, Kind, Name string
}

// In returns the project as it applies in a target. A nil target means the default one.
func (p *Project) In(target *Target) *Project {
	if p == nil {
		return nil
	}
	bound := *p
	bound.boundTo = nil
	if target != nil {
		bound.boundTo = &target.Cluster
	}
	return &bound
}

func (p *Project) cluster() *Cluster {
	return cmp.Or(p.boundTo, &Cluster{Name: DefaultTarget, Server: DefaultServer})
}

// Admits reports whether the project lets an application run in a target.
func (p *Project) Admits(app *App, target *Target) bool {
	// The objects of an application with no namespace name their own, which Forbids checks.
	return p == nil || p.In(target).allowsDestination(app.Namespace, app.Namespace == "")
}

// AllowsRepo reports whether the project lets an application read a source.
func (p *Project) AllowsRepo(src SourceRef) bool {
	if p == nil {
		return true
	}
	spellings := spellingsOf(src)
	allowed := false
	for _, rule := range p.Repos {
		pattern, denies := strings.CutPrefix(rule, "!")
		fits := slices.ContainsFunc(spellings, func(address string) bool {
			return matchGlob(normalizeRepo(pattern), normalizeRepo(address), '/')
		})
		if fits && denies {
			return false
		}
		// As in Argo CD, a denial allows all that it does not name.
		allowed = allowed || fits || denies
	}
	return allowed
}

// spellingsOf lists the ways in which a rule may write a source's address.
func spellingsOf(src SourceRef) []string {
	u := src.RepoURL
	switch u.Scheme {
	case "ssh":
		host := strings.TrimPrefix(u.User+"@", "@") + u.Host
		name := strings.TrimPrefix(u.Path, "/")
		return []string{host + ":" + name, "ssh://" + host + "/" + name}
	case "oci":
		return []string{u.String(), u.String() + "/" + src.Chart}
	}
	return []string{u.String()}
}

func normalizeRepo(address string) string {
	address = strings.ToLower(address)
	address = strings.TrimSuffix(strings.TrimSuffix(address, "/"), ".git")
	return strings.TrimPrefix(strings.TrimPrefix(address, "file://"), "oci://")
}

// allowsDestination checks a namespace of the project's cluster. With anyNamespace it checks the cluster alone.
func (p *Project) allowsDestination(namespace string, anyNamespace bool) bool {
	cluster := p.cluster()
	// A cluster may name the project that it is for.
	allowed := cluster.Project == p.Name
	for _, rule := range p.Destinations {
		serverFits, serverDenied := applyRule(rule.Server, cluster.Server)
		nameFits, nameDenied := applyRule(rule.Name, cluster.Name)
		clusterFits, clusterDenied := serverFits || nameFits, serverDenied || nameDenied

		namespaceFits, namespaceDenied := applyRule(rule.Namespace, namespace)
		namespaceFits = namespaceFits || anyNamespace

		if clusterDenied && namespaceFits || clusterFits && namespaceDenied {
			return false
		}
		allowed = allowed || clusterFits && namespaceFits
	}
	return allowed
}

// applyRule applies a glob that may start with !. Such a glob denies what it matches, and everything else fits it.
func applyRule(rule, text string) (fits, denied bool) {
	pattern, denies := strings.CutPrefix(rule, "!")
	matches := pattern != "" && matchGlob(strings.TrimSuffix(pattern, "/"), text)
	if denies {
		return !matches, matches
	}
	return matches, false
}

// Forbids says why the project does not allow an object, or returns "". An object that reckon runs itself, such as
// a child application, counts as namespaced but is in no namespace.
func (p *Project) Forbids(key model.ResourceKey, runByReckon bool) string {
	if p == nil {
		return ""
	}
	clusterScoped := key.Namespace == "" && !runByReckon
	var remedy string
	switch {
	case clusterScoped && listed(p.ClusterKinds.Deny, key):
		remedy = "take its kind out of clusterResourceBlacklist"
	case clusterScoped && !listed(p.ClusterKinds.Allow, key):
		remedy = "add its kind to clusterResourceWhitelist"
	case clusterScoped:
		return ""
	case listed(p.NamespacedKinds.Deny, key):
		remedy = "take its kind out of namespaceResourceBlacklist"
	case p.NamespacedKinds.Allow != nil && !listed(p.NamespacedKinds.Allow, key):
		remedy = "add its kind to namespaceResourceWhitelist"
	case !runByReckon && !p.allowsDestination(key.Namespace, false):
		remedy = "add its namespace to destinations"
	default:
		return ""
	}
	return fmt.Sprintf("the project %s does not allow %s; remove it from git, or %s", p.Name, key, remedy)
}

func listed(rules []KindRule, key model.ResourceKey) bool {
	return slices.ContainsFunc(rules, func(r KindRule) bool {
		return matchGlob(r.Group, key.Group) && matchGlob(r.Kind, key.Kind) && matchGlob(cmp.Or(r.Name, "*"), key.Name)
	})
}
