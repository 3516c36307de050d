package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// stallingWebhook is an admission webhook that holds reckon's writes of one resource in
// the site's namespace, so that a test can act in the middle of a sync.
type stallingWebhook struct {
	*site
	server   *httptest.Server
	held     atomic.Bool
	released chan struct{}
	release  func()
}

func serveTLS(s *site, handler http.Handler, cert, key string) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{check.Must(tls.X509KeyPair([]byte(cert), []byte(key)))(s)}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	s.Cleanup(server.Close)
	return server
}

func (s *site) stall(resource string) *stallingWebhook {
	s.Helper()
	h := &stallingWebhook{site: s, released: make(chan struct{})}
	h.release = sync.OnceFunc(func() { close(h.released) })
	cert, key, err := lab.NewCertificate()
	s.ok(err)
	h.server = serveTLS(s, h, cert, key)
	s.Cleanup(h.release)

	s.ok(s.cluster.Create(s.Context(), "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", "test", metadata(s.ns)+fmt.Sprintf(`webhooks:
- name: stall.lab.invalid
  clientConfig: {url: %q, caBundle: %s}
  rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [%s, serviceaccounts]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
`, h.server.URL, base64.StdEncoding.EncodeToString([]byte(cert)), resource, s.ns)))
	probes := 0
	s.until("the webhook is in force", func() (bool, string) {
		probes++
		err := s.cluster.Create(s.Context(), s.at("serviceaccounts"), "test", metadata(fmt.Sprint("probe-", probes)))
		return err != nil && strings.Contains(err.Error(), "denied the request"), fmt.Sprint(err)
	})
	return h
}

func (h *stallingWebhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review struct {
		Request struct {
			UID, Name string
			DryRun    bool
			UserInfo  struct{ Username string }
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request := review.Request
	if request.UserInfo.Username == h.user.Name && !request.DryRun {
		h.held.Store(true)
		<-h.released
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": %q, "allowed": %t}}`,
		request.UID, !strings.HasPrefix(request.Name, "probe-"))
}

func (h *stallingWebhook) awaitCall() {
	h.Helper()
	h.until("a write is held", func() (bool, string) { return h.held.Load(), "none" })
}
