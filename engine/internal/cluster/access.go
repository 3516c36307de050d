package cluster

import (
	"context"
	"fmt"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

var accessReviews = schema.GroupVersionResource{Group: "authorization.k8s.io", Version: "v1", Resource: "selfsubjectaccessreviews"}

// May asks the server whether reckon is allowed a verb on a resource. It changes nothing.
func (c *Conn) May(ctx context.Context, verb string, resource schema.GroupResource, namespace string) (bool, error) {
	review := &manifest.Object{Object: map[string]any{
		"apiVersion": accessReviews.GroupVersion().String(), "kind": "SelfSubjectAccessReview",
		"spec": map[string]any{"resourceAttributes": map[string]any{"verb": verb, "group": resource.Group, "resource": resource.Resource, "namespace": namespace}},
	}}
	answer, err := call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.dynamic.Resource(accessReviews).Create(ctx, review, metav1.CreateOptions{})
	})
	if err != nil {
		return false, err
	}
	allowed, _, _ := unstructured.NestedBool(answer.Object, "status", "allowed")
	return allowed, nil
}

// Clock reads the server's time, to the second.
func (c *Conn) Clock(ctx context.Context) (time.Time, error) {
	return call(ctx, c, func(ctx context.Context) (time.Time, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.rest.Get().AbsPath("/version").URL().String(), nil)
		if err != nil {
			return time.Time{}, err
		}
		response, err := c.client.Do(req)
		if err != nil {
			return time.Time{}, err
		}
		defer response.Body.Close()
		return http.ParseTime(response.Header.Get("Date"))
	})
}

// Kubeconfig names the file that the target would connect with, and checks that it can.
func (t *Target) Kubeconfig() (string, error) {
	conn, err := t.current()
	if err != nil {
		return "", err
	}
	return conn.kubeconfig.String() + ", for " + conn.host, nil
}

// AccountToken has the cluster make a short-lived token of a service account.
func (c *Conn) AccountToken(ctx context.Context, namespace, name string) (string, error) {
	request := &manifest.Object{Object: map[string]any{
		"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "metadata": map[string]any{"name": name}, "spec": map[string]any{"expirationSeconds": int64(600)},
	}}
	answer, err := call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "serviceaccounts"}).Namespace(namespace).Create(ctx, request, metav1.CreateOptions{}, "token")
	})
	if err != nil {
		return "", fmt.Errorf("get a token of %s/%s: %w; create that service account", namespace, name, err)
	}
	token, _, err := unstructured.NestedString(answer.Object, "status", "token")
	return token, err
}
