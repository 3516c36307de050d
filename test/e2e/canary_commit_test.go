package e2e

import (
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

// The ConfigMap is applied before the Deployment that reads it. Here the
// canary has several of its intervals in which to see the first without the second.
func TestOneCommitToTwoObjectsOfACanaryIsOneRun(t *testing.T) {
	s := newSite(t)
	s.configure("reckon.yaml", polling)
	s.startCanary(canary("iterations: 1"))
	hook := s.stall("deployments")

	revision := s.commit("shop/web.yaml", web("web:2", "2"))
	s.untilHas("configmaps/settings", "data.value", "2")
	hook.awaitCall()
	s.awaitPolls("shop", 4)
	hook.release()

	s.untilHas("deployments/web-primary", image, "web:2")
	check.Equal(t, "runs", s.awaitCanary("Succeeded").Run, 1)
	s.awaitGood("shop", revision)
}

func TestOneCommitToTwoWavesOfACanaryIsOneRun(t *testing.T) {
	s := newSite(t)
	inWaves := func(image, setting string) string {
		return strings.Replace(web(image, setting), metadata("settings"), metadata("settings", wave(-1)), 1)
	}
	s.configure("reckon.yaml", polling)
	s.startCanary(canary("iterations: 1"), "shop/web.yaml", inWaves("web:1", "1"))

	// The Job holds the ConfigMap's wave open. Its pod comes before those of web in a list.
	revision := s.commit("shop/web.yaml", inWaves("web:2", "2"), "shop/migrate.yaml", job("migrate", "slow", wave(-1)))
	s.awaitWaiting("shop", "migrate")
	s.has("configmaps/settings", "data.value", "2")
	s.awaitPolls("shop", 4)
	s.finishPods()

	s.untilHas("deployments/web-primary", image, "web:2")
	check.Equal(t, "runs", s.awaitCanary("Succeeded").Run, 1)
	s.awaitGood("shop", revision)
}
