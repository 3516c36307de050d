package simulation

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reckon-cd/reckon/engine/internal/backoff"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
)

// The model cluster speaks as much of the API as reckon uses for ConfigMaps and Secrets.

// customAPI stands for the group of a CustomResourceDefinition, which a chart asks about.
const customAPI = "monitoring.example.com/v1"

// invalidValue makes the server reject a ConfigMap.
const invalidValue = "invalid"

type object = map[string]any

// RoundTrip takes the place of the network.
func (c *clusterModel) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := backoff.Sleep(req.Context(), latency); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.availability == down || c.isUnreachable(req) {
		return nil, syscall.ECONNREFUSED
	}

	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	if req.URL.Query().Get("watch") == "true" {
		reader, writer := io.Pipe()
		go func() { writer.CloseWithError(c.streamChanges(req, writer)) }()
		response.Body = reader
		return response, nil
	}

	answer, failure := c.answer(req)
	if failure != nil {
		status := failure.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		response.StatusCode, answer = int(status.Code), status
	}
	body, err := json.Marshal(answer)
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, err
}

func (c *clusterModel) isUnreachable(req *http.Request) bool {
	return c.unreachable != "" && strings.HasSuffix(req.URL.Path, "/"+c.unreachable)
}

func (c *clusterModel) answer(req *http.Request) (any, *apierrors.StatusError) {
	path := req.URL.Path
	if document, ok := c.document(path); ok {
		return document, nil
	}
	if path == "/readyz" {
		return nil, apierrors.NewInternalError(errors.New("not ready"))
	}

	id := idOf(req)
	stored := c.objects[id]
	switch {
	case id.resource != "configmaps" && id.resource != "secrets":
		return nil, apierrors.NewNotFound(schema.GroupResource{}, path)
	case id.name == "":
		return c.list(req), nil
	case req.Header.Get("Content-Type") == string(types.ApplyPatchType):
		o := &manifest.Object{}
		if err := json.NewDecoder(req.Body).Decode(o); err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		if valueOf(o) == invalidValue {
			return nil, apierrors.NewBadRequest("the value is invalid")
		}
		return c.apply(id, o, req.URL.Query().Has("dryRun")), nil
	case stored == nil:
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: id.resource}, id.name)
	case req.Method == http.MethodGet:
		return stored, nil
	case req.Method == http.MethodDelete:
		return stored, c.delete(req, id)
	}
	return nil, apierrors.NewMethodNotSupported(schema.GroupResource{Resource: id.resource}, req.Method)
}

func idOf(req *http.Request) objectID {
	path := strings.TrimPrefix(strings.TrimPrefix(req.URL.Path, "/api/v1/"), "namespaces/"+namespace+"/")
	resource, name, _ := strings.Cut(path, "/")
	return objectID{resource: resource, name: name}
}

// document returns what the server says of itself at a path.
func (c *clusterModel) document(path string) (any, bool) {
	ready := c.availability == up
	switch path {
	case "/readyz":
		return "ok", ready
	case "/version":
		return object{"gitVersion": "v1.34.0"}, true
	case "/api/v1/namespaces/kube-system":
		return object{"metadata": object{"name": "kube-system", "uid": "the-cluster"}}, true
	case "/api/v1":
		return metav1.APIResourceList{APIResources: []metav1.APIResource{
			{Name: "configmaps", Kind: "ConfigMap", Namespaced: true},
			{Name: "secrets", Kind: "Secret", Namespaced: true},
		}}, true
	case "/apis":
		var list metav1.APIGroupList
		if group, version, _ := strings.Cut(customAPI, "/"); ready {
			versions := []metav1.GroupVersionForDiscovery{{GroupVersion: customAPI, Version: version}}
			list.Groups = []metav1.APIGroup{{Name: group, Versions: versions}}
		}
		return list, true
	case "/apis/" + customAPI:
		return metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: "probes", Kind: "Probe"}}}, ready
	}
	return nil, false
}

func (c *clusterModel) delete(req *http.Request, id objectID) *apierrors.StatusError {
	var options metav1.DeleteOptions
	if err := json.NewDecoder(req.Body).Decode(&options); err != nil || options.Preconditions == nil {
		return apierrors.NewBadRequest("a delete must say which object it means")
	}
	stored, meant := c.objects[id], options.Preconditions
	if *meant.UID != stored.GetUID() || *meant.ResourceVersion != stored.GetResourceVersion() {
		return apierrors.NewConflict(schema.GroupResource{Resource: id.resource}, id.name, errors.New("it has changed"))
	}
	c.record(watch.Deleted, id, stored.DeepCopy())
	c.onWrite(id, stored, nil)
	return nil
}

func metadataOf(o *manifest.Object) object {
	return object{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": o.Object["metadata"]}
}

func selects(req *http.Request, id objectID, o *manifest.Object) bool {
	selector, err := labels.Parse(req.URL.Query().Get("labelSelector"))
	return err == nil && id.resource == idOf(req).resource && selector.Matches(labels.Set(o.GetLabels()))
}

func (c *clusterModel) list(req *http.Request) object {
	items := []object{}
	for id, o := range c.objects {
		if selects(req, id, o) {
			items = append(items, metadataOf(o))
		}
	}
	return object{
		"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList",
		"metadata": object{"resourceVersion": strconv.Itoa(len(c.log))}, "items": items,
	}
}

// streamChanges serves a watch until its client leaves, or the server goes down.
func (c *clusterModel) streamChanges(req *http.Request, w io.Writer) error {
	next, err := strconv.Atoi(req.URL.Query().Get("resourceVersion"))
	if err != nil {
		return err
	}
	for {
		c.mu.Lock()
		pending, changed, availability := c.log[next:], c.changed, c.availability
		c.mu.Unlock()
		if availability == down {
			return syscall.ECONNRESET
		}

		next += len(pending)
		for _, one := range pending {
			if !selects(req, one.id, one.object) {
				continue
			}
			event := object{"type": one.kind, "object": metadataOf(one.object)}
			if err := json.NewEncoder(w).Encode(event); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-req.Context().Done():
			return req.Context().Err()
		}
	}
}
