package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

var badLinks = map[string]struct {
	front lab.Interceptor
	// git and cluster are what the error says when that server has the fault. A git server
	// that trickles is left to a unit test, in which the deadline can be short.
	git, cluster string
}{
	"hangs":    {front: lab.Silent, git: "silent for", cluster: "no answer in time"},
	"trickles": {front: lab.Trickle, git: "", cluster: "no answer in time"},
	"resets":   {front: lab.Reset, git: "broke off", cluster: "broke off"},
	"401":      {front: lab.Answer(http.StatusUnauthorized), git: "credentials", cluster: "credentials"},
	"429":      {front: lab.Answer(http.StatusTooManyRequests), git: "429", cluster: "too many requests"},
	"500":      {front: lab.Answer(http.StatusInternalServerError), git: "500", cluster: "Internal Server Error"},
}

// checkBadLinks has each fault come with a commit that prunes. No fault may change the
// cluster, and reckon must recover from each without help.
func checkBadLinks(t *testing.T, atGit bool) {
	t.Helper()
	first := newSite(t)
	var finishers []func()
	// The sites run side by side within this one test, since they mostly wait.
	for name, fault := range badLinks {
		says := fault.cluster
		if atGit {
			says = fault.git
		}
		if says == "" {
			continue
		}

		s := siteOn(t, first.cluster)
		api := s.throughProxy()
		setFront := api.Intercept
		if atGit {
			setFront = s.git.Intercept
		}
		s.configure("reckon.yaml", `schedules: {git: "@every 2s", cluster: "@every 2s"}`)
		sha := s.commit("shop/a.yaml", configMaps("a", 2), "shop/b.yaml", configMap("b", "1"))
		s.app("shop", automated)
		s.start()
		s.awaitGood("shop", sha)

		setFront(fault.front)
		if !atGit {
			api.Drop()
		}
		from := s.requestCount()
		sha = s.commit("shop/b.yaml", lab.Gone)
		finishers = append(finishers, func() {
			status := s.await("shop", "says that the server "+name, func(st model.Status) bool {
				return strings.Contains(st.Error, says)
			})
			check.Equal(t, name+": sync", status.Sync, model.SyncUnknown)
			check.Equal(t, name+": writes", s.requests(from, realWrite), nil)

			setFront(nil)
			api.Drop()
			s.git.CloseClientConnections()
			s.awaitGood("shop", sha)
			check.Equal(t, name+": the cluster", s.configMaps(), map[string]string{"a0": "1", "a1": "1"})
		})
	}

	for _, finish := range finishers {
		finish()
	}
}

func TestABadLinkToGit(t *testing.T)        { checkBadLinks(t, true) }
func TestABadLinkToTheCluster(t *testing.T) { checkBadLinks(t, false) }

// throttler asks once for a pause, and notes how soon after it the next request came.
type throttler struct {
	mu    sync.Mutex
	asked time.Time
	pause time.Duration
}

func (th *throttler) front(w http.ResponseWriter, _ *http.Request) bool {
	th.mu.Lock()
	defer th.mu.Unlock()
	if th.asked.IsZero() {
		th.asked = time.Now()
	}
	// Requests that were already on their way get the same answer.
	if time.Since(th.asked) < time.Second/2 {
		w.Header().Set("Retry-After", "6")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	}
	th.pause = cmp.Or(th.pause, time.Since(th.asked))
	return false
}

func (th *throttler) paused() time.Duration {
	th.mu.Lock()
	defer th.mu.Unlock()
	return th.pause
}

func TestRetryAfterIsObeyed(t *testing.T) {
	s := newSite(t)
	api := s.throughProxy()
	s.configure("reckon.yaml", polling)
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", sha)

	var git, cluster throttler
	s.git.Intercept(git.front)
	api.Intercept(cluster.front)
	s.awaitGood("shop", s.commit("shop/a.yaml", configMap("a", "2")))
	if min(git.paused(), cluster.paused()) < 6*time.Second {
		t.Fatalf("told to wait 6s, it asked git again after %s, and the cluster after %s",
			git.paused(), cluster.paused())
	}
}

func TestAnExpiredListOrWatchStartsAgain(t *testing.T) {
	s := newSite(t)
	api := s.throughProxy()
	sha := s.commit("shop/a.yaml", configMaps("a", 3))
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", sha)

	const expired = `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410}`

	// These count down how many more continue tokens and watches are to expire.
	var tokens, watches atomic.Int64
	api.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		query := r.URL.Query()
		switch {
		case query.Has("watch") && watches.Add(-1) >= 0:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"type": "ERROR", "object": %s}`, expired)
			return true
		case query.Has("continue") && tokens.Add(-1) >= 0:
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusGone)
			fmt.Fprint(w, expired)
			return true
		case query.Has("limit"):
			query.Set("limit", "1")
			r.URL.RawQuery = query.Encode()
		}
		return false
	})

	from := s.requestCount()
	tokens.Store(1)
	check.Equal(t, "after one token has expired", rows[model.Status](s, "refresh")[0].Sync, model.Synced)
	check.Equal(t, "whether it met that token", tokens.Load() < 0, true)
	tokens.Store(1000)
	check.Equal(t, "while they all do", rows[model.Status](s, "refresh")[0].Sync, model.SyncUnknown)
	tokens.Store(0)
	s.run("refresh")
	check.Equal(t, "writes", s.requests(from, realWrite), nil)

	watches.Store(2)
	api.Drop()
	s.until("it watches again", func() (bool, string) { return watches.Load() < 0, "" })
	// The next poll is an hour away.
	s.edit("configmaps/a1", `data: {value: edited}`)
	s.untilHas("configmaps/a1", "data.value", "1")
}

func TestABrokenGroupOrWebhookConcernsItsOwnObjects(t *testing.T) {
	s := newSite(t)
	api := s.throughProxy()
	s.commit(
		"shop/a.yaml", documents(configMap("a", "1"), deployment("till", "till:1")),
		"shop/b.yaml", deployment("door", "door:1"),
		"signs/c.yaml", configMap("c", "1"),
	)
	s.app("shop", automated)
	s.app("signs", automated)
	s.run("daemon --once")

	api.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.HasPrefix(r.URL.Path, "/apis/apps") && lab.Down(w, r)
	})
	sha := s.commit("shop/b.yaml", lab.Gone, "signs/c.yaml", configMap("c", "2"))
	s.configure("reckon.yaml", polling)
	s.start()
	s.awaitGood("signs", sha)
	check.Contains(t, s.awaitSync("shop", model.SyncUnknown).Error, "apps/v1")
	s.present("deployments/door")
	api.Intercept(nil)
	s.awaitGood("shop", sha)
	s.absent("deployments/door")

	hook := s.stall("deployments")
	hook.release()
	hook.server.Close()
	sha = s.commit("shop/a.yaml", documents(configMap("a", "2"), deployment("till", "till:2")))
	s.until("a sync names the webhook", func() (bool, string) {
		syncs := fmt.Sprint(s.syncs("shop"))
		return strings.Contains(syncs, `failed calling webhook "stall.lab.invalid"`), syncs
	})
	s.untilHas("configmaps/a", "data.value", "2")
	s.has("deployments/till", image, "till:1")
	s.delete("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/" + s.ns)
	s.awaitGood("shop", sha)
}

func TestARotatedKubeconfig(t *testing.T) {
	s := newSite(t)
	api := s.throughProxy()
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.configure("reckon.yaml", `schedules: {git: "@every 1h", cluster: "@every 1s"}`)
	s.start()
	s.awaitGood("shop", sha)

	old := s.user.Name
	api.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.Header.Get("Authorization"), "-"+old) && lab.Answer(http.StatusUnauthorized)(w, r)
	})
	api.Drop()
	s.awaitSync("shop", model.SyncUnknown)
	// A rewrite shows an empty file for a moment.
	s.write("kubeconfig", nil)
	s.awaitPolls("shop", 2)
	s.ok(s.cluster.NewUser().WriteKubeconfig(s.path("kubeconfig"), api.Address))
	s.edit("configmaps/a", `data: {value: edited}`)
	s.untilHas("configmaps/a", "data.value", "1")
}

func TestAWrongClockIsNamed(t *testing.T) {
	s := newSite(t)
	// To a node that is years behind, every certificate looks like this one.
	cert, key, err := lab.CertificateFrom(time.Now().AddDate(5, 0, 0))
	s.ok(err)
	server := serveTLS(s, http.NotFoundHandler(), cert, key)
	authority := s.write("authority.pem", []byte(cert))
	const kubeconfig = `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
  users: [{name: a, user: {token: a}}],
  clusters: [{name: a, cluster: {server: %q, certificate-authority: %q}}]}`
	s.write("kubeconfig", fmt.Appendf(nil, kubeconfig, server.URL, authority))

	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	check.Contains(t, rows[model.Status](s, "refresh")[0].Error, "not yet valid", "check this node's clock")
	check.Contains(t, s.exits(2, "repo add --ca-file", authority, server.URL+"/repo").stderr,
		"not yet valid", "check this node's clock")
}
