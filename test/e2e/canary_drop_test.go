package e2e

import (
	"strings"
	"testing"
)

func TestWhatGitDropsFromATargetLeavesThePrimary(t *testing.T) {
	s := newSite(t)
	first := strings.NewReplacer(
		"kind: Deployment\n"+metadata("web"),
		"kind: Deployment\nmetadata: {name: web, labels: {team: a}, annotations: {note: b}}\n",
		"  replicas: 2\n", "  replicas: 2\n  minReadySeconds: 1\n  revisionHistoryLimit: 3\n",
	).Replace(web("web:1", "1"))
	s.startCanary(canary("iterations: 1"), "shop/web.yaml", first)
	const primary = "deployments/web-primary"
	dropped := map[string]string{
		"metadata.labels.team": "a", "metadata.annotations.note": "b", "spec.minReadySeconds": "1",
	}
	for field, value := range dropped {
		s.has(primary, field, value)
	}
	s.edit(primary, "metadata: {labels: {other: kept}}")

	sha := s.commitAndRefresh("shop/web.yaml", web("web:2", "1"))
	s.untilHas(primary, image, "web:2")
	s.awaitGood("shop", sha)
	for field := range dropped {
		s.has(primary, field, "")
	}
	s.has(primary, "spec.revisionHistoryLimit", "10")
	s.has(primary, "metadata.labels.other", "kept")
}
