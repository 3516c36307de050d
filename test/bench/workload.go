package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/test/lab"
)

// smallFirstSync is that of 50 applications, once it has been measured.
var smallFirstSync = none

// workload measures a first sync beside its baselines, and then the daemon at rest and in use.
func (b *bench) workload(apps int) {
	fmt.Printf("\n%d applications of ten objects\n", apps)
	cluster := b.startCluster(false)
	defer cluster.Stop()
	kubectl := must(lab.Kubectl.Find(b.ctx))["kubectl"]
	// The API server's first applies load its schemas.
	b.newSite(cluster, 20).floor(kubectl)

	small := apps == 50
	var floors, firsts, ratios, used []float64
	var d *daemon
	var peak int64
	s := b.newSite(cluster, apps)
	if b.kubectl {
		version, _, _ := strings.Cut(string(run(exec.CommandContext(b.ctx, kubectl, "version", "--client"))), "\n")
		report("kubectl "+strings.TrimPrefix(version, "Client Version: ")+" apply --server-side -k", timed(func() {
			run(exec.CommandContext(b.ctx, kubectl, "--kubeconfig", s.path("kubeconfig"), "--cache-dir", s.path("cache"), "apply", "--server-side", "-k", s.repo.Dir))
		}), none, "s")
	}
	for range map[bool]int{true: b.rounds, false: 1}[small] {
		if d != nil {
			d.stop()
			peak = max(peak, d.peak.Load())
		}
		s.clear()
		floor := b.newSite(cluster, apps).floor(kubectl)
		s = b.newSite(cluster, apps)
		s.configure()
		first := timed(func() { d = s.start() })
		used = append(used, d.cpu())
		floors, firsts, ratios = append(floors, floor), append(firsts, first), append(ratios, first/floor)
	}
	defer d.stop()
	// Most targets are set for the small workload alone.
	target := func(figure float64) float64 { return map[bool]float64{true: figure, false: none}[small] }
	report("The floor: rendered beforehand, on eight connections", median(floors), none, "s")
	report("First sync", median(firsts), none, "s")
	report("CPU that reckon used for it", median(used), none, "s")
	report("First sync, to the floor", median(ratios), target(1.5), "x")
	if small {
		smallFirstSync = median(firsts)
	} else if smallFirstSync != none {
		report("First sync, to that of 50", median(firsts)/smallFirstSync, 11, "x")
	}

	if b.rest == 0 {
		return
	}
	r := d.watchRest()
	report("Memory at rest", r.memory, min(target(60), 100), "MiB")
	report("Its mean", r.mean, none, "MiB")
	report("Its highest", r.most, none, "MiB")
	report("Of the median, not pages of the program", r.own, none, "MiB")
	report("CPU at rest, a minute", r.cpu, target(0.1), "s")
	report("API requests at rest, a minute", r.requests, target(20), "")
	report("Writes among them", r.writes, 0, "")
	report("Git bytes at rest, a minute", r.git, target(732), "B")
	report("Disk writes at rest, a minute", r.disk, target(100), "KiB")

	var commits, heals []float64
	for i := range 5 {
		// The worker has gone by then, as it has when a real commit comes.
		b.sleep(6 * time.Second)
		s.change(i, 2)
		refresh := s.command("refresh", appName(i))
		commits = append(commits, timed(func() {
			ok(refresh.Start())
			s.awaitVersion(i, 0, 2)
		}))
		ok(refresh.Wait())
		b.sleep(time.Second)
		heals = append(heals, timed(func() {
			ok(cluster.Patch(b.ctx, s.configAt(i, 1), "kubectl-edit", `data: {version: "9"}`))
			s.awaitVersion(i, 1, 1)
		}))
	}
	report("Commit to applied", median(commits), target(0.35), "s")
	report("Hand edit to healed", median(heals), target(0.15), "s")
	report("Peak memory, with the worker", mib(max(peak, d.peak.Load())), target(140), "MiB")
}

// floor times the applies alone.
func (s *site) floor(kubectl string) float64 {
	const connections = 8
	type apply struct {
		path string
		body []byte
	}
	var documents []string
	for i := 0; i < s.apps; i += 10 {
		// Kustomize's time grows with the square of what it is given.
		batch := lab.Files{"batch/kustomization.yaml": "resources:\n"}
		for n := i; n < min(i+10, s.apps); n++ {
			batch["batch/kustomization.yaml"] += "- ../apps/" + appName(n) + "\n"
		}
		ok(batch.Write(s.repo.Dir))
		documents = append(documents, strings.Split(string(run(exec.CommandContext(s.ctx, kubectl, "kustomize", s.repo.Dir+"/batch"))), "\n---\n")...)
	}
	applies := make(chan apply, len(documents))
	for _, document := range documents {
		body, o := must(yaml.YAMLToJSON([]byte(document))), lab.Object{}
		ok(o.UnmarshalJSON(body))
		prefix := map[bool]string{true: "/api/", false: "/apis/"}[o.GetAPIVersion() == "v1"]
		applies <- apply{fmt.Sprintf("%s%s/namespaces/%s/%ss/%s?fieldManager=floor", prefix, o.GetAPIVersion(), s.namespace, strings.ToLower(o.GetKind()), o.GetName()), body}
	}
	close(applies)
	config := must(clientcmd.BuildConfigFromFlags("", s.path("kubeconfig")))
	// With a dialer of its own, each client has its own connection.
	config.Dial = (&net.Dialer{}).DialContext
	defer s.clear()
	return timed(func() {
		var all sync.WaitGroup
		for range connections {
			all.Go(func() {
				client := must(rest.HTTPClientFor(config))
				for a := range applies {
					request := must(http.NewRequestWithContext(s.ctx, http.MethodPatch, config.Host+a.path, bytes.NewReader(a.body)))
					request.Header.Set("Content-Type", "application/apply-patch+yaml")
					response, err := client.Do(request)
					ok(err)
					answer := must(io.ReadAll(response.Body))
					if ok(response.Body.Close()); response.StatusCode != http.StatusCreated {
						panic(string(answer))
					}
				}
			})
		}
		all.Wait()
	})
}
