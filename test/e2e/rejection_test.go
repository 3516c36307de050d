package e2e

import (
	"fmt"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func serviceWith(name, spec string) string {
	return "apiVersion: v1\nkind: Service\n" + metadata(name, syncOption+"Force=true") + "spec: {" + spec + "}\n"
}

func TestForceDeletesNoServiceThatCouldNotBeCreatedAgain(t *testing.T) {
	s := newSite(t)
	service := func(name string, address, nodePort int) string {
		const format = "type: NodePort, clusterIP: 10.43.0.%d, ports: [{port: 80, nodePort: %d}]"
		return serviceWith(name, fmt.Sprintf(format, address, nodePort))
	}
	s.create("services", service("other", 50, 30050))
	s.commit("shop/till.yaml", service("till", 51, 30051))
	s.app("shop", observeOnly)
	s.run("sync shop")
	uid := s.uid("services/till")

	for _, taken := range []string{service("till", 51, 30050), service("till", 50, 30051), service("till", 52, 30050)} {
		s.commit("shop/till.yaml", taken)
		check.Contains(t, s.exits(1, "sync shop").stdout, "already allocated")
		s.wasNeverDeleted("services/till", uid)
	}

	// A node port that the live Service holds itself is no obstacle.
	s.commit("shop/till.yaml", service("till", 52, 30051))
	s.run("sync shop")
	s.has("services/till", "spec.clusterIP", "10.43.0.52")
}

func TestAClashWithAControllersFieldCostsNothingThatWasSetByHand(t *testing.T) {
	s := newSite(t)
	const http = "{name: http, port: 80}"
	s.commit("shop/till.yaml", serviceWith("till", "ports: ["+http+"]"))
	s.app("shop", observeOnly)
	s.run("sync shop")
	uid := s.uid("services/till")
	s.editAs("mesh-controller", "services/till", "spec: {ports: ["+http+", {name: admin, port: 99}]}")
	s.edit("services/till", "metadata: {labels: {by: hand}}")

	s.commit("shop/till.yaml", serviceWith("till", "ports: ["+http+", {name: admin, port: 90}]"))
	check.Contains(t, s.exits(1, "sync shop").stdout, "Duplicate value")
	s.commit("shop/till.yaml", serviceWith("till", "ports: ["+http+", {name: other, port: 90}]"))
	s.run("sync shop")
	s.has("services/till", "metadata.labels.by", "hand")
	s.wasNeverDeleted("services/till", uid)
}

func TestOneCommitMayChangeTheTypeOfAField(t *testing.T) {
	s := newSite(t)
	version := func(mode, spec string) string {
		properties := openProperty + ", note: {type: string}, mode: " + mode
		return documents(valveDefinition(s.valveGroup(), []string{properties}), s.inlet("v1", spec))
	}
	s.commit("plant/all.yaml", version("{type: string}", "mode: slow, open: true"))
	s.app("plant", observeOnly)
	s.run("sync plant")
	uid := s.uid(s.inletPath("v1"))
	s.edit(s.inletPath("v1"), "spec: {note: stays}")

	s.commit("plant/all.yaml", version("{type: array, items: {type: string}}", "mode: [slow]"))
	s.run("sync plant --dry-run")
	s.run("sync plant")
	s.has(s.inletPath("v1"), "spec", "map[mode:[slow] note:stays]")
	s.wasNeverDeleted(s.inletPath("v1"), uid)

	s.commit("plant/all.yaml", version("{type: array, items: {type: string}}", "open: false"))
	s.run("sync plant")
	s.has(s.inletPath("v1"), "spec", "map[note:stays open:false]")
}

func TestADryRunPassesWhatTheSyncGetsThrough(t *testing.T) {
	s := newSite(t)
	class := "apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\n" + metadata(s.ns) + "value: 5\n"
	pod := "apiVersion: v1\nkind: Pod\n" + metadata("till", wave(1)) +
		"spec: {priorityClassName: " + s.ns + ", containers: [{name: main, image: 'till:1'}]}\n"
	schema := valveDefinition(s.valveGroup(), []string{openProperty}, argo+"hook: PreSync")
	hook := func(image string) string { return job("migrate", image, argo+"hook: PreSync") }
	s.commit("shop/all.yaml", documents(class, pod, schema), "shop/hook.yaml", hook("migrate:1"))
	s.app("shop", observeOnly)
	s.run("sync shop --dry-run")
	s.run("sync shop")

	// The hooks now exist, and a Job's template cannot change.
	s.commit("shop/hook.yaml", hook("migrate:2"))
	s.run("sync shop --dry-run")
	s.commit("shop/hook.yaml", hook(""))
	s.exits(1, "sync shop --dry-run")
}
