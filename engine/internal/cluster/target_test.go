package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestATargetStaysBoundToItsFirstClusterUntilAnotherIsAccepted(t *testing.T) {
	target, server := newTestTarget(t)
	check.Must(connect(t, target))(t)
	check.Equal(t, "accepting the same cluster", check.Must(target.Accept(t.Context()))(t), false)

	server.on("GET "+systemPath, replyJSON(`{"metadata": {"uid": "second"}}`))
	_, err := connect(t, target)
	check.Equal(t, "the cluster has changed", errors.Is(err, ErrChanged), true)
	check.Equal(t, "the UID", target.UID(), "first")

	check.Equal(t, "accepting another cluster", check.Must(target.Accept(t.Context()))(t), true)
	check.Must(connect(t, target))(t)
	check.Equal(t, "the UID", target.UID(), "second")
}

func TestAFailedHeartbeatNamesItsRemedy(t *testing.T) {
	for remedy, handler := range map[string]http.HandlerFunc{
		"renew the kubeconfig test.yaml": replyCode(http.StatusUnauthorized),
		"let reckon get that namespace":  replyCode(http.StatusForbidden),
		"no Kubernetes API server":       replyJSON("{}"),
		"check that it is running":       replyCode(http.StatusBadGateway),
	} {
		target, server := newTestTarget(t)
		server.on("GET "+systemPath, handler)
		_, err := connect(t, target)
		check.Fails(t, err, remedy)
	}
}

func TestAWatchReportsTheListAndThenEachChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, server := newTestTarget(t)
		event := func(kind, name, version string) string {
			return fmt.Sprintf(`{"type": %q, "object": %s}`, kind, objectJSON(name, version))
		}
		events := event("MODIFIED", "a", "2") + event("MODIFIED", "other", "3") + event("DELETED", "a", "4")
		server.on("GET /api/v1/configmaps", inTurn(replyJSON(listJSON("", objectJSON("a", "1"))), replyJSON(events)))

		var versions []string
		notify := func(_ model.ResourceKey, v model.LiveVersion) { versions = append(versions, v.ResourceVersion) }
		target.Watch("shop", []Interest{{Ref: configMapRef, Labelled: true}}, notify)
		synctest.Wait()
		check.Equal(t, "the versions", versions, []string{"1", "2", ""})
	})
}

func TestABrokenWatchBacksOffAndEndsWithItsLastSubscriber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const list = "GET /api/v1/namespaces/shop/configmaps"
		target, server := newTestTarget(t)
		server.on(list, replyCode(http.StatusForbidden))
		target.Watch("shop", []Interest{{Ref: configMapRef}}, func(model.ResourceKey, model.LiveVersion) {})

		// With any jitter, the first six pauses take 23 to 29 seconds, and the next at least 22 more.
		time.Sleep(40 * time.Second)
		check.Equal(t, "the attempts", server.count(list), 7)

		target.Watch("shop", nil, nil)
		time.Sleep(time.Hour)
		check.Equal(t, "the attempts", server.count(list), 7)
	})
}

func TestAWatchTellsEachApplicationOfItsOwnObjectsUntilItLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, server := newTestTarget(t)
		event := fmt.Sprintf(`{"type": "MODIFIED", "object": %s}`, objectJSON("a", "2"))
		server.on("GET /api/v1/configmaps", inTurn(replyJSON(listJSON("", objectJSON("a", "1"))), replyJSON(event)))

		told := map[string]string{}
		watch := func(app, name string) {
			interest := Interest{Ref: configMapRef, Labelled: true}
			interest.Key.Name = name
			target.Watch(app, []Interest{interest}, func(key model.ResourceKey, v model.LiveVersion) {
				told[app] = key.Name + "@" + v.ResourceVersion
			})
		}
		watch("shop", "a")
		watch("till", "a")
		watch("signs", "a")
		watch("signs", "b")
		synctest.Wait()
		check.Equal(t, "what each was told last", told, map[string]string{"shop": "a@2", "till": "a@2", "signs": "b@"})
	})
}
