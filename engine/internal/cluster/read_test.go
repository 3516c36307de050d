package cluster

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestOnlyTheServersOwn404MeansThatAnObjectIsAbsent(t *testing.T) {
	tests := map[string]struct {
		handler       http.HandlerFunc
		found, failed bool
	}{
		"an object":         {handler: replyJSON(objectJSON("a", "1")), found: true},
		"a Status 404":      {handler: replyCode(http.StatusNotFound)},
		"a plain 404":       {handler: http.NotFound, failed: true},
		"a refusal":         {handler: replyCode(http.StatusForbidden), failed: true},
		"some other answer": {handler: replyJSON("{}"), failed: true},
	}
	for name, tt := range tests {
		conn, server := newTestConn(t)
		server.on("GET "+configMapPath, tt.handler)
		live, err := conn.Get(t.Context(), configMapRef)
		check.Equal(t, name+": found", live != nil, tt.found)
		check.Equal(t, name+": failed", err != nil, tt.failed)
	}
}

func TestOnlyAReadyServerCanSayThatAKindIsNotServed(t *testing.T) {
	gvk := schema.GroupVersionKind{Group: "shop.example", Version: "v1", Kind: "Till"}
	tests := map[string]struct {
		readyz  int32
		wantErr bool
	}{
		"a server that is starting":  {http.StatusInternalServerError, true},
		"a server that is ready":     {http.StatusOK, false},
		"a proxy that hides /readyz": {http.StatusNotFound, false},
	}
	for name, tt := range tests {
		conn, server := newTestConn(t)
		server.on("GET /readyz", replyCode(tt.readyz))
		kind, err := conn.Kind(t.Context(), gvk, time.Now())
		check.Equal(t, name+": served", kind.Served(), false)
		check.Equal(t, name+": failed", err != nil, tt.wantErr)
	}
}

func TestAnyVersionFindsAKindInAnotherVersion(t *testing.T) {
	conn, server := newTestConn(t)
	server.on("GET /apis/shop.example", replyJSON(`{"versions": [{"version": "v2"}]}`))
	server.on("GET /apis/shop.example/v2", replyJSON(`{"resources": [
		{"name": "tills", "kind": "Till", "namespaced": true}, {"name": "tills/status", "kind": "Till"}]}`))

	gvk := schema.GroupVersionKind{Group: "shop.example", Version: "v1", Kind: "Till"}
	resource := schema.GroupVersionResource{Group: "shop.example", Version: "v2", Resource: "tills"}
	kind := check.Must(conn.AnyVersion(t.Context(), gvk, time.Now()))(t)
	check.Equal(t, "the kind", kind, Kind{Resource: resource, Namespaced: true})
}

func TestCapabilitiesKeepAnUnavailableAPIAndAreNotReadAgainWhileUnchanged(t *testing.T) {
	conn, server := newTestConn(t)
	server.on("GET /version", replyJSON(`{"gitVersion": "v1.34.0"}`))
	server.on("GET /api/v1", replyJSON(`{"resources": [{"name": "pods", "kind": "Pod"}]}`))
	server.on("GET /apis/down/v1", replyCode(http.StatusServiceUnavailable))
	server.on("GET /apis", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("If-None-Match") == "same" {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		w.Header().Set("ETag", "same")
		replyJSON(`{"groups": [{"name": "down", "versions": [{"groupVersion": "down/v1", "version": "v1"}]}],
			"items": [{"metadata": {"name": "apps"}, "versions": [{"version": "v1"}]}]}`)(w, r)
	})

	for range 2 {
		got := check.Must(conn.Capabilities(t.Context(), time.Now()))(t)
		check.Equal(t, "the capabilities", got, model.Capabilities{
			KubeVersion: "v1.34.0",
			APIVersions: []string{"apps/v1", "down/v1", "v1", "v1/Pod"},
			Unavailable: []string{"down/v1"},
		})
	}
	check.Equal(t, "the full reads", server.count("GET /version"), 1)
}

func TestAListStartsAgainIfItsPagesExpire(t *testing.T) {
	conn, server := newTestConn(t)
	server.on("GET /api/v1/configmaps", inTurn(
		replyJSON(listJSON("more", objectJSON("deleted", "1"))),
		replyCode(http.StatusGone),
		replyJSON(listJSON("more", objectJSON("a", "2"))),
		replyJSON(listJSON("", objectJSON("b", "3"))),
	))

	versions, _, err := conn.Versions(t.Context(), Scope{Resource: configMapRef.Resource})
	check.OK(t, err)
	var names []string
	for name := range versions {
		names = append(names, name.Name)
	}
	slices.Sort(names)
	check.Equal(t, "the names", names, []string{"a", "b"})
}

func TestAListIsTriedOnceMoreAfterABrokenConnection(t *testing.T) {
	conn, server := newTestConn(t)
	server.on("GET /api/v1/configmaps", replyJSON(listJSON("", objectJSON("a", "2"))))

	server.resets.Store(1)
	versions, _, err := conn.Versions(t.Context(), Scope{Resource: configMapRef.Resource})
	check.OK(t, err)
	check.Equal(t, "the objects", len(versions), 1)

	server.resets.Store(2)
	_, _, err = conn.Versions(t.Context(), Scope{Resource: configMapRef.Resource})
	check.Fails(t, err, "connection")
}

func TestAForbiddenListIsUnlistable(t *testing.T) {
	conn, server := newTestConn(t)
	server.on("GET /api/v1/namespaces/shop/configmaps", replyCode(http.StatusForbidden))

	_, _, err := conn.Listed(t.Context(), Interest{Ref: configMapRef}, schedule.After(time.Now()))
	check.Equal(t, "unlistable", errors.Is(err, ErrUnlistable), true)
}

func TestWhichResponsesThrottleTheWholeServer(t *testing.T) {
	tests := map[string]struct {
		code              int
		contentType, path string
		want              bool
	}{
		"flow control":    {http.StatusTooManyRequests, "text/plain", "/api", true},
		"one resource":    {http.StatusTooManyRequests, "application/json", "/api", false},
		"a Service":       {http.StatusTooManyRequests, "text/plain", "/services/a/proxy/", false},
		"one API is down": {http.StatusServiceUnavailable, "text/plain", "/apis/a", false},
	}
	for name, tt := range tests {
		got := throttlesServer(&http.Response{
			StatusCode: tt.code,
			Header:     http.Header{"Content-Type": {tt.contentType}},
			Request:    &http.Request{URL: &url.URL{Path: tt.path}},
		})
		check.Equal(t, name, got, tt.want)
	}
}
