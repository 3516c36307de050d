package manifest

import (
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestImages(t *testing.T) {
	tests := map[string][]string{
		"spec: {template: {spec: {initContainers: [{image: a}], containers: [{image: b}]}}}": {"a", "b"},
		"spec: {image: a/a, volumes: [{image: {reference: b}}]}":                             {"a/a", "b"},
		"{kind: Cluster, spec: {imageName: 'a:1'}}":                                          {"a:1"},
		"{kind: Machine, spec: {imageName: ubuntu-24.04}}":                                   nil,
		"{kind: Task, spec: {steps: [{image: a}, {image: $(params.image)}]}}":                {"a"},
		"spec: {pattern: {spec: {containers: [{image: '!*:latest'}]}}}":                      nil,
		"spec: {containers: [{name: istio-proxy, image: auto}]}":                             nil,
		"data: {image: a}":                        nil,
		"{kind: Application, spec: {image: a/a}}": nil,
		"{metadata: {annotations: {helm.sh/hook: test-success}}, spec: {image: a/a}}":        nil,
		"{metadata: {annotations: {helm.sh/hook: 'test,post-install'}}, spec: {image: a/a}}": {"a/a"},
	}
	for text, want := range tests {
		check.Equal(t, text, slices.Sorted(slices.Values(Images(parse(t, text)))), want)
	}
}

func TestMentionedImages(t *testing.T) {
	tests := map[string]string{
		"args: [--reloader=quay.io/acme/reloader:v1]":              "quay.io/acme/reloader:v1",
		"args: [--solver-image=acme/solver:v1]":                    "acme/solver:v1",
		"command: [run, --helper-image, 'busybox:1.37']":           "busybox:1.37",
		"env: [{name: RELATED_IMAGE_DB, value: 'postgres:17'}]":    "postgres:17",
		"env: [{name: AGENT, value: 'localhost:5000/agent:2'}]":    "localhost:5000/agent:2",
		"images: [{major: 17, image: 'ghcr.io/acme/postgres:17'}]": "ghcr.io/acme/postgres:17",
		"sidecarImage: 'envoyproxy/envoy:v1.31'":                   "envoyproxy/envoy:v1.31",

		`env: [{name: KAFKA_IMAGES, value: "3.9=a/kafka:3.9\n4.0=a/kafka:4.0\n"}]`: "a/kafka:3.9 a/kafka:4.0",
		`data: {helper: "kind: Pod\nspec:\n  containers:\n  - image: busybox\n"}`:  "busybox",

		"image: 'nginx:1'": "",
		"args: [--image-pull-policy=Always, --base-image=quay.io/acme/base]":     "",
		"args: [--taint=node.kubernetes.io/not-ready:NoSchedule]":                "",
		"args: [--listen=0.0.0.0:8080, --peer=db.shop.svc:5432/orders, 'a/b:c']": "",
		"args: ['--url=https://example.com/a:b', '--image=$(REPO):1']":           "",
		"env: [{name: IMAGE_SERVICE, value: 'thumbnails:8080'}]":                 "",
		"env: [{name: IMAGE_RATIO, value: '16:9'}]":                              "",
		"note: 'quay.io/acme/till:1'":                                            "",
	}
	for fields, want := range tests {
		found := MentionedImages(parse(t, "spec: {containers: [{"+fields+"}]}"))
		check.Equal(t, fields, strings.Join(found, " "), want)
	}
}
