package api

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/store/model"
)

// CanaryGroup is the API group of the kinds Canary and MetricTemplate.
const CanaryGroup = "flagger.app"

// FindCanary returns the one canary that a key means. The key may leave the namespace and the target empty.
func FindCanary(all []model.CanaryKey, wanted model.CanaryKey) (model.CanaryKey, error) {
	var names, places []string
	var found model.CanaryKey
	for _, key := range all {
		names = append(names, key.Name)
		if wanted.Selects(key) {
			found = key
			places = append(places, fmt.Sprintf("-n %s --target %s", key.Namespace, key.Target))
		}
	}
	slices.Sort(places)
	name := wanted.Name
	switch {
	case len(places) == 1:
		return found, nil
	case len(places) > 1:
		return found, fmt.Errorf("more than one canary is called %s; choose from %s", name, strings.Join(places, ", "))
	case len(all) == 0:
		return found, fmt.Errorf("no canary is called %q, and no application has synced one; see 'reckon status'", name)
	}
	return found, fmt.Errorf("no such canary is called %q; %s", name, suggest.Hint(name, names))
}
