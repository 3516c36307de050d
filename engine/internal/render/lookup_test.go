package render

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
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

func TestWhatComesFromALookupIsMarkedSecret(t *testing.T) {
	const onlyIfRight = `{{ if ne (` + keyPassword + `) "hunter222" }}{{ fail "wrong" }}{{ end }}`
	tests := map[string]string{
		"as it is":                      "{{ " + keyPassword + " }}",
		"changed by a function":         "{{ " + keyPassword + " | upper | trunc 5 }}",
		"in a chart that checks it too": onlyIfRight + "x-{{ " + keyPassword + " }}",
	}
	for name, value := range tests {
		t.Run(name, func(t *testing.T) {
			files := chartWith(lookUpKey + configMap("a") + "data: {plain: text, copy: " + value + "}")
			output, _, err := renderWith(t, withCluster{tree: files, found: liveKey("")})
			check.OK(t, err)
			objects := check.Must(decodeObjects(output.Objects))(t)
			check.Equal(t, "the secret fields", secrets.FieldsOf(objects[0]), secrets.Fields{"data/copy"})
		})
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

func TestAnObjectThatIsMadeOnceStaysOnlyWithTheApplicationThatMadeIt(t *testing.T) {
	const key = `{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {password: {{ randAlpha 9 }} }}`
	madeOnce := lookUpKey + "{{ if not $key }}" + key + "{{ end }}"
	const kept = `{"apiVersion":"v1","data":{"password":"aHVudGVyMjIy"},"kind":"Secret","metadata":{"name":"key"}}`
	tests := map[string]struct{ template, owner, want string }{
		"its own":                    {madeOnce, "shop", kept},
		"another's":                  {madeOnce, "other", ""},
		"one that is only consulted": {lookUpKey, "shop", ""},
	}
	for name, tt := range tests {
		live := liveKey(`, "uid": "1", "annotations": {"reckon/app": "` + tt.owner + `"}`)
		output, _, err := renderWith(t, withCluster{tree: chartWith(tt.template), found: live})
		check.OK(t, err)
		check.Equal(t, name, allJSON(output), tt.want)
	}
}
