package render

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestTheOrderOfValues(t *testing.T) {
	files := chartWith(configMap("a")+"data: {a: {{ .Values.a | toJson | quote }}}").
		with("app/values.yaml", "a: chart").
		with("app/env/1.yaml", "a: one").
		with("app/env/2.yaml", "a: two").
		with("app/text", "text")
	tests := map[string]struct{ helm, want string }{
		"the chart's own values are the default": {``, `"chart"`},
		"a later file wins":                      {`valueFiles: [env/2.yaml, env/1.yaml]`, `"one"`},
		"a pattern is read in order":             {`valueFiles: ["env/*.yaml"]`, `"two"`},
		"a listed file keeps its place":          {`valueFiles: [env/2.yaml, "env/*.yaml"]`, `"one"`},
		"a missing file may be ignored":          {`valueFiles: [gone.yaml], ignoreMissingValueFiles: true`, `"chart"`},
		"inline values override files":           {`valueFiles: [env/1.yaml], values: "a: inline"`, `"inline"`},
		"parameters override inline values":      {`values: "a: inline", parameters: [{name: a, value: "1"}]`, `1`},
		"a comma does not split a parameter":     {`parameters: [{name: a, value: "x,y"}]`, `"x,y"`},
		"braces make a list":                     {`parameters: [{name: a, value: "{x,z}"}]`, `["x","z"]`},
		"a file parameter is text":               {`fileParameters: [{name: a, path: text}]`, `"text"`},
		"a forced string comes last": {
			`parameters: [{name: a, value: "1", forceString: true}, {name: a, value: "2"}]`, `"1"`,
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			check.Contains(t, allJSON(mustRender(t, files, "helm: {"+tt.helm+"}")), `"a":`+strconv.Quote(tt.want))
		})
	}
}

func TestADanglingLinkHidesNoOtherValueFile(t *testing.T) {
	files := chartWith(configMap("{{ .Values.a }}")).with("app/values.yaml", "a: chart").with("env/b.yaml", "a: site")
	const source = `helm: {valueFiles: ["../env/*.yaml"], ignoreMissingValueFiles: true}`
	for _, dangling := range []string{"env/a.txt", "env/a.yaml"} {
		output := mustRender(t, files.with(dangling, link+"gone"), source)
		check.Equal(t, "with "+dangling, names(t, output), "site")
	}
}

// packagedChart returns the archive of a chart called db, which makes one ConfigMap.
func packagedChart(t *testing.T, version string) string {
	t.Helper()
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	archive := tar.NewWriter(zipped)
	for name, content := range map[string]string{
		"db/Chart.yaml":       "{apiVersion: v2, name: db, version: " + version + "}",
		"db/templates/a.yaml": configMap("db-" + version),
	} {
		check.OK(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}))
		check.Must(archive.Write([]byte(content)))(t)
	}
	check.OK(t, errors.Join(archive.Close(), zipped.Close()))
	return data.String()
}

func TestWhereADependencyComesFrom(t *testing.T) {
	files := chartWith("").
		with("app/Chart.yaml", chartFile+"dependencies: [{name: db, version: 1.x, repository: 'oci://x.example'}]").
		with("oci://x.example db 1.x", packagedChart(t, "1.9.0")).
		with("oci://x.example db 1.2.0", packagedChart(t, "1.2.0"))
	lockedAt := func(version string) tree {
		return files.with("app/Chart.lock", "dependencies: [{name: db, version: "+version+"}]")
	}
	tests := map[string]struct {
		files tree
		want  string
	}{
		"the highest version that fits":  {files, "db-1.9.0"},
		"the locked version":             {lockedAt("1.2.0"), "db-1.2.0"},
		"not a lock that does not fit":   {lockedAt("0.1.0"), "db-1.9.0"},
		"a committed copy before either": {files.with("app/charts/db.tgz", packagedChart(t, "1.0.0")), "db-1.0.0"},
	}
	for name, tt := range tests {
		check.Equal(t, name, names(t, mustRender(t, tt.files, "")), tt.want)
	}
}

func TestAChartIsRandomOnlyIfItsOutputVaries(t *testing.T) {
	for name, want := range map[string]bool{`a{{ randAlpha 20 | lower }}`: true, `a{{ randAlpha 20 | len }}`: false} {
		check.Equal(t, name, mustRender(t, chartWith(configMap(name)), "").Random, want)
	}
}

func TestAChartDependsOnlyOnWhatItAsksOfTheCluster(t *testing.T) {
	r := newRenderer(t, DefaultLimits)
	job := jobFor(t, "")
	files := chartWith(`{{ if .Capabilities.APIVersions.Has "plant.example/v1" }}` + configMap("a") + "{{ end }}")
	_, key, err := r.Render(t.Context(), files, job)
	check.OK(t, err)

	for apis, holds := range map[string]bool{"other.example/v1": true, "plant.example/v1": false} {
		check.Equal(t, "with "+apis, r.Holds(key.Outside(), files.with("apis", apis), job), holds)
	}
	check.Equal(t, "at another revision", r.Holds(key, files.with("revision", "fedcba9"), job), true)
}

func TestASchemaCannotReadTheHost(t *testing.T) {
	onHost := filepath.Join(t.TempDir(), "schema.json")
	check.OK(t, os.WriteFile(onHost, []byte("false"), 0o600))
	files := chartWith(configMap("a")).with("app/values.schema.json", `{"$ref": "file://`+onHost+`"}`)

	check.Contains(t, mustRender(t, files, "").Conditions[0].Message, "does not fetch")
}
