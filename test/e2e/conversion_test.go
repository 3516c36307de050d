package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// brokenConversion is definition with a second version, which needs a webhook whose Service is missing.
func brokenConversion(group string) string {
	return strings.Replace(definition(group), "storage: true", "storage: false", 1) +
		`  - {name: v2, served: true, storage: true,
     schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {service: {namespace: default, name: missing}}
`
}

// The server cannot start its watch cache of the resource, and answers each list with 429 and a growing Retry-After.
func TestABrokenConversionWebhookConcernsItsOwnApplication(t *testing.T) {
	s := newSiteOnOwnCluster(t)
	const group = "plant.lab.invalid"
	s.create(definitionsPath, definition(group))
	revision := s.commit("plant/valve.yaml", valve(group, "inlet"), "shop/a.yaml", configMap("a", "1"))
	s.app("plant", automated)
	s.app("shop", automated)
	s.configure("reckon.yaml", polling)
	s.start()
	s.awaitGood("plant", revision)
	s.awaitGood("shop", revision)

	s.edit(definitionsPath+"/valves."+group, brokenConversion(group))
	s.commit("plant/valve.yaml", strings.Replace(valve(group, "inlet"), "/v1", "/v2", 1))
	s.until("the server asks for a long pause", func() (bool, string) {
		seconds, err := s.cluster.RetryAfter(t.Context(), "/apis/"+group+"/v2/valves")
		return seconds >= longPause, fmt.Sprint(seconds, " seconds, ", err)
	})
	s.awaitPolls("plant", 2)
	check.Equal(t, "the broken application", s.status("plant").Sync, model.SyncUnknown)

	heartbeatAt := s.target("in-cluster").LastHeartbeatAt
	s.edit("configmaps/a", "data: {value: edited}")
	s.untilHas("configmaps/a", "data.value", "1")
	s.awaitGood("shop", s.commit("shop/a.yaml", configMap("a", "2")))
	for _, comparison := range s.comparisons("shop") {
		check.Equal(t, "an error of the other application", comparison.Error, "")
	}
	s.until("there is another heartbeat", func() (bool, string) {
		target := s.target("in-cluster")
		return target.Ready && target.LastHeartbeatAt != heartbeatAt, fmt.Sprint(target)
	})
}

// longPause is a Retry-After, in seconds, that is too long for reckon to wait out within one request.
const longPause = 5
