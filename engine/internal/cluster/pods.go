package cluster

import (
	"context"
	"fmt"
	"io"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// mostListed bounds the pods, and the events, that one call brings into memory. They serve only to explain a fault.
const mostListed = 1000

// Pods lists those of a namespace that fit a label selector.
func (c *Conn) Pods(ctx context.Context, namespace, selector string) ([]corev1.Pod, error) {
	return listCore[corev1.Pod](ctx, c, "pods", namespace, "labelSelector", selector)
}

// Warnings lists the warning events of a namespace.
func (c *Conn) Warnings(ctx context.Context, namespace string) ([]corev1.Event, error) {
	return listCore[corev1.Event](ctx, c, "events", namespace, "fieldSelector", "type="+corev1.EventTypeWarning)
}

func listCore[T any](ctx context.Context, c *Conn, resource, namespace, parameter, selector string) ([]T, error) {
	var all []T
	for next := ""; ; {
		request := c.rest.Get().AbsPath("/api/v1").Namespace(namespace).Resource(resource).
			Param(parameter, selector).Param("limit", strconv.Itoa(objectPageSize)).Param("continue", next)
		data, err := call(ctx, c, func(ctx context.Context) ([]byte, error) { return responseBody(request.Do(ctx)) })
		var page struct {
			Items    []T `json:"items"`
			Metadata struct {
				Continue string `json:"continue"`
			} `json:"metadata"`
		}
		if err == nil {
			err = kjson.Unmarshal(data, &page)
		}
		if err != nil {
			return nil, fmt.Errorf("list the %s in %s: %w", resource, namespace, err)
		}

		all, next = append(all, page.Items...), page.Metadata.Continue
		if next == "" || len(all) >= mostListed {
			return all, nil
		}
	}
}

// LogRef locates the log of one run of a container.
type LogRef struct {
	Namespace, Pod, Container string
	// Previous is set for the run before the present one.
	Previous bool
}

// CopyLog writes the last lines of a container's log to out.
func (c *Conn) CopyLog(ctx context.Context, ref LogRef, lines int, out io.Writer) error {
	request := c.rest.Get().AbsPath("/api/v1").Namespace(ref.Namespace).Resource("pods").Name(ref.Pod).
		SubResource("log").Param("container", ref.Container).Param("tailLines", strconv.Itoa(lines)).
		Param("previous", strconv.FormatBool(ref.Previous)).SetHeader("Accept", "*/*")
	_, err := call(ctx, c, func(ctx context.Context) (int64, error) {
		stream, err := request.Stream(ctx)
		if err != nil {
			return 0, err
		}
		defer stream.Close()
		return io.Copy(out, stream)
	})
	return err
}
