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
	var none model.ResourceKey
	selector, err := model.ParseSelector(text)
	if err != nil {
		return none, err
	}
	selector.Namespace = cmp.Or(selector.Namespace, namespace)
	named, err := db.Objects(ctx, selector.Name)
	if err != nil {
		return none, err
	}

	var found []model.ResourceKey
	var choices []string
	for _, key := range named {
		if selector.SelectsKind(key) {
			kind := strings.TrimSuffix(key.Kind+"."+key.Group, ".")
			choices = append(choices, kind+"/"+key.Name+" -n "+key.Namespace)
		}
		if selector.Selects(key) {
			found = append(found, key)
		}
	}

	hint := "choose from " + strings.Join(choices, ", ")
	switch {
	case len(found) == 1 || len(found) > 1 && found[0].Namespace == "":
		// The history may also list an object that has no namespace under the one that its manifest gave.
		return found[0], nil
	case len(found) > 1:
		return none, fmt.Errorf("more than one object is called %s; %s", text, hint)
	case len(choices) > 0:
		return none, fmt.Errorf("%s has no history in the namespace %s; %s", text, selector.Namespace, hint)
	}
	return none, noSuchObject(ctx, db, text, selector)
}

// noSuchObject returns an error that suggests the objects with similar names.
func noSuchObject(ctx context.Context, db *store.Reader, text string, selector model.Selector) error {
	all, err := db.Objects(ctx, "")
	if err != nil {
		return err
	}
	kind := selector.Kind
	var known []string
	for _, key := range all {
		known = append(known, key.Kind+"/"+key.Name)
		if selector.SelectsKind(key) {
			kind = key.Kind
		}
	}
	hint := engine.Hint(kind+"/"+selector.Name, slices.Compact(known))
	return fmt.Errorf("no object called %s has a history; %s", text, hint)
}
