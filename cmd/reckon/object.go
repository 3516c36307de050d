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

// findObject picks the one object with a history that KIND/NAME means.
func findObject(ctx context.Context, db *store.Reader, text, namespace string) (model.ResourceKey, error) {
	selector, err := model.ParseSelector(text)
	if err != nil {
		return model.ResourceKey{}, err
	}
	kind, name, namespace := selector.Kind, selector.Name, cmp.Or(selector.Namespace, namespace)
	named, err := db.Objects(ctx, name)
	if err != nil {
		return model.ResourceKey{}, err
	}
	named = slices.DeleteFunc(named, func(k model.ResourceKey) bool { return !selector.SelectsKind(k) })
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
		if selector.SelectsKind(k) {
			kind = k.Kind
		}
	}
	return model.ResourceKey{}, cmp.Or(err, fmt.Errorf("no object called %s has a history; %s", text, engine.Hint(kind+"/"+name, slices.Compact(known))))
}
