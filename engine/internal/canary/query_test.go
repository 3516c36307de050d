package canary

import (
	"regexp"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/test/check"
)

func TestTheQueriesForTraefikFindTheCanaryUnderBothNamings(t *testing.T) {
	var c flagger.Canary
	c.Namespace = "shop"
	c.Service.Name = "web"
	text := check.Must(fillIn(builtInQuery(flagger.Traefik, flagger.SuccessRate), &c, flagger.Metric{}))(t)
	// Prometheus matches the whole of a label.
	selector := regexp.MustCompile("^(?:" + regexp.MustCompile(`service=~"(.*?)"`).FindStringSubmatch(text)[1] + ")$")

	for service, want := range map[string]bool{
		"shop-web-canary-80":                      true,
		"shop_web_wrr_1_shop_web-canary_80":       true,
		"shop_web_wrr_0_shop_web-primary_80":      false,
		"shop_old_wrr_1_shop_old-web-canary_80":   false,
		"myshop_web_wrr_1_myshop_web-canary_http": false,
	} {
		check.Equal(t, service, selector.MatchString(service+"@kubernetescrd"), want)
	}
}
