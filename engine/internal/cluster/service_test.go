package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestWhereACallGoes(t *testing.T) {
	host := httptest.NewServer(replyJSON("dialled"))
	defer host.Close()
	port := check.Must(url.Parse(host.URL))(t).Port()

	// Every Service has the test server's address as its cluster IP.
	target, server := newTestTarget(t)
	for _, name := range []string{"till", "localhost"} {
		const service = `{"metadata": {"namespace": "shop", "name": %q}, "spec": {"clusterIP": "127.0.0.1"}}`
		const services = "GET /api/v1/namespaces/shop/services/"
		server.on(services+name, replyJSON(fmt.Sprintf(service, name)))
		server.on(services+"http:"+name+":"+port+"/proxy/up", replyJSON("proxied"))
	}
	server.on("GET /api/v1/namespaces/shop/services/gone", replyCode(http.StatusNotFound))

	tests := map[string]struct {
		host, path                       string
		allowed, trusted, guarded, token bool
		want                             string
	}{
		"a Service":                         {host: "till", want: "proxied"},
		"a Service by its full name":        {host: "till.shop.svc.cluster.local", want: "proxied"},
		"a path stays inside the proxy":     {host: "till", path: "/../..", want: "proxied"},
		"credentials go to the cluster IP":  {host: "till", token: true, want: "dialled"},
		"a Service that does not exist":     {host: "gone", want: "is no Service of the cluster"},
		"a host that is not allowed":        {host: "127.0.0.1", want: "add the host to allowHosts"},
		"an allowed host":                   {host: "127.0.0.1", allowed: true, want: "dialled"},
		"a trusted name may be a Service":   {host: "localhost", trusted: true, want: "proxied"},
		"but not with the node's secrets":   {host: "localhost", trusted: true, guarded: true, want: "dialled"},
		"unless it says so with its suffix": {host: "till.shop.svc", trusted: true, guarded: true, want: "proxied"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			caller := Caller{
				Target:    target,
				Namespace: "shop",
				Allowed:   func(*url.URL) bool { return tt.allowed },
				Trusted:   tt.trusted,
				Guarded:   tt.guarded,
			}
			header := http.Header{}
			if tt.token {
				header.Set("Authorization", "Bearer a")
			}

			address := "http://" + tt.host + ":" + port + tt.path + "/up"
			reply, err := caller.Call(t.Context(), http.MethodGet, address, header, nil)
			check.Contains(t, fmt.Sprint(string(reply.Body), err), tt.want)
		})
	}
}
