package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// The stand-in for a node. Pods become ready, or end, at once. One whose image
// name contains "broken" fails, and one with "slow" runs until a test says
// otherwise. Autoscalers become able to scale, claims are bound, and load
// balancers get an address, unless their name contains "slow".
// A Node object lets the real controller run DaemonSets.

// statusFunc returns the status that an object should be given, or "" for none.
type statusFunc func(*Object) string

var statusFuncs = map[schema.GroupVersionResource]statusFunc{
	{Version: "v1", Resource: "pods"}:                                           runPod,
	{Version: "v1", Resource: "persistentvolumeclaims"}:                         bindClaim,
	{Version: "v1", Resource: "services"}:                                       assignAddress,
	{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}:          assignAddress,
	{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"}: enableScaling,
}

func (c *Cluster) startNode(ctx context.Context) error {
	err := errors.Join(
		c.Create(ctx, "/api/v1/nodes", "kubelet", `{apiVersion: v1, kind: Node, metadata: {name: lab, labels: {kubernetes.io/os: linux}}}`),
		c.Patch(ctx, "/api/v1/nodes/lab", "kubelet", `{spec: {taints: null}}`))
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.stopNode = stop
	for resource, do := range statusFuncs {
		c.node.Go(func() {
			// A watch ends now and then, and the next begins with all that exists.
			for running.Err() == nil {
				_ = Until(running, time.Minute, func() error { return c.updateStatuses(running, resource, do) })
			}
		})
	}
	// The controllers are running once they have made this.
	return Until(ctx, time.Minute, func() error {
		return c.rest.Get().AbsPath("/api/v1/namespaces/default/serviceaccounts/default").Do(ctx).Error()
	})
}

func (c *Cluster) updateStatuses(ctx context.Context, resource schema.GroupVersionResource, do statusFunc) error {
	stream, err := c.dynamic.Resource(resource).Watch(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		o, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Deleted {
			continue
		}
		if status := do(&Object{*o}); status != "" {
			// The object may have gone in the meantime.
			_, _ = c.dynamic.Resource(resource).Namespace(o.GetNamespace()).Patch(ctx, o.GetName(), types.MergePatchType,
				[]byte(`{"status": `+status+`}`), metav1.PatchOptions{FieldManager: "kubelet"}, "status")
		}
	}
	return nil
}

func runPod(pod *Object) string {
	if pod.Text("status.phase") != "Pending" {
		return ""
	}
	containers, _, _ := unstructured.NestedSlice(pod.Object, "spec", "containers")
	images := ""
	for i := range containers {
		images += " " + pod.Text(fmt.Sprintf("spec.containers.%d.image", i))
	}
	broken, ends := strings.Contains(images, "broken"), pod.Text("spec.restartPolicy") != "Always"
	phase, ready, state := "Running", false, `{"running": {}}`
	switch {
	case strings.Contains(images, "slow"):
	case ends && broken:
		phase, state = "Failed", `{"terminated": {"exitCode": 1}}`
	case ends:
		phase, state = "Succeeded", `{"terminated": {"exitCode": 0}}`
	case broken:
		state = `{"waiting": {"reason": "CrashLoopBackOff"}}`
	default:
		ready = true
	}
	statuses := make([]json.RawMessage, len(containers))
	for i := range containers {
		field := func(name string) string { return pod.Text(fmt.Sprintf("spec.containers.%d.%s", i, name)) }
		statuses[i] = fmt.Appendf(nil, `{"name": %q, "image": %q, "imageID": "", "restartCount": 0, "ready": %t, "state": %s}`,
			field("name"), field("image"), ready, state)
	}
	encoded, _ := json.Marshal(statuses)
	return fmt.Sprintf(`{"phase": %q, "containerStatuses": %s, "conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}`,
		phase, encoded, map[bool]string{true: "True", false: "False"}[ready], time.Now().UTC().Format(time.RFC3339))
}

func bindClaim(claim *Object) string {
	if claim.Text("status.phase") != "Pending" {
		return ""
	}
	return `{"phase": "Bound"}`
}

func assignAddress(o *Object) string {
	needsAddress := o.GetKind() == "Ingress" || o.Text("spec.type") == "LoadBalancer"
	hasAddress := o.Text("status.loadBalancer.ingress") != ""
	if !needsAddress || hasAddress || strings.Contains(o.GetName(), "slow") {
		return ""
	}
	return `{"loadBalancer": {"ingress": [{"hostname": "lb.lab.invalid"}]}}`
}

func enableScaling(autoscaler *Object) string {
	if autoscaler.Text("status.conditions") != "" {
		return ""
	}
	return `{"conditions": [{"type": "AbleToScale", "status": "True", "reason": "ReadyForNewScale"}]}`
}
