package appset

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset/generate"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Wanted is a generated child that has been checked.
type Wanted struct {
	// App is nil if the child has no usable name.
	App    *api.App
	Object *manifest.Object
	// From says which generator gave it.
	From string
	// Problem is why it is neither made nor changed, and Unplaced is set if that leaves its step unknown.
	Problem  string
	Unplaced bool
}

// Name is the child's name, usable or not.
func (w Wanted) Name() string { return w.Object.GetName() }

// check completes generated children, and finds those that cannot be used. They come in the order of their names.
func (c *Config) check(generated []generate.Child) (all []Wanted) {
	origins := map[string][]string{}
	for _, child := range generated {
		w := c.checkOne(child)
		all = append(all, w)
		origins[w.Name()] = append(origins[w.Name()], w.From)
	}
	slices.SortStableFunc(all, func(a, b Wanted) int { return cmp.Compare(a.Name(), b.Name()) })
	all = slices.CompactFunc(all, func(a, b Wanted) bool { return a.Name() == b.Name() })

	for i, w := range all {
		if others := origins[w.Name()][1:]; len(others) > 0 && w.Problem == "" {
			const format = "the name %s is a duplicate, which %s gives too; make the names differ"
			all[i].Problem = fmt.Sprintf(format, w.Name(), others[0])
		}
	}
	return all
}

func (c *Config) checkOne(child generate.Child) Wanted {
	w := Wanted{Object: &manifest.Object{}, From: child.From, Problem: child.Problem, Unplaced: child.Unplaced}
	if err := kjson.Unmarshal(child.Object, &w.Object.Object); err != nil {
		w.Problem = cmp.Or(w.Problem, err.Error())
		return w
	}
	if len(w.Object.GetFinalizers()) == 0 && !c.Spec.SyncPolicy.PreserveResourcesOnDeletion {
		w.Object.SetFinalizers([]string{argocd.CascadeFinalizer})
	}

	definition, _ := json.Marshal(w.Object.Object) // It has just been parsed from JSON.
	app, problems := argocd.Child(definition, c.Lineage, c.Projects, c.Targets)
	w.App = app
	if mistakes := problems.Of(api.Error); len(mistakes) > 0 {
		w.Problem = cmp.Or(w.Problem, mistakes[0].Field+": "+mistakes[0].Message)
	}
	return w
}

// alwaysPreserved are the annotations that Argo CD's other parts write.
var alwaysPreserved = []string{
	"notified.notifications.argoproj.io", manifest.ArgoPrefix + "refresh", manifest.ArgoPrefix + "hydrate",
}

// definitionOf returns the definition that a child is to have. stored is zero if it does not exist.
func (c *Config) definitionOf(w Wanted, stored children.Child) ([]byte, error) {
	if stored.ID == "" || stored.Removal != nil {
		return json.Marshal(w.Object.Object)
	}
	if !c.Spec.Updates() {
		return stored.Object, nil
	}

	var current manifest.Object
	if err := kjson.Unmarshal(stored.Object, &current.Object); err != nil {
		return nil, err
	}
	want := w.Object.DeepCopy()
	preserve(want, &current, "labels", c.Spec.PreservedFields.Labels)
	preserve(want, &current, "annotations", slices.Concat(c.Spec.PreservedFields.Annotations, alwaysPreserved))

	rules := slices.DeleteFunc(slices.Clone(c.Spec.IgnoreApplicationDifferences), func(rule api.Ignore) bool {
		return rule.Name != "" && rule.Name != w.Name()
	})
	if err := compare.KeepIgnoredFields(want, &current, rules); err != nil {
		return nil, fmt.Errorf("ignoreApplicationDifferences: %w", err)
	}
	return json.Marshal(want.Object)
}

// preserve copies some labels or annotations from the current definition.
func preserve(want, current *manifest.Object, field string, keys []string) {
	for _, key := range keys {
		if value, has, _ := unstructured.NestedString(current.Object, "metadata", field, key); has {
			manifest.SetMetadata(want, field, key, value)
		}
	}
}
