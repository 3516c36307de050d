package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func (s *site) explain(app string, flags ...string) model.Explanation {
	s.Helper()
	return rows[model.Explanation](s, "explain "+app, flags...)[0]
}

// awaitCause waits until an object of an application has a cause with a reason.
func (s *site) awaitCause(app, name, reason string) (cause model.Cause) {
	s.Helper()
	s.await(app, "has the cause "+reason+" in "+name, func(st model.Status) bool {
		i := slices.IndexFunc(st.Causes, func(c model.Cause) bool { return c.Name == name && c.Reason == reason })
		if i >= 0 {
			cause = st.Causes[i]
		}
		return i >= 0
	})
	return cause
}

// nowFlag is the present moment as the value of --at. It returns once that has passed.
func nowFlag() string {
	defer time.Sleep(2 * time.Millisecond)
	return "--at=" + model.TimeOf(time.Now()).String()
}

// outsidePrivate returns all that a reader of the history can see of the state folder.
func (s *site) outsidePrivate() string {
	var all strings.Builder
	for _, name := range check.Must(filepath.Glob(s.path("state/reckon.db*")))(s) {
		all.Write(s.read(name))
	}
	return all.String()
}

// expectedCause is a workload that cannot run, and what reckon is to say of it.
type expectedCause struct {
	name, manifest  string
	reason, message string
}

func testEachCauseIsFoundAndRemembered(s *podSite) {
	sleeps := s.loadImage("sleeps:1", "trap exit TERM; echo started; sleep 1d & wait", nil)
	withPodField := func(name, field string, containerFields ...string) string {
		return podDeployment(name, sleeps, containerFields...) + "      " + field + "\n"
	}
	const volume = "volumeMounts: [{name: v, mountPath: /v}]"
	expected := []expectedCause{
		{"pull", podDeployment("pull", s.imageName("missing:1")), "ImagePullBackOff", "cannot pull lab.invalid/"},
		{
			"crash", podDeployment("crash", s.loadImage("crash:1", "echo no drawer; exit 3", nil)),
			"CrashLoopBackOff", "the container main exited with code 3",
		},
		{
			"probe", podDeployment("probe", sleeps, "readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}"),
			"Unhealthy", "the readiness probe of the container main fails: dial tcp",
		},
		{"node", withPodField("node", "nodeSelector: {disk: fast}"), "Unschedulable", "node affinity/selector"},
		{
			"claim", withPodField("claim", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]", volume),
			"UnboundClaim", "the volume claim data is not bound",
		},
		{"data", claim("data"), "UnboundClaim", "the volume claim data is not bound"},
		{
			"secret", podDeployment("secret", sleeps, "envFrom: [{secretRef: {name: key}}]"),
			"CreateContainerConfigError", `secret "key" not found`,
		},
		{
			"config", withPodField("config", "volumes: [{name: v, configMap: {name: settings}}]", volume),
			"FailedMount", `configmap "settings" not found`,
		},
		{"admission", withPodField("admission", "priorityClassName: none"), "FailedCreate", "no PriorityClass"},
		{
			"quota", strings.Replace(withPodField("quota", "activeDeadlineSeconds: 600\n      restartPolicy: Never"),
				"apps/v1\nkind: Deployment\nmetadata: {name: quota}\nspec:\n  selector: {matchLabels: {app: quota}}",
				"batch/v1\nkind: Job\nmetadata: {name: quota}\nspec:", 1),
			"FailedCreate", "exceeded quota",
		},
	}
	s.create("resourcequotas",
		`{apiVersion: v1, kind: ResourceQuota, metadata: {name: jobs},
		spec: {hard: {pods: "0"}, scopes: [Terminating]}}`)
	s.untilHas("resourcequotas/jobs", "status.hard.pods", "0")
	var manifests []string
	for _, e := range expected {
		manifests = append(manifests, e.manifest)
	}
	s.commit("shop/all.yaml", documents(manifests...))
	s.configure("reckon.yaml", `schedules: {git: "@every 1h", cluster: "@every 2s"}`)
	s.app("shop", "{automated: {prune: true, allowEmpty: true}}")
	d := s.start()

	for _, e := range expected {
		s.awaitCause("shop", e.name, e.reason)
	}
	then := nowFlag()
	checkCauses := func(explanation model.Explanation) {
		s.Helper()
		causes := map[string]model.ExplainedCause{}
		for _, cause := range explanation.Causes {
			causes[cause.Name] = cause
		}
		for _, e := range expected {
			check.Equal(s, "the reason of "+e.name, causes[e.name].Reason, e.reason)
			check.Contains(s, causes[e.name].Message, e.message)
		}
		check.Equal(s, "the exit code", causes["crash"].ExitCode, new(3))
		check.Equal(s, "the crashed container's log", causes["crash"].Log, "no drawer\n")
		check.Equal(s, "the probed container's log", causes["probe"].Log, "started\n")
	}
	checkCauses(s.explain("shop"))
	check.Contains(s, s.run("status"), "shop: Cause: ", "(and 9 more)")

	s.commitAndRefresh("shop/all.yaml", configMap("closed", "1"))
	s.untilHas("pods", "items", "[]")
	s.delete("persistentvolumeclaims/data")
	s.await("shop", "is well", func(st model.Status) bool { return st.Good() && len(st.Causes) == 0 })
	d.stop()

	checkCauses(s.explain("shop", then))
	check.Contains(s, s.run("explain shop", then), "shop was Synced and Progressing", "  | no drawer")
	check.Equal(s, "the records of the crash", s.sql("select count(*) from causes where name = 'crash'"), "1")
}

func testAFailedHooksLogIsKeptWithoutItsSecrets(s *podSite) {
	// One Secret is in git, and reckon knows the other only because the pod uses it.
	s.create("secrets", secret("foreign", "Zq7xK9pLm2Wv"))
	script := `seq 100; echo logging in with $A and $B; echo no such table; exit 3`
	env := "name: main, env: [{name: A, valueFrom: {secretKeyRef: {name: foreign, key: password}}}, " +
		"{name: B, value: Yr8wJ3nQd5Tb}],"
	hook := func(image string) string {
		manifest := job("migrate-", image, argo+"hook: PreSync", argo+"hook-delete-policy: HookFailed")
		return strings.Replace(manifest, "name: main,", env, 1)
	}
	s.commit("shop/hook.yaml", hook(s.loadImage("migrate:1", script, nil)),
		"shop/key.yaml", secret("key", "Yr8wJ3nQd5Tb"))
	s.app("shop", observeOnly)
	s.exits(1, "sync shop")
	s.exits(1, "sync shop")
	s.untilHas("pods", "items", "[]")

	causes := s.explain("shop").Causes
	check.Equal(s, "the causes", len(causes), 1)
	check.Equal(s, "whether it is a hook's", causes[0].Hook, true)
	check.Equal(s, "the reason", fmt.Sprint(causes[0].Reason, " ", *causes[0].ExitCode), "Error 3")
	check.Contains(s, causes[0].Log, "\n100\nlogging in with (secret) and (secret)\nno such table\n")
	check.Equal(s, "the lines", strings.Count(causes[0].Log, "\n"), 50)
	check.Lacks(s, s.outsidePrivate()+s.run("report --out -")+s.run("status -o json"), "no such table", "Zq7xK9pLm2Wv")

	check.Contains(s, s.webPage("/apps/shop"), "logging in with (secret) and (secret)")
	member := *s.site
	member.runAs = &syscall.Credential{Uid: 65534, Gid: 65534, Groups: []uint32{uint32(os.Getegid())}}
	withoutLogs := member.webPage("/apps/shop")
	check.Contains(s, withoutLogs, "exited with code 3", "The logs of containers are left out")
	check.Lacks(s, withoutLogs, "no such table")

	s.configure("reckon.yaml", "history: {logs: false}")
	s.commit("shop/hook.yaml", hook(s.loadImage("migrate:2", "true", nil)))
	s.run("sync shop")
	check.Equal(s, "the causes after the fix", s.explain("shop").Causes, nil)
	s.run("db compact")
	_, err := os.Stat(s.path("state/private/logs"))
	check.Equal(s, "whether the logs have gone", os.IsNotExist(err), true)
}

// A kill for memory needs a cgroup, and the lab leaves the host's alone. So this status is written as a kubelet would.
func TestAKillForMemoryIsACause(t *testing.T) {
	s := newSite(t)
	s.commit("shop/till.yaml", deployment("till", "slow:1"))
	s.app("shop", observeOnly)
	s.run("sync shop")
	s.untilHas("pods", "items.0.status.phase", "Running")
	s.editAs("kubelet", "pods/"+s.live("pods").Text("items.0.metadata.name")+"/status", `status: {containerStatuses: [
		{name: main, image: "slow:1", imageID: "", ready: false, restartCount: 4,
		state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {reason: OOMKilled, exitCode: 137}}}]}`)
	s.untilHas("deployments/till", "status.observedGeneration", "1")
	then := "--at=" + rows[model.Status](s, "refresh")[0].ObservedAt.String()
	s.commit("shop/till.yaml", deployment("till", "till:2"))
	s.run("sync shop")
	s.run("wait shop")

	check.Equal(t, "the causes now", s.explain("shop").Causes, nil)
	check.Contains(t, s.run("explain shop", then), "Deployment "+s.ns+"/till: OOMKilled: the container main was killed")
}

func TestAHealthyApplicationCostsNoRequestForCauses(t *testing.T) {
	s := newSite(t)
	sha := s.commit("shop/till.yaml", deployment("till", "till:1"))
	s.configure("reckon.yaml", `{autoRollback: 10m, schedules: {git: "@every 1s", cluster: "@every 1s"}}`)
	s.app("shop", automated)
	s.start()
	s.awaitGood("shop", sha)
	s.awaitPolls("shop", 2)

	from := s.requestCount()
	s.awaitPolls("shop", 3)
	check.Equal(t, "the requests", s.requests(from, func(r lab.Request) bool {
		return strings.Contains(r.String(), "/pods") || strings.Contains(r.String(), "/events")
	}), nil)
}
