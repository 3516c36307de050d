package compare

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
)

// managedBy returns a ConfigMap in which each manager owns the key of data that has its own name, and the key "shared".
func managedBy(t *testing.T, managers ...string) *manifest.Object {
	const format = `{manager: %q, operation: %s, apiVersion: v1, fieldsV1: {"f:data": {"f:%[1]s": {}, "f:shared": {}}}}`
	entries, data := []string{}, []string{"shared: x"}
	for _, manager := range managers {
		operation := "Update"
		if manager == manifest.Manager {
			operation = "Apply"
		}
		entries = append(entries, fmt.Sprintf(format, manager, operation))
		data = append(data, fmt.Sprintf("%q: x", manager))
	}
	const document = "{apiVersion: v1, metadata: {managedFields: [%s]}, data: {%s}}"
	return object(t, fmt.Sprintf(document, strings.Join(entries, ", "), strings.Join(data, ", ")))
}

func droppedKeys(t *testing.T, takeover Takeover, live *manifest.Object, desired string) (keys []string) {
	for field := range check.Must(takeover.Dropped(live, object(t, desired)))(t).All() {
		keys = append(keys, *field[len(field)-1].FieldName)
	}
	return keys
}

func lastSynced(t *testing.T, document string) func() *manifest.Object {
	return func() *manifest.Object { return object(t, document) }
}

func TestAPortThatWasRenumberedByHandGoesWhenGitDropsIt(t *testing.T) {
	live := object(t, `{spec: {ports: [{name: web, port: 83}]}, metadata: {managedFields: [
		{manager: kubectl-edit, fieldsV1: {"f:spec": {"f:ports": {'k:{"port":83}': {".": {}, "f:name": {}}}}}}]}}`)
	for synced, goes := range map[string]bool{"{name: web, port: 80}": true, "{name: admin, port: 80}": false} {
		takeover := Takeover{LastSynced: lastSynced(t, "spec: {ports: ["+synced+"]}")}
		dropped := check.Must(takeover.Dropped(live, object(t, "spec: {}")))(t)
		check.Equal(t, "it goes, if git had "+synced, !dropped.Empty(), goes)
	}
}

func TestTheServersCopyOfServiceAccountNameGoesWithIt(t *testing.T) {
	live := object(t, `{spec: {serviceAccount: other, serviceAccountName: other}, metadata: {managedFields: [
		{manager: kubectl-edit, fieldsV1: {"f:spec": {"f:serviceAccount": {}, "f:serviceAccountName": {}}}}]}}`)
	takeover := Takeover{LastSynced: lastSynced(t, "spec: {serviceAccountName: till}")}
	want := []string{"serviceAccount", "serviceAccountName"}
	check.Equal(t, "dropped", droppedKeys(t, takeover, live, "spec: {}"), want)
}

func TestTheLastSyncIsNotReadForAnObjectThatOnlyReckonWrites(t *testing.T) {
	takeover := Takeover{LastSynced: func() *manifest.Object {
		t.Error("it was read")
		return nil
	}}
	live := object(t, `{data: {a: x}, metadata: {managedFields: [
		{manager: reckon, operation: Apply, fieldsV1: {"f:data": {"f:a": {}}}},
		{manager: kube-controller-manager, subresource: status, fieldsV1: {"f:status": {}}}]}}`)
	check.Equal(t, "dropped", droppedKeys(t, takeover, live, "data: {}"), []string{"a"})
}

func TestWhatGitDropsGoesWhateverItsOwnerIsCalled(t *testing.T) {
	takeover := Takeover{LastSynced: lastSynced(t, "data: {shared: x}")}
	for _, manager := range []string{manifest.BeforeFirstApply, "helm-operator", "rancher", "manager"} {
		check.Equal(t, manager, droppedKeys(t, takeover, managedBy(t, manager), "data: {}"), []string{"shared"})
	}
}

func TestWhoseReplicasGoWhenGitDropsThem(t *testing.T) {
	const format = `{spec: {replicas: %d}, metadata: {managedFields: [{%s, fieldsV1: {"f:spec": {"f:%s": {}}}}]}}`
	scaledBy := func(entry string) string { return fmt.Sprintf(format, 5, entry, "replicas") }
	scaledToZero := fmt.Sprintf(format, 0, "manager: reckon, operation: Apply", "paused")
	for live, goes := range map[string]bool{
		scaledToZero: true,
		scaledBy("manager: kubectl, subresource: scale"):                 true,
		scaledBy("manager: rancher"):                                     true,
		scaledBy("manager: kube-controller-manager, subresource: scale"): false,
		scaledBy("manager: k3s"):                                         false,
		scaledBy("manager: manager, subresource: scale"):                 false,
		scaledBy("manager: reckon-canary"):                               false,
	} {
		takeover := Takeover{LastSynced: lastSynced(t, "spec: {replicas: 2}")}
		check.Equal(t, live, len(droppedKeys(t, takeover, object(t, live), "spec: {}")) > 0, goes)
		check.Equal(t, "if git never had them", droppedKeys(t, Takeover{}, object(t, live), "spec: {}"), nil)
	}
}

func TestAFieldThatAControllerFilledInStaysUnlessGitHadAValue(t *testing.T) {
	live := object(t, `{rules: [a], metadata: {managedFields: [{manager: a-controller, fieldsV1: {"f:rules": {}}}]}}`)
	for synced, want := range map[string][]string{"rules: []": nil, "rules: null": nil, "rules: [a]": {"rules"}} {
		takeover := Takeover{LastSynced: lastSynced(t, synced)}
		check.Equal(t, synced, droppedKeys(t, takeover, live, "kind: ClusterRole"), want)
	}
}

func TestADeployToolsFieldsAreInheritedLaterOnlyIfAnAdoptionLeftThem(t *testing.T) {
	const format = `{data: {a: x, b: x}, metadata: {managedFields: [
		{manager: reckon, operation: Apply, time: "2026-02-01T00:00:00Z", fieldsV1: {"f:data": {".": {}, "f:a": {}}}},
		{manager: Terraform, time: "2026-%s-01T00:00:00Z", fieldsV1: {"f:data": {".": {}, %s"f:b": {}}}}]}}`
	const shared = `"f:a": {}, `
	tests := map[string]struct {
		month, more string
		want        []string
	}{
		"it deployed the object before the first release adopted it": {"01", shared, []string{"b"}},
		"it wrote since the last apply":                              {"03", shared, nil},
		"it only filled the object in, before a heal":                {"01", "", nil},
	}
	for name, tt := range tests {
		live := object(t, fmt.Sprintf(format, tt.month, tt.more))
		check.Equal(t, name, droppedKeys(t, Takeover{}, live, "data: {a: x}"), tt.want)
	}
}

func TestFluxsPruneMarkIsNoTrackingMark(t *testing.T) {
	const name, prune = "kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/prune"
	live := object(t, fmt.Sprintf(`metadata: {labels: {%s: a, %s: disabled}, managedFields: [
		{manager: kustomize-controller, fieldsV1: {"f:metadata": {"f:labels": {"f:%[1]s": {}, "f:%[2]s": {}}}}}]}`,
		name, prune))
	check.Equal(t, "dropped", droppedKeys(t, Takeover{Adopting: true}, live, "data: {}"), []string{prune})
}

func TestASimulatedApplyKeepsWhatCannotBeTaken(t *testing.T) {
	live := object(t, `{spec: {ports: [{port: 80, protocol: TCP}, {port: 98}, {port: 99}], args: [a, b],
		probe: {get: {port: 1, scheme: HTTP}}}, metadata: {managedFields: [
		{manager: reckon, operation: Apply, fieldsV1: {"f:spec": {"f:args": {}, "f:probe": {"f:get": {"f:port": {}}},
			"f:ports": {'k:{"port":80}': {".": {}, "f:port": {}}}}}},
		{manager: kubectl-edit, fieldsV1: {"f:spec": {"f:ports": {'k:{"port":98}': {".": {}, "f:port": {}}}}}},
		{manager: a-controller, fieldsV1: {"f:spec": {"f:ports": {'k:{"port":99}': {".": {}, "f:port": {}}}}}}]}}`)
	desired := object(t, "spec: {ports: [{port: 80}], args: [c]}")

	got := check.Must(Takeover{AllManualFields: true}.Simulate(live, desired))(t)
	want := object(t, "spec: {ports: [{port: 80, protocol: TCP}, {port: 99}], args: [c]}")
	check.Equal(t, "the spec", got.Object["spec"], want.Object["spec"])
}

func TestWhoseFieldsReckonInherits(t *testing.T) {
	inherited := []string{
		"kubectl-client-side-apply", "kubectl", "argocd-controller", "helm", "helm_v3", "helm-controller",
		"helm-controller@node1", "kustomize-controller", "fleetagent", "kapp", "Terraform", "HashiCorp",
		"terraform-provider-helm_v2.12.1_x5", "deploy@node1",
	}
	for _, manager := range inherited {
		got := droppedKeys(t, Takeover{Adopting: true}, managedBy(t, manager), "data: {shared: x}")
		check.Equal(t, manager, got, []string{manager})
	}
	for _, manager := range []string{"kubectl-create", "kubectl-edit", "kube-controller-manager", "k3s", "keda"} {
		got := droppedKeys(t, Takeover{Adopting: true}, managedBy(t, manager), "data: {shared: x}")
		check.Equal(t, manager, got, nil)
	}
}

func TestWhatAnApplyAfterATakeoverRemoves(t *testing.T) {
	const edit, applied = "kubectl-edit", manifest.ClientSideApply
	before, elsewhere := lastSynced(t, "data: {kubectl-edit: x}"), []string{"spec.ports[0]"}
	tests := map[string]struct {
		takeover Takeover
		other    string
		want     []string
	}{
		"what a person shares":       {Takeover{}, edit, []string{"shared"}},
		"of a controller's, git's":   {Takeover{AllManualFields: true}, "kube-scheduler", []string{"shared"}},
		"not a later write by Helm":  {Takeover{}, "helm", []string{"shared"}},
		"none of an ignored manager": {Takeover{IgnoredManagers: []string{edit}}, edit, nil},
		"not a later kubectl apply":  {Takeover{}, applied, []string{"shared"}},
		"nothing, if so told":        {Takeover{Adopting: true, KeepClientSide: true}, applied, nil},
		"an edit of what git had":    {Takeover{LastSynced: before}, edit, []string{edit, "shared"}},
		"an edit that clashes":       {Takeover{RejectedPaths: []string{"data"}}, edit, []string{edit, "shared"}},
		"not one elsewhere":          {Takeover{RejectedPaths: elsewhere}, edit, []string{"shared"}},
	}
	for name, tt := range tests {
		live := managedBy(t, manifest.Manager, tt.other)
		check.Equal(t, name, droppedKeys(t, tt.takeover, live, "data: {reckon: x}"), tt.want)
	}
}

func TestAKeyThatLeavesStringDataLeavesData(t *testing.T) {
	live := object(t, `{apiVersion: v1, kind: Secret, type: Opaque, data: {a: eA==, b: eA==},
		metadata: {managedFields: [
		{manager: reckon, operation: Apply, fieldsV1: {"f:stringData": {"f:a": {}, "f:b": {}}}}]}}`)
	desired := "{apiVersion: v1, kind: Secret, stringData: {a: x}}"
	check.Equal(t, "dropped", droppedKeys(t, Takeover{}, live, desired), []string{"b"})
	check.Equal(t, "unowned", Unowned(live).String(), ".type")
}

func TestUnownedFieldsAreFoundInsideListItems(t *testing.T) {
	live := object(t, `{spec: {ports: [{port: 80, protocol: TCP}, {port: 99}], clusterIP: 10.0.0.1}, status: {a: 1},
		metadata: {managedFields: [{fieldsV1: {"f:spec": {"f:ports": {'k:{"port":80}': {".": {}, "f:port": {}}}}}}]}}`)
	unowned := Unowned(live)
	check.Equal(t, "unowned", unowned.String(), ".spec.clusterIP\n.spec.ports[port=80].protocol")
	want := object(t, "spec: {ports: [{port: 80}, {port: 99}]}")
	check.Equal(t, "the rest", Without(live, unowned).Object["spec"], want.Object["spec"])
}

func TestOnlyAnEmptyFieldThatAControllerHasFilledIsLeftOut(t *testing.T) {
	const controller = "clusterrole-aggregation-controller"
	tests := []struct {
		manager, owned, live, git string
		leftOut                   bool
	}{
		{controller, "{}", "[a]", "[]", true},
		{controller, "{}", "[a]", "null", true},
		{controller, "{}", "text", `""`, true},
		{controller, "{}", "{a: b}", "{}", true},
		{controller, `{"f:a": {}}`, "{a: b}", "null", true},
		{controller, "{}", "{}", "{}", false},
		{controller, "{}", "[a]", "[b]", false},
		{"kubectl-edit", "{}", "[a]", "[]", false},
	}
	for _, tt := range tests {
		const format = `{rules: %s, metadata: {managedFields: [{manager: %s, fieldsV1: {"f:rules": %s}}]}}`
		want := object(t, "{kind: ClusterRole, rules: "+tt.git+"}")
		check.Equal(t, tt.git+" is empty", HasEmptyValue(want.Object), tt.git != "[b]")

		DropEmptyControllerFields(want, object(t, fmt.Sprintf(format, tt.live, tt.manager, tt.owned)))
		_, stays := want.Object["rules"]
		check.Equal(t, fmt.Sprint(tt), !stays, tt.leftOut)
	}
}

func TestEnclosingField(t *testing.T) {
	for field, want := range map[string]string{
		"spec.containers[0].env[1].valueFrom": "spec.containers.env",
		"spec.strategy.rollingUpdate":         "spec.strategy",
		"spec.template.spec.hostNetwork":      "spec.template.spec.hostNetwork",
		"spec.type":                           "spec.type",
	} {
		check.Equal(t, field, enclosingField(field), want)
	}
}
