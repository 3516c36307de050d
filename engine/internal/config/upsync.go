package config

import (
	"slices"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/store/model"
)

type upsyncSpec struct {
	Targets        []string         `json:"targets"`
	TargetSelector yaml.Node        `json:"targetSelector"`
	Resources      []upsyncResource `json:"resources"`
}

type upsyncResource struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace"`
	Selector   yaml.Node `json:"selector"`
}

// readUpsync translates an Upsync.
func readUpsync(d *decode.Decoder, doc decode.Document) *api.Upsync {
	var written struct {
		decode.TypeMeta
		Metadata decode.Metadata `json:"metadata"`
		Spec     upsyncSpec      `json:"spec"`
	}
	d.Decode(doc.Node, &written)
	checkOwnKind(d, doc, upsyncKind)
	spec := model.UpsyncSpec{
		Targets:        written.Spec.Targets,
		TargetSelector: readSelector(d, "spec.targetSelector", &written.Spec.TargetSelector),
	}
	if len(spec.Targets) > 0 && spec.TargetSelector != "" {
		d.Errorf("spec", "has both targets and targetSelector; keep one")
	}
	if len(written.Spec.Resources) == 0 {
		d.Errorf("spec.resources", "is empty; list a kind, such as {apiVersion: v1, kind: Pod}")
	}
	for i, resource := range written.Spec.Resources {
		spec.Resources = append(spec.Resources, readScope(d, decode.Item("spec.resources", i), resource))
	}
	return &api.Upsync{
		Name:     doc.Metadata.Name,
		Spec:     spec,
		File:     d.File,
		Line:     d.Line(),
		Problems: slices.Clone(d.Problems),
	}
}

func readScope(d *decode.Decoder, field string, r upsyncResource) model.Scope {
	groupVersion, err := schema.ParseGroupVersion(r.APIVersion)
	if err != nil || groupVersion.Version == "" || r.Kind == "" {
		d.Errorf(field, "names no kind; write it like {apiVersion: v1, kind: Pod}")
	}
	if r.Namespace != "" && len(validation.IsDNS1123Label(r.Namespace)) > 0 {
		d.Errorf(field+".namespace", "%q is not a valid namespace; name one, or leave it out for all", r.Namespace)
	}
	selector := readSelector(d, field+".selector", &r.Selector)
	return model.Scope{APIVersion: r.APIVersion, Kind: r.Kind, Namespace: r.Namespace, Selector: selector}
}

// readSelector reads a label selector that is written as for kubectl or as in a Deployment. It returns the first form.
func readSelector(d *decode.Decoder, field string, node *yaml.Node) string {
	if node.IsZero() {
		return ""
	}
	if node.Kind != yaml.MappingNode {
		if d.Expect(node, yaml.ScalarNode, field) {
			d.CheckSelector(field, node.Value)
		}
		return node.Value
	}
	var selector api.Selector
	d.DecodeField(node, field, &selector)
	if err := selector.Check(); err != nil {
		d.Errorf(field, "%v", err)
		return ""
	}
	text := selector.Text()
	d.CheckSelector(field, text)
	return text
}

// missingTargets warns of each target that an Upsync names and the node lacks.
func missingTargets(upsync *api.Upsync, targets api.Targets) api.Problems {
	var problems api.Problems
	for _, name := range upsync.Spec.Targets {
		if targets.Get(name) != nil {
			continue
		}
		problems = append(problems, api.Problem{
			Severity: api.Warning,
			File:     upsync.File,
			Line:     upsync.Line,
			Field:    "spec.targets",
			Message:  targets.NoSuch(name).Error(),
		})
	}
	return problems
}
