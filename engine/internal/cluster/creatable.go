package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// CheckCreatable returns nil if an object could surely be created once the live one had been deleted.
// It changes nothing. The error may be a *Rejection.
//
// A full quota is a refusal like any other, since the server does not say how much of it the live object holds.
func (c *Conn) CheckCreatable(ctx context.Context, ref Ref, desired, live *manifest.Object) error {
	err := c.dryRunCreateAgain(ctx, ref, desired)
	if ref.Key.Group != "" || ref.Key.Kind != "Service" {
		return err
	}
	if rejection, rejected := errors.AsType[*Rejection](err); rejected && rejection.Clashes() {
		err = c.dryRunCreateAgain(ctx, ref, withoutNodePortsOf(live, desired))
	}
	if err != nil {
		return err
	}
	return c.checkClusterIPsFree(ctx, ref, desired, live)
}

// dryRunCreateAgain tries the creation of an object whose name is taken. The server looks at that last of all.
func (c *Conn) dryRunCreateAgain(ctx context.Context, ref Ref, desired *manifest.Object) error {
	_, err := c.dryRunCreate(ctx, ref, desired, ref.Key.Name, metav1.FieldValidationStrict)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return asRejection(err)
}

// withoutNodePortsOf returns a copy of a desired Service that does not ask for the
// node ports which the live one holds, and which its deletion would therefore free.
func withoutNodePortsOf(live, desired *manifest.Object) *manifest.Object {
	liveSpec, livePorts := serviceSpec(live)
	held := []any{liveSpec["healthCheckNodePort"]}
	for _, port := range livePorts {
		held = append(held, port["nodePort"])
	}

	result := desired.DeepCopy()
	spec, ports := serviceSpec(result)
	// A node port serves one port number, in any protocols. A second number must still clash.
	givenTo := map[any]any{}
	for _, port := range ports {
		nodePort := port["nodePort"]
		if number, given := givenTo[nodePort]; slices.Contains(held, nodePort) && (!given || number == port["port"]) {
			givenTo[nodePort] = port["port"]
			delete(port, "nodePort")
		}
	}
	healthPort := spec["healthCheckNodePort"]
	_, given := givenTo[healthPort]
	isAllowed := spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local"
	if slices.Contains(held, healthPort) && !given && isAllowed {
		delete(spec, "healthCheckNodePort")
	}
	return result
}

// serviceSpec returns the maps of a Service itself, and not copies.
func serviceSpec(service *manifest.Object) (spec map[string]any, ports []map[string]any) {
	spec, _ = service.Object["spec"].(map[string]any)
	items, _ := spec["ports"].([]any)
	for _, item := range items {
		if port, isMap := item.(map[string]any); isMap {
			ports = append(ports, port)
		}
	}
	return spec, ports
}

// checkClusterIPsFree looks at the other Services, because a dry run does not test whether an address is taken.
func (c *Conn) checkClusterIPsFree(ctx context.Context, ref Ref, desired, live *manifest.Object) error {
	held := clusterIPs(live)
	needed := slices.DeleteFunc(clusterIPs(desired), func(ip string) bool { return slices.Contains(held, ip) })
	if len(needed) == 0 {
		return nil
	}
	holder, err := c.findInList(ctx, ref.Resource, metav1.NamespaceAll, func(other *manifest.Object) bool {
		return slices.ContainsFunc(clusterIPs(other), func(ip string) bool { return slices.Contains(needed, ip) })
	})
	if err != nil || holder == nil {
		return err
	}
	const format = "its clusterIP is already allocated to the Service %s/%s"
	return &Rejection{Reason: fmt.Sprintf(format, holder.GetNamespace(), holder.GetName())}
}

func clusterIPs(service *manifest.Object) []string {
	// The server has checked the types of these fields.
	first, _, _ := unstructured.NestedString(service.Object, "spec", "clusterIP")
	all, _, _ := unstructured.NestedStringSlice(service.Object, "spec", "clusterIPs")
	return slices.DeleteFunc(append(all, first), func(ip string) bool { return ip == "" || ip == "None" })
}
