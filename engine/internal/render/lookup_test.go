package render

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/test/check"
)

// withCluster is a tree whose cluster gives one answer to every lookup.
type withCluster struct {
	tree
	found api.Found
	err   error
}

func (c withCluster) LooksUp() bool                        { return true }
func (c withCluster) Lookup(api.Lookup) (api.Found, error) { return c.found, c.err }

// liveKey is the Secret "key" with the password hunter222, and more fields of its metadata.
func liveKey(metadata string) api.Found {
	const format = `{"apiVersion": "v1", "kind": "Secret", "data": {"password": "aHVudGVyMjIy"},
  "metadata": {"name": "key", "namespace": "default" %s}}`
	return api.Found{Objects: [][]byte{fmt.Appendf(nil, format, metadata)}}
}

const (
	lookUpKey   = `{{ $key := lookup "v1" "Secret" "default" "key" }}`
	keyPassword = `$key.data.password | b64dec`
)

func renderWith(t *testing.T, inputs Inputs) (Output, CacheKey, error) {
	t.Helper()
	return newRenderer(t, DefaultLimits).Render(t.Context(), inputs, jobFor(t, ""))
}

// liveKeyWith is the Secret "key" with a password.
func liveKeyWith(password string) api.Found {
	const format = `{"apiVersion": "v1", "kind": "Secret", "data": {"password": %q},
  "metadata": {"name": "key", "namespace": "default"}}`
	return api.Found{Objects: [][]byte{fmt.Appendf(nil, format, base64.StdEncoding.EncodeToString([]byte(password)))}}
}

const (
	// loginJSON does not parse as before once it has been scrambled, so a chart that takes loginPart fails then.
	loginJSON = `{"pw": "Hunter222"}`
	loginPart = `(` + keyPassword + ` | fromJson).pw | required "no login"`
)

func TestWhatComesFromALookupIsMarkedSecret(t *testing.T) {
	const checksScheme = `{{ if not (hasPrefix "pg://" (` + keyPassword + `)) }}{{ fail "wrong" }}{{ end }}`
	const userinfo = `{{ (urlParse (` + keyPassword + `)).userinfo }}`
	const onlyCopy, everything = "data/copy", secrets.Everything
	tests := map[string]struct{ password, value, want string }{
		"as it is":                         {"hunter222", "{{ " + keyPassword + " }}", onlyCopy},
		"changed by a function":            {"hunter222", "{{ " + keyPassword + " | upper | trunc 5 }}", onlyCopy},
		"a part, with a default":           {loginJSON, "{{ if $key }}{{ " + loginPart + " }}{{ end }}", onlyCopy},
		"a part that the chart requires":   {loginJSON, "{{ " + loginPart + " }}", everything},
		"a part of a value that it checks": {"pg://app:hunter222@db", checksScheme + userinfo, everything},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			files := chartWith(lookUpKey + configMap("a") + "data: {plain: text, copy: '" + tt.value + "'}")
			output, _, err := renderWith(t, withCluster{tree: files, found: liveKeyWith(tt.password)})
			check.OK(t, err)
			objects := check.Must(manifest.ParseAll(output.Objects))(t)
			check.Equal(t, "the secret fields", secrets.FieldsOf(objects[0]), secrets.Fields{tt.want})
		})
	}
}

func TestALookedUpSecretIsRefusedWhereItCannotBeMasked(t *testing.T) {
	keyed := func(key string) string { return configMap("a") + "data: { {{ " + key + " }}: x }" }
	const generatedName = "{apiVersion: v1, kind: Pod, metadata: {annotations: {helm.sh/hook: post-install}, " +
		"generateName: {{ " + keyPassword + " }} }}"
	tests := map[string]struct{ password, template, want string }{
		"a key":               {"hunter222", keyed(keyPassword), "a key of a ConfigMap"},
		"a key in upper case": {"hunter222", keyed(keyPassword + " | upper"), "a key of a ConfigMap"},
		"a key in base64":     {"hunter222", keyed("$key.data.password"), "a key of a ConfigMap"},
		"a part as a key":     {loginJSON, keyed(loginPart), "a key of a ConfigMap"},
		"a part in a name":    {loginJSON, configMap("{{ " + loginPart + " | lower }}"), "the name of a ConfigMap"},
		"a generated name":    {"hunter222", generatedName, "the name of a Pod"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			files := chartWith(lookUpKey + tt.template)
			_, _, err := renderWith(t, withCluster{tree: files, found: liveKeyWith(tt.password)})
			check.Fails(t, err, tt.want, "could not keep secret")
			check.Lacks(t, strings.ToLower(err.Error()), "hunter222")
		})
	}
}

func TestAChartMayCopyTheKeysOfALookedUpSecret(t *testing.T) {
	const checksValue = `{{ if ne (` + keyPassword + `) "password" }}{{ fail "wrong" }}{{ end }}`
	for _, first := range []string{"", checksValue} {
		files := chartWith(lookUpKey + first + configMap("a") + "data: {{ toJson $key.data }}")
		output, _, err := renderWith(t, withCluster{tree: files, found: liveKeyWith("password")})
		check.OK(t, err)
		check.Contains(t, allJSON(output), `"data":{"password":`)
	}
}

func TestAnErrorQuotesNothingFromALookup(t *testing.T) {
	const fail = ` | printf "bad value %s here" | fail }}`
	const masked = "bad value (secret) here"
	tests := map[string]struct{ template, want string }{
		"as it is":              {`{{ ` + keyPassword + fail, masked},
		"changed by a function": {`{{ ` + keyPassword + " | upper" + fail, masked},
		"in a name":             {configMap("a-{{ " + keyPassword + " }}"), "could not keep secret"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			_, _, err := renderWith(t, withCluster{tree: chartWith(lookUpKey + tt.template), found: liveKey("")})
			check.Fails(t, err, tt.want)
			check.Lacks(t, strings.ToLower(err.Error()), "hunter222")
		})
	}
}

func TestALookupThatFailsIsNoMiss(t *testing.T) {
	for _, cause := range []error{errors.New("forbidden"), api.ErrNoAnswer} {
		_, _, err := renderWith(t, withCluster{tree: chartWith(lookUpKey + configMap("a")), err: cause})
		check.Fails(t, err, `lookup "v1" "Secret" "default" "key": `+cause.Error())
	}
}

func TestALookupOfAKindThatIsNotServed(t *testing.T) {
	const definition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: valves},
  spec: {group: plant.example, names: {kind: Valve}}}`
	files := chartWith(`{{ if not (lookup "plant.example/v1" "Valve" "" "") }}` + configMap("a") + "{{ end }}")
	unserved := api.Found{Unserved: true}

	_, _, err := renderWith(t, withCluster{tree: files, found: unserved})
	check.Fails(t, err, "does not serve that API")

	for want, files := range map[string]tree{
		"a":        files.with("apis", "plant.example/v1"),
		"valves a": files.with("app/crds/valves.yaml", definition),
	} {
		output, _, err := renderWith(t, withCluster{tree: files, found: unserved})
		check.OK(t, err)
		check.Equal(t, "the objects", names(t, output), want)
	}
}

func TestALookupIsPartOfTheKeyButNotOfTheSource(t *testing.T) {
	files := chartWith(lookUpKey + configMap("a"))
	_, key, err := renderWith(t, withCluster{tree: files, found: liveKey("")})
	check.OK(t, err)

	tests := map[string]struct {
		inputs Inputs
		holds  bool
	}{
		"a write that changed nothing": {withCluster{tree: files, found: liveKey(`, "resourceVersion": "2"`)}, true},
		"an outage":                    {withCluster{tree: files, err: api.ErrNoAnswer}, true},
		"a change":                     {withCluster{tree: files, found: liveKey(`, "labels": {"a": "b"}`)}, false},
		"a deletion":                   {withCluster{tree: files}, false},
		"a refusal":                    {withCluster{tree: files, err: errors.New("forbidden")}, false},
		"lookup turned off":            {files, false},
	}
	for name, tt := range tests {
		check.Equal(t, "after "+name, key.Outside().SameInputs(tt.inputs, jobFor(t, "")), tt.holds)
	}

	_, missed, err := renderWith(t, withCluster{tree: files})
	check.OK(t, err)
	check.Equal(t, "the source's digest", missed.SourceDigest(), key.SourceDigest())
}
