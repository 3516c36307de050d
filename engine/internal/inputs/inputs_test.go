package inputs

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func setFor(t *testing.T, repo string) *Set {
	app := &api.App{Name: "shop", Sources: []api.SourceRef{{RepoURL: check.Must(api.ParseRepoURL(repo))(t)}}}
	return &Set{Resolver: Resolver{App: app}, ctx: t.Context(), trees: map[render.Place]opened{}}
}

func TestRule10WhatGitMayNotName(t *testing.T) {
	s := setFor(t, "https://git.example.com/shop.git")
	_, err := s.Tree(render.Place{URL: "file:///etc"})
	check.Fails(t, err, "may not name a folder of this node")
	_, err = s.Download(0, "file:///etc/passwd")
	check.Fails(t, err, "not an http:// or https:// one")
	_, err = s.Download(0, "https://files.example.com/values.yaml")
	check.Fails(t, err, "files.example.com", "allowHosts")
	_, err = s.Chart(0, "https://charts.example.com", "../other", "1.0.0")
	check.Fails(t, err, "not a chart's name")
}

func TestOnlyAFailureThatMayPassMakesASetUnreachable(t *testing.T) {
	s := setFor(t, "https://git.example.com/shop.git")
	_ = s.noteFailure(fs.ErrNotExist)
	check.Equal(t, "after a file that is missing", s.Unreachable, false)
	_ = s.noteFailure(errors.New("503"))
	check.Equal(t, "after an outage", s.Unreachable, true)
}

func TestAChartSeesNoSuffixOfADistribution(t *testing.T) {
	s := &Set{capabilities: func() (model.Capabilities, error) {
		return model.Capabilities{KubeVersion: "v1.34.3+k3s1"}, nil
	}}
	check.Equal(t, "version", check.Must(s.Capabilities())(t).KubeVersion, "v1.34.3")
}
