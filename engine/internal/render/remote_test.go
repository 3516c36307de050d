package render

import (
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestKustomizeDownloadsWhereverItTakesAFile(t *testing.T) {
	const address = "https://x.example:443/a%2Fb//latest"
	const patch = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {from: afar}"
	const operations = `[{"op": "add", "path": "/data", "value": {"from": "afar"}}]`
	tests := []struct{ field, content string }{
		{`patches: [{path: "URL"}]`, patch},
		{`patchesStrategicMerge: ["URL"]`, patch},
		{`patchesJson6902: [{path: "URL", target: {version: v1, kind: ConfigMap, name: a}}]`, operations},
		{`configMapGenerator: [{name: b, files: ["from=URL"]}]`, "afar"},
		{`configMapGenerator: [{name: b, envs: ["URL"]}]`, "from=afar"},
		{`transformers: ["{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: 'URL'}"]`, patch},
		{`bases: ["URL"]`, strings.Replace(patch, "name: a", "name: b", 1)},
	}
	r := newRenderer(t, DefaultLimits)
	for _, tt := range tests {
		t.Run(tt.field, func(t *testing.T) {
			files := tree{
				"app/kustomization.yaml": "resources: [a.yaml]\n" + strings.Replace(tt.field, "URL", address, 1),
				"app/a.yaml":             configMap("a"),
			}
			output, _, err := r.Render(t.Context(), files.with(address, tt.content), jobFor(t, ""))
			check.OK(t, err)
			check.Contains(t, allJSON(output), `"data":{"from":"afar"}`)

			_, _, err = r.Render(t.Context(), files, jobFor(t, ""))
			check.Fails(t, err)
		})
	}
}

func TestAnAddressThatGivesNoObjectsIsABase(t *testing.T) {
	const address = "https://git.example/team/site/base"
	files := kustomized.with("app/kustomization.yaml", "resources: ["+address+"]")
	for _, files := range []tree{files, files.with(address, "<html>"), files.with(address, "")} {
		output, key, err := newRenderer(t, DefaultLimits).Render(t.Context(), files, jobFor(t, ""))
		check.OK(t, err)
		check.Equal(t, "the names", names(t, output), "till")

		// One more input would change the digest of a render that an earlier release made.
		isDownload := func(in Input) bool { return in.Op == opDownload }
		check.Equal(t, "a download in the key", slices.ContainsFunc(key.Inputs, isDownload), false)
	}
}

func TestAnLFSPointerFailsOnlyTheChartThatUsesIt(t *testing.T) {
	pointer := lfsPointerPrefix + "v1\noid sha256:" + strings.Repeat("4d", 32) + "\nsize 12\n"
	withValue := func(pipeline string) tree {
		return chartWith(configMap("a")+"data: {a: {{ "+pipeline+" | quote }} }").with("app/logo.png", pointer)
	}
	check.Equal(t, "the names", names(t, mustRender(t, withValue(`"plain"`), "")), "a")

	r := newRenderer(t, DefaultLimits)
	for _, files := range []tree{
		withValue(`.Files.Get "logo.png"`),
		withValue(`.Files.Get "logo.png" | b64enc`),
		withValue(`.Files.Get "logo.png" | print "x" | b64enc`),
		withValue(`.Files.Get "logo.png" | print "xx" | b64enc`),
		withValue(`"plain"`).with("app/values.yaml", pointer),
		withValue(`"plain"`).with("app/charts/db-1.0.0.tgz", pointer),
	} {
		_, _, err := r.Render(t.Context(), files, jobFor(t, ""))
		check.Fails(t, err, "is stored with Git LFS")
	}
}
