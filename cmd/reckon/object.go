package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// shortKinds are kubectl's short names.
var shortKinds = map[string]string{
	"cm": "configmap", "crd": "customresourcedefinition", "cj": "cronjob", "deploy": "deployment", "ds": "daemonset",
	"hpa": "horizontalpodautoscaler", "ing": "ingress", "netpol": "networkpolicy", "ns": "namespace", "pdb": "poddisruptionbudget",
	"po": "pod", "pv": "persistentvolume", "pvc": "persistentvolumeclaim", "rs": "replicaset", "sa": "serviceaccount",
	"sc": "storageclass", "sts": "statefulset", "svc": "service",
}

// isKind reports whether a word means a kind as it would to kubectl: in any case,
// plural or short, and with or without its group.
func isKind(word string, key model.ResourceKey) bool {
	word, group, _ := strings.Cut(strings.ToLower(word), ".")
	kind := strings.ToLower(key.Kind)
	spellings := []string{kind, kind + "s", kind + "es", strings.TrimSuffix(kind, "y") + "ies"}
	return (slices.Contains(spellings, word) || shortKinds[word] == kind) && (group == "" || group == key.Group)
}

// findObject picks the one object with a history that KIND/NAME means.
func findObject(ctx context.Context, db *store.Reader, text, namespace string) (model.ResourceKey, error) {
	kind, name, _ := strings.Cut(text, "/")
	if kind == "" || name == "" {
		return model.ResourceKey{}, fmt.Errorf("%q is not KIND/NAME; write it like Deployment/till", text)
	}
	named, err := db.Objects(ctx, name)
	if err != nil {
		return model.ResourceKey{}, err
	}
	named = slices.DeleteFunc(named, func(k model.ResourceKey) bool { return !isKind(kind, k) })
	var places []string
	for _, k := range named {
		places = append(places, strings.TrimSuffix(k.Kind+"."+k.Group, ".")+"/"+k.Name+" -n "+k.Namespace)
	}
	found := slices.DeleteFunc(named, func(k model.ResourceKey) bool {
		return namespace != "" && k.Namespace != "" && k.Namespace != namespace
	})
	switch {
	case len(found) == 1 || len(found) > 1 && found[0].Namespace == "":
		return found[0], nil
	case len(found) > 1:
		return model.ResourceKey{}, fmt.Errorf("more than one object is called %s; choose from %s", text, strings.Join(places, ", "))
	case len(places) > 0:
		return model.ResourceKey{}, fmt.Errorf("%s has no history in the namespace %s; choose from %s", text, namespace, strings.Join(places, ", "))
	}
	all, err := db.Objects(ctx, "")
	var known []string
	for _, k := range all {
		known = append(known, k.Kind+"/"+k.Name)
		if isKind(kind, k) {
			kind = k.Kind
		}
	}
	return model.ResourceKey{}, cmp.Or(err, fmt.Errorf("no object called %s has a history; %s", text, engine.Hint(kind+"/"+name, slices.Compact(known))))
}
