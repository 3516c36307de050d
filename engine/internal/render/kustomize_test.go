package render

import (
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestAPatchedValueKeepsItsQuotes(t *testing.T) {
	files := tree{
		"app/kustomization.yaml": "{resources: [a.yaml], patches: [{path: patch.yaml}]}",
		"app/a.yaml":             configMap("a") + "data:\n  count: \"1\"\n  debug: 'false'\n",
		"app/patch.yaml":         configMap("a") + "data:\n  count: 2\n  debug: true\n",
	}
	check.Contains(t, allJSON(mustRender(t, files, "")), `"data":{"count":"2","debug":"true"}`)
}

func TestKustomizeOverrides(t *testing.T) {
	tests := []struct{ overrides, want string }{
		{``, `"name":"own-till"`},
		{`namePrefix: a-, nameSuffix: -z, namespace: shop`, `"name":"a-till-z","namespace":"shop"`},
		{
			`images: ["till=registry.example:5000/till:$ARGOCD_APP_REVISION_SHORT"]`,
			`"image":"registry.example:5000/till:0123456"`,
		},
		{`replicas: [{name: till, count: "3"}]`, `"replicas":3`},
		{`commonLabels: {site: $ARGOCD_APP_NAME}`, `"matchLabels":{"app":"till","site":"shop"}`},
		{`commonLabels: {site: x}, labelWithoutSelector: true`, `"matchLabels":{"app":"till"}`},
		{`commonLabels: {site: x}, labelWithoutSelector: true`, `"labels":{"site":"x"}`},
		{`commonAnnotations: {note: $HOME}`, `"note":"$HOME"`},
		{`commonAnnotations: {note: a$HOME}, commonAnnotationsEnvsubst: true`, `"note":"a"`},
		{`components: [../extra, ../absent], ignoreMissingComponents: true`, `"name":"own-extra-`},
		{
			`patches: [{target: {kind: Deployment}, patch: "- {op: add, path: /spec/paused, value: true}"}]`,
			`"paused":true`,
		},
	}
	r := newRenderer(t, DefaultLimits)
	for _, tt := range tests {
		output, _, err := r.Render(t.Context(), kustomized, jobFor(t, "kustomize: {"+tt.overrides+"}"))
		check.OK(t, err)
		check.Contains(t, allJSON(output), tt.want)
	}
}

func TestRemoteBasesAndFilesComeFromTheInputs(t *testing.T) {
	files := kustomized.
		with("app/kustomization.yaml", `resources: ["https://git.example/a/b//base?ref=v1", https://x.example/a.yaml]`).
		with("https://x.example/a.yaml", configMap("downloaded"))
	check.Equal(t, "the names", names(t, mustRender(t, files, "")), "downloaded till")
}

func TestHelmChartsMergeTheirValuesByKustomizesRules(t *testing.T) {
	files := tree{
		"app/charts/shop/Chart.yaml":       chartFile,
		"app/charts/shop/values.yaml":      "{a: chart}",
		"app/charts/shop/templates/a.yaml": configMap("{{ .Values.a }}"),
		"app/file.yaml":                    "{a: file}",
	}
	for options, want := range map[string]string{
		``:                          "chart",
		`valuesFile: file.yaml`:     "file",
		`valuesInline: {a: inline}`: "inline",
		`valuesInline: {a: inline}, valuesFile: file.yaml, valuesMerge: merge`: "file",
		`valuesInline: {a: inline}, additionalValuesFiles: [file.yaml]`:        "file",
	} {
		kustomization := "helmCharts: [{name: shop, " + options + "}]"
		check.Equal(t, options, names(t, mustRender(t, files.with("app/kustomization.yaml", kustomization), "")), want)
	}
}

func TestSplitRemote(t *testing.T) {
	tests := []struct{ reference, repo, folder, ref string }{
		{"https://git.example/a/site//base/shop?ref=v1&timeout=90", "https://git.example/a/site", "/base/shop", "v1"},
		{"github.com/team/site/base?version=v2", "https://github.com/team/site", "/base", "v2"},
		{"git@git.example:team/group/site.git/base", "git@git.example:team/group/site.git", "/base", ""},
		{"git::https://dev.example/org/team/_git/site/base", "https://dev.example/org/team/_git/site", "/base", ""},
		{"ssh://git@git.example:2222/team/site", "ssh://git@git.example:2222/team/site", "", ""},
		{"file:///srv/git/team/site?ref=v1", "file:///srv/git/team/site", "", "v1"},
		{"file:///srv/git/site//base", "file:///srv/git/site", "/base", ""},
		{"git@github.com/team/site/base", "git@github.com:team/site", "/base", ""},
		{"GIT::https://git.example:443/a%2Fb/site//base", "https://git.example:443/a%2Fb/site", "/base", ""},
	}
	for _, tt := range tests {
		repo, folder, ref := splitRemote(tt.reference)
		check.Equal(t, tt.reference, []string{repo, folder, ref}, []string{tt.repo, tt.folder, tt.ref})
	}
}
