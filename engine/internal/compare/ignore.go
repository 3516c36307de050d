package compare

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/script"
)

// KeepIgnoredFields gives want the live values of the fields that the rules ignore, so that a comparison finds no
// difference in them and an apply does not change them.
func KeepIgnoredFields(want, live *manifest.Object, rules []api.Ignore) error {
	// Secrets are not masked here, because these values go back to the cluster.
	content := Content(live, nil)
	for _, rule := range rules {
		inLive, err := selectedPaths(rule, content)
		if err != nil {
			return err
		}
		inLive = append(inLive, managedPaths(live, content, rule.ManagedFieldsManagers)...)
		inWant, err := selectedPaths(rule, want.Object)
		if err != nil {
			return err
		}

		// Going backwards keeps the positions of the list items that are still to be dropped.
		for _, path := range slices.Backward(inWant) {
			dropAbsent(want.Object, content, path)
		}
		for _, path := range inLive {
			copyPresent(want.Object, content, path)
		}
	}
	return nil
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// ValueAt returns the value that a JSON pointer leads to in an object, or nil.
func ValueAt(o *manifest.Object, pointer string) any {
	var value any = o.Object
	for _, step := range strings.Split(pointer, "/")[1:] {
		fields, _ := value.(map[string]any)
		items, _ := value.([]any)
		value = fields[pointerEscapes.Replace(step)]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(items) {
			value = items[i]
		}
	}
	return value
}

// selectedPaths returns the paths that a rule's JSON pointers and jq expressions select in an object. Each step of a
// path is a key or a list position.
func selectedPaths(rule api.Ignore, object map[string]any) ([][]any, error) {
	var paths [][]any
	for _, pointer := range rule.JSONPointers {
		var path []any
		for _, step := range strings.Split(pointer, "/")[1:] {
			path = append(path, pointerEscapes.Replace(step))
		}
		paths = append(paths, path)
	}
	for _, expression := range rule.JQPathExpressions {
		found, err := script.Paths(expression, object)
		if err != nil {
			return nil, err
		}
		paths = append(paths, found...)
	}
	return paths, nil
}

// managedPaths returns the paths of the fields that some managers own in the content of a live object.
func managedPaths(live *manifest.Object, content map[string]any, managers []string) [][]any {
	var paths [][]any
	for _, entry := range live.GetManagedFields() {
		if !slices.Contains(managers, entry.Manager) {
			continue
		}
		for leaf := range manifest.FieldSet(entry).Leaves().All() {
			paths = append(paths, stepsTo(content, leaf))
		}
	}
	return paths
}

// stepsTo returns the keys and positions that lead to a managed field. It returns nil if a list lacks the item.
func stepsTo(object map[string]any, field fieldpath.Path) []any {
	var path []any
	var value any = object
	for _, step := range field {
		if step.FieldName != nil {
			parent, _ := value.(map[string]any)
			path = append(path, *step.FieldName)
			value = parent[*step.FieldName]
			continue
		}

		list, _ := value.([]any)
		i := slices.IndexFunc(list, func(item any) bool { return isItem(item, step) })
		if i < 0 {
			return nil
		}
		path = append(path, i)
		value = list[i]
	}
	return path
}

// counterpart returns the position in list that a step means, and the position of the same item in other. Items are
// matched by name if they have one. A position is -1 if there is no such item.
func counterpart(list []any, step any, other any) (here, there int) {
	here, err := strconv.Atoi(fmt.Sprint(step))
	if err != nil || here < 0 || here >= len(list) {
		return -1, -1
	}

	otherList, _ := other.([]any)
	names, items := byName(list)
	otherNames, otherItems := byName(otherList)
	switch {
	case items != nil && otherItems != nil:
		return here, slices.Index(otherNames, names[here])
	case here >= len(otherList):
		return here, -1
	}
	return here, here
}

// copyPresent copies the value at a path in live into want, and returns want. It creates the maps on the way, but no
// list item, because an apply leaves the items of other managers alone.
func copyPresent(want, live any, path []any) any {
	if len(path) == 0 {
		if live == nil {
			return want
		}
		return runtime.DeepCopyJSONValue(live)
	}
	switch live := live.(type) {
	case map[string]any:
		key := fmt.Sprint(path[0])
		entries, _ := want.(map[string]any)
		if value := copyPresent(entries[key], live[key], path[1:]); value != nil {
			if entries == nil {
				entries = map[string]any{}
			}
			entries[key] = value
			return entries
		}
	case []any:
		if here, there := counterpart(live, path[0], want); there >= 0 {
			items, _ := want.([]any)
			items[there] = copyPresent(items[there], live[here], path[1:])
		}
	}
	return want
}

// dropAbsent deletes the value at a path in want if live lacks it, and returns want. A list item that is new as a
// whole keeps its fields.
func dropAbsent(want, live any, path []any) any {
	switch want := want.(type) {
	case map[string]any:
		key := fmt.Sprint(path[0])
		entries, _ := live.(map[string]any)
		switch _, has := want[key]; {
		case has && len(path) > 1:
			want[key] = dropAbsent(want[key], entries[key], path[1:])
		case entries[key] == nil:
			delete(want, key)
		}
	case []any:
		items, _ := live.([]any)
		switch here, there := counterpart(want, path[0], live); {
		case there >= 0 && len(path) > 1:
			want[here] = dropAbsent(want[here], items[there], path[1:])
		case here >= 0 && there < 0 && len(path) == 1:
			return slices.Delete(want, here, here+1)
		}
	}
	return want
}
