package flux

import (
	"cmp"
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/script"
)

// sharedSpec has the fields that a Kustomization and a HelmRelease have in common.
type sharedSpec struct {
	timing
	Suspend         bool                  `json:"suspend"`
	TargetNamespace string                `json:"targetNamespace"`
	CommonMetadata  api.NamespaceMetadata `json:"commonMetadata"`
	DependsOn       []struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
		ReadyExpr string `json:"readyExpr"`
	} `json:"dependsOn"`
	HealthCheckExprs []struct {
		decode.TypeMeta
		Current    string `json:"current"`
		InProgress string `json:"inProgress"`
		Failed     string `json:"failed"`
	} `json:"healthCheckExprs"`

	ServiceAccountName string   `json:"serviceAccountName"`
	KubeConfig         api.JSON `json:"kubeConfig"`
}

func (s sharedSpec) check(d *decode.Decoder) {
	if s.ServiceAccountName != "" {
		d.Errorf("spec.serviceAccountName", "is not supported, and ignoring it would give these objects all of "+
			"reckon's rights; remove it, and set limits in the AppProject default")
	}
	if s.KubeConfig != "" {
		d.Errorf("spec.kubeConfig", "is not supported, since only the node may choose a cluster; "+
			"run reckon beside that cluster, or use a SyncTarget and an Application")
	}
	if err := api.CheckNamespace(s.TargetNamespace); err != nil && s.TargetNamespace != "" {
		d.Errorf("spec.targetNamespace", "%v", err)
	}

	for i, dependency := range s.DependsOn {
		field := decode.Item("spec.dependsOn", i)
		require(d, field+".name", dependency.Name, "name an object of the same kind")
		checkExpression(d, field+".readyExpr", dependency.ReadyExpr)
	}
	for i, rule := range s.HealthCheckExprs {
		field := decode.Item("spec.healthCheckExprs", i)
		require(d, field+".apiVersion", rule.APIVersion, "give that of the objects to judge")
		require(d, field+".current", rule.Current, "write the expression that is true of a healthy object")
		checkExpression(d, field+".current", rule.Current)
		checkExpression(d, field+".inProgress", rule.InProgress)
		checkExpression(d, field+".failed", rule.Failed)
		if _, isOwn := kinds[rule.Kind]; isOwn && isFluxGroup(groupOf(rule.APIVersion)) {
			d.Warnf(field, "is ignored, since reckon knows the health of a %s itself; remove it", rule.Kind)
		}
	}
}

func checkExpression(d *decode.Decoder, field, expression string) {
	if expression == "" {
		return
	}
	if err := script.CheckCEL(expression); err != nil {
		d.Errorf(field, "is not a CEL expression: %v; correct it", err)
	}
}

func groupOf(apiVersion string) string { return schema.FromAPIVersionAndKind(apiVersion, "").Group }

func (t *translation) addShared(s sharedSpec) {
	app, id := t.app, t.def.id
	app.Suspended = s.Suspend
	for _, d := range s.DependsOn {
		other := objectID{kind: id.kind, namespace: cmp.Or(d.Namespace, id.namespace), name: d.Name}
		app.DependsOn = append(app.DependsOn, api.Dependency{
			Name: other.fullName(), ReadyExpr: d.ReadyExpr, AnyRevision: id.kind == releaseKind,
		})
	}
	for _, rule := range s.HealthCheckExprs {
		app.HealthRules = append(app.HealthRules, api.HealthRule{
			Group: groupOf(rule.APIVersion), Kind: rule.Kind,
			InProgress: rule.InProgress, Failed: rule.Failed, Current: rule.Current,
		})
	}
}

// edits are the changes that Kustomize is to make.
type edits struct {
	Patches []struct {
		Patch  string           `json:"patch"`
		Target *api.PatchTarget `json:"target"`
	} `json:"patches"`
	Images []api.Image `json:"images"`

	// These are of the beta versions.
	PatchesStrategicMerge []api.JSON `json:"patchesStrategicMerge"`
	PatchesJSON6902       []struct {
		Patch  []api.JSON       `json:"patch"`
		Target *api.PatchTarget `json:"target"`
	} `json:"patchesJson6902"`
}

// translate lists the patches in the order in which Kustomize applies their three kinds.
func (e edits) translate() api.Edits {
	all := api.Edits{Images: e.Images}
	for _, patch := range e.PatchesStrategicMerge {
		all.Patches = append(all.Patches, api.Patch{Patch: string(patch)})
	}
	for _, patch := range e.Patches {
		all.Patches = append(all.Patches, api.Patch{Patch: patch.Patch, Target: patch.Target})
	}
	for _, patch := range e.PatchesJSON6902 {
		operations, _ := json.Marshal(patch.Patch) // Each is JSON already.
		all.Patches = append(all.Patches, api.Patch{Patch: string(operations), Target: patch.Target})
	}
	return all
}

// ignoreRules name the fields whose drift is left alone.
type ignoreRules []struct {
	Paths  []string         `json:"paths"`
	Target *api.PatchTarget `json:"target"`
}

func (rules ignoreRules) check(d *decode.Decoder, field string) {
	for i, rule := range rules {
		for j, pointer := range rule.Paths {
			if pointer != "" && !strings.HasPrefix(pointer, "/") {
				at := decode.Item(decode.Item(field, i)+".paths", j)
				d.Errorf(at, "%q is not a JSON pointer; write it like /spec/replicas", pointer)
			}
		}
		if _, err := manifest.Selects(rule.Target, &manifest.Object{}, ""); err != nil {
			d.Errorf(decode.Item(field, i)+".target", "%v; correct it", err)
		}
	}
}

func (rules ignoreRules) translate(untilChanged bool) (all []api.FieldRule) {
	for _, rule := range rules {
		all = append(all, api.FieldRule{Pointers: rule.Paths, Target: rule.Target, UntilChanged: untilChanged})
	}
	return all
}

// valuesReference names a ConfigMap or a Secret.
type valuesReference struct {
	Kind     string `json:"kind"`
	Name     string `json:"name"`
	Optional bool   `json:"optional"`
}

func (r valuesReference) check(d *decode.Decoder, field string) {
	require(d, field+".kind", r.Kind, "write ConfigMap or Secret")
	d.CheckChoice(field+".kind", r.Kind, "ConfigMap", "Secret")
	require(d, field+".name", r.Name, "name one in the same namespace")
}
