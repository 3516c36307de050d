package compare

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
)

func object(t *testing.T, text string) *manifest.Object {
	t.Helper()
	o := &manifest.Object{}
	check.OK(t, yaml.Unmarshal([]byte(text), &o.Object))
	return o
}

func TestFields(t *testing.T) {
	tests := map[string]struct{ desired, live, want string }{
		"a value":                 {`spec: {a: 1}`, `spec: {a: 2}`, `spec.a 1 2`},
		"a key that needs quotes": {`data: {a.conf: x}`, `{}`, `data["a.conf"] "x" `},
		"an inserted item":        {`env: [{name: a}, {name: b}]`, `env: [{name: b}]`, `env[name=a] {"name":"a"} `},
		"inside a named item":     {`env: [{name: a, value: x}]`, `env: [{name: a, value: z}]`, `env[name=a].value "x" "z"`},
		"another order":           {`env: [{name: a}, {name: b}]`, `env: [{name: b}, {name: a}]`, `env[*].name ["a","b"] ["b","a"]`},
		"a list by position":      {`args: [a, b]`, `args: [a, c]`, `args[1] "b" "c"`},
		"a list of another size":  {`args: [a]`, `args: [a, c]`, `args ["a"] ["a","c"]`},
		"an empty map":            {`emptyDir: {}`, `{}`, `emptyDir {} `},
		"status":                  {`status: {a: 1}`, `status: {a: 2}`, ``},
		"tracking marks": {
			`metadata: {resourceVersion: "1", labels: {reckon/instance: x}, annotations: {reckon/app: shop}}`,
			`metadata: {annotations: {argocd.argoproj.io/tracking-id: x, kubectl.kubernetes.io/last-applied-configuration: x}}`, ``,
		},
		"a secret value": {
			`{apiVersion: v1, kind: Secret, data: {pin: MTIzNA==}}`, `{apiVersion: v1, kind: Secret, data: {pin: OTk5OTk5OQ==}}`, `data.pin "8 long" "12 long"`,
		},
	}
	mask := func(value string) string { return fmt.Sprint(len(value), " long") }
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			live := object(t, tt.live)
			var got []string
			for _, f := range Fields(Content(object(t, tt.desired), mask), Content(live, mask)) {
				got = append(got, fmt.Sprintf("%s %s %s", f.Path, f.Desired, f.Live))
			}
			check.Equal(t, "fields", strings.Join(got, "; "), tt.want)
			check.Equal(t, "the object afterwards", live, object(t, tt.live))
		})
	}
}

func TestADiffIsBounded(t *testing.T) {
	desired := map[string]any{"a": strings.Repeat("x", 2*maxValue)}
	for i := range maxFields + 9 {
		desired[fmt.Sprint("k", i)] = i
	}
	fields := Fields(desired, map[string]any{})
	check.Equal(t, "the last field", fields[len(fields)-1].Path, "(and 10 more)")
	check.Contains(t, string(fields[0].Desired), "131074 bytes")
}

func TestRespect(t *testing.T) {
	const live = `{metadata: {managedFields: [{manager: scaler, fieldsV1: {"f:spec": {"f:replicas": {}}}}]},
  spec: {replicas: 5, a/b: live, containers: [{name: sidecar, image: s}, {name: main, image: live}]}}`
	const want = `{replicas: 1, paused: true, containers: [{name: main, image: git}, {name: fresh, image: git}]}`
	tests := map[string]struct {
		rule        api.Ignore
		old, change string
	}{
		"a pointer":               {api.Ignore{JSONPointers: []string{"/spec/replicas", "/spec/absent/deep", "/spec/containers/9"}}, "replicas: 1", "replicas: 5"},
		"an escaped pointer":      {api.Ignore{JSONPointers: []string{"/spec/a~1b"}}, "replicas: 1", "replicas: 1, a/b: live"},
		"a field that live lacks": {api.Ignore{JSONPointers: []string{"/spec/paused"}}, "paused: true, ", ""},
		"jq, with items by name":  {api.Ignore{JQPathExpressions: []string{".spec.containers[].image", ".spec.none[].x"}}, "main, image: git", "main, image: live"},
		"a manager":               {api.Ignore{ManagedFieldsManagers: []string{"scaler"}}, "replicas: 1", "replicas: 5"},
	}
	for name, tt := range tests {
		got := object(t, "spec: "+want)
		check.OK(t, Respect(got, object(t, live), []api.Ignore{tt.rule}))
		check.Equal(t, name, got, object(t, "spec: "+strings.Replace(want, tt.old, tt.change, 1)))
	}
}
