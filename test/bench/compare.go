package main

import (
	"fmt"
	"math"

	"github.com/reckon-cd/reckon/test/lab"
)

// pairs holds one kind of figure, taken in turns from the program under test and from the one it is compared with.
type pairs struct {
	what        string
	this, other []float64
}

func (p *pairs) add(isOther bool, figure float64) {
	if isOther {
		p.other = append(p.other, figure)
	} else {
		p.this = append(p.this, figure)
	}
}

// ratio returns the geometric mean of this to other, and the bounds that lie two standard errors from it.
func (p *pairs) ratio() (low, middle, high float64) {
	logs := make([]float64, len(p.this))
	for i := range logs {
		logs[i] = math.Log(p.this[i] / p.other[i])
	}
	centre, margin := mean(logs), 2*standardError(logs)
	return math.Exp(centre - margin), math.Exp(centre), math.Exp(centre + margin)
}

func (p *pairs) report() {
	low, middle, high := p.ratio()
	const format = "  %-28s %7.4g s against %7.4g s: %.3f times as much (%.3f to %.3f)\n"
	fmt.Printf(format, p.what, median(p.this), median(p.other), middle, low, high)
}

// contender is one of the two programs that are compared.
type contender struct {
	binary  string
	isOther bool
}

// inTurns returns both programs. Each goes first in every other round, so that neither gains by its place.
func (b *bench) inTurns(round int) [2]contender {
	this, other := contender{binary: b.binary}, contender{binary: b.against, isOther: true}
	if round%2 == 0 {
		return [2]contender{this, other}
	}
	return [2]contender{other, this}
}

// compare times a workload with two programs in turns. A machine's speed can change more between two runs of the
// benchmark than a program's does between two commits, so only figures that were taken side by side tell them apart.
func (b *bench) compare(apps int) {
	fmt.Printf("\n%d applications of ten objects, in %d turns with %s\n", apps, b.rounds, b.against)
	cluster := b.startCluster()
	defer cluster.Stop()
	b.newSite(cluster, warmUpApps).floor(must(lab.Kubectl.Find(b.ctx))["kubectl"])

	b.compareFirstSyncs(cluster, apps)
	if b.rest > 0 {
		b.compareLatencies(cluster, apps)
	}
}

func (b *bench) compareFirstSyncs(cluster *lab.Cluster, apps int) {
	times, cpu := pairs{what: "First sync"}, pairs{what: "CPU that reckon used for it"}
	for round := range b.rounds {
		for _, c := range b.inTurns(round) {
			s := b.newSiteFor(c, cluster, apps)
			var d *daemon
			times.add(c.isOther, timed(func() { d = s.start() }))
			cpu.add(c.isOther, d.cpu())
			d.stop()
			d.deleteObjects()
		}
	}
	times.report()
	cpu.report()
}

func (b *bench) compareLatencies(cluster *lab.Cluster, apps int) {
	daemons := map[contender]*daemon{}
	for _, c := range b.inTurns(0) {
		daemons[c] = b.newSiteFor(c, cluster, apps).start()
		defer daemons[c].stop()
	}
	b.sleep(settleTime)

	commits, heals := pairs{what: "Commit to applied"}, pairs{what: "Hand edit to healed"}
	for round := range min(b.rounds, apps) {
		b.sleep(workerExitTime)
		for _, c := range b.inTurns(round) {
			commit, heal := daemons[c].timeCommitAndHeal(round)
			commits.add(c.isOther, commit)
			heals.add(c.isOther, heal)
		}
	}
	commits.report()
	heals.report()
}

// newSiteFor returns a site that is ready to start one of the two programs.
func (b *bench) newSiteFor(c contender, cluster *lab.Cluster, apps int) *site {
	s := b.newSite(cluster, apps)
	s.binary = c.binary
	s.configure()
	return s
}
