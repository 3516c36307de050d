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
	pair := check.Must(tls.X509KeyPair([]byte(cert), []byte(key)))(s)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	s.Cleanup(server.Close)
	return server
}

const stallingWebhookFormat = `webhooks:
- name: stall.lab.invalid
  clientConfig: {url: %q, caBundle: %s}
  rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [%s, serviceaccounts]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
`

// stall registers a stallingWebhook for a resource, and returns once the API server calls it.
func (s *site) stall(resource string) *stallingWebhook {
	s.Helper()
	h := &stallingWebhook{site: s, released: make(chan struct{})}
	h.release = sync.OnceFunc(func() { close(h.released) })
	cert, key, err := lab.NewCertificate()
	s.ok(err)
	h.server = serveTLS(s, h, cert, key)
	s.Cleanup(h.release)

	caBundle := base64.StdEncoding.EncodeToString([]byte(cert))
	webhooks := fmt.Sprintf(stallingWebhookFormat, h.server.URL, caBundle, resource, s.ns)
	s.create("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", metadata(s.ns)+webhooks)

	// The webhook denies these ServiceAccounts, which shows that it is in force.
	probes := 0
	s.until("the webhook is in force", func() (bool, string) {
		probes++
		probe := metadata(fmt.Sprint("probe-", probes))
		err := s.cluster.Create(s.Context(), s.apiPath("serviceaccounts"), "test", probe)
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
	const format = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", ` +
		`"response": {"uid": %q, "allowed": %t}}`
	fmt.Fprintf(w, format, request.UID, !strings.HasPrefix(request.Name, "probe-"))
}

func (h *stallingWebhook) awaitCall() {
	h.Helper()
	h.until("a write is held", func() (bool, string) { return h.held.Load(), "none" })
}
