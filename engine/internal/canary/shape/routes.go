package shape

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// allTraffic is the sum of a route's weights.
const allTraffic = 100

// backend is a Service, and its share of the traffic.
type backend struct {
	name   string
	weight int
}

// splitTraffic returns the primary's and the canary's backend, in that order.
func splitTraffic(c *flagger.Canary, canaryWeight int) []backend {
	return []backend{
		{name: c.Service.Name + primarySuffix, weight: allTraffic - canaryWeight},
		{name: c.Service.Name + canarySuffix, weight: canaryWeight},
	}
}

// Route returns the object that splits the traffic. If handedBack is set, the route leads only to the apex Service.
// ingress is the user's Ingress, which the provider nginx copies.
func Route(c *flagger.Canary, t model.Traffic, handedBack bool, ingress *manifest.Object) (Object, error) {
	if c.Provider == flagger.Nginx {
		return nginxIngress(c, t, ingress)
	}

	backends := splitTraffic(c, t.Weight)
	if handedBack {
		backends = []backend{{name: c.Service.Name, weight: allTraffic}}
	}

	o := newObject(c.Route())
	maps.Copy(o.Labels, c.Service.Apex.Labels)
	maps.Copy(o.Annotations, c.Service.Apex.Annotations)
	if c.Provider == flagger.GatewayAPI {
		o.Spec = httpRouteSpec(c, t, backends)
	} else {
		o.Spec = traefikServiceSpec(c, backends)
	}
	return o, nil
}

func traefikServiceSpec(c *flagger.Canary, backends []backend) fields {
	var services []fields
	for i, b := range backends {
		// The canary is listed only while it has traffic.
		if i > 0 && b.weight <= 0 {
			continue
		}
		service := fields{"name": b.name, "namespace": c.Namespace, "port": c.Service.Port, "weight": b.weight}
		services = append(services, service)
	}
	return fields{"weighted": fields{"services": services}}
}

// nginxIngress returns a copy of the user's Ingress that leads to the canary's Service.
func nginxIngress(c *flagger.Canary, t model.Traffic, ingress *manifest.Object) (Object, error) {
	o := newObject(c.Route())
	o.Spec = runtime.DeepCopyJSON(nested(ingress.Object, "spec"))
	o.Optional = []string{"defaultBackend", "ingressClassName", "rules", "tls"}

	found := false
	for _, service := range ingressServices(o.Spec) {
		if service["name"] == c.Service.Name {
			service["name"] = c.Service.Name + canarySuffix
			found = true
		}
	}
	if !found {
		const format = "the Ingress %s does not lead to the Service %s; correct one of the two"
		return o, fmt.Errorf(format, ingress.GetName(), c.Service.Name)
	}

	maps.Copy(o.Labels, withoutTracking(ingress.GetLabels()))
	maps.Copy(o.Annotations, withoutTracking(ingress.GetAnnotations()))
	maps.Copy(o.Annotations, nginxAnnotations(c, t))
	return o, nil
}

func ingressServices(spec fields) []fields {
	services := []fields{nested(spec, "defaultBackend", "service")}
	for _, rule := range items(spec, "rules") {
		for _, path := range items(nested(rule, "http"), "paths") {
			services = append(services, nested(path, "backend", "service"))
		}
	}
	return services
}

// nginxAnnotations tells nginx which requests go to the canary. The empty values remove what an earlier step set.
func nginxAnnotations(c *flagger.Canary, t model.Traffic) map[string]string {
	const (
		canary        = "nginx.ingress.kubernetes.io/canary"
		weight        = canary + "-weight"
		header        = canary + "-by-header"
		headerValue   = canary + "-by-header-value"
		headerPattern = canary + "-by-header-pattern"
		cookie        = canary + "-by-cookie"
	)
	annotations := map[string]string{
		canary: "true", weight: strconv.Itoa(t.Weight), header: "", headerValue: "", headerPattern: "", cookie: "",
	}
	if !t.Matched {
		return annotations
	}

	for _, request := range c.Analysis.Match {
		for _, name := range slices.Sorted(maps.Keys(request.Headers)) {
			match := request.Headers[name]
			if name == "cookie" {
				annotations[cookie] = match.Exact
				continue
			}
			annotations[header] = name
			annotations[headerValue] = match.Exact
			annotations[headerPattern] = match.Pattern()
		}
	}
	return annotations
}
