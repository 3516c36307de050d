package cluster

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
)

func describeRejection(err error) string {
	r, rejected := errors.AsType[*Rejection](err)
	if !rejected {
		return "not a rejection"
	}

	var traits []string
	for trait, has := range map[string]bool{
		"transient": r.Transient,
		"clash":     r.Clashes(),
		"malformed": r.Malformed(),
		"namespace": r.LacksNamespace(),
	} {
		if has {
			traits = append(traits, trait)
		}
	}
	slices.Sort(traits)
	return strings.Join(traits, " ")
}

func TestRejections(t *testing.T) {
	noNamespace := metav1.Status{Code: 404, Details: &metav1.StatusDetails{Kind: "namespaces"}}
	tests := map[string]struct {
		status metav1.Status
		want   string
	}{
		"an invalid value":          {metav1.Status{Code: 422, Message: "must be positive"}, ""},
		"a port that is taken":      {metav1.Status{Code: 422, Message: "port is already allocated"}, "clash"},
		"a webhook that is down":    {metav1.Status{Code: 500, Message: "failed calling webhook"}, "transient"},
		"a field not in the schema": {metav1.Status{Code: 500, Message: "create typed patch object"}, "malformed"},
		"a missing namespace":       {noNamespace, "namespace transient"},
		"expired credentials":       {metav1.Status{Code: 401}, "not a rejection"},
		"an overloaded server":      {metav1.Status{Code: 503}, "not a rejection"},
	}
	conn, server := newTestConn(t)
	for name, tt := range tests {
		server.on("PATCH "+configMapPath, replyStatus(tt.status))
		_, err := conn.Apply(t.Context(), configMapRef, &manifest.Object{Object: map[string]any{}}, "shop")
		check.Equal(t, name, describeRejection(err), tt.want)
	}
}

func TestADryRunIsAMarkedApplyThatChangesNothing(t *testing.T) {
	conn, server := newTestConn(t)
	var query string
	server.on("PATCH "+configMapPath, func(w http.ResponseWriter, r *http.Request) {
		query = r.URL.RawQuery
		replyJSON(string(check.Must(io.ReadAll(r.Body))(t)))(w, r)
	})
	desired := &manifest.Object{}
	desired.SetName("a")

	result := check.Must(conn.DryRun(t.Context(), configMapRef, desired, "till"))(t)
	check.Equal(t, "the query", query, "dryRun=All&fieldManager=reckon&fieldValidation=Ignore&force=true")
	check.Equal(t, "the application", conn.MarkedFor(result), "till")
}

func TestDeleteAsksAgainIfTheObjectChanges(t *testing.T) {
	conn, server := newTestConn(t)
	server.on("GET "+configMapPath, inTurn(replyJSON(objectJSON("a", "1")), replyJSON(objectJSON("a", "2"))))
	var options string
	server.on("DELETE "+configMapPath, func(w http.ResponseWriter, r *http.Request) {
		options = string(check.Must(io.ReadAll(r.Body))(t))
		replyCode(http.StatusConflict)(w, r)
	})

	keepSecond := func(live *manifest.Object) bool { return live.GetResourceVersion() == "2" }
	check.OK(t, conn.Delete(t.Context(), configMapRef, "", keepSecond))
	check.Equal(t, "the deletes", server.count("DELETE "+configMapPath), 1)
	check.Contains(t, options, `"uid":"uid","resourceVersion":"1"`, "Foreground")

	err := conn.Delete(t.Context(), configMapRef, "orphan", func(*manifest.Object) bool { return false })
	check.Fails(t, err)
	check.Equal(t, "the deletes", server.count("DELETE "+configMapPath), 1+8)
	check.Contains(t, options, "Orphan")
}

func TestOnlyTheNullsThatTheServerRefusesAreDropped(t *testing.T) {
	conn, server := newTestConn(t)
	causes := []metav1.StatusCause{{Field: "spec.postgresql"}, {Field: "spec.size"}}
	refusal := metav1.Status{Code: http.StatusUnprocessableEntity, Details: &metav1.StatusDetails{Causes: causes}}
	server.on("PATCH "+configMapPath, replyStatus(refusal))
	spec := map[string]any{"postgresql": nil, "size": "huge", "values": nil}

	_, err := conn.Apply(t.Context(), configMapRef, &manifest.Object{Object: map[string]any{"spec": spec}}, "shop")
	check.Fails(t, err)
	check.Equal(t, "the spec", spec, map[string]any{"size": "huge", "values": nil})
	check.Equal(t, "attempts", server.count("PATCH "+configMapPath), 2)
}

func TestDropUnknownRemovesOnlyTheFieldsThatTheServerNames(t *testing.T) {
	conn, server := newTestConn(t)
	const message = `strict decoding error: unknown field "spec.items[1].colour", unknown field "spec.a.b"`
	refusal := metav1.Status{Code: http.StatusBadRequest, Message: message}
	server.on("POST /api/v1/namespaces/shop/configmaps", replyStatus(refusal))
	desired := &manifest.Object{}
	const before = `{"spec":{"a.b":1,"ab":1,"items":[{"colour":1},{"colour":1}]}}`
	check.OK(t, json.Unmarshal([]byte(before), &desired.Object))

	conn.DropUnknown(t.Context(), configMapRef, desired)
	after := string(check.Must(json.Marshal(desired.Object))(t))
	check.Equal(t, "the object", after, `{"spec":{"ab":1,"items":[{"colour":1},{}]}}`)
}

func TestAFullQuotaMeansThatAnObjectMayNotBeCreatable(t *testing.T) {
	conn, server := newTestConn(t)
	const create = "POST /api/v1/namespaces/shop/configmaps"
	o := &manifest.Object{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap"}}

	server.on(create, replyStatus(metav1.Status{Code: http.StatusConflict, Reason: metav1.StatusReasonAlreadyExists}))
	check.OK(t, conn.CheckCreatable(t.Context(), configMapRef, o, o))
	server.on(create, replyStatus(metav1.Status{Code: http.StatusForbidden, Message: "exceeded quota: all"}))
	check.Fails(t, conn.CheckCreatable(t.Context(), configMapRef, o, o), "exceeded quota")
}

func TestARejectionNamesTheLiveFieldsThatDoNotFitTheSchema(t *testing.T) {
	const message = "failed to create typed live object (shop/a; x.io/v1, Kind=W): errors:\n" +
		"  .spec.a: expected list, got &{1}\n  .spec.b.c: expected string"
	err := asRejection(&apierrors.StatusError{ErrStatus: metav1.Status{Code: 500, Message: message}})
	rejection, _ := errors.AsType[*Rejection](err)
	check.Equal(t, "fields", rejection.Fields, []string{"spec.a", "spec.b.c"})
}
