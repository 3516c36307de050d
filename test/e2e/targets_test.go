package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// remoteTarget is one of a site's targets, with a link that the test can cut.
type remoteTarget struct {
	*site
	name string
	link *lab.Link
}

// addTarget defines a target in a cluster that has the site's namespace.
func (s *site) addTarget(name string, cluster *lab.Cluster, spec ...string) remoteTarget {
	s.Helper()
	there := *s
	there.cluster = cluster
	there.user = cluster.NewUser()
	if there.live("/api/v1/namespaces/"+s.ns) == nil {
		s.ok(cluster.Create(s.Context(), "/api/v1/namespaces", "test", namespace(s.ns)))
	}

	link := check.Must(lab.NewLink(context.WithoutCancel(s.Context()), cluster.Address))(s)
	remote := remoteTarget{site: &there, name: name, link: link}
	s.Cleanup(remote.link.Close)
	s.ok(there.user.WriteKubeconfig(s.path(name+".kubeconfig"), remote.link.Address))
	remote.redefine(spec...)
	return remote
}

func (r remoteTarget) redefine(spec ...string) {
	const format = "{apiVersion: reckon/v1, kind: SyncTarget, " +
		"metadata: {name: %s, labels: {site: harbour, side: %[1]s}}, spec: {%s}}"
	spec = append([]string{"kubeconfig: " + r.path(r.name+".kubeconfig"), "heartbeatThreshold: 3s"}, spec...)
	r.configure("conf.d/"+r.name+".yaml", fmt.Sprintf(format, r.name, strings.Join(spec, ", ")))
}

func (r remoteTarget) cut()     { r.link.LeadTo("") }
func (r remoteTarget) restore() { r.link.LeadTo(r.cluster.Address) }

// newSiteWithTwoTargets gives a site two targets. Only east has controllers.
func newSiteWithTwoTargets(t *testing.T) (s *site, east, west remoteTarget) {
	s = newSite(t)
	s.configure("reckon.yaml", `schedules: {git: "@every 1h", cluster: "@every 1s"}`)
	return s, s.addTarget("east", s.cluster), s.addTarget("west", check.Must(otherCluster())(t))
}

// defineWithDestination defines an application whose destination has other keys, and which may have annotations.
func (s *site) defineWithDestination(name, destination, annotations string) {
	text := s.application(name, s.source(name),
		"syncPolicy: {automated: {prune: true, selfHeal: true}, syncOptions: [PrunePropagationPolicy=background]}")
	replacer := strings.NewReplacer(
		"name: in-cluster, ", destination,
		"{name: "+name+"}", "{name: "+name+", annotations: {"+annotations+"}}",
	)
	s.configure("conf.d/"+name+".yaml", replacer.Replace(text))
}

// definePlaced defines an application whose target reckon chooses.
func (s *site) definePlaced(name string) {
	s.defineWithDestination(name, "", "reckon/placement: site=harbour")
}

func (s *site) awaitOn(app, target string) model.Status {
	s.Helper()
	return s.await(app, "is Synced and Healthy on "+target, func(st model.Status) bool {
		return st.Good() && st.Target == target
	})
}

// awaitCondition waits until a condition's message contains part. With "" it waits until the condition has gone.
func (s *site) awaitCondition(app string, kind model.ConditionType, part string) {
	s.Helper()
	s.await(app, "has "+string(kind)+": "+part, func(st model.Status) bool {
		if part == "" {
			return condition(st, kind) == ""
		}
		return strings.Contains(condition(st, kind), part)
	})
}

func (s *site) target(name string) model.Target {
	s.Helper()
	for _, t := range rows[model.Target](s, "targets") {
		if t.Name == name {
			return t
		}
	}
	return model.Target{}
}

func (s *site) awaitReady(name string, ready bool) {
	s.Helper()
	s.until(fmt.Sprint(name, " has ready = ", ready), func() (bool, string) {
		t := s.target(name)
		return t.Name == name && t.Ready == ready, fmt.Sprint(t)
	})
}

func TestRule8AMirrorStaysThroughFailoverReturnAndRestartAndGoesWithItsTarget(t *testing.T) {
	s, east, west := newSiteWithTwoTargets(t)
	s.commit(
		"shop/a.yaml", documents(
			configMaps("c", 6),
			configMap("pinned", "1", "argocd.argoproj.io/sync-options: Prune=false"),
		),
		"fixed/a.yaml", configMap("fixed", "1"),
	)
	s.definePlaced("shop")
	s.defineWithDestination("fixed", "name: east, ", "")
	s.upsync("pods", "", "Pod")
	east.createPod("till-0")
	d := s.start()
	s.awaitOn("shop", "east")
	s.awaitOn("fixed", "east")
	s.awaitMirrors("pods", "east till-0 Upsync fresh")
	west.absent("configmaps/c0")

	east.cut()
	s.awaitOn("shop", "west")
	west.present("configmaps/c0", "configmaps/c5")
	s.awaitMirrors("pods", "east till-0 Upsync stale")
	duringOutage := now()
	s.await("fixed", "is Unknown on east", func(st model.Status) bool {
		return st.Target == "east" && st.Sync == model.SyncUnknown
	})

	d.kill()
	s.start()
	s.awaitPolls("shop", 2)
	s.awaitCondition("shop", model.RemovalOwed, "when it is Ready again")
	check.Equal(t, "the removals owed", s.target("east").Removals, []string{"shop"})
	check.Equal(t, "the mirrors", s.mirrors("pods"), "east till-0 Upsync stale")
	east.present("configmaps/c0")

	east.createPod("till-1")
	east.restore()
	s.awaitCondition("shop", model.RemovalOwed, "")
	east.absent("configmaps/c0", "configmaps/c5")
	east.present("configmaps/pinned", "configmaps/fixed", "pods/till-0")
	west.present("configmaps/c0")
	west.absent("configmaps/fixed", "pods/till-0")
	s.awaitMirrors("pods", "east till-0 Upsync fresh, east till-1 Upsync fresh")
	check.Equal(t, "where it is", s.awaitOn("shop", "west").SyncedRevision != "", true)
	check.Equal(t, "the mirrors in the dark", s.mirrors("pods --at "+duringOutage), "east till-0 Upsync stale")
	check.Contains(t, s.run("events"), "is not Ready", "has moved from east to west, since east is not Ready",
		"has been removed from east, but for 1")
	check.Contains(t, s.run("timeline shop"), "east is not Ready", "east is Ready")

	checkEastIsRemoved(s, east, west)
	s.run("db check")
}

// checkEastIsRemoved breaks the definition of east and then deletes it. Only the deletion ends its upsynced objects.
func checkEastIsRemoved(s *site, east, west remoteTarget) {
	s.Helper()
	s.configure("conf.d/east.yaml", "kind: [")
	s.run("refresh")
	check.Equal(s, "with its file broken", s.target("east").Ready, true)

	before := now()
	s.configure("conf.d/east.yaml", lab.Gone)
	s.awaitMirrors("pods", "")
	check.Equal(s, "the target", s.target("east").Name, "")
	check.Equal(s, "their past", s.mirrors("pods --at "+before), "east till-0 Upsync fresh, east till-1 Upsync fresh")
	s.awaitCondition("fixed", model.InvalidSpecError, `no target is called "east"`)
	east.present("pods/till-0", "configmaps/fixed")

	isPodWrite := func(r lab.Request) bool { return r.Writes() && strings.Contains(r.URI, "/pods") }
	for _, target := range []remoteTarget{east, west} {
		check.Equal(s, "writes of pods", target.requests(0, isPodWrite), nil)
	}
}

func TestCordonAndDrain(t *testing.T) {
	s, east, west := newSiteWithTwoTargets(t)
	s.commit("shop/a.yaml", documents(configMap("a", "1"), claim("data")), "till/a.yaml", configMap("till", "1"))
	s.definePlaced("shop")
	s.start()
	s.awaitOn("shop", "east")

	s.run("targets cordon east")
	s.run("targets cordon west")
	s.definePlaced("till")
	s.awaitCondition("till", model.NoValidTarget, "east is cordoned, west is cordoned")

	s.run("targets drain east")
	s.awaitCondition("shop", model.NoValidTarget, "east is drained")
	east.present("configmaps/a")

	// Nothing binds the claim in west, so the application is not Healthy there.
	s.run("targets uncordon west")
	s.awaitOn("till", "west")
	s.awaitCondition("shop", model.RemovalOwed, "Healthy on west")
	s.awaitPolls("shop", 2)
	east.present("configmaps/a")
	west.editAs("kubelet", "persistentvolumeclaims/data/status", "status: {phase: Bound}")
	s.awaitCondition("shop", model.RemovalOwed, "")
	east.absent("configmaps/a")
	east.present("persistentvolumeclaims/data")

	// A removal is cancelled when its target is chosen again.
	s.run("targets uncordon east")
	west.cut()
	s.awaitOn("shop", "east")
	s.run("suspend shop")
	west.restore()
	s.awaitReady("west", true)

	east.redefine(`evictAfter: "` + time.Now().Add(time.Second).Format(time.RFC3339) + `"`)
	s.awaitCondition("shop", model.RemovalOwed, "on east")
	s.run("resume shop")
	s.awaitCondition("shop", model.RemovalOwed, "")
	west.present("configmaps/a")
	east.absent("configmaps/a")
	check.Contains(t, s.exits(2, "targets drain eats").stderr, `did you mean "east"`)
}

func TestAnEditedDestinationDeletesOnlyWhenAsked(t *testing.T) {
	s, east, west := newSiteWithTwoTargets(t)
	twin := s.addTarget("twin", west.cluster)
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.defineWithDestination("shop", "server: https://"+east.link.Address+", ", "")
	s.run("daemon --once")

	s.defineWithDestination("shop", "name: west, ", "")
	s.run("daemon --once")
	check.Contains(t, condition(s.status("shop"), model.RemovalOwed), "reckon sync shop --prune")
	east.present("configmaps/a")
	s.run("sync shop --prune")
	east.absent("configmaps/a")

	// Under another name it is the same cluster, with the same objects.
	s.defineWithDestination("shop", "name: twin, ", "")
	s.run("sync shop --prune")
	check.Equal(t, "conditions", s.status("shop").Conditions, nil)
	twin.present("configmaps/a")

	s.defineWithDestination("shop", "name: east, ", "")
	s.run("daemon --once")
	s.run("app remove shop --cascade")
	east.absent("configmaps/a")
	twin.absent("configmaps/a")
}

func TestABadTargetConcernsNoOther(t *testing.T) {
	s, east, west := newSiteWithTwoTargets(t)
	silent := check.Must((&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	defer silent.Close()
	west.link.LeadTo(silent.Addr().String())
	s.configure("conf.d/north.yaml",
		"{apiVersion: reckon/v1, kind: SyncTarget, metadata: {name: north}, spec: {kubeconfig: /absent/kubeconfig}}")
	for app, target := range map[string]string{"a": "west", "b": "north", "c": "eats"} {
		s.commit(app+"/a.yaml", configMap(app, "1"))
		s.defineWithDestination(app, "name: "+target+", ", "")
	}
	s.commit("shop/a.yaml", configMap("shop", "1"))
	s.definePlaced("shop")

	s.start()
	s.awaitOn("shop", "east")
	s.awaitCondition("b", model.ComparisonError, "/absent/kubeconfig does not exist")
	s.awaitCondition("c", model.InvalidSpecError, `did you mean "east"`)
	check.Equal(t, "north's condition", s.target("north").Conditions[0].Type, model.HeartbeatError)

	// A mistake in its target is no reason for an application to move.
	west.restore()
	s.awaitReady("west", true)
	east.redefine("unschedulabel: true")
	s.awaitReady("east", false)
	s.run("refresh")
	check.Equal(t, "its target", s.status("shop").Target, "east")
	west.absent("configmaps/shop")
}

func TestASetRollsAcrossClustersInOrder(t *testing.T) {
	s, east, west := newSiteWithTwoTargets(t)
	credentials := check.Must(clientcmd.BuildConfigFromFlags("", s.path("west.kubeconfig")))(t)
	const clusterSecret = `{apiVersion: v1, kind: Secret,
  metadata: {name: w, labels: {argocd.argoproj.io/secret-type: cluster, site: harbour}},
  stringData: {name: west, server: %q, config: '{"bearerToken": %q, "tlsClientConfig": {"caData": %q}}'}}`
	caData := base64.StdEncoding.EncodeToString(credentials.CAData)
	s.configure("conf.d/west.yaml", fmt.Sprintf(clusterSecret, credentials.Host, credentials.BearerToken, caData))

	s.commit("shop/a.yaml", configMap("a", "1"))
	s.configure("conf.d/shops.yaml", fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: shops}
spec:
  generators: [{clusters: {selector: {matchLabels: {site: harbour}}}}]
  strategy: {type: RollingSync, rollingSync: {steps: [
    {matchExpressions: [{key: at, operator: In, values: [west]}]},
    {matchExpressions: [{key: at, operator: In, values: [east]}]}]}}
  template:
    metadata: {name: "shop-{{name}}", labels: {at: "{{name}}"}}
    spec: {source: {repoURL: %q, path: shop}, destination: {server: "{{server}}", namespace: %s}}
`, s.repoURL(), s.ns))

	s.start()
	s.awaitSet("[{shop-west 1 Healthy} {shop-east 2 Healthy}]")

	west.cut()
	second := s.commit("shop/a.yaml", configMap("a", "2"))
	s.run("refresh")
	s.awaitPolls("shop-east", 3)
	east.has("configmaps/a", "data.value", "1")
	west.restore()
	east.untilHas("configmaps/a", "data.value", "2")
	west.has("configmaps/a", "data.value", "2")
	check.Equal(t, "the order", s.syncedTo(second), []string{"shop-west", "shop-east"})

	s.configure("conf.d/east.yaml",
		"{apiVersion: reckon/v1, kind: SyncTraget, metadata: {name: east}, spec: {kubeconfig: x}}")
	s.awaitSet("ErrorOccurred")
	check.Equal(t, "children", len(s.appset().Applications), 2)

	s.configure("conf.d/east.yaml", lab.Gone)
	s.awaitSet("] [{shop-west 1 Healthy}]")
	east.present("configmaps/a")
	check.Lacks(t, s.sql(".dump"), credentials.BearerToken)
}
