package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

const (
	firstContainer = "spec.template.spec.containers.0."
	debugVariable  = `env: [{name: DEBUG, value: "1"}], `
)

// tillWith is a Deployment whose container has some further fields.
func tillWith(fields string) string {
	return strings.Replace(deployment("till", "till:1"), "{name: main, ", "{name: main, "+fields, 1)
}

func serviceOnPort(port int) string {
	const format = "apiVersion: v1\nkind: Service\n%sspec: {ports: [{name: http, port: %d, targetPort: 8080}]}\n"
	return fmt.Sprintf(format, metadata("till"), port)
}

func (s *site) applyAs(manager, object, manifest string) {
	s.Helper()
	s.ok(s.cluster.Apply(s.Context(), s.apiPath(object), manager, manifest))
}

func TestWhatGitDropsGoesWhoeverDeployedIt(t *testing.T) {
	appliesServerSide := map[string]bool{"helm": false, "deploy@node1": false, "kustomize-controller": true}
	for manager, serverSide := range appliesServerSide {
		t.Run(manager, func(t *testing.T) {
			s := newSite(t)
			before := map[string]string{"deployments": tillWith(debugVariable), "services": serviceOnPort(80)}
			for resource, manifest := range before {
				if serverSide {
					s.applyAs(manager, resource+"/till", manifest)
				} else {
					s.ok(s.cluster.Create(t.Context(), s.apiPath(resource), manager, manifest))
				}
			}
			s.editAs("kube-controller-manager", "deployments/till", "spec: {replicas: 3}")
			template := s.live("deployments/till").Text("spec.template")

			s.commit("shop/all.yaml", documents(before["deployments"], before["services"]))
			s.app("shop", observeOnly)
			s.run("refresh shop")
			check.Equal(t, "before the first sync", s.status("shop").Sync, model.Synced)
			s.run("sync shop")
			s.has("deployments/till", "spec.template", template)

			s.commit("shop/all.yaml", documents(tillWith(""), serviceOnPort(81)))
			s.run("sync shop")
			s.has("deployments/till", firstContainer+"env", "")
			s.has("deployments/till", "spec.replicas", "3")
			s.has("services/till", "spec.ports.0.port", "81")
			s.has("services/till", "spec.ports.1", "")
		})
	}
}

func TestWhatAnotherToolSetAndGitLacksIsADifference(t *testing.T) {
	s := newSite(t)
	s.ok(s.cluster.Create(t.Context(), s.apiPath("deployments"), "helm", tillWith(debugVariable)))
	s.commit("shop/till.yaml", tillWith(""))
	s.app("shop", observeOnly)
	s.run("refresh shop")
	check.Contains(t, s.exits(1, "diff shop").stdout, "DEBUG")

	s.run("sync shop")
	s.has("deployments/till", firstContainer+"env", "")
	s.run("status shop --check")
}

func TestEveryTriggerClearsAClash(t *testing.T) {
	s := newSite(t)
	s.commit("shop/service.yaml", serviceOnPort(80))
	s.app("shop", "{automated: {}}")
	s.run("daemon --once")

	const renumbered = "spec: {ports: [{name: http, port: 83, targetPort: 8080}]}"
	s.edit("services/till", renumbered)
	s.run("sync shop")
	s.has("services/till", "spec.ports.0.port", "80")

	s.edit("services/till", renumbered)
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.run("daemon --once")
	s.has("services/till", "spec.ports.0.port", "80")
	s.has("services/till", "spec.ports.1", "")
}

func TestWhatTheServerCopiedGoesWithItsOriginal(t *testing.T) {
	s := newSite(t)
	withAccount := strings.Replace(tillWith(""), "containers:", "serviceAccountName: till\n      containers:", 1)
	s.commit("shop/all.yaml", documents(withAccount, "apiVersion: v1\nkind: ServiceAccount\n"+metadata("till")))
	s.app("shop", automated)
	s.run("daemon --once")
	s.has("deployments/till", "spec.template.spec.serviceAccount", "till")

	s.commit("shop/all.yaml", tillWith(""))
	s.run("daemon --once")
	s.has("deployments/till", "spec.template.spec.serviceAccount", "")
	s.has("deployments/till", "spec.template.spec.serviceAccountName", "")
}

func TestAnEmptyFieldThatAControllerFillsIsNoDrift(t *testing.T) {
	s := newSite(t)
	const roles = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s-all}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: %[1]s}}]}
rules: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s-bare}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: %[1]s}}]}
rules:
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s-part, labels: {part-of: %[1]s}}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
`
	s.commit("shop/roles.yaml", fmt.Sprintf(roles, s.ns))
	s.app("shop", automated)
	s.run("sync shop")
	for _, suffix := range []string{"-all", "-bare"} {
		s.untilHas("/apis/rbac.authorization.k8s.io/v1/clusterroles/"+s.ns+suffix, "rules.0.verbs.0", "get")
	}

	from := s.requestCount()
	s.run("daemon --once")
	check.Equal(t, "writes", s.requests(from, realWrite), nil)
}

// valveDefinition defines the kind Valve. Each version has the given properties in its spec, and the last is stored.
func valveDefinition(group string, versions []string, annotations ...string) string {
	text := "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n" +
		metadata("valves."+group, annotations...) +
		"spec:\n  group: " + group + "\n  scope: Namespaced\n  names: {kind: Valve, plural: valves}\n  versions:\n"
	for i, properties := range versions {
		const format = "  - {name: v%d, served: true, storage: %t, schema: {openAPIV3Schema: " +
			"{type: object, properties: {spec: {type: object, properties: {%s}}}}}}\n"
		text += fmt.Sprintf(format, i+1, i == len(versions)-1, properties)
	}
	return text
}

const openProperty = "open: {type: boolean}"

func (s *site) valveGroup() string { return s.ns + ".lab.invalid" }

func (s *site) inlet(version, spec string, annotations ...string) string {
	const format = "apiVersion: %s/%s\nkind: Valve\n%sspec: {%s}\n"
	return fmt.Sprintf(format, s.valveGroup(), version, metadata("inlet", annotations...), spec)
}

func (s *site) inletPath(version string) string {
	return fmt.Sprintf("/apis/%s/%s/namespaces/%s/valves/inlet", s.valveGroup(), version, s.ns)
}

func TestANullInACustomResourceIsLeftOut(t *testing.T) {
	s := newSite(t)
	schema := valveDefinition(s.valveGroup(), []string{openProperty + ", limits: {type: object}"})
	s.commit("plant/all.yaml", documents(schema, s.inlet("v1", "open: true, limits: null")))
	s.app("plant", automated)
	s.run("daemon --once")
	s.has(s.inletPath("v1"), "spec.open", "true")
	s.run("refresh plant --hard")
	s.run("status plant --check")
}

func TestAnObjectMovesToAVersionWithFurtherFields(t *testing.T) {
	s := newSite(t)
	const withDefault = openProperty + ", mode: {type: string, default: auto}"
	schema := valveDefinition(s.valveGroup(), []string{openProperty, withDefault})
	s.commit("plant/definition.yaml", schema, "plant/inlet.yaml", s.inlet("v1", "open: true"))
	s.app("plant", automated)
	s.run("daemon --once")
	uid := s.uid(s.inletPath("v2"))

	s.commit("plant/inlet.yaml", s.inlet("v2", "open: false"))
	s.run("daemon --once")
	s.has(s.inletPath("v2"), "spec.open", "false")
	s.wasNeverDeleted(s.inletPath("v2"), uid)
}

func TestImmutabilityIsToldByHowTheServerBehaves(t *testing.T) {
	s := newSite(t)
	class := func(value string) string {
		return "apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\n" +
			metadata(s.ns, argo+"sync-options: Force=true,Replace=true") + "value: " + value + "\n"
	}
	path := "/apis/scheduling.k8s.io/v1/priorityclasses/" + s.ns
	s.commit("shop/class.yaml", class("10"))
	s.app("shop", observeOnly)
	s.run("sync shop")
	s.commit("shop/class.yaml", class("20"))
	s.run("sync shop")
	s.has(path, "value", "20")

	// No class may have so high a value, so deleting this one would not help.
	uid := s.uid(path)
	s.commit("shop/class.yaml", class("2000000000"))
	s.exits(1, "sync shop")
	s.wasNeverDeleted(path, uid)
}

func TestOneCommitMayAddAFieldToADefinitionAndUseIt(t *testing.T) {
	for name, annotations := range map[string][]string{"in the same wave": nil, "in an earlier wave": {wave(-1)}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			schema := func(properties string) string {
				return valveDefinition(s.valveGroup(), []string{properties}, annotations...)
			}
			s.commit("plant/hook.yaml", job("check-", "check:1", argo+"hook: PreSync"),
				"plant/all.yaml", documents(schema(openProperty), s.inlet("v1", "open: true")))
			s.app("plant", automated)
			s.run("daemon --once")

			wider := schema(openProperty + ", mode: {type: string}")
			s.commit("plant/all.yaml", documents(wider, s.inlet("v1", "open: true, mode: slow")))
			s.run("daemon --once")
			s.has(s.inletPath("v1"), "spec.mode", "slow")
		})
	}
}

func TestAHookMayInstallADefinition(t *testing.T) {
	s := newSite(t)
	schema := valveDefinition(s.valveGroup(), []string{openProperty}, argo+"hook: PreSync")
	s.commit("plant/all.yaml", documents(schema, s.inlet("v1", "open: true")))
	s.app("plant", automated)
	s.run("daemon --once")
	s.has(s.inletPath("v1"), "spec.open", "true")
}

func TestHooksWithOneGenerateNameEachRun(t *testing.T) {
	for _, prefix := range []string{"check-", strings.Repeat("long-", 8), strings.Repeat("long-", 12)} {
		t.Run(prefix, func(t *testing.T) {
			s := newSite(t)
			first := job(prefix, "check:1", argo+"hook: PreSync")
			second := job(prefix, "broken:1", argo+"hook: PreSync", wave(1))
			s.commit("shop/all.yaml", documents(first, second, configMap("a", "1")))
			s.app("shop", observeOnly)
			s.exits(1, "sync shop")

			steps := s.syncs("shop")[0].Resources
			s.has("jobs/"+steps[0].Name, firstContainer+"image", "check:1")
			s.has("jobs/"+steps[1].Name, firstContainer+"image", "broken:1")
			s.absent("configmaps/a")
		})
	}
}
