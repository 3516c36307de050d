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

// tokenSeconds is the shortest life that an API server grants a token.
const tokenSeconds int64 = 600

var (
	serviceAccounts = schema.GroupVersionResource{Version: "v1", Resource: "serviceaccounts"}
	accessReviews   = schema.GroupVersionResource{
		Group:    "authorization.k8s.io",
		Version:  "v1",
		Resource: "selfsubjectaccessreviews",
	}
)

// May asks the server whether reckon is allowed a verb on a resource. It changes nothing.
func (c *Conn) May(ctx context.Context, verb string, resource schema.GroupResource, namespace string) (bool, error) {
	attributes := map[string]any{
		"verb":      verb,
		"group":     resource.Group,
		"resource":  resource.Resource,
		"namespace": namespace,
	}
	review := &manifest.Object{Object: map[string]any{
		"apiVersion": accessReviews.GroupVersion().String(),
		"kind":       "SelfSubjectAccessReview",
		"spec":       map[string]any{"resourceAttributes": attributes},
	}}

	answer, err := call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return c.dynamic.Resource(accessReviews).Create(ctx, review, metav1.CreateOptions{})
	})
	if err != nil {
		return false, err
	}
	allowed, _, err := unstructured.NestedBool(answer.Object, "status", "allowed")
	return allowed, err
}

// Clock reads the server's time, to the second.
func (c *Conn) Clock(ctx context.Context) (time.Time, error) {
	return call(ctx, c, func(ctx context.Context) (time.Time, error) {
		response, err := c.rawGet(ctx, "/version", nil)
		if err != nil {
			return time.Time{}, err
		}
		defer response.Body.Close()
		return http.ParseTime(response.Header.Get("Date"))
	})
}

// AccountToken has the cluster make a short-lived token for a service account.
func (c *Conn) AccountToken(ctx context.Context, namespace, name string) (string, error) {
	request := &manifest.Object{Object: map[string]any{
		"apiVersion": "authentication.k8s.io/v1",
		"kind":       "TokenRequest",
		"metadata":   map[string]any{"name": name},
		"spec":       map[string]any{"expirationSeconds": tokenSeconds},
	}}

	accounts := c.dynamic.Resource(serviceAccounts).Namespace(namespace)
	answer, err := call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		return accounts.Create(ctx, request, metav1.CreateOptions{}, "token")
	})
	if err != nil {
		return "", fmt.Errorf("get a token of %s/%s: %w; create that service account", namespace, name, err)
	}
	token, _, err := unstructured.NestedString(answer.Object, "status", "token")
	return token, err
}
