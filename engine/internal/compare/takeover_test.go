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
	check.Equal(t, "dropped", droppedKeys(t, takeover, live, "spec: {}"), []string{"serviceAccount", "serviceAccountName"})
}

func TestTheLastSyncIsNotReadForAnObjectThatOnlyReckonAndControllersWrite(t *testing.T) {
	takeover := Takeover{LastSynced: func() *manifest.Object {
		t.Error("it was read")
		return nil
	}}
	live := managedBy(t, manifest.Manager, "kube-scheduler")
	check.Equal(t, "dropped", droppedKeys(t, takeover, live, "data: {shared: x}"), []string{manifest.Manager})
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
		"not what a controller does": {Takeover{Everything: true}, "kube-scheduler", nil},
		"what Helm has left":         {Takeover{}, "helm", []string{"helm", "shared"}},
		"not a later kubectl apply":  {Takeover{}, applied, []string{"shared"}},
		"nothing, if so told":        {Takeover{Adopting: true, KeepClientSide: true}, applied, nil},
		"an edit of what git had":    {Takeover{LastSynced: before}, edit, []string{edit, "shared"}},
		"an edit that clashes":       {Takeover{Rejected: []string{"data"}}, edit, []string{edit, "shared"}},
		"not one elsewhere":          {Takeover{Rejected: elsewhere}, edit, []string{"shared"}},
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

func TestOnlyAControllerFillsAPlaceholder(t *testing.T) {
	for manager, kept := range map[string]bool{"clusterrole-aggregation-controller": false, "kubectl-edit": true} {
		live := object(t, fmt.Sprintf(`metadata: {managedFields: [{manager: %s, fieldsV1: {"f:rules": {}}}]}`, manager))
		want := object(t, "rules: []")
		DropPlaceholders(want, live)
		check.Equal(t, "the placeholder stays after "+manager, HasPlaceholder(want.Object), kept)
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
