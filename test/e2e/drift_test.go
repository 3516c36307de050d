package e2e

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// drift sums up an application's drift records, oldest first.
func (s *site) drift(app string) (lines []string) {
	s.Helper()
	for _, d := range slices.Backward(rows[model.Drift](s, "drift "+app)) {
		line := fmt.Sprint(d.Name, " ", d.Type, " ", cmp.Or(d.Manager, "-"), " ", cmp.Or(d.Resolution, "open"))
		for _, f := range d.Fields {
			line += " " + strings.Join(strings.Fields(fmt.Sprintf("%s=%s/%s", f.Path, f.Desired, f.Live)), "")
		}
		lines = append(lines, line)
	}
	return lines
}

// editAs merges a patch into an object under the name of a field manager.
func (s *site) editAs(manager, object, patch string) {
	s.Helper()
	s.ok(s.cluster.Patch(s.Context(), s.apiPath(object), manager, patch))
}

func TestEachKindOfDriftAndHowItEnds(t *testing.T) {
	s := newSite(t)
	s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", observeOnly)
	s.run("sync shop")

	runAndExpect := func(command string, want ...string) {
		t.Helper()
		s.run(command)
		all := s.drift("shop")
		check.Equal(t, "the newest drift", all[max(0, len(all)-len(want)):], want)
	}

	s.editAs("night-script", "configmaps/a", `data: {value: "2"}`)
	runAndExpect("refresh", `a changed night-script open data.value="1"/"2"`)
	s.edit("configmaps/a", `data: {value: "3"}`)
	runAndExpect("refresh", `a changed night-script superseded data.value="1"/"2"`,
		`a changed kubectl-edit open data.value="1"/"3"`)
	s.commit("shop/a.yaml", configMap("a", "3"))
	runAndExpect("refresh", `a changed kubectl-edit accepted data.value="1"/"3"`)

	s.edit("configmaps/a", `data: {value: null}`)
	runAndExpect("sync shop", `a changed - synced data.value="3"/`)
	s.edit("configmaps/a", `{data: {extra: x}, metadata: {labels: {team: night}}}`)
	runAndExpect("sync shop", `a added kubectl-edit open data.extra=/"x" metadata.labels.team=/"night"`)
	check.Equal(t, "sync with an added field", s.status("shop").Sync, model.Synced)
	s.edit("configmaps/a", `{data: {extra: null}, metadata: {labels: {team: null}}}`)
	runAndExpect("refresh", `a added kubectl-edit reverted data.extra=/"x" metadata.labels.team=/"night"`)

	s.delete("configmaps/a")
	runAndExpect("refresh", `a deleted - open`)
	runAndExpect("sync shop", `a deleted - synced`)

	s.delete("configmaps/a")
	recreated := metadata("a") + `data: {value: "3", extra: x, more: x}`
	s.ok(s.cluster.Create(t.Context(), s.apiPath("configmaps"), "kubectl-create", recreated))
	runAndExpect("refresh", `a deleted - reverted`, `a added kubectl-create open data.extra=/"x" data.more=/"x"`)

	s.edit("configmaps/a", `{data: {more: null}, metadata: {finalizers: [lab.invalid/guard]}}`)
	runAndExpect("refresh", `a added kubectl-create superseded data.extra=/"x" data.more=/"x"`,
		`a added kubectl-create open data.extra=/"x"`)
	s.delete("configmaps/a")
	runAndExpect("refresh", `a deleted - open`)
	s.commit("shop/a.yaml", configMap("b", "1"))
	runAndExpect("refresh", `a deleted - dropped`)
	check.Equal(t, "records in all", len(s.drift("shop")), 9)
}

func TestTheDefaultsOfARemadeObjectAreNoAddition(t *testing.T) {
	s := newSite(t)
	s.commit("shop/till.yaml", deployment("till", "till:1"))
	s.app("shop", observeOnly)
	s.run("sync shop")

	s.delete("deployments/till")
	recreated := deployment("till", "till:1") + "  minReadySeconds: 5\n"
	s.ok(s.cluster.Create(t.Context(), s.apiPath("deployments"), "kubectl-create", recreated))
	s.run("refresh")
	check.Equal(t, "drift", s.drift("shop"), []string{
		`till deleted - reverted`,
		`till added kubectl-create open spec.minReadySeconds=/5`,
	})
}

func TestWhatIsNotDrift(t *testing.T) {
	s := newSite(t)
	sha := s.commit("shop/till.yaml", deployment("till", "till:1"), "shop/old.yaml", configMap("old", "1"))
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", sha)

	s.editAs("kube-controller-manager", "deployments/till/scale", `spec: {replicas: 3}`)
	s.editAs("kubectl-rollout", "deployments/till",
		`spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}}}`)
	s.editAs("sidecar-operator", "deployments/till",
		`metadata: {labels: {injected: "yes"}, finalizers: [lab.invalid/guard]}`)
	s.run("refresh")

	sha = s.commit(
		"shop/till.yaml", deployment("till", "till:2"),
		"shop/old.yaml", lab.Gone,
		"shop/new.yaml", configMap("new", "1"),
	)
	s.run("refresh")
	s.awaitGood("shop", sha)
	s.has("deployments/till", "spec.replicas", "3")
	check.Equal(t, "drift", s.drift("shop"), nil)
}

func TestDriftIsToldFromACommitThatCameWithIt(t *testing.T) {
	s := newSite(t)
	version := func(image string) string {
		return strings.Replace(deployment("till", image), "spec:\n", "spec:\n  replicas: 2\n", 1)
	}
	s.commit("shop/till.yaml", version("till:1"))
	s.app("shop", automated)
	s.run("daemon --once")

	s.commit("shop/till.yaml", version("till:2"))
	s.edit("deployments/till", `spec: {replicas: 0, template: {spec: {containers: [
  {name: main, image: "till:1", resources: {requests: {cpu: 500m, memory: 1Gi}}, env: [{name: DEBUG, value: "1"}]}]}}}`)
	s.run("daemon --once")
	check.Equal(t, "drift", s.drift("shop"), []string{
		`till changed kubectl-edit synced spec.replicas=2/0`,
		`till added kubectl-edit open ` +
			`spec.template.spec.containers[name=main].env[name=DEBUG]=/{"name":"DEBUG","value":"1"}`,
	})
}

func TestDriftThatKeepsComingBackNamesItsManager(t *testing.T) {
	s := newSite(t)
	sha := s.commit("shop/a.yaml", configMap("a", "1"))
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", sha)

	status := s.await("shop", "backs off", func(st model.Status) bool {
		s.editAs("rival-controller", "configmaps/a", `data: {value: theirs}`)
		return condition(st, model.HealBackoff) != "" && st.Sync == model.OutOfSync
	})
	check.Contains(t, condition(status, model.HealBackoff), "ConfigMap", `"rival-controller"`)
	s.untilHas("configmaps/a", "data.value", "1")
}

func TestRule9SecretValuesAreNeverKept(t *testing.T) {
	s := newSite(t)
	values := []string{"first-hunter22", "second-hunter22", "edited-hunter22", "added-hunter22", "rejected-hunter22"}
	sha := s.commit("shop/key.yaml", secret("key", values[0]))
	s.app("shop", automated)
	d := s.start("--log-level", "debug")
	s.awaitGood("shop", sha)

	sha = s.commit("shop/key.yaml", secret("key", values[1]))
	s.run("refresh")
	s.awaitGood("shop", sha)

	const patch = `{stringData: {password: %s, extra: %s}, metadata: {annotations: {note: %[2]s,
  kubectl.kubernetes.io/last-applied-configuration: '{"stringData": {"password": "%[1]s"}}'}}}`
	s.edit("secrets/key", fmt.Sprintf(patch, values[2], values[3]))
	s.untilHas("secrets/key", "data.password", base64.StdEncoding.EncodeToString([]byte(values[1])))

	// The server quotes a wrong label in its refusal.
	labelled := "{name: key, labels: {copy: '!" + values[4] + "'}}"
	s.commit("shop/key.yaml", strings.Replace(secret("key", values[4]), "{name: key}", labelled, 1))
	shown := s.exits(1, "sync shop").stdout
	check.Contains(t, shown, "Invalid value")
	d.stop()
	check.Contains(t, strings.Join(s.drift("shop"), "\n"),
		`key changed kubectl-edit healed data.password="(secret`, `data.extra=/"(secret`)

	shown += d.log() + s.exits(1, "diff shop").stdout + s.run("report --out -")
	for _, line := range []string{"status", "history --all", "syncs", "drift", "blame secret/key"} {
		shown += s.run(line + " -o json")
	}
	s.ok(filepath.WalkDir(s.path("state"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.Contains(path, "mirrors") {
			shown += string(check.Must(os.ReadFile(path))(t))
		}
		return err
	}))

	for _, value := range values {
		if strings.Contains(shown, value) || strings.Contains(shown, base64.StdEncoding.EncodeToString([]byte(value))) {
			t.Errorf("%s has leaked", value)
		}
	}
}
