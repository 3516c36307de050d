package shape

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// Service returns the Service that has a suffix to its name, and selects the pods whose label has another.
// live, if there is one, keeps its node ports.
func Service(c *flagger.Canary, v Version, nameSuffix, podSuffix string, live *manifest.Object) Object {
	s := c.Service
	o := object(c.Key("", "Service", s.Name+nameSuffix), "v1")
	metadata := map[string]api.NamespaceMetadata{"": s.Apex, suffix: s.Primary, "-canary": s.Canary}[nameSuffix]
	maps.Copy(o.Labels, metadata.Labels)
	maps.Copy(o.Annotations, metadata.Annotations)
	ports := servicePorts(s, v.Template)
	o.Spec = fields{"selector": v.selector(podSuffix), "ports": ports}
	if s.TrafficDistribution != "" {
		o.Spec["trafficDistribution"] = s.TrafficDistribution
	}
	if s.Headless && (live == nil || nested(live.Object, "spec")["clusterIP"] == "None") {
		o.Spec["clusterIP"] = "None"
	}
	if live == nil || live.GetLabels()[v.Label.Key] == o.Name {
		o.Labels[v.Label.Key] = o.Name
	}
	for i := 0; live != nil && i < len(ports); i++ {
		for _, old := range items(nested(live.Object, "spec"), "ports") {
			if old["port"] == ports[i]["port"] && old["nodePort"] != nil {
				ports[i]["nodePort"] = old["nodePort"]
			}
		}
	}
	return o
}

func servicePorts(s flagger.CanaryService, template fields) []fields {
	ports := []fields{{"name": s.PortName, "port": s.Port, "targetPort": intstr.Parse(s.TargetPort), "protocol": "TCP"}}
	if s.AppProtocol != "" {
		ports[0]["appProtocol"] = s.AppProtocol
	}
	for _, container := range items(nested(template, "spec"), "containers") {
		for i, port := range items(container, "ports") {
			number := port["containerPort"]
			taken := fmt.Sprint(number) == s.TargetPort || port["name"] == s.TargetPort || slices.ContainsFunc(ports, func(p fields) bool { return p["port"] == number })
			name := cmp.Or(port["name"], any(fmt.Sprintf("tcp-%s-%d", container["name"], i)))
			if s.PortDiscovery && !taken && name != s.PortName {
				ports = append(ports, fields{"name": name, "port": number, "targetPort": number, "protocol": cmp.Or(port["protocol"], any("TCP"))})
			}
		}
	}
	return ports
}

// backend is a Service, and its share of the traffic.
type backend struct {
	name   string
	weight int
}

// Route returns the object that splits the traffic. With handedBack it leads to the apex alone.
// ingress is the one that the provider nginx copies.
func Route(c *flagger.Canary, t model.Traffic, handedBack bool, ingress *manifest.Object) (Object, error) {
	o := object(c.Route())
	backends := []backend{{c.Service.Name + suffix, 100 - t.Weight}, {c.Service.Name + "-canary", t.Weight}}
	if handedBack {
		backends = []backend{{c.Service.Name, 100}}
	}
	if c.Provider == flagger.Nginx {
		return nginxIngress(c, o, t, ingress)
	}
	maps.Copy(o.Labels, c.Service.Apex.Labels)
	maps.Copy(o.Annotations, c.Service.Apex.Annotations)
	if c.Provider == flagger.GatewayAPI {
		o.Spec = httpRoute(c, t, backends)
		return o, nil
	}
	var services []fields
	for i, b := range backends {
		if i == 0 || b.weight > 0 {
			services = append(services, fields{"name": b.name, "namespace": c.Namespace, "port": c.Service.Port, "weight": b.weight})
		}
	}
	o.Spec = fields{"weighted": fields{"services": services}}
	return o, nil
}

// RouteRefused says why a gateway has not accepted an HTTPRoute as it is now, or returns "".
func RouteRefused(route *manifest.Object) string {
	for _, parent := range items(nested(route.Object, "status"), "parents") {
		for _, c := range items(parent, "conditions") {
			if seen, _ := c["observedGeneration"].(int64); c["type"] == "Accepted" && (c["status"] != "True" || seen < route.GetGeneration()) {
				return fmt.Sprintf("the Gateway %v has not accepted it", nested(parent, "parentRef")["name"])
			}
		}
	}
	return ""
}

func nginxIngress(c *flagger.Canary, o Object, t model.Traffic, ingress *manifest.Object) (Object, error) {
	const prefix = "nginx.ingress.kubernetes.io/canary"
	o.Spec = runtime.DeepCopyJSON(nested(ingress.Object, "spec"))
	services, found := []fields{nested(o.Spec, "defaultBackend", "service")}, false
	for _, rule := range items(o.Spec, "rules") {
		for _, path := range items(nested(rule, "http"), "paths") {
			services = append(services, nested(path, "backend", "service"))
		}
	}
	for _, service := range services {
		if service["name"] == c.Service.Name {
			service["name"], found = c.Service.Name+"-canary", true
		}
	}
	if !found {
		return o, fmt.Errorf("the Ingress %s does not lead to the Service %s; correct one of the two", ingress.GetName(), c.Service.Name)
	}
	maps.Copy(o.Labels, own(ingress.GetLabels()))
	maps.Copy(o.Annotations, own(ingress.GetAnnotations()))
	set := map[string]string{"": "true", "-weight": strconv.Itoa(t.Weight), "-by-header": "", "-by-header-value": "", "-by-header-pattern": "", "-by-cookie": ""}
	for i := 0; t.Matched && i < len(c.Analysis.Match); i++ {
		headers := c.Analysis.Match[i].Headers
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			if match := headers[name]; name == "cookie" {
				set["-by-cookie"] = match.Exact
			} else {
				set["-by-header"], set["-by-header-value"], set["-by-header-pattern"] = name, match.Exact, match.Pattern()
			}
		}
	}
	for key, value := range set {
		o.Annotations[prefix+key] = value
	}
	return o, nil
}
