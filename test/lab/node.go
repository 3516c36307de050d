package lab

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// The fake node sets the statuses that a kubelet and a cloud provider would.
//
// A pod becomes ready, or ends, at once. If its image name contains "broken" it fails, and with "slow" it
// runs without becoming ready until a test changes its status. Autoscalers become able to scale, and claims
// are bound. Load balancers and Ingresses get an address, unless their name contains "slow".

// nodeObject lets the real controller run DaemonSets.
const nodeObject = `{apiVersion: v1, kind: Node, metadata: {name: lab, labels: {kubernetes.io/os: linux}}}`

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
	if err := c.Create(ctx, "/api/v1/nodes", "kubelet", nodeObject); err != nil {
		return err
	}
	if err := c.Patch(ctx, "/api/v1/nodes/lab", "kubelet", `{spec: {taints: null}}`); err != nil {
		return err
	}

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.stopNode = stop
	for resource, statusOf := range statusFuncs {
		c.node.Go(func() {
			// A watch ends or fails now and then, and the next one begins with every object that exists.
			for running.Err() == nil {
				_ = Until(running, time.Minute, func() error { return c.updateStatuses(running, resource, statusOf) })
			}
		})
	}

	// The controllers are running once they have created the default ServiceAccount.
	return Until(ctx, time.Minute, func() error {
		return c.rest.Get().AbsPath("/api/v1/namespaces/default/serviceaccounts/default").Do(ctx).Error()
	})
}

func (c *Cluster) updateStatuses(ctx context.Context, resource schema.GroupVersionResource, statusOf statusFunc) error {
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
		status := statusOf(&Object{Unstructured: *o})
		if status == "" {
			continue
		}

		client := c.dynamic.Resource(resource).Namespace(o.GetNamespace())
		patch := []byte(`{"status": ` + status + `}`)
		options := metav1.PatchOptions{FieldManager: "kubelet"}
		// The object may have been deleted in the meantime.
		_, _ = client.Patch(ctx, o.GetName(), types.MergePatchType, patch, options, "status")
	}
	return nil
}

func runPod(pod *Object) string {
	if pod.Text("status.phase") != "Pending" {
		return ""
	}

	names := containerFields(pod, "name")
	images := containerFields(pod, "image")
	outcome := podOutcomeOf(strings.Join(images, " "), pod.Text("spec.restartPolicy"))
	statuses := make([]string, len(names))
	for i := range names {
		const format = `{"name": %q, "image": %q, "imageID": "", "restartCount": 0, "ready": %t, "state": %s}`
		statuses[i] = fmt.Sprintf(format, names[i], images[i], outcome.ready, outcome.containerState)
	}

	ready := metav1.ConditionFalse
	if outcome.ready {
		ready = metav1.ConditionTrue
	}
	const format = `{"phase": %q, "containerStatuses": [%s], ` +
		`"conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}`
	return fmt.Sprintf(format, outcome.phase, strings.Join(statuses, ","), ready, time.Now().UTC().Format(time.RFC3339))
}

// containerFields returns the value that each of a pod's containers has for a field that is required.
func containerFields(pod *Object, field string) (values []string) {
	for i := 0; ; i++ {
		value := pod.Text(fmt.Sprintf("spec.containers.%d.%s", i, field))
		if value == "" {
			return values
		}
		values = append(values, value)
	}
}

// podOutcome is what becomes of a pod and of each of its containers.
type podOutcome struct {
	phase, containerState string
	ready                 bool
}

func podOutcomeOf(images, restartPolicy string) podOutcome {
	const running = `{"running": {}}`
	broken := strings.Contains(images, "broken")
	ends := restartPolicy != "Always"
	switch {
	case strings.Contains(images, "slow"):
		return podOutcome{phase: "Running", containerState: running}
	case ends && broken:
		return podOutcome{phase: "Failed", containerState: `{"terminated": {"exitCode": 1}}`}
	case ends:
		return podOutcome{phase: "Succeeded", containerState: `{"terminated": {"exitCode": 0}}`}
	case broken:
		return podOutcome{phase: "Running", containerState: `{"waiting": {"reason": "CrashLoopBackOff"}}`}
	default:
		return podOutcome{phase: "Running", containerState: running, ready: true}
	}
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
