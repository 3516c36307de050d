package source

import (
	"bytes"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestAServerThatDemandsMultiAckIsFetchedFromAgain(t *testing.T) {
	f := newFixture(t)
	server := f.http(false)
	server.OldProtocol.Store(true)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		refused := r.Method == http.MethodPost && !bytes.Contains(body, []byte("multi_ack"))
		if refused {
			http.Error(w, "clients must support multi_ack", http.StatusBadRequest)
		}
		return refused
	})
	for _, content := range []string{"first", "second", "third"} {
		f.commit(content)
		f.sees(server.URL+"/repo", "main", content)
	}
}

func TestATokenInTheAddressIsInNoError(t *testing.T) {
	f := newFixture(t)
	server := f.http(false)
	f.commit("first")
	echo := func(w http.ResponseWriter, r *http.Request) bool {
		user, password, _ := r.BasicAuth()
		http.Error(w, user+password, http.StatusInternalServerError)
		return true
	}
	fronts := map[string]lab.Interceptor{"500": echo, "authentication failed": lab.Password("other")}

	for _, user := range []string{"hunter22@", "site:hunter22@"} {
		url := strings.Replace(server.URL, "://", "://"+user, 1) + "/repo"
		for want, front := range fronts {
			server.Intercept(front)
			check.Lacks(t, f.fails(url, "", want), "hunter22")
		}
	}
}

func TestASHA256RepositoryIsRefusedByName(t *testing.T) {
	f := newFixture(t)
	f.git("init -q -b main --object-format=sha256 ../long")
	f.repo = &lab.Repo{Dir: filepath.Join(f.root, "long")}
	f.commit("first")
	f.fails(f.repo.Dir, "", "sha256, which is not supported")
	f.fails(f.http(false).URL+"/long", "", "SHA-1")
}
