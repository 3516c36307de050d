package compare

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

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
		"a list by position":      {`args: [a, b]`, `args: [a, c]`, `args[1] "b" "c"`},
		"a list of another size":  {`args: [a]`, `args: [a, c]`, `args ["a"] ["a","c"]`},
		"an empty map":            {`emptyDir: {}`, `{}`, `emptyDir {} `},
		"status":                  {`status: {a: 1}`, `status: {a: 2}`, ``},
		"inside a named item": {
			desired: `env: [{name: a, value: x}]`,
			live:    `env: [{name: a, value: z}]`,
			want:    `env[name=a].value "x" "z"`,
		},
		"another order": {
			desired: `env: [{name: a}, {name: b}]`,
			live:    `env: [{name: b}, {name: a}]`,
			want:    `env[*].name ["a","b"] ["b","a"]`,
		},
		"tracking marks": {
			desired: `metadata: {resourceVersion: "1", labels: {reckon/instance: x}, annotations: {reckon/app: shop}}`,
			live: `metadata: {annotations: {argocd.argoproj.io/tracking-id: x,
				kubectl.kubernetes.io/last-applied-configuration: x}}`,
		},
		"a secret value": {
			desired: `{apiVersion: v1, kind: Secret, data: {pin: MTIzNA==}}`,
			live:    `{apiVersion: v1, kind: Secret, data: {pin: OTk5OTk5OQ==}}`,
			want:    `data.pin "8 long" "12 long"`,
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
		"a pointer": {
			rule: api.Ignore{JSONPointers: []string{"/spec/replicas", "/spec/absent/deep", "/spec/containers/9"}},
			old:  "replicas: 1", change: "replicas: 5",
		},
		"an escaped pointer": {
			rule: api.Ignore{JSONPointers: []string{"/spec/a~1b"}},
			old:  "replicas: 1", change: "replicas: 1, a/b: live",
		},
		"a field that live lacks": {
			rule: api.Ignore{JSONPointers: []string{"/spec/paused"}},
			old:  "paused: true, ", change: "",
		},
		"jq, with items by name": {
			rule: api.Ignore{JQPathExpressions: []string{".spec.containers[].image", ".spec.none[].x"}},
			old:  "main, image: git", change: "main, image: live",
		},
		"a manager": {
			rule: api.Ignore{ManagedFieldsManagers: []string{"scaler"}},
			old:  "replicas: 1", change: "replicas: 5",
		},
	}
	for name, tt := range tests {
		got := object(t, "spec: "+want)
		check.OK(t, KeepIgnoredFields(got, object(t, live), []api.Ignore{tt.rule}))
		check.Equal(t, name, got, object(t, "spec: "+strings.Replace(want, tt.old, tt.change, 1)))
	}
}
