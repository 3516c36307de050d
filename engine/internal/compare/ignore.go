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

// Respect gives want the live values of the fields that some rules ignore, so
// that neither a comparison nor an apply concerns them.
func Respect(want, live *manifest.Object, rules []api.Ignore) error {
	// Secrets are not masked here: these values go back to the cluster.
	content := Content(live, nil)
	for _, rule := range rules {
		kept, err := selected(rule, content)
		if err != nil {
			return err
		}
		for _, entry := range live.GetManagedFields() {
			if slices.Contains(rule.ManagedFieldsManagers, entry.Manager) {
				for leaf := range manifest.FieldSet(entry).Leaves().All() {
					kept = append(kept, stepsTo(content, leaf))
				}
			}
		}
		dropped, err := selected(rule, want.Object)
		if err != nil {
			return err
		}
		// From the end, so that a list keeps its positions.
		for _, path := range slices.Backward(dropped) {
			dropAbsent(want.Object, content, path)
		}
		for _, path := range kept {
			copyPresent(want.Object, content, path)
		}
	}
	return nil
}

func selected(rule api.Ignore, object map[string]any) (paths [][]any, err error) {
	for _, pointer := range rule.JSONPointers {
		var path []any
		for _, step := range strings.Split(pointer, "/")[1:] {
			path = append(path, strings.NewReplacer("~1", "/", "~0", "~").Replace(step))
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

// stepsTo returns the keys and positions that lead to a managed field, or nil.
func stepsTo(object map[string]any, field fieldpath.Path) (path []any) {
	var value any = object
	for _, step := range field {
		if step.FieldName != nil {
			parent, _ := value.(map[string]any)
			path, value = append(path, *step.FieldName), parent[*step.FieldName]
			continue
		}
		list, _ := value.([]any)
		i := slices.IndexFunc(list, func(item any) bool { return isItem(item, step) })
		if i < 0 {
			return nil
		}
		path, value = append(path, i), list[i]
	}
	return path
}

// counterpart returns the position in list that a step means, and that of the same item in other, or -1.
func counterpart(list []any, step any, other any) (here, there int) {
	here, err := strconv.Atoi(fmt.Sprint(step))
	if err != nil || here < 0 || here >= len(list) {
		return -1, -1
	}
	items, _ := other.([]any)
	names, named := byName(list)
	if otherNames, alsoNamed := byName(items); named != nil && alsoNamed != nil {
		return here, slices.Index(otherNames, names[here])
	}
	if here >= len(items) {
		return here, -1
	}
	return here, here
}

// copyPresent returns want with live's value at a path in live. It makes maps on
// the way, but no list item: an apply leaves those of others alone.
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

// dropAbsent returns want without what a path in it leads to, if live lacks that.
// A list item that is new as a whole keeps its fields.
func dropAbsent(want, live any, path []any) any {
	switch want := want.(type) {
	case map[string]any:
		key := fmt.Sprint(path[0])
		entries, _ := live.(map[string]any)
		if _, has := want[key]; has && len(path) > 1 {
			want[key] = dropAbsent(want[key], entries[key], path[1:])
		} else if entries[key] == nil {
			delete(want, key)
		}
	case []any:
		items, _ := live.([]any)
		if here, there := counterpart(want, path[0], live); there >= 0 && len(path) > 1 {
			want[here] = dropAbsent(want[here], items[there], path[1:])
		} else if here >= 0 && there < 0 && len(path) == 1 {
			return slices.Delete(want, here, here+1)
		}
	}
	return want
}
