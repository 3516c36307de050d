package e2e

import (
	"fmt"
	"strings"
)

const definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

// metadata is the metadata of a manifest. An annotation is a line such as
// "argocd.argoproj.io/sync-options: Prune=false".
func metadata(name string, annotations ...string) string {
	if len(annotations) == 0 {
		return fmt.Sprintf("metadata: {name: %s}\n", name)
	}
	return fmt.Sprintf("metadata:\n  name: %s\n  annotations:\n    %s\n", name, strings.Join(annotations, "\n    "))
}

func configMap(name, value string, annotations ...string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\n%sdata: {value: %q}\n", metadata(name, annotations...), value)
}

func secret(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\n%sstringData: {password: %q}\n", metadata(name), value)
}

func namespace(name string, annotations ...string) string {
	return "apiVersion: v1\nkind: Namespace\n" + metadata(name, annotations...)
}

func claim(name string, annotations ...string) string {
	return "apiVersion: v1\nkind: PersistentVolumeClaim\n" + metadata(name, annotations...) +
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n"
}

func workload(kind, name, image string, annotations ...string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: %s
%sspec:
  selector: {matchLabels: {app: %s}}
  template:
    metadata: {labels: {app: %[3]s}}
    spec:
      containers:
      - {name: main, image: %q, resources: {requests: {cpu: "0.5", memory: 1024Mi}}}
`, kind, metadata(name, annotations...), name, image)
}

func deployment(name, image string, annotations ...string) string {
	return workload("Deployment", name, image, annotations...)
}

// definition defines the kind Valve in a group.
func definition(group string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: valves.%s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Valve, plural: valves}
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}},
     schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, group)
}

func valve(group, name string) string {
	return fmt.Sprintf("apiVersion: %s/v1\nkind: Valve\n%sspec: {open: true}\n", group, metadata(name))
}

func documents(all ...string) string { return strings.Join(all, "---\n") }

// configMaps is n ConfigMaps, called prefix0, prefix1 and so on.
func configMaps(prefix string, n int) string {
	all := make([]string, n)
	for i := range all {
		all[i] = configMap(fmt.Sprint(prefix, i), "1")
	}
	return documents(all...)
}
