package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/test/lab"
)

// The sizes of the two workloads, in applications.
const (
	smallWorkload = 50
	largeWorkload = 500
)

const (
	// warmUpApps is the size of the applies with which the API server loads its schemas.
	warmUpApps = 20
	// largeRounds is the most first syncs of the large workload that are timed, since a round takes a minute.
	largeRounds = 3
	// latencySamples is how often a commit and a hand edit are timed.
	latencySamples = 5
	// workerExitTime is how long after a render the worker is sure to have exited.
	workerExitTime = 6 * time.Second
)

// pollInterval is how often the workloads poll git and the cluster.
const pollInterval = 30 * time.Second

// These targets at rest are by the size of the workload: private memory in MiB, and seconds of CPU a minute.
var (
	privateMemoryTargets = map[int]float64{smallWorkload: 20, largeWorkload: 45}
	cpuTargets           = map[int]float64{smallWorkload: 0.05, largeWorkload: 0.2}
)

// gitBytesTarget is what a quiet poll of a repository may cost, however many tags that has.
const gitBytesTarget = 700

// workload measures a first sync beside its baselines, and then the daemon at rest and in use.
func (b *bench) workload(apps int) {
	if b.against != "" {
		b.compare(apps)
		return
	}
	fmt.Printf("\n%d applications of ten objects\n", apps)
	cluster := b.startCluster()
	defer cluster.Stop()
	kubectl := must(lab.Kubectl.Find(b.ctx))["kubectl"]
	b.newSite(cluster, warmUpApps).floor(kubectl)
	// With the large workload, kubectl's Kustomize would take minutes.
	if b.kubectl && apps == smallWorkload {
		b.newSite(cluster, apps).reportKubectl(kubectl)
	}

	rounds := b.rounds
	if apps == largeWorkload {
		rounds = min(rounds, largeRounds)
	}
	var syncs firstSyncs
	var peak memory
	d := syncs.measure(b, cluster, apps, kubectl)
	for range rounds - 1 {
		d.stop()
		d.deleteObjects()
		peak = peak.max(d.peakMemory())
		d = syncs.measure(b, cluster, apps, kubectl)
	}
	defer d.stop()
	syncs.report()
	if b.rest == 0 {
		return
	}

	d.reportRest()
	d.reportLatencies(median(syncs.floors))
	peak = peak.max(d.peakMemory())
	report("Peak private memory, with the worker", peak.private, noTarget, "MiB")
	report("Peak RSS, with the worker", peak.rss, d.ifSmall(120), "MiB")
}

// ifSmall returns a target that is set for the small workload alone.
func (s *site) ifSmall(target float64) float64 {
	if s.apps != smallWorkload {
		return noTarget
	}
	return target
}

func (s *site) reportKubectl(kubectl string) {
	version, _, _ := strings.Cut(run(exec.CommandContext(s.ctx, kubectl, "version", "--client")), "\n")
	version = strings.TrimPrefix(version, "Client Version: ")

	apply := exec.CommandContext(s.ctx, kubectl, "--kubeconfig", s.path("kubeconfig"), "--cache-dir", s.path("cache"),
		"apply", "--server-side", "-k", s.repo.Dir)
	report("kubectl "+version+" apply --server-side -k", timed(func() { run(apply) }), noTarget, "s")
	s.deleteObjects()
}

// firstSyncs holds the figures of each round.
type firstSyncs struct {
	floors, times, ratios, cpu []float64
}

// measure adds a round, in which the floor and a first sync each get a new site. It leaves the daemon running.
func (f *firstSyncs) measure(b *bench, cluster *lab.Cluster, apps int, kubectl string) (d *daemon) {
	floor := b.newSite(cluster, apps).floor(kubectl)
	s := b.newSite(cluster, apps)
	s.configure()
	seconds := timed(func() { d = s.start() })

	f.cpu = append(f.cpu, d.cpu())
	f.floors = append(f.floors, floor)
	f.times = append(f.times, seconds)
	f.ratios = append(f.ratios, seconds/floor)
	return d
}

func (f *firstSyncs) report() {
	report("The floor: rendered beforehand, on eight connections", median(f.floors), noTarget, "s")
	report("First sync", median(f.times), noTarget, "s")
	report("CPU that reckon used for it", median(f.cpu), noTarget, "s")
	report("First sync, to the floor", median(f.ratios), 1.5, "x")
}

func (d *daemon) reportRest() {
	d.sleep(settleTime)
	cost := d.measureRest(d.rest)
	reportMemory("Private memory at rest", cost.private, privateMemoryTargets[d.apps])
	// The kernel may drop the program's pages during the window, which is no merit of reckon's.
	report("RSS at rest, at its highest", slices.Max(cost.rss), d.ifSmall(70), "MiB")
	report("CPU at rest, a minute", cost.cpuSeconds, cpuTargets[d.apps], "s")
	report("API requests at rest, a minute", cost.requests, d.ifSmall(16), "")
	report("Writes among them", cost.writes, 0, "")
	report("Git bytes a quiet poll", cost.gitBytes*pollInterval.Minutes(), gitBytesTarget, "B")
	report("Disk writes a minute, without the hourly work", cost.diskKiB, noTarget, "KiB")
}

// reportMemory holds the median of the samples to the target.
func reportMemory(what string, samples []float64, target float64) {
	report(what, median(samples), target, "MiB")
	report("Its mean", mean(samples), noTarget, "MiB")
	report("Its highest", slices.Max(samples), noTarget, "MiB")
}

// reportLatencies prints the floor again, since that shows how fast the machine was in this run.
func (s *site) reportLatencies(floor float64) {
	var commits, heals []float64
	for app := range latencySamples {
		// A real commit finds no worker running, so this one must not either.
		s.sleep(workerExitTime)
		commit, heal := s.timeCommitAndHeal(app)
		commits, heals = append(commits, commit), append(heals, heal)
	}
	report("Commit to applied", median(commits), s.ifSmall(0.2), "s")
	report("Hand edit to healed", median(heals), s.ifSmall(0.05), "s")
	report("The floor, to read these two against", floor, noTarget, "s")
}

// timeCommitAndHeal returns the seconds that one application takes to apply a commit, and to heal a hand edit.
func (s *site) timeCommitAndHeal(app int) (commit, heal float64) {
	s.commitVersion(app, 2)
	refresh := s.command("refresh", appName(app))
	commit = timed(func() {
		ok(refresh.Start())
		s.awaitVersion(app, 0, 2)
	})
	ok(refresh.Wait())

	s.sleep(time.Second)
	heal = timed(func() {
		s.editByHand(app, 1)
		s.awaitVersion(app, 1, 1)
	})
	return commit, heal
}
