package shape

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// Service returns one of a canary's three Services. Its name ends in nameSuffix, and it selects the pods whose label
// ends in podSuffix. live is nil if the Service does not exist.
func Service(c *flagger.Canary, v Version, nameSuffix, podSuffix string, live *manifest.Object) Object {
	s := c.Service
	o := newObject(c.Key("", "Service", s.Name+nameSuffix), "v1")
	metadata := serviceMetadata(s, nameSuffix)
	maps.Copy(o.Labels, metadata.Labels)
	maps.Copy(o.Annotations, metadata.Annotations)
	if live == nil || live.GetLabels()[v.Label.Key] == o.Name {
		o.Labels[v.Label.Key] = o.Name
	}

	ports := servicePorts(s, v.Template)
	if live != nil {
		keepNodePorts(ports, live)
	}
	o.Spec = fields{"selector": v.selector(podSuffix), "ports": ports}
	if s.TrafficDistribution != "" {
		o.Spec["trafficDistribution"] = s.TrafficDistribution
	}
	// The clusterIP is immutable, so a Service that has an address keeps it.
	if s.Headless && (live == nil || nested(live.Object, "spec")["clusterIP"] == "None") {
		o.Spec["clusterIP"] = "None"
	}
	return o
}

func serviceMetadata(s flagger.CanaryService, nameSuffix string) api.NamespaceMetadata {
	switch nameSuffix {
	case primarySuffix:
		return s.Primary
	case canarySuffix:
		return s.Canary
	}
	return s.Apex
}

func keepNodePorts(ports []fields, live *manifest.Object) {
	for _, port := range ports {
		for _, old := range items(nested(live.Object, "spec"), "ports") {
			if old["port"] == port["port"] && old["nodePort"] != nil {
				port["nodePort"] = old["nodePort"]
			}
		}
	}
}

// servicePorts returns the port that the Canary names. With portDiscovery it adds the containers' other ports.
func servicePorts(s flagger.CanaryService, template fields) []fields {
	first := fields{"name": s.PortName, "port": s.Port, "targetPort": intstr.Parse(s.TargetPort), "protocol": "TCP"}
	if s.AppProtocol != "" {
		first["appProtocol"] = s.AppProtocol
	}
	ports := []fields{first}
	if !s.PortDiscovery {
		return ports
	}

	for _, container := range items(nested(template, "spec"), "containers") {
		for i, port := range items(container, "ports") {
			number := port["containerPort"]
			name := cmp.Or[any](port["name"], fmt.Sprintf("tcp-%s-%d", container["name"], i))
			isTarget := fmt.Sprint(number) == s.TargetPort || port["name"] == s.TargetPort
			numberTaken := slices.ContainsFunc(ports, func(p fields) bool { return p["port"] == number })
			if isTarget || numberTaken || name == s.PortName {
				continue
			}
			protocol := cmp.Or[any](port["protocol"], "TCP")
			ports = append(ports, fields{"name": name, "port": number, "targetPort": number, "protocol": protocol})
		}
	}
	return ports
}
