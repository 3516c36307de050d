package spec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-cd/reckon/store/model"
)

// Upsync mirrors objects that are born in a cluster.
type Upsync struct {
	Name     string
	Spec     model.UpsyncSpec
	File     string
	Line     int
	Problems Problems
}

// Mirrors reports whether an Upsync is for a target.
func (t *Target) Mirrors(s model.UpsyncSpec) bool {
	if len(s.Targets) > 0 {
		return slices.Contains(s.Targets, t.ID) || slices.Contains(s.Targets, t.Name)
	}
	return t.Fits(s.TargetSelector)
}

func decodeUpsync(d *decoder, doc document) *Upsync {
	var parsed struct {
		typeMeta
		Metadata Metadata `json:"metadata"`
		Spec     struct {
			Targets        []string  `json:"targets"`
			TargetSelector yaml.Node `json:"targetSelector"`
			Resources      []struct {
				APIVersion string    `json:"apiVersion"`
				Kind       string    `json:"kind"`
				Namespace  string    `json:"namespace"`
				Selector   yaml.Node `json:"selector"`
			} `json:"resources"`
		} `json:"spec"`
	}
	d.decode(doc.node, &parsed)
	checkOwn(d, doc, "Upsync")
	s := parsed.Spec
	u := &Upsync{Name: doc.head.Metadata.Name, File: d.file, Line: doc.node.Line}
	u.Spec.Targets, u.Spec.TargetSelector = s.Targets, d.selector(&s.TargetSelector, "spec.targetSelector")
	if len(s.Targets) > 0 && u.Spec.TargetSelector != "" {
		d.errorf("spec", "has both targets and targetSelector; keep one")
	}
	if len(s.Resources) == 0 {
		d.errorf("spec.resources", "is empty; list a kind, such as {apiVersion: v1, kind: Pod}")
	}
	for i, r := range s.Resources {
		field := fmt.Sprintf("spec.resources[%d]", i)
		if version, err := schema.ParseGroupVersion(r.APIVersion); err != nil || version.Version == "" || r.Kind == "" {
			d.errorf(field, "names no kind; write it like {apiVersion: v1, kind: Pod}")
		}
		if r.Namespace != "" && len(validation.IsDNS1123Label(r.Namespace)) > 0 {
			d.errorf(field+".namespace", "%q is not a valid namespace; name one, or leave it out for all", r.Namespace)
		}
		u.Spec.Resources = append(u.Spec.Resources, model.Scope{APIVersion: r.APIVersion, Kind: r.Kind, Namespace: r.Namespace, Selector: d.selector(&r.Selector, field+".selector")})
	}
	u.Problems = slices.Clone(d.problems)
	return u
}

// selector reads one that is written as for kubectl or as in a Deployment, and returns it in the first form.
func (d *decoder) selector(node *yaml.Node, field string) string {
	if node.Kind != yaml.MappingNode {
		if !node.IsZero() && d.expect(node, yaml.ScalarNode, field) {
			checkSelector(d, field, node.Value)
		}
		return node.Value
	}
	var s Selector
	d.value(node, reflect.ValueOf(&s).Elem(), field)
	if err := s.Check(); err != nil {
		d.errorf(field, "%v", err)
		return ""
	}
	parts := []string{labels.Set(s.MatchLabels).String()}
	for _, e := range s.MatchExpressions {
		values := " (" + strings.Join(e.Values, ",") + ")"
		parts = append(parts, map[string]string{"In": e.Key + " in" + values, "NotIn": e.Key + " notin" + values, "Exists": e.Key, "DoesNotExist": "!" + e.Key}[e.Operator])
	}
	text := strings.Join(nonEmpty(parts), ",")
	checkSelector(d, field, text)
	return text
}

// findTargets warns of each target that the Upsync names and the node lacks.
func (u *Upsync) findTargets(targets Targets) (problems Problems) {
	for _, name := range u.Spec.Targets {
		if targets.Get(name) == nil {
			problems = append(problems, Problem{Warning, u.File, u.Line, "spec.targets", targets.NoSuch(name).Error()})
		}
	}
	u.Problems = append(u.Problems, problems...)
	return problems
}

func (l *loader) upsync(d *decoder, u *Upsync) {
	switch i := slices.IndexFunc(l.Upsyncs, func(other *Upsync) bool { return other.Name == u.Name }); {
	case i < 0:
		if l.Upsyncs = append(l.Upsyncs, u); l.stale != nil {
			u.Problems = append(u.Problems, *l.stale)
		}
	case l.stale == nil:
		first := l.Upsyncs[i]
		d.errorf("metadata.name", "%q is also defined at %s:%d; rename or remove one", u.Name, first.File, first.Line)
		first.Problems = append(first.Problems, d.problems[len(d.problems)-1])
	}
}
