package e2e

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/test/lab"
)

var fluxAPIVersions = map[string]string{
	"Kustomization": "kustomize.toolkit.fluxcd.io/v1",
	"HelmRelease":   "helm.toolkit.fluxcd.io/v2",
	"GitRepository": "source.toolkit.fluxcd.io/v1",
	"OCIRepository": "source.toolkit.fluxcd.io/v1",
}

// fluxObject is an object in the site's namespace whose spec has the given lines.
func (s *site) fluxObject(kind, name string, spec ...string) string {
	const format = "apiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %s}\nspec:\n  interval: 10m\n  %s\n"
	return fmt.Sprintf(format, fluxAPIVersions[kind], kind, name, s.ns, strings.Join(spec, "\n  "))
}

const fromRepo = "sourceRef: {kind: GitRepository, name: repo}"

// kustomization builds the repository's folder of the same name into the site's namespace, and prunes.
func (s *site) kustomization(name string, spec ...string) string {
	return s.kustomizationOf(name, name, spec...)
}

func (s *site) kustomizationOf(name, folder string, spec ...string) string {
	own := []string{fromRepo, "path: ./" + folder, "prune: true", "targetNamespace: " + s.ns}
	return s.fluxObject("Kustomization", name, slices.Concat(own, spec)...)
}

// helmRelease installs the chart in the repository's folder of the same name.
func (s *site) helmRelease(name string, spec ...string) string {
	chart := fmt.Sprintf("chart: {spec: {chart: ./%s, %s}}", name, fromRepo)
	return s.fluxObject("HelmRelease", name, append([]string{chart}, spec...)...)
}

func (s *site) gitRepository(spec ...string) string {
	return s.fluxObject(
		"GitRepository",
		"repo",
		append([]string{"url: " + s.repoURL(), "ref: {branch: main}"}, spec...)...)
}

// defineFlux puts the site's repository and some more of Flux's objects in conf.d.
func (s *site) defineFlux(objects ...string) {
	s.Helper()
	s.configure("conf.d/flux.yaml", documents(append([]string{s.gitRepository()}, objects...)...))
}

// ks and hr return the application of an object in the site's namespace.
func (s *site) ks(name string) string { return "ks." + s.ns + "." + name }
func (s *site) hr(name string) string { return "hr." + s.ns + "." + name }

// releaseChart is a chart in a folder, with templates given as name, content, name, content.
func releaseChart(name string, templates ...string) []string {
	files := []string{name + "/Chart.yaml", "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n"}
	for pair := range slices.Chunk(templates, 2) {
		files = append(files, name+"/"+pair[0], pair[1])
	}
	return files
}

// push packages a chart of releaseChart, and pushes it to the registry.
func (c *chartServer) push(name string, chart []string) {
	c.Helper()
	files := lab.Files{}
	for pair := range slices.Chunk(chart, 2) {
		files[pair[0]] = pair[1]
	}
	c.ok(files.Write(c.path("unpackaged")))
	c.runRenderer("helm", "package", c.path("unpackaged/"+name), "-d", c.path("pushed"))
	c.runRenderer("helm", "push", "--plain-http", c.path("pushed/"+name+"-1.0.0.tgz"), "oci://"+c.registry())
}
