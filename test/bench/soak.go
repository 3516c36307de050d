package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/reckon-cd/reckon/test/lab"
)

const (
	soakApps  = 10
	soakPolls = 2000
	// A cycle has one commit, one hand edit, and at its end one sample of each gauge.
	pollsPerCycle = 10
	// windowCycles is the length of the two windows that are compared.
	windowCycles = 40
)

// gauge is a figure that must not grow while the daemon runs.
type gauge struct {
	name, unit string
	// slack is how much higher the figure may be at the end.
	slack   float64
	read    func() float64
	samples []float64
}

// soak polls as fast as it can, with commits and hand edits in between, and compares an early window with the last.
func (b *bench) soak() {
	fmt.Printf("\n%d polls of %d applications, with a commit and a hand edit in every ten\n", soakPolls, soakApps)
	cluster := b.startCluster()
	defer cluster.Stop()
	s := b.newSite(cluster, soakApps)
	address := must(lab.FreeAddresses(b.ctx, 1))[0]
	s.settings += "\nmetrics: {listen: '" + address + "'}"
	s.configure()
	d := s.start()
	defer d.stop()

	gauges := d.gauges(address)
	for cycle := range soakPolls / pollsPerCycle {
		s.runCycle(cycle)
		for _, g := range gauges {
			g.samples = append(g.samples, g.read())
		}
	}

	report("Syncs", float64(d.syncs.Load()), noTarget, "")
	for _, g := range gauges {
		early := median(g.samples[windowCycles : 2*windowCycles])
		late := median(g.samples[len(g.samples)-windowCycles:])
		report(g.name+", polls 400 to 800", early, noTarget, g.unit)
		report(g.name+", the last 400", late, early+g.slack, g.unit)
	}
}

// runCycle works on one application. The applications take turns, and so do their three other ConfigMaps.
func (s *site) runCycle(cycle int) {
	app := cycle % soakApps
	for poll := range pollsPerCycle {
		switch poll {
		case 0:
			s.commitVersion(app, cycle*pollsPerCycle+2)
		case pollsPerCycle / 2:
			s.editByHand(app, 1+cycle/soakApps%3)
		}
		run(s.command("refresh"))
	}
}

// gauges reads the daemon alone, because a worker that comes and goes would hide its growth.
func (d *daemon) gauges(metricsAddress string) []*gauge {
	process := d.processDir()
	private := func() float64 { return memoryOf(process).private }
	rss := func() float64 { return memoryOf(process).rss }
	goroutines := func() float64 { return d.scrape(metricsAddress, "reckon_goroutines") }
	descriptors := func() float64 { return float64(len(must(os.ReadDir(process + "/fd")))) }
	walSize := func() float64 { return mib(must(os.Stat(d.path("state/reckon.db-wal"))).Size()) }
	return []*gauge{
		{name: "The daemon's private memory", unit: "MiB", slack: 3, read: private},
		{name: "The daemon's RSS", unit: "MiB", slack: 3, read: rss},
		{name: "Goroutines", slack: 5, read: goroutines},
		{name: "Descriptors", slack: 3, read: descriptors},
		{name: "The database's log", unit: "MiB", slack: 0.5, read: walSize},
	}
}

// scrape returns the value of a metric that has no labels.
func (b *bench) scrape(address, metric string) float64 {
	request := must(http.NewRequestWithContext(b.ctx, http.MethodGet, "http://"+address+"/metrics", nil))
	response, err := http.DefaultClient.Do(request)
	ok(err)
	defer response.Body.Close()

	_, after, _ := strings.Cut(string(must(io.ReadAll(response.Body))), "\n"+metric+" ")
	return must(strconv.ParseFloat(strings.Fields(after)[0], 64))
}
