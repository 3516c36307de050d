package config

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/test/check"
)

func checkNamesTheFile(t *testing.T, problems api.Problems, file string) {
	t.Helper()
	for _, p := range problems {
		if p.File != file || p.Message == "" {
			t.Fatalf("a problem lacks its file or its cause: %+v", p)
		}
	}
}

// FuzzSettings checks that a mistake in reckon.yaml names the file, and that accepted settings are usable.
func FuzzSettings(f *testing.F) {
	seeds := []string{
		"",
		"watch: no\nschedules: {git: '@every 5m', cluster: '*/5 * * * *'}\n",
		"history: {detail: 1.5d, keep: 2w, maxSize: 1GiB}",
		"history: {maxSize: 9Ei}",
		"notifications: [{url: 'https://hooks.example/a'}]\nmetrics: {listen: ':9464'}",
		"plugins: &a {timeout: 1s}\nhistory: {<<: [*a]}",
		"schedules: {git: ~}\n---\n",
	}
	for _, text := range seeds {
		f.Add([]byte(text))
	}
	file := filepath.Join(f.TempDir(), SettingsFile)
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.Contains(data, []byte("trust")) {
			t.Skip("it would read the files that it names")
		}
		s, problems := parseSettings(file, data)
		checkNamesTheFile(t, problems, file)
		unset := s.Schedules.Git.IsZero() || s.Schedules.Cluster.IsZero() || s.Schedules.Secrets.IsZero()
		badHistory := s.History.Keep <= 0 || s.History.Detail < 0 || s.History.MaxSize < minDatabaseSize
		if problems.Err() == nil && (unset || badHistory || s.Plugins.Timeout <= 0) {
			t.Fatalf("accepted: %+v", s)
		}
	})
}

// FuzzObjects checks that a mistake in conf.d names its file, and that a broken file keeps what it last defined.
func FuzzObjects(f *testing.F) {
	seeds := []string{
		shop,
		shop + "  syncPolicy: {automated: {prune: true}, retry: {limit: 2, backoff: {duration: 5}}, " +
			"syncOptions: [Replace=true]}\n---\n" + shop,
		strings.Replace(shop, "path: shop",
			"path: shop\n    helm: {valuesObject: {a: [yes, 1.10, ~]}, valueFiles: [$a/b]}", 1),
		"{kind: List, items: [{kind: AppProject, metadata: {name: p}, " +
			"spec: {sourceRepos: ['*'], syncWindows: [{kind: allow, schedule: '0 3 * * *', duration: 1h}]}}]}",
		"{kind: Secret, metadata: {name: s, labels: {" + argocd.SecretTypeLabel + ": repository}}, " +
			"stringData: {url: 'https://git.example/a'}, data: {password: aGk=}}",
		"{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: s}, " +
			"spec: {generators: [{matrix: {generators: [{list: {elements: [{a: b}]}}, ~]}}], template: {}}}",
		"{kind: ConfigMap, metadata: {name: argocd-cm}, " +
			"data: {resource.customizations: 'A: {health.lua: x}', configManagementPlugins: '[{name: a}]'}}",
		"{kind: Upsync, metadata: {name: u}, spec: {}}\n---\n{kind: SyncTarget, metadata: {name: t}, spec: {}}",
		"kind: [",
	}
	for _, text := range seeds {
		f.Add([]byte(text))
	}
	file := filepath.Join(f.TempDir(), "a.yaml")
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.Contains(data, []byte("kubeconfig")) {
			t.Skip("it would read the file that it names")
		}
		l := newLoader()
		problem := l.addFile(file, data)
		if problem != nil {
			l.addLastGood(*problem, Files{file: []byte(shop)})
		}
		objects := l.finish()
		checkNamesTheFile(t, objects.Problems, file)
		if problem != nil {
			check.Equal(t, "applications after a refusal", objects.Names(), []string{"shop"})
		}
	})
}

var upToAUser = regexp.MustCompile(`^((https?|ssh|oci|git)://[^/]*|\w+)$`)

// FuzzRepoURL checks that neither an address nor its refusal prints a password.
func FuzzRepoURL(f *testing.F) {
	seeds := [][2]string{
		{"https://user", "git.example/a.git"},
		{"ssh://git", "[::1]:22/a"},
		{"https://", "git.example:port/a"},
		{"git", "git.example:a"},
	}
	for _, around := range seeds {
		f.Add(around[0], around[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		if !upToAUser.MatchString(before) || strings.Contains(before+after, "hunter22") {
			t.Skip("it is not in the place of a password")
		}
		u, err := api.ParseRepoURL(before + ":hunter22@" + after)
		if err != nil {
			check.Lacks(t, err.Error(), "hunter22")
			return
		}
		check.Lacks(t, u.String()+u.Identity(), "hunter22")
	})
}
