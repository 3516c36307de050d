package config

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/flux"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// fluxObject is an object called shop, in the namespace site.
func fluxObject(kind, spec string) string {
	apiVersion := "source.toolkit.fluxcd.io/v1"
	switch kind {
	case "Kustomization":
		apiVersion = "kustomize.toolkit.fluxcd.io/v1"
	case "HelmRelease":
		apiVersion = "helm.toolkit.fluxcd.io/v2"
	}
	const format = "{apiVersion: %s, kind: %s, metadata: {name: shop, namespace: site}, spec: {%s}}\n---\n"
	return fmt.Sprintf(format, apiVersion, kind, spec)
}

func gitRepository(spec string) string {
	return fluxObject("GitRepository", "url: https://git.example/shop, "+spec)
}

func kustomization(spec string) string {
	return fluxObject("Kustomization", "prune: true, sourceRef: {kind: GitRepository, name: shop}, "+spec)
}

func helmRelease(spec string) string {
	return fluxObject(
		"HelmRelease",
		"chart: {spec: {chart: till, sourceRef: {kind: GitRepository, name: shop}}}, "+spec,
	)
}

func loadFlux(t *testing.T, file, content string) *Objects {
	t.Helper()
	dir := t.TempDir()
	check.OK(t, lab.Files{"conf.d/" + file: content}.Write(dir))
	return Load(dir)
}

func fluxApp(t *testing.T, content string) *api.App {
	t.Helper()
	objects := loadFlux(t, "a.yaml", content)
	check.OK(t, objects.Problems.Err())
	return objects.Apps[0]
}

func TestTheStrongestRefOfAGitRepositoryCounts(t *testing.T) {
	for ref, want := range map[string]string{
		"":                                    "refs/heads/master",
		"branch: main":                        "refs/heads/main",
		"branch: main, tag: 1.10":             "refs/tags/1.10",
		"tag: v1, semver: 1.x":                "1.x",
		"semver: 1.2.3":                       "=1.2.3",
		"semver: 1.x, name: refs/pull/1/head": "refs/pull/1/head",
		"name: refs/heads/a, commit: abc1234": "abc1234",
	} {
		app := fluxApp(t, kustomization("")+gitRepository("ref: {"+ref+"}"))
		check.Equal(t, ref, app.Sources[0].TargetRevision, want)
	}
}

func TestReleaseNames(t *testing.T) {
	for spec, want := range map[string]string{
		"":                      "shop",
		"targetNamespace: till": "till-shop",
		"targetNamespace: till, releaseName: own": "own",
		// The hash is from sha256sum.
		"targetNamespace: " + strings.Repeat("a", 49): strings.Repeat("a", 40) + "-c1612a737ecf",
	} {
		check.Equal(t, spec, fluxApp(t, helmRelease(spec)+gitRepository("")).Flux.Release.ReleaseName, want)
	}
}

func TestRemediationSetsTheDeadlineOfARollback(t *testing.T) {
	for spec, want := range map[string]time.Duration{
		"":                                     0,
		"install: {remediation: {retries: 3}}": 0,
		"upgrade: {remediation: {retries: 3}}": 5 * time.Minute,
		"timeout: 9m, upgrade: {remediation: {remediateLastFailure: true}}":      9 * time.Minute,
		"upgrade: {remediation: {retries: 3, remediateLastFailure: false}}":      0,
		"upgrade: {strategy: {name: RetryOnFailure}, remediation: {retries: 3}}": 0,
	} {
		var got time.Duration
		if deadline := fluxApp(t, helmRelease(spec)+gitRepository("")).AutoRollback; deadline != nil {
			got = time.Duration(*deadline)
		}
		check.Equal(t, spec, got, want)
	}
}

func TestBetaVersionsOfFluxAreRead(t *testing.T) {
	current := kustomization("") + helmRelease("") + gitRepository("")
	beta := strings.NewReplacer("io/v1,", "io/v1beta2,", "io/v2,", "io/v2beta1,").Replace(current)
	objects := loadFlux(t, "a.yaml", beta)
	check.Equal(t, "problems", len(objects.Problems), 0)
	check.Equal(t, "names", objects.Names(), []string{"hr.site.shop", "ks.site.shop"})
}

func TestNoFieldOfFluxIsDroppedInSilence(t *testing.T) {
	git := gitRepository("")
	oci := func(spec string) string { return fluxObject("OCIRepository", "url: oci://r.example/shop, "+spec) }
	const refused, warned = api.Error, api.Warning
	tests := []struct {
		content  string
		severity api.Severity
		want     string
	}{
		{kustomization("serviceAccountName: a") + git, refused, "spec.serviceAccountName"},
		{helmRelease("serviceAccountName: a") + git, refused, "spec.serviceAccountName"},
		{helmRelease("kubeConfig: {secretRef: {name: a}}") + git, refused, "spec.kubeConfig"},
		{helmRelease("upgrade: {preserveValues: true}") + git, refused, "spec.upgrade.preserveValues"},
		{helmRelease("chartRef: {kind: HelmChart, name: a}") + git, refused, "exactly one of chart and chartRef"},
		{helmRelease("rollback: {recreate: true}") + git, warned, "spec.rollback.recreate: has no effect"},
		{helmRelease("install: {serverSideApply: false}") + git, warned, "spec.install.serverSideApply"},
		{kustomization("dependOn: []") + git, refused, `did you mean "dependsOn"`},
		{kustomization("dependsOn: [{name: shop}]") + git, refused, "ks.site.shop waits for ks.site.shop"},
		{
			kustomization("healthCheckExprs: [{apiVersion: a/v1, current: 'a =='}]") + git,
			refused,
			"not a CEL expression",
		},
		{kustomization("components: [https://git.example/a]") + git, refused, "spec.components[0]"},
		{kustomization(""), refused, "the GitRepository site/shop does not exist"},
		{strings.Replace(kustomization(""), "prune: true,", "", 1) + git, refused, "spec.prune: is missing"},
		{kustomization("") + gitRepository("include: [{repository: {name: shop}}]"), refused, "includes itself"},
		{kustomization("") + gitRepository("secretRef: {name: a}"), warned, "copy the Secret to conf.d"},
		{
			fluxObject("HelmRelease", "chart: {kind: OCIRepository, spec: {url: oci://r.example/a, version: 1.0.0}}"),
			refused, "spec.chart.spec.version",
		},
		{gitRepository("provider: azure"), refused, "spec.provider"},
		{oci("verify: {provider: cosign}"), refused, "keyless"},
		{oci("verify: {provider: notation, secretRef: {name: a}}"), refused, "spec.verify.provider"},
		{fluxObject("OCIRepository", "url: 'oci://r.example/shop:1'"), refused, "put the tag in ref"},
		{fluxObject("Bucket", "bucketName: a"), refused, "a Bucket is not supported"},
		{
			"{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization, metadata: {name: a}}",
			refused,
			"apiVersion",
		},
	}
	for _, tt := range tests {
		problems := loadFlux(t, "a.yaml", tt.content).Problems
		if len(problems) == 0 {
			t.Fatalf("no problem with %s", tt.content)
		}
		check.Contains(t, problems[0].String(), "a.yaml:", tt.want)
		check.Equal(t, tt.want, problems[0].Severity, tt.severity)
	}
}

func TestASecretOfTheNodeGoesOnlyWhereTheNodeSendsIt(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: site}, stringData: {%s}}"
	address := check.Must(api.ParseRepoURL("https://git.example/shop"))(t)
	source := gitRepository("secretRef: {name: login}")
	for _, keys := range []string{
		`username: a, password: "b\n"`, `.dockerconfigjson: '{"auths": {"https://git.example/v1/": {"auth": "YTpi"}}}'`,
	} {
		objects := loadFlux(t, "a.yaml", source+fmt.Sprintf(secret, keys))
		check.Equal(t, "problems", len(objects.Problems), 0)
		access := objects.Credentials.For(address)
		check.Equal(t, keys, access.Username+":"+access.Password, "a:b")
	}

	fromBundle := loadFlux(t, "bundle.yaml", source+fmt.Sprintf(secret, "password: b"))
	check.Equal(t, "for a bundle's source", fromBundle.Credentials.For(address).Password, "")
	check.Fails(t, loadFlux(t, "a.yaml", fmt.Sprintf(secret, "password: b")).Problems.Err(), "what this Secret is for")
}

// renderedChildren returns the children that ToChildren makes of some YAML.
func renderedChildren(t *testing.T, content string) (children [][]byte) {
	t.Helper()
	var objects []*manifest.Object
	for document := range strings.SplitSeq(strings.TrimSuffix(content, "---\n"), "---\n") {
		o := &manifest.Object{}
		check.OK(t, yaml.Unmarshal([]byte(document), &o.Object))
		objects = append(objects, o)
	}
	kept, _, err := flux.ToChildren(objects, nil)
	check.OK(t, err)
	for _, o := range kept {
		children = append(children, check.Must(json.Marshal(o.Object))(t))
	}
	return children
}

func TestWhichSourceAChildUses(t *testing.T) {
	from := api.Lineage{Parent: "ks.site.root"}
	stored := renderedChildren(t, gitRepository("ref: {branch: stored}"))[0]
	alone := renderedChildren(t, kustomization(""))[0]
	together := renderedChildren(t, kustomization("")+gitRepository("ref: {branch: together}"))[0]
	refOf := func(objects *Objects, child []byte) string {
		app := objects.Child(child, from, objects.Flux.With(stored, from))
		check.OK(t, app.Problems.Err())
		return app.Sources[0].TargetRevision
	}

	empty := Load(t.TempDir())
	check.Equal(t, "one of another parent", refOf(empty, alone), "refs/heads/stored")
	check.Equal(t, "one of the same render", refOf(empty, together), "refs/heads/together")
	onNode := loadFlux(t, "a.yaml", gitRepository("ref: {branch: node}"))
	check.Equal(t, "one of conf.d", refOf(onNode, together), "refs/heads/node")
}

func TestAVersionThatGitHasAsANumberIsRefused(t *testing.T) {
	child := renderedChildren(t, kustomization("")+gitRepository("ref: {tag: 1.10}"))[0]
	objects := Load(t.TempDir())
	app := objects.Child(child, api.Lineage{Parent: "root"}, objects.Flux)
	check.Fails(t, app.Problems.Err(), "GitRepository site/shop", "spec.ref.tag", "put it in quotes")
}

func TestAChildsProblemsQuoteNoSecret(t *testing.T) {
	marked := strings.Replace(gitRepository("ref: {semver: hunter22hunter22}"), "namespace: site",
		`namespace: site, annotations: {reckon/secret-fields: '["spec/ref/semver"]'}`, 1)
	objects := Load(t.TempDir())
	app := objects.Child(renderedChildren(t, kustomization("")+marked)[0], api.Lineage{Parent: "root"}, objects.Flux)
	check.Fails(t, app.Problems.Err(), "spec.ref.semver")
	check.Lacks(t, app.Problems.Err().Error(), "hunter22")
}

func TestACycleThroughAParentThatWaits(t *testing.T) {
	root := &api.App{Name: "root", ReadyWhen: api.WhenRolledOut}
	child := &api.App{Name: "child", Parent: "root", DependsOn: []api.Dependency{{Name: "root"}}}
	cycles := api.DependencyCycles([]*api.App{root, child})
	check.Equal(t, "those at fault", len(cycles), 1)
	check.Contains(t, cycles["child"].Message, "child waits for root waits for child")

	root.ReadyWhen = api.WhenApplied
	check.Equal(t, "under a parent that does not wait", len(api.DependencyCycles([]*api.App{root, child})), 0)
}

func TestWhichChildrenTakeTheirObjectsWithThem(t *testing.T) {
	for content, want := range map[string]bool{
		kustomization(""):                                                            true,
		kustomization("deletionPolicy: Orphan"):                                      false,
		kustomization("suspend: true"):                                               false,
		strings.Replace(kustomization(""), "true", "false", 1):                       false,
		strings.Replace(kustomization("deletionPolicy: Delete"), "true", "false", 1): true,
		helmRelease(""):              true,
		helmRelease("suspend: true"): false,
		gitRepository(""):            false,
	} {
		check.Equal(t, content, flux.Cascades(renderedChildren(t, content)[0]), want)
	}
}

func TestReadyExprSeesBothObjects(t *testing.T) {
	app := fluxApp(t, helmRelease("values: {version: 2}")+gitRepository(""))
	const expression = "dep.spec.values.version == self.spec.values.version && " +
		"dep.metadata.generation == dep.status.observedGeneration && " +
		"dep.status.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'True')"
	for notReady, want := range map[string]bool{"": true, "has failed to sync": false} {
		got := check.Must(flux.IsReady(expression, app, app, api.Readiness{NotReady: notReady}))(t)
		check.Equal(t, notReady, got, want)
	}
}
