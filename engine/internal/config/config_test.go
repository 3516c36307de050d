package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

const shop = `apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
spec:
  source:
    repoURL: https://git.example/site.git
    path: shop
  destination: {name: in-cluster}
`

func TestAMistakeHasItsPlaceCauseAndRemedy(t *testing.T) {
	tests := []struct{ old, replacement, want string }{
		{"repoURL", "repoUrl", `a.yaml:7: spec.source.repoUrl: unknown key; did you mean "repoURL"?`},
		{
			"https://git.example/site.git", "site.git",
			`a.yaml:7: spec.source.repoURL: not a repository address; write https://`,
		},
		{"path: shop", "path: ../shop", `a.yaml:8: spec.source.path: "../shop" leaves the repository`},
		{"path: shop", "path: [shop]", `a.yaml:8: spec.source.path: holds a list where a single value should be`},
		{"path: shop", "path: shop\n    path: again", `a.yaml:9: spec.source.path: is set twice, first on line 8`},
		{"name: shop", "name: Shop", `a.yaml:4: metadata.name: "Shop" is not a valid name`},
		{
			"name: shop", "name: shop\n  annotations: {reckon/git-schedule: often}",
			`a.yaml:5: metadata.annotations.reckon/git-schedule: "often" is not a cron`,
		},
		{
			"name: shop", "name: shop\n  annotations: {reckon/auto-rollback: soon}",
			`a.yaml:5: metadata.annotations.reckon/auto-rollback: "soon" is not a deadline`,
		},
		{"{name: in-cluster}", "{}", `a.yaml:9: spec.destination: names no cluster; add 'name: in-cluster'`},
		{
			"spec:", "spec:\n  syncPolicy: {automated: {prune: maybe}}",
			`a.yaml:6: spec.syncPolicy.automated.prune: "maybe" is neither true nor false`,
		},
		{"spec:", "spec:\n  syncPolicy: {syncOptions: [CreateNamespaces=true]}", `did you mean "CreateNamespace"?`},
		{
			"spec:", "spec:\n  ignoreDifferences: [{kind: Pod, jqPathExpressions: ['.a[']}]",
			`a.yaml:6: spec.ignoreDifferences[0].jqPathExpressions[0]: `,
		},
		{"path: shop", "chart: shop", `spec.source.targetRevision: is missing`},
		{
			"path: shop", "path: shop\n    helm: {valueFiles: [$site/a.yaml]}",
			`a.yaml:9: spec.source.helm: $site/a.yaml names no source`,
		},
		{
			"path: shop", "path: shop\n    helm: {releaseName: a}\n    directory: {recurse: true}",
			`has more than one of`,
		},
		{"kind: Application", "kind: Aplication", `did you mean "Application"?`},
		{"in-cluster}\n", "in-cluster}\n---\n" + shop, `a.yaml:14: metadata.name: "shop" is also defined at a.yaml:1`},
	}
	for _, tt := range tests {
		text := strings.Replace(shop, tt.old, tt.replacement, 1)
		check.Fails(t, Check("a.yaml", []byte(text)).Problems.Err(), tt.want)
	}
}

func TestARevisionIsReadAsTyped(t *testing.T) {
	text := strings.Replace(shop, "path: shop", "path: ./shop/\n    targetRevision: 1.10", 1)
	objects := Check("a.yaml", []byte(text))
	check.Equal(t, "problems", objects.Problems, nil)
	source := objects.Apps[0].Sources[0]
	check.Equal(t, "source", source.Path+" "+source.TargetRevision, "shop 1.10")
}

func TestWhatCannotBeReadHasNotBeenRemoved(t *testing.T) {
	tests := map[string]struct {
		change lab.Files
		want   []string
	}{
		"a file that does not parse": {lab.Files{"conf.d/more/a.yaml": "{"}, []string{"shop"}},
		"a file that is empty":       {lab.Files{"conf.d/more/a.yaml": "# nothing\n"}, []string{"shop"}},
		"a folder that has gone":     {lab.Files{"conf.d": lab.Gone}, []string{"shop"}},
		"a file that was removed":    {lab.Files{"conf.d/more/a.yaml": lab.Gone}, nil},
		"an editor's copy is no file": {
			lab.Files{"conf.d/more/a.yaml": lab.Gone, "conf.d/a.yaml~": shop, "conf.d/.a.yaml": shop}, nil,
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			check.OK(t, lab.Files{"conf.d/more/a.yaml": shop}.Write(dir))
			good := Load(dir).Good
			check.OK(t, tt.change.Write(dir))
			for range 2 {
				objects := (&Objects{Good: good}).Reload(dir)
				check.Equal(t, "applications", objects.Names(), tt.want)
				check.Equal(t, "whether there is an error", objects.Problems.Err() != nil, tt.want != nil)
				good = objects.Good
			}
		})
	}
}

func TestCredentialsGoOnlyWhereTheyBelong(t *testing.T) {
	secret := func(role, url, password string) string {
		const format = `---
{apiVersion: v1, kind: Secret, metadata: {name: s, labels: {%s: %s}}, stringData: {url: %q, password: %s}}
`
		return fmt.Sprintf(format, argocd.SecretTypeLabel, role, url, password)
	}
	secrets := secret("repo-creds", "https://git.example", "host") +
		secret("repo-creds", "https://git.example/team/", "team") +
		secret("repository", "https://GIT.example:443/team/own.git/", "own")
	objects := Check("a.yaml", []byte(secrets))
	check.Equal(t, "problems", objects.Problems, nil)

	passwords := map[string]string{
		"https://git.example/team/own":     "own",
		"https://git.example/team/other":   "team",
		"https://git.example/teammate/a":   "host",
		"https://git.example.net/team/own": "",
		"http://git.example/team/own":      "",
		"https://u:inline@other.example/a": "inline",
	}
	for url, want := range passwords {
		check.Equal(t, url, objects.Credentials.For(check.Must(api.ParseRepoURL(url))(t)).Password, want)
	}
}

func TestARepositoryAddressNeverPrintsItsCredentials(t *testing.T) {
	tests := map[string]string{
		"https://token@git.example/a.git": "https://git.example/a.git",
		"git@git.example:team/a.git":      "git@git.example:team/a.git",
		"ssh://git:pw@git.example:22/a":   "ssh://git@git.example/a",
		"file:///srv/my%20repo/":          "/srv/my repo",
	}
	for text, want := range tests {
		check.Equal(t, text, check.Must(api.ParseRepoURL(text))(t).String(), want)
	}

	_, err := api.ParseRepoURL("https://user:hunter22@git.example:port/a")
	check.Fails(t, err, "not a repository address")
	check.Lacks(t, err.Error(), "hunter22")
}

func TestSettings(t *testing.T) {
	const text = "kubeconfig: k3s.yaml\nwatch: no\nschedules: {git: '@every 5m'}\n"
	s, problems := parseSettings("/etc/reckon/reckon.yaml", []byte(text))
	check.Equal(t, "problems", problems, nil)
	check.Equal(t, "kubeconfig", s.Kubeconfig, "/etc/reckon/k3s.yaml")
	check.Equal(t, "watch", s.Watch, false)
	check.Equal(t, "schedules", fmt.Sprint(s.Schedules), "{@every 5m0s @every 30s @every 10m0s}")
}

func TestTheDeadlineOfARollback(t *testing.T) {
	tests := map[string]time.Duration{"1h": time.Hour, "1d": 24 * time.Hour, `""`: 0, "off": 0, `"Off"`: 0, "": 0}
	for written, want := range tests {
		s, problems := parseSettings("reckon.yaml", []byte("autoRollback: "+written))
		check.Equal(t, "the problems of "+written, problems, nil)
		check.Equal(t, written, time.Duration(s.AutoRollback), want)
	}
}

func TestMistakesInTheSettings(t *testing.T) {
	tests := map[string]string{
		"shedules: {}":                      `1: shedules: unknown key; did you mean "schedules"?`,
		"history: {keep: forever}":          `history.keep: "forever" is not a length of time`,
		"autoRollback: true":                `autoRollback: "true" is not a deadline`,
		"autoRollback: 600":                 `write one of a second or more, such as 10m`,
		"history: {maxSize: big}":           "write it like 256Mi",
		"passthrough: [canary]":             `did you mean "Canary"?`,
		`registry: {listen: ":5050"}`:       "is not on loopback",
		"registry: {listen: localhost}":     "is not an address with a port",
		"images: {extra: [Till]}":           "images.extra[0]: \"Till\" is not the name of an image",
		"images: {skip: ['[']}":             "is not a glob",
		"mirrors: [{from: docker.io/}]":     "mirrors[0].to: is not the start of an address",
		"mirrors: [{from: docker.io/*}]":    "has no wildcard",
		"mirrors: [{to: 'https://a:b@c/'}]": "has a login in it",
		"watch: true\n---\nwatch: false":    "3: a second document",
	}
	for text, want := range tests {
		_, problems := parseSettings("reckon.yaml", []byte(text))
		check.Fails(t, problems.Err(), want)
	}
}

func project(t *testing.T, fields string) (*api.Project, *api.App) {
	t.Helper()
	objects := Check("a.yaml", []byte(shop+"---\n{kind: AppProject, metadata: {name: default}, spec: {"+fields+"}}"))
	return objects.Projects["default"], objects.Apps[0]
}

func TestProjectsConfine(t *testing.T) {
	const anywhere = `destinations: [{server: "*", namespace: "*"}]`
	tests := map[string]bool{
		`sourceRepos: ["*"], ` + anywhere:                                  true,
		`sourceRepos: ["https://GIT.example/*"], ` + anywhere:              true,
		`sourceRepos: ["https://*"], ` + anywhere:                          false,
		`sourceRepos: ["*", "!https://git.example/site"], ` + anywhere:     false,
		`sourceRepos: ["*"], destinations: [{name: east, namespace: "*"}]`: false,
		`sourceRepos: ["*"], signatureKeys: [{keyID: A}], ` + anywhere:     false,
		anywhere: false,
	}
	for fields, allowed := range tests {
		p, app := project(t, fields)
		check.Equal(t, fields, argocd.Confine(app, api.Projects{"default": p}, api.NewTargets()) == nil, allowed)
	}
}

func TestProjectsForbidObjects(t *testing.T) {
	p, _ := project(t, `destinations: [{name: "*", namespace: "shop-*"}, {name: "*", namespace: "!shop-bank"}],
  clusterResourceWhitelist: [{group: "", kind: Namespace}],
  namespaceResourceBlacklist: [{group: "*", kind: "Role*"}]`)
	tests := map[model.ResourceKey]bool{
		{Kind: "Pod", Namespace: "shop-a"}:    true,
		{Kind: "Pod", Namespace: "shop-bank"}: false,
		{Kind: "Namespace"}:                   true,
		{Kind: "Node"}:                        false,
		{Group: "rbac.authorization.k8s.io", Kind: "RoleBinding", Namespace: "shop-a"}: false,
	}
	for key, allowed := range tests {
		check.Equal(t, key.String(), p.Forbids(key, false) == "", allowed)
	}
}

func describeBlock(block api.Block) string {
	if block.Reason == "" {
		return "open"
	}
	text := "until " + block.Until.UTC().Format("15:04")
	if block.Manual {
		text += ", but by hand"
	}
	return text
}

func TestWindows(t *testing.T) {
	const (
		night  = `{kind: allow, schedule: "0 22 * * *", duration: 4h, timeZone: Asia/Tokyo, applications: ["sh*"]}`
		lunch  = `{kind: deny, schedule: "0 14 * * *", duration: 30m, clusters: [in-cluster], manualSync: true}`
		broken = `{kind: allow, schedule: often, duration: 1h, applications: [shop], manualSync: true}`
		always = `kind: deny, schedule: "* * * * *", duration: 1h`
	)
	tests := []struct{ windows, at, want string }{
		{night, "12:59", "until 13:00"},
		{night, "13:00", "open"},
		{night, "17:00", "until 13:00"},
		{night + "," + lunch, "14:10", "until 14:30, but by hand"},
		{lunch, "09:00", "open"},
		{"{" + always + ", applications: [shop]}", "09:00", "until 00:00"},
		{"{" + always + "}", "09:00", "open"},
		{"{" + always + ", applications: [shop], namespaces: [other], andOperator: true}", "09:00", "open"},
		{broken, "09:00", "until 00:00"},
	}
	for _, tt := range tests {
		p, app := project(t, "syncWindows: ["+tt.windows+"]")
		now := check.Must(time.Parse(time.RFC3339, "2026-03-01T"+tt.at+":00Z"))(t)
		check.Equal(t, tt.windows+" at "+tt.at, describeBlock(p.Block(app, now)), tt.want)
	}
}
