package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

// Images is what a cluster says of container images.
type Images struct {
	// Held lists those that its nodes have, and Wanted those that its pods name.
	Held, Wanted []string
}

// Images reads all nodes and pods. Callers who ask at about the same time share the answer.
func (c *Conn) Images(ctx context.Context, since schedule.Since) (Images, error) {
	images, _, err := c.images.Get(ctx, since, c.readImages)
	return images, err
}

func (c *Conn) readImages(ctx context.Context) (Images, error) {
	held, wanted := map[string]bool{}, map[string]bool{}
	err := eachCore(ctx, c, "nodes", func(_ *manifest.Object, node corev1.Node) {
		for _, image := range node.Status.Images {
			for _, name := range image.Names {
				held[name] = true
			}
		}
	})
	if err != nil {
		return Images{}, err
	}

	// A node lists only its 50 largest images. A container that has an image's id shows that its node has that one too.
	err = eachCore(ctx, c, "pods", func(o *manifest.Object, pod corev1.Pod) {
		for _, name := range manifest.Images(o) {
			wanted[name] = true
		}
		for _, name := range pulledImages(pod) {
			held[name] = true
		}
	})
	return Images{Held: slices.Collect(maps.Keys(held)), Wanted: slices.Collect(maps.Keys(wanted))}, err
}

// pulledImages leaves out a pod that has ended, since the kubelet may have collected its images.
func pulledImages(pod corev1.Pod) (images []string) {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		isPulled := func(s corev1.ContainerStatus) bool { return s.Name == container.Name && s.ImageID != "" }
		if slices.ContainsFunc(statuses, isPulled) {
			images = append(images, container.Image)
		}
	}
	return images
}

// eachCore visits every object of a resource of the core group, both as it came and as its type.
func eachCore[T any](ctx context.Context, c *Conn, resource string, visit func(*manifest.Object, T)) error {
	scope := Scope{Resource: corev1.SchemeGroupVersion.WithResource(resource)}
	err := c.Each(ctx, scope, func(page []manifest.Object) error {
		for i := range page {
			var typed T
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(page[i].Object, &typed); err != nil {
				return err
			}
			visit(&page[i], typed)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("list the %s: %w", resource, err)
	}
	return nil
}
