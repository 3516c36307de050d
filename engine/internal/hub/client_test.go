package hub

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// meter counts the bytes that pass a listener's connections, in both directions.
type meter struct {
	net.Listener
	bytes atomic.Int64
}

type meteredConn struct {
	net.Conn
	meter *meter
}

func (m *meter) Accept() (net.Conn, error) {
	conn, err := m.Listener.Accept()
	return meteredConn{Conn: conn, meter: m}, err
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.meter.bytes.Add(int64(n))
	return n, err
}

func (c meteredConn) Write(p []byte) (int, error) {
	c.meter.bytes.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func TestAQuietReportTakesAKibibyteAtMost(t *testing.T) {
	h := newTestHub(t)
	server := httptest.NewUnstartedServer(h.handler)
	link := &meter{Listener: server.Listener}
	server.Listener = link
	server.Start()
	defer server.Close()

	n := h.newNode("harbour-12.north.shops.example.com")
	n.sender.Hub = check.Must(NewClient(api.HubSettings{URL: server.URL + "/"}))(t)
	var names []string
	for i := range 50 {
		names = append(names, fmt.Sprint("app-", i))
	}
	check.OK(t, n.db.SetManaged(names))
	for _, name := range names {
		n.record(finding(name, "a", model.Healthy))
	}
	n.report()

	for _, name := range names {
		n.poll(name)
	}
	link.bytes.Store(0)
	n.report()
	t.Logf("a quiet report and its reply take %d bytes", link.bytes.Load())
	if used := link.bytes.Load(); used == 0 || used > 1024 {
		t.Fatalf("a quiet report and its reply take %d bytes", used)
	}
}

func TestAHostileHubGetsNowhere(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	reply := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	endless := func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			fmt.Fprint(w, strings.Repeat(" ", 1<<16))
		}
	}
	tests := map[string]struct {
		answer http.HandlerFunc
		want   string
	}{
		"a captive portal":    {reply(200, "<html>Log in</html>"), "not that of a reckon hub"},
		"an empty object":     {reply(200, "{}"), "not that of a reckon hub"},
		"a redirect":          {reply(307, ""), "HTTP 307"},
		"an endless reply":    {endless, "not that of a reckon hub"},
		"always begin again":  {reply(200, `{"ticket": "t", "resume": {}}`), "keeps asking"},
		"no word of resuming": {reply(200, `{"ticket": "t"}`), "keeps asking"},
	}
	for name, tt := range tests {
		var requests atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			tt.answer(w, r)
		}))
		n.sender.Hub = check.Must(NewClient(api.HubSettings{URL: server.URL}))(t)
		check.Fails(t, n.tryReport(), tt.want)
		server.CloseClientConnections()
		server.Close()
		if requests.Load() > maxResumes+1 {
			t.Fatalf("%s: the site made %d requests", name, requests.Load())
		}
	}
}
