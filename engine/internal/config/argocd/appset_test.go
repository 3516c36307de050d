package argocd

import (
	"fmt"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/test/check"
)

func readSet(t *testing.T, spec string) *ApplicationSet {
	t.Helper()
	text := "{metadata: {name: shops}, spec: {" + spec + "}}"
	return ReadSet(decode.New("a.yaml"), check.Must(decode.Parse("a.yaml", []byte(text)))(t)[0])
}

func TestSetMistakes(t *testing.T) {
	const (
		list   = "{list: {}}"
		matrix = "{matrix: {generators: [" + list + ", %s]}}"
	)
	tooDeep := fmt.Sprintf(matrix, fmt.Sprintf(matrix, fmt.Sprintf(matrix, list)))
	tests := []struct{ generator, rest, want string }{
		{"{}", "", "must have exactly one of"},
		{"{git: {repoURL: site}}", "", "git.repoURL: not a repository address"},
		{"{git: {repoURL: '{{url}}'}}", "", "has neither directories nor files"},
		{"{plugin: {}}", "", "configMapRef.name: is missing"},
		{"{matrix: {generators: [" + list + "]}}", "", "give a matrix exactly two"},
		{"{merge: {generators: [" + list + ", " + list + "]}}", "", "merge: is incomplete"},
		{tooDeep, "", "is nested too deep"},
		{"{clusters: {selector: {matchExpressions: [{key: a, operator: Is}]}}}", "", "is not an operator"},
		{list, "goTemplateOptions: ['']", "goTemplateOptions"},
		{list, "strategy: {type: RollingSync}", "steps: is missing"},
		{list, "strategy: {type: RollingSync, rollingSync: {steps: [{matchExpressions: [{}]}]}}", "steps[0]"},
	}
	for _, tt := range tests {
		set := readSet(t, "template: {}, generators: ["+tt.generator+"], "+tt.rest)
		check.Fails(t, set.Problems.Err(), tt.want)
	}
}

func TestWhichSetsMayReadTheNodesFolders(t *testing.T) {
	const (
		remote    = "generators: [{git: {repoURL: 'https://git.invalid/a'}}], "
		templated = "template: {repoURL: '{{url}}'}"
	)
	tests := map[string]struct {
		spec string
		want bool
	}{
		"a list chooses the source":      {"generators: [{list: {}}], " + templated, true},
		"a local repository chooses it":  {"generators: [{git: {repoURL: /srv/a}}], " + templated, true},
		"the source is fixed":            {remote + "template: {repoURL: /srv/a}", true},
		"a remote repository chooses it": {remote + templated, false},
		"a patch may choose it":          {remote + "templatePatch: 'repoURL: x'", false},
		"a nested plugin chooses it":     {"generators: [{matrix: {generators: [{plugin: {}}]}}], " + templated, false},
	}
	for name, tt := range tests {
		check.Equal(t, name, readSet(t, tt.spec).Lineage.Local, tt.want)
	}
}

func TestAChildMayDoNoMoreThanItsParent(t *testing.T) {
	const child = `{"metadata": {"name": "shop"},
		"spec": {"source": {"repoURL": "/srv/shop", "path": "."}, "destination": {"name": "in-cluster"}}}`
	problemsUnder := func(parent api.Lineage) error {
		_, problems := Child([]byte(child), parent, nil, api.NewTargets())
		return problems.Err()
	}
	check.OK(t, problemsUnder(api.Lineage{Local: true, Free: true}))
	check.Fails(t, problemsUnder(api.Lineage{Free: true}), "names a folder of this node")
	check.Fails(t, problemsUnder(api.Lineage{Local: true}), "would have no limits")
}
