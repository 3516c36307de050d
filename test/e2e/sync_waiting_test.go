package e2e

import (
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// slowIngress gets no address from the lab.
const slowIngress = `apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: slow}
spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
`

func TestHealingGoesOnWhileASyncWaits(t *testing.T) {
	t.Parallel()
	tests := map[string]struct {
		// file and content are the change that makes the sync wait for the object awaited.
		file, content, awaited string
		// The patch of the object ends the wait.
		object, patch string
	}{
		"for an Ingress with no address": {
			file: "shop/ingress.yaml", content: slowIngress, awaited: "slow",
			object: "ingresses/slow/status", patch: "status: {loadBalancer: {ingress: [{hostname: lb.lab.invalid}]}}",
		},
		"for a stuck finalizer": {
			file: "shop/guarded.yaml", content: lab.Gone, awaited: "guarded",
			object: "configmaps/guarded", patch: "metadata: {finalizers: null}",
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			revision := s.commit(
				"shop/unrelated.yaml", documents(configMap("early", "1"), configMap("late", "1", wave(1))),
				"shop/guarded.yaml", configMap("guarded", "1"),
				"shop/next.yaml", configMap("next", "1", wave(1)),
			)
			s.app("shop", automated)
			s.start()
			s.awaitGood("shop", revision)
			s.edit("configmaps/guarded", "metadata: {finalizers: [lab.invalid/guard]}")

			revision = s.commit(tt.file, tt.content, "shop/next.yaml", configMap("next", "2", wave(1)))
			s.run("refresh")
			s.awaitCondition("shop", model.SyncWaiting, tt.awaited)

			// The sync has no work on these two, whichever wave they are in.
			s.delete("configmaps/early")
			s.untilHas("configmaps/early", "data.value", "1")
			s.edit("configmaps/late", "data: {value: edited}")
			s.untilHas("configmaps/late", "data.value", "1")

			// The heals have neither ended the wait nor let the next wave past it.
			s.awaitCondition("shop", model.SyncWaiting, tt.awaited)
			s.has("configmaps/next", "data.value", "1")

			s.edit(tt.object, tt.patch)
			s.awaitGood("shop", revision)
			s.has("configmaps/next", "data.value", "2")
			s.awaitCondition("shop", model.SyncWaiting, "")
			check.Equal(t, "drift", s.drift("shop"), []string{
				`early deleted - healed`,
				`late changed kubectl-edit healed data.value="1"/"edited"`,
			})
		})
	}
}
