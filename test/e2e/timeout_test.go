package e2e

import (
	"net/http"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestASyncThatRunsOutOfTimeSaysWhatItWaitedFor(t *testing.T) {
	for name, withDaemon := range map[string]bool{"by itself": false, "through a daemon": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.commit("shop/a.yaml", documents(deployment("till", "slow:1"), configMap("a", "1", argo+"sync-wave: '1'")))
			s.app("shop", observeOnly)
			s.run("refresh")
			if withDaemon {
				s.start()
			}

			waited := s.exits(1, "sync shop --timeout 20s")
			check.Contains(t, waited.stdout, "waiting for Deployment "+s.ns+"/till", "not finished after 20s")
			check.Equal(t, "stderr", waited.stderr, "")

			s.git.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
				select {
				case <-r.Context().Done():
				case <-t.Context().Done():
				}
				return true
			})
			check.Contains(t, s.exits(2, "sync shop --timeout 8s").stderr, "waiting for "+s.repoURL()+" to be fetched")
		})
	}
}
