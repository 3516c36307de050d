package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func withSpec(workload, field string) string {
	return strings.Replace(workload, "\nspec:\n", "\nspec:\n  "+field+"\n", 1)
}

func TestWhatGitDropsGoesWhateverItsOwnerIsCalled(t *testing.T) {
	const noManager = "none"
	for _, manager := range []string{noManager, "helm-operator"} {
		t.Run(manager, func(t *testing.T) {
			s := newSite(t)
			before := tillWith(debugVariable + "args: [a], livenessProbe: {httpGet: {port: 80}}, ")
			s.ok(s.cluster.Create(t.Context(), s.apiPath("deployments"), manager, before))
			if manager == noManager {
				s.edit("deployments/till", "metadata: {managedFields: [{}]}")
			}
			s.commit("shop/all.yaml", documents(before, configMap("a", "1")))
			s.app("shop", automated)
			s.run("daemon --once")

			s.editAs("rancher", "configmaps/a", "data: {value: edited, added: stays}")
			emptyMap := "apiVersion: v1\nkind: ConfigMap\n" + metadata("a")
			s.commit("shop/all.yaml", documents(tillWith("args: [], "), emptyMap))
			s.run("daemon --once")
			for _, field := range []string{"env", "args", "livenessProbe"} {
				s.has("deployments/till", firstContainer+field, "")
			}
			s.has("configmaps/a", "data", "map[added:stays]")

			// The creator owns the defaults of the old strategy.
			s.commit("shop/all.yaml", documents(withSpec(tillWith(""), "strategy: {type: Recreate}"), emptyMap))
			s.run("daemon --once")
			s.has("deployments/till", "spec.strategy", "map[type:Recreate]")
			s.run("refresh shop --hard")
			check.Equal(t, "the sync status", s.status("shop").Sync, model.Synced)
		})
	}
}

func autoscalerOf(name string) string {
	return "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\n" + metadata(name) +
		"spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: " + name + "}}\n"
}

func TestDroppedReplicasGoUnlessAnAutoscalerHasThem(t *testing.T) {
	s := newSite(t)
	want := map[string]string{"zero": "1", "manual": "1", "scaled": "5", "in-git": "3", "in-cluster": "3"}
	var before, after []string
	for name := range want {
		before = append(before, withSpec(deployment(name, "till:1"), "replicas: 3"))
		after = append(after, deployment(name, "till:1"))
	}
	s.commit("shop/all.yaml", documents(before...))
	s.app("shop", automated)
	s.run("daemon --once")

	s.editAs("kubectl", "deployments/zero/scale", "spec: {replicas: 0}")
	s.editAs("kubectl", "deployments/manual/scale", "spec: {replicas: 2}")
	s.editAs("kube-controller-manager", "deployments/scaled/scale", "spec: {replicas: 5}")
	s.create("horizontalpodautoscalers", autoscalerOf("in-cluster"))
	s.commit("shop/all.yaml", documents(append(after, autoscalerOf("in-git"))...))
	s.run("daemon --once")
	s.run("refresh shop --hard")
	check.Equal(t, "the sync status", s.status("shop").Sync, model.Synced)
	for name, replicas := range want {
		s.has("deployments/"+name, "spec.replicas", replicas)
	}
}

func TestWhatADeployToolFillsInAfterTheAdoptionStays(t *testing.T) {
	s := newSite(t)
	s.commit("shop/key.yaml", "apiVersion: v1\nkind: Secret\n"+metadata("key", "note: git"))
	s.app("shop", automated)
	s.run("daemon --once")

	s.editAs("Terraform", "secrets/key", "data: {password: eA==}")
	for range 2 {
		s.edit("secrets/key", "metadata: {annotations: {note: edited}}")
		s.run("daemon --once")
		s.has("secrets/key", "metadata.annotations.note", "git")
		s.has("secrets/key", "data.password", "eA==")
	}
}

func TestHelmsFieldsGoFromAnObjectThatTheFirstReleaseAdopted(t *testing.T) {
	s := newSite(t)
	current := s.binary
	s.ok(s.cluster.Create(t.Context(), s.apiPath("deployments"), "helm", tillWith(debugVariable)))
	s.commit("shop/till.yaml", tillWith(""))
	s.app("shop", observeOnly)
	s.binary = check.Must(lab.FirstRelease.Find(t.Context()))(t)["reckon"]
	s.run("sync shop")
	s.has("deployments/till", firstContainer+"env.0.name", "DEBUG")

	s.binary = current
	s.commit("shop/till.yaml", tillWith("args: [a], "))
	s.run("sync shop")
	s.has("deployments/till", firstContainer+"env", "")
}

func TestAFailedLookForDerivedFieldsIsNotTakenForNone(t *testing.T) {
	s := newSite(t)
	proxy := s.throughProxy()
	withAccount := strings.Replace(tillWith(""), "containers:", "serviceAccountName: till\n      containers:", 1)
	s.commit("shop/till.yaml", withAccount)
	s.app("shop", automated)
	s.run("sync shop")

	s.commit("shop/till.yaml", withSpec(tillWith(""), "minReadySeconds: 5"))
	// The first is a rejection of the object, and the second an error of the server.
	for _, code := range []int{http.StatusInternalServerError, http.StatusServiceUnavailable} {
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("Content-Type") != "application/json-patch+json" {
				return false
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(code)
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d}`, code)
			return true
		})
		s.runToEnd(s.command("daemon", "--once"))
		s.has("deployments/till", "spec.minReadySeconds", "")
		check.Equal(t, "whether it is Synced", s.status("shop").Sync == model.Synced, false)
		s.runToEnd(s.command("sync", "shop"))
		s.has("deployments/till", "spec.minReadySeconds", "")
	}

	proxy.Intercept(nil)
	s.run("sync shop")
	s.has("deployments/till", "spec.template.spec.serviceAccountName", "")
}
