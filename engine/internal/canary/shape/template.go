package shape

import (
	"fmt"
	"slices"
)

// configRef is a pod template's reference to a ConfigMap or a Secret.
type configRef struct {
	kind string
	// parent is the part of the template that holds the name, under nameKey.
	parent  fields
	nameKey string
}

func (r configRef) name() string {
	name, _ := r.parent[r.nameKey].(string)
	return name
}

func (r configRef) setName(name string) { r.parent[r.nameKey] = name }

func (r configRef) optional() bool { return r.parent["optional"] == true }

// configID is the key of a ConfigMap or a Secret in Version.Configs.
func configID(kind, name string) string { return kind + "/" + name }

// configRefs lists every reference of a pod template to a ConfigMap or a Secret.
func configRefs(template fields) []configRef {
	var refs []configRef
	add := func(kind string, parent fields, nameKey string) {
		ref := configRef{kind: kind, parent: parent, nameKey: nameKey}
		if ref.name() != "" {
			refs = append(refs, ref)
		}
	}

	pod := nested(template, "spec")
	for _, volume := range items(pod, "volumes") {
		add("ConfigMap", nested(volume, "configMap"), "name")
		add("Secret", nested(volume, "secret"), "secretName")
		for _, source := range items(nested(volume, "projected"), "sources") {
			add("ConfigMap", nested(source, "configMap"), "name")
			add("Secret", nested(source, "secret"), "name")
		}
	}
	for _, container := range slices.Concat(items(pod, "initContainers"), items(pod, "containers")) {
		for _, env := range items(container, "env") {
			add("ConfigMap", nested(env, "valueFrom", "configMapKeyRef"), "name")
			add("Secret", nested(env, "valueFrom", "secretKeyRef"), "name")
		}
		for _, from := range items(container, "envFrom") {
			add("ConfigMap", nested(from, "configMapRef"), "name")
			add("Secret", nested(from, "secretRef"), "name")
		}
	}
	return refs
}

// relabel sets the label of a template's pods. It also passes the label values in the pods' anti-affinity and spread
// constraints through rename, so that the pods still avoid each other.
func relabel(template fields, label Label, rename func(string) string) {
	if labels := nested(template, "metadata", "labels"); labels != nil {
		labels[label.Key] = label.Value
	}

	pod := nested(template, "spec")
	antiAffinity := nested(pod, "affinity", "podAntiAffinity")
	terms := slices.Concat(
		items(antiAffinity, "requiredDuringSchedulingIgnoredDuringExecution"),
		items(pod, "topologySpreadConstraints"),
	)
	for _, preferred := range items(antiAffinity, "preferredDuringSchedulingIgnoredDuringExecution") {
		terms = append(terms, nested(preferred, "podAffinityTerm"))
	}
	for _, term := range terms {
		renameSelectorValues(nested(term, "labelSelector"), rename)
	}
}

func renameSelectorValues(selector fields, rename func(string) string) {
	labels := nested(selector, "matchLabels")
	for _, key := range selectorKeys {
		if value, ok := labels[key].(string); ok {
			labels[key] = rename(value)
		}
	}

	for _, expression := range items(selector, "matchExpressions") {
		if !slices.Contains(selectorKeys, fmt.Sprint(expression["key"])) {
			continue
		}
		values, _ := expression["values"].([]any)
		for i, value := range values {
			values[i] = rename(fmt.Sprint(value))
		}
	}
}
