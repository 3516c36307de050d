package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestAWaveGoesOnWithoutAStatusThatNeverComes(t *testing.T) {
	s := newSite(t)
	group := s.ns + ".lab.invalid"
	// A Backup is expected to get a status, and this one has no controller.
	backupDefinition := strings.NewReplacer("Valve", "Backup", "valves", "backups").Replace(definition(group))
	backup := func(name string, annotations ...string) string {
		meta := metadata(name, append(annotations, "reckon/status-wait: 1s")...)
		return fmt.Sprintf("apiVersion: %s/v1\nkind: Backup\n%s", group, meta)
	}
	s.commit("plant/all.yaml", documents(
		backupDefinition,
		backup("nightly"),
		configMap("later", "1", wave(1)),
		backup("last", argo+"hook: PostSync"),
	))
	s.app("plant", "{}")

	s.run("sync plant --timeout 30s")

	s.present("configmaps/later")
	sync := s.syncs("plant")[0]
	if took := sync.FinishedAt.Std().Sub(sync.StartedAt.Std()); took < 2*time.Second {
		t.Errorf("the sync took %s, so it did not wait a second for each Backup", took)
	}
	const notice = "not waited for beyond 1s; it is Progressing: no controller has reported its health"
	var noticed []string
	for _, step := range sync.Resources {
		if step.Message == notice {
			noticed = append(noticed, step.Name)
		}
	}
	check.Equal(t, "the steps that say so", noticed, []string{"nightly", "last"})
	check.Equal(t, "the health", s.status("plant").Health, model.Progressing)
}

func TestAnUpgradeJudgesUnchangedCustomResourcesAgain(t *testing.T) {
	s := newSite(t)
	current := s.binary
	s.binary = check.Must(lab.FirstRelease.Find(t.Context()))(t)["reckon"]
	group := s.ns + ".lab.invalid"
	s.commit("plant/all.yaml", documents(definition(group), valve(group, "inlet"), configMap("a", "1")))
	s.app("plant", automated)
	s.run("daemon --once")
	s.run("wait plant")
	s.edit("/apis/"+group+"/v1/namespaces/"+s.ns+"/valves/inlet/status", "status: {phase: Failed}")
	check.Equal(t, "the health before", rows[model.Status](s, "refresh")[0].Health, model.Healthy)
	// The valve is read at each poll anyway, in search of its cause. So the ConfigMap tells who is judged again.
	objectsRead := func(from int) []string {
		return s.requests(from, func(r lab.Request) bool { return strings.Contains(r.String(), "/configmaps/") })
	}

	s.binary = current
	from := s.requestCount()
	check.Equal(t, "the health after", rows[model.Status](s, "refresh")[0].Health, model.Degraded)
	check.Equal(t, "writes, dry runs included", s.requests(from, lab.Request.Writes), nil)
	check.Equal(t, "objects read", len(objectsRead(from)), 1)

	from = s.requestCount()
	s.run("refresh")
	check.Equal(t, "objects read the next time", len(objectsRead(from)), 0)
}
