package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/test/lab"
)

// site is a node with its own repository, namespace and identity.
type site struct {
	*bench
	dir, namespace string
	apps           int
	cluster        *lab.Cluster
	user           lab.User
	repo           *lab.Repo
	git            *lab.GitHTTP
	settings       string
}

func (b *bench) startCluster(controllers bool) *lab.Cluster {
	return must(lab.StartCluster(b.ctx, b.folder(), controllers))
}

func (b *bench) newSite(cluster *lab.Cluster, apps int) *site {
	s := &site{bench: b, dir: b.folder(), apps: apps, cluster: cluster, user: cluster.NewUser(), settings: `schedules: {git: "@every 30s", cluster: "@every 30s"}`}
	s.namespace = "bench-" + filepath.Base(s.dir)
	s.repo = must(lab.NewRepo(b.ctx, s.path("git/repo")))
	must(s.repo.Commit(b.ctx, "Add the applications", repository(apps, s.namespace)))
	ok(s.user.WriteKubeconfig(s.path("kubeconfig"), cluster.Address))
	ok(cluster.Create(b.ctx, "/api/v1/namespaces", "bench", "metadata: {name: "+s.namespace+"}"))
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

// clear deletes the site's objects, so that they do not slow the lists of the next.
func (s *site) clear() {
	for prefix, resources := range map[string][]string{
		"/api/v1": {"configmaps", "secrets", "services", "serviceaccounts"}, "/apis/apps/v1": {"deployments"}, "/apis/rbac.authorization.k8s.io/v1": {"roles", "rolebindings"},
	} {
		for _, resource := range resources {
			ok(s.cluster.Delete(s.ctx, prefix+"/namespaces/"+s.namespace+"/"+resource))
		}
	}
}

func (s *site) configAt(app, n int) string {
	return fmt.Sprintf("/api/v1/namespaces/%s/configmaps/%s-config-%d", s.namespace, appName(app), n)
}

func (s *site) awaitVersion(app, n, version int) {
	s.until("a ConfigMap has its version", func() bool {
		return must(s.cluster.Get(s.ctx, s.configAt(app, n))).Text("data.version") == fmt.Sprint(version)
	})
}

// change commits a new version of an application's first ConfigMap.
func (s *site) change(app, version int) {
	must(s.repo.Commit(s.ctx, "Change "+appName(app), lab.Files{configPath(appName(app), 0): configMap(appName(app), 0, version)}))
}

func (s *site) command(arguments ...string) *exec.Cmd {
	command := exec.CommandContext(s.ctx, s.binary, arguments...)
	command.Env = append(os.Environ(), "RECKON_CONFIG="+s.path("config"), "RECKON_STATE="+s.path("state"), "KUBECONFIG="+s.path("kubeconfig"))
	command.SysProcAttr = lab.KillWithParent()
	return command
}

func run(command *exec.Cmd) []byte {
	var stderr strings.Builder
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		panic(fmt.Sprintf("%s: %v: %s", command, err, &stderr))
	}
	return output
}

// daemon is a running one.
type daemon struct {
	*site
	process *exec.Cmd
	// syncs counts those that have succeeded, and peak is the most memory seen.
	syncs, peak atomic.Int64
	ended       chan struct{}
}

// configure writes the configuration, and serves the repository.
func (s *site) configure() {
	s.git = must(lab.ServeHTTP(s.path("git"), false))
	files := lab.Files{"reckon.yaml": s.settings}
	for i := range s.apps {
		files["conf.d/"+appName(i)+".yaml"] = fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %s}
spec:
  source: {repoURL: %s/repo, path: apps/%[1]s}
  destination: {name: in-cluster, namespace: %[3]s}
  syncPolicy: {automated: {prune: true, selfHeal: true}}
`, appName(i), s.git.URL, s.namespace)
	}
	ok(files.Write(s.path("config")))
}

// start returns once every application has been synced.
func (s *site) start() *daemon {
	d := &daemon{site: s, process: s.command("daemon"), ended: make(chan struct{})}
	log, synced := must(d.process.StderrPipe()), make(chan struct{})
	ok(d.process.Start())
	go func() {
		defer close(d.ended)
		for lines := bufio.NewScanner(log); lines.Scan(); {
			line := lines.Text()
			if strings.Contains(line, "level=ERROR") || strings.Contains(line, "phase=Failed") {
				fmt.Fprintln(os.Stderr, line)
			}
			if strings.Contains(line, "phase=Succeeded") && d.syncs.Add(1) == int64(s.apps) || s.apps == 0 && strings.Contains(line, "msg=started") {
				close(synced)
			}
		}
	}()
	go d.sample()
	select {
	case <-synced:
	case <-d.ended:
		panic("the daemon ended early")
	}
	return d
}

func (d *daemon) stop() {
	_ = d.process.Process.Signal(os.Interrupt)
	<-d.ended
	_ = d.process.Wait()
	d.git.Close()
}

func (d *daemon) sample() {
	for tick := time.Tick(50 * time.Millisecond); ; {
		select {
		case <-d.ended:
			return
		case <-tick:
			d.peak.Store(max(d.peak.Load(), d.memory()))
		}
	}
}

// procField reads a line such as "VmRSS: 12 kB". It is empty for a process that has just ended.
func procField(file, name string) string {
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSuffix(text, " kB"), 10, 64)
	return n
}

// tree lists the folders in /proc of the daemon and its workers.
func (d *daemon) tree() []string {
	own := fmt.Sprint("/proc/", d.process.Process.Pid)
	all := []string{own}
	for _, file := range must(filepath.Glob(own + "/task/*/children")) {
		children, _ := os.ReadFile(file)
		for child := range strings.FieldsSeq(string(children)) {
			// Until it has replaced its program, a child shares the daemon's memory, and its arguments.
			if line, _ := os.ReadFile("/proc/" + child + "/cmdline"); !strings.HasSuffix(string(line), "daemon\x00") {
				all = append(all, "/proc/"+child)
			}
		}
	}
	return all
}

func (d *daemon) memory() (bytes int64) {
	for _, process := range d.tree() {
		bytes += number(procField(process+"/status", "VmRSS")) << 10
	}
	return bytes
}

// own is the daemon's memory in MiB without the pages of its program, which come and go.
func (d *daemon) own() float64 { return mib(number(procField(d.tree()[0]+"/status", "RssAnon")) << 10) }

// cpu is the seconds used so far, by workers that have ended too.
func (d *daemon) cpu() (seconds float64) {
	const ticks = 100
	for _, process := range d.tree() {
		text, _ := os.ReadFile(process + "/stat")
		if fields := strings.Fields(string(text)); len(fields) > 17 {
			for _, field := range fields[13:17] {
				seconds += float64(number(field)) / ticks
			}
		}
	}
	return seconds
}

func (d *daemon) written() int64 { return number(procField(d.tree()[0]+"/io", "write_bytes")) }

// resting is what a daemon costs while nothing changes. All but memory is for a minute.
type resting struct{ memory, mean, most, own, cpu, requests, writes, git, disk float64 }

// watchRest begins once the worker has gone and the first sync has died down. Its memory is the window's median.
func (d *daemon) watchRest() (r resting) {
	d.sleep(10 * time.Second)
	cpu, written, fetched, asked := d.cpu(), d.written(), d.git.Bytes.Load(), len(must(d.user.Requests()))
	var memory, own []float64
	for began := time.Now(); time.Since(began) < d.rest; d.sleep(time.Second) {
		memory, own = append(memory, mib(d.memory())), append(own, d.own())
	}
	minutes := d.rest.Minutes()
	for _, request := range must(d.user.Requests())[asked:] {
		if r.requests += 1 / minutes; request.Writes() {
			r.writes++
		}
	}
	r.memory, r.own, r.cpu = median(memory), median(own), (d.cpu()-cpu)/minutes
	for _, sample := range memory {
		r.mean, r.most = r.mean+sample/float64(len(memory)), max(r.most, sample)
	}
	r.git, r.disk = float64(d.git.Bytes.Load()-fetched)/minutes, float64(d.written()-written)/1024/minutes
	return r
}
