package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-cd/reckon/test/lab"
)

func diskUse(dir string) (size int64) {
	ok(filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	}))
	return size
}

const pod = `{metadata: {name: till-%d, labels: {app: till}}, spec: {nodeName: lab, containers: [{name: main, image: "registry.invalid/till:1.0.0",
  ports: [{containerPort: 8080}], env: [{name: SITE, value: harbour}], resources: {requests: {cpu: 100m, memory: 64Mi}}}]}}`

// pods measures what mirrors add to a daemon at rest.
func (b *bench) pods() {
	const count = 5000
	fmt.Printf("\n%d mirrored pods, beside one application\n", count)
	cluster := b.startCluster(false)
	defer cluster.Stop()
	bare, s := b.newSite(cluster, 1), b.newSite(cluster, 1)
	var all errgroup.Group
	all.SetLimit(8)
	for i := range count {
		all.Go(func() error {
			return cluster.Create(b.ctx, "/api/v1/namespaces/"+s.namespace+"/pods", "bench", fmt.Sprintf(pod, i))
		})
	}
	ok(all.Wait())
	bare.configure()
	s.configure()
	ok(lab.Files{"conf.d/pods.yaml": "{apiVersion: reckon/v1, kind: Upsync, metadata: {name: pods}, spec: {resources: [{apiVersion: v1, kind: Pod}]}}"}.Write(s.path("config")))
	plain, d := bare.start(), s.start()
	defer plain.stop()
	defer d.stop()
	copies := func() int64 {
		return number(strings.Fields(string(run(s.command("query", "select count(*) as n from copies", "-o", "csv"))))[1])
	}
	for copies() < count {
		b.sleep(time.Second / 4)
	}
	var without resting
	all.Go(func() error {
		without = plain.watchRest()
		return nil
	})
	with := d.watchRest()
	ok(all.Wait())
	report("Memory at rest that they add, less the program", with.own-without.own, 20, "MiB")
	report("CPU at rest that they add, a minute", with.cpu-without.cpu, none, "s")
	report("Rows written for unchanged pods", float64(copies()-count), 0, "")
	report("Disk writes at rest, a minute", with.disk, 100, "KiB")
	report("reckon get pods", timed(func() { run(s.command("get", "pods")) }), none, "s")
}

// history measures a repository with a long past, and a mirror that is fetched into again and again.
func (b *bench) history() {
	const commits, each, fetches = 10000, 20 << 10, 1000
	fmt.Printf("\nOne application in a repository of %d commits\n", commits)
	cluster := b.startCluster(false)
	defer cluster.Stop()
	peak := func(s *site) float64 {
		s.configure()
		d := s.start()
		defer d.stop()
		b.sleep(time.Second)
		return mib(d.peak.Load())
	}
	small, s := peak(b.newSite(cluster, 1)), b.newSite(cluster, 1)
	s.lengthen(commits, each)
	report("The repository", mib(diskUse(s.path("git/repo/.git"))), none, "MiB")
	report("Peak memory that its past adds", peak(s)-small, 10, "MiB")

	ok(os.RemoveAll(s.path("state")))
	s.configure()
	d := s.start()
	defer d.stop()
	var sizes []float64
	for i := range fetches {
		s.change(0, i+2)
		run(s.command("refresh"))
		sizes = append(sizes, mib(diskUse(s.path("state/private/mirrors"))))
	}
	report("The mirror at its largest in the first 500 fetches", slices.Max(sizes[:fetches/2]), none, "MiB")
	report("And in the next 500", slices.Max(sizes[fetches/2:]), 1.1*slices.Max(sizes[:fetches/2]), "MiB")
}

// lengthen adds commits that each replace a file with noise.
func (s *site) lengthen(commits, size int) {
	command := exec.CommandContext(s.ctx, "git", "-C", s.repo.Dir, "fast-import", "--quiet")
	in := must(command.StdinPipe())
	ok(command.Start())
	random, noise, from := rand.NewChaCha8([32]byte{}), make([]byte, size), "from refs/heads/main^0\n"
	for i := range commits {
		must(random.Read(noise))
		must(fmt.Fprintf(in, "commit refs/heads/main\ncommitter Lab <lab@example.invalid> %d +0000\ndata 5\nNoise\n%sM 644 inline noise\ndata %d\n%s\n", 1e9+int64(i), from, size, noise))
		from = ""
	}
	ok(errors.Join(in.Close(), command.Wait()))
	must(s.repo.Git(s.ctx, "reset", "-q", "--hard"))
}

// soak polls as fast as it can, with commits and hand edits in between, and compares an early stretch with the last.
func (b *bench) soak() {
	const polls, apps, stretch = 2000, 10, 400
	fmt.Printf("\n%d polls of %d applications, with a commit and a hand edit in every ten\n", polls, apps)
	cluster := b.startCluster(false)
	defer cluster.Stop()
	s, address := b.newSite(cluster, apps), must(lab.FreeAddresses(b.ctx, 1))[0]
	s.settings += "\nmetrics: {listen: '" + address + "'}"
	s.configure()
	d := s.start()
	defer d.stop()
	gauges := []struct {
		name, unit string
		slack      float64
		read       func() float64
		seen       []float64
	}{
		{name: "The daemon's memory", unit: "MiB", slack: 3, read: func() float64 { return mib(number(procField(d.tree()[0]+"/status", "VmRSS")) << 10) }},
		{name: "Goroutines", slack: 5, read: func() float64 { return b.scrape(address, "reckon_goroutines") }},
		{name: "Descriptors", slack: 3, read: func() float64 { return float64(len(must(os.ReadDir(d.tree()[0] + "/fd")))) }},
		{name: "The database's log", unit: "MiB", slack: 0.5, read: func() float64 { return mib(must(os.Stat(s.path("state/reckon.db-wal"))).Size()) }},
	}
	for i := range polls {
		app := i / 10 % apps
		switch i % 10 {
		case 0:
			s.change(app, i+2)
		case 5:
			ok(cluster.Patch(b.ctx, s.configAt(app, 1+i/100%3), "kubectl-edit", `data: {version: "9"}`))
		}
		run(s.command("refresh"))
		for g := 0; i%10 == 9 && g < len(gauges); g++ {
			gauges[g].seen = append(gauges[g].seen, gauges[g].read())
		}
	}
	report("Syncs", float64(d.syncs.Load()), none, "")
	for _, g := range gauges {
		early := median(g.seen[stretch/10 : 2*stretch/10])
		report(g.name+", polls 400 to 800", early, none, g.unit)
		report(g.name+", the last 400", median(g.seen[len(g.seen)-stretch/10:]), early+g.slack, g.unit)
	}
}

func (b *bench) scrape(address, metric string) float64 {
	response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(b.ctx, http.MethodGet, "http://"+address+"/metrics", nil)))
	ok(err)
	defer response.Body.Close()
	_, rest, _ := strings.Cut(string(must(io.ReadAll(response.Body))), "\n"+metric+" ")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
}
