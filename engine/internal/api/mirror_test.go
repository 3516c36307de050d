package api

import (
	"errors"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestTheLongestPrefixSaysWhereAnAddressIsFetchedFrom(t *testing.T) {
	mirrors := Mirrors{
		{From: "https://GitHub.com:443", To: "https://git.site"},
		{From: "https://github.com/acme/", To: "ssh://git@git.site/own"},
		{From: "git@github.com:", To: "/srv/git"},
		{From: "https://charts.example/stable/", To: "https://nexus.site/helm/"},
		{From: "docker.io/", To: "hub.site:5000/docker/"},
		{From: "oci://ghcr.io/acme", To: "http://hub.site/acme"},
	}
	const same = ""
	tests := map[string]string{
		"https://github.com/other/repo.git":       "https://git.site/other/repo.git",
		"https://github.com/acme/repo":            "ssh://git@git.site/own/repo",
		"https://user:token@github.com/a/b%2Fc":   "https://git.site/a/b%2Fc",
		"git@github.com:acme/repo.git":            "/srv/git/acme/repo.git",
		"https://charts.example/stable":           "https://nexus.site/helm",
		"https://charts.example/stable/a.tgz?v=1": "https://nexus.site/helm/a.tgz?v=1",
		"oci://docker.io/library/nginx":           "oci://hub.site:5000/docker/library/nginx",
		"ghcr.io/acme/charts":                     "oci://hub.site/acme/charts",
		"https://github.com.example/acme/repo":    same,
		"http://github.com/other/repo":            same,
		"https://charts.example/stable-old":       same,
		"git@github.com:../../etc":                same,
		"/srv/repo":                               same,
	}
	for address, want := range tests {
		to, plainHTTP, mirrored := mirrors.Rewrite(check.Must(ParseChartURL(address))(t))
		check.Equal(t, address+" is mirrored", mirrored, want != same)
		if mirrored {
			check.Equal(t, address, to.Address(), want)
			check.Equal(t, address+" keeps its login", to.HasCredentials(), false)
			check.Equal(t, address+" uses plain HTTP", plainHTTP, address == "ghcr.io/acme/charts")
		}
	}
	for _, mirror := range mirrors {
		check.OK(t, errors.Join(CheckMirrorPrefix(mirror.From), CheckMirrorPrefix(mirror.To)))
	}
}
