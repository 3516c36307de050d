package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

const (
	systemPath    = "/api/v1/namespaces/kube-system"
	configMapPath = "/api/v1/namespaces/shop/configmaps/a"
)

var configMapRef = Ref{
	Key:      model.ResourceKey{Kind: "ConfigMap", Namespace: "shop", Name: "a"},
	Resource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"},
}

// fakeServer stands in for the network and an API server. A request that has no handler gets a plain 404.
type fakeServer struct {
	mu sync.Mutex
	// handlers is keyed by method and path.
	handlers map[string]http.HandlerFunc
	counts   map[string]int
	// resets is how many of the next requests end in a broken connection.
	resets atomic.Int64
}

func (s *fakeServer) on(request string, handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[request] = handler
}

func (s *fakeServer) count(request string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts[request]
}

func (s *fakeServer) RoundTrip(req *http.Request) (*http.Response, error) {
	if s.resets.Load() > 0 {
		s.resets.Add(-1)
		return nil, syscall.ECONNRESET
	}
	request := req.Method + " " + req.URL.Path
	s.mu.Lock()
	s.counts[request]++
	handler := s.handlers[request]
	s.mu.Unlock()
	if handler == nil {
		handler = http.NotFound
	}

	recorder := httptest.NewRecorder()
	handler(recorder, req)
	response := recorder.Result()
	response.Request = req
	return response, nil
}

func replyJSON(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, body)
	}
}

func replyStatus(status metav1.Status) http.HandlerFunc {
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	status.Status = metav1.StatusFailure
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(int(status.Code))
		_ = json.NewEncoder(w).Encode(status)
	}
}

func replyCode(code int32) http.HandlerFunc { return replyStatus(metav1.Status{Code: code}) }

// inTurn answers with each handler once, and then keeps to the last.
func inTurn(handlers ...http.HandlerFunc) http.HandlerFunc {
	var calls atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(calls.Add(1)), len(handlers))-1](w, r)
	}
}

func objectJSON(name, resourceVersion string) string {
	const format = `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata",
		"metadata": {"namespace": "shop", "name": %q, "uid": "uid", "resourceVersion": %q}}`
	return fmt.Sprintf(format, name, resourceVersion)
}

func listJSON(next string, items ...string) string {
	const format = `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList",
		"metadata": {"resourceVersion": "9", "continue": %q}, "items": [%s]}`
	return fmt.Sprintf(format, next, strings.Join(items, ","))
}

// memoryBindings is Bindings for one target.
type memoryBindings struct{ uid string }

func (b *memoryBindings) ClusterUID(context.Context, string) (string, error) { return b.uid, nil }

func (b *memoryBindings) SetClusterUID(_, uid string) error {
	b.uid = uid
	return nil
}

func newTestTarget(t *testing.T) (*Target, *fakeServer) {
	server := &fakeServer{handlers: map[string]http.HandlerFunc{}, counts: map[string]int{}}
	server.on("GET "+systemPath, replyJSON(`{"metadata": {"uid": "first"}}`))
	server.on("GET /readyz", replyJSON("ok"))

	target := NewTarget("edge", "site", &memoryBindings{})
	target.SetTransport(server)
	target.SetKubeconfig(kubeconfig.Source{File: "test.yaml", Inline: `{current-context: c,
		contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "http://api.invalid"}}]}`})
	t.Cleanup(target.Close)
	return target, server
}

func connect(t *testing.T, target *Target) (*Conn, error) {
	return target.Connect(t.Context(), schedule.After(time.Now()))
}

func newTestConn(t *testing.T) (*Conn, *fakeServer) {
	target, server := newTestTarget(t)
	return check.Must(connect(t, target))(t), server
}
