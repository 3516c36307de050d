package main

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-cd/reckon/test/lab"
)

const podCount = 5000

const podFormat = `metadata: {name: till-%d, labels: {app: till}}
spec:
  nodeName: lab
  containers:
  - name: main
    image: "registry.invalid/till:1.0.0"
    ports: [{containerPort: 8080}]
    env: [{name: SITE, value: harbour}]
    resources: {requests: {cpu: 100m, memory: 64Mi}}
`

const podsUpsync = `apiVersion: reckon/v1
kind: Upsync
metadata: {name: pods}
spec: {resources: [{apiVersion: v1, kind: Pod}]}
`

// pods measures what upsynced pods add to a daemon at rest, beside a daemon that has none.
func (b *bench) pods() {
	fmt.Printf("\n%d mirrored pods, beside one application\n", podCount)
	cluster := b.startCluster()
	defer cluster.Stop()
	baselineSite := b.newSite(cluster, 1)
	s := b.newSite(cluster, 1)
	s.createPods()

	baselineSite.configure()
	s.configure()
	ok(lab.Files{"conf.d/pods.yaml": podsUpsync}.Write(s.path("config")))
	baseline := baselineSite.start()
	defer baseline.stop()
	d := s.start()
	defer d.stop()
	for s.countCopies() < podCount {
		b.sleep(time.Second / 4)
	}

	d.sleep(settleTime)
	var without restCost
	var measuring sync.WaitGroup
	measuring.Go(func() { without = baseline.measureRest(b.rest) })
	with := d.measureRest(b.rest)
	measuring.Wait()

	report("Private memory at rest that they add", median(with.private)-median(without.private), 20, "MiB")
	report("RSS at rest that they add", median(with.rss)-median(without.rss), noTarget, "MiB")
	report("CPU at rest that they add, a minute", with.cpuSeconds-without.cpuSeconds, noTarget, "s")
	report("Rows written for unchanged pods", float64(s.countCopies()-podCount), 0, "")
	report("Disk writes at rest, a minute", with.diskKiB, 100, "KiB")
	report("reckon get pods", timed(func() { run(s.command("get", "pods")) }), noTarget, "s")
}

func (s *site) createPods() {
	const concurrency = 8
	var creates errgroup.Group
	creates.SetLimit(concurrency)
	path := "/api/v1/namespaces/" + s.namespace + "/pods"
	for i := range podCount {
		creates.Go(func() error { return s.cluster.Create(s.ctx, path, "bench", fmt.Sprintf(podFormat, i)) })
	}
	ok(creates.Wait())
}

// countCopies returns how many versions of upsynced objects the database holds.
func (s *site) countCopies() int {
	headerAndCount := strings.Fields(run(s.command("query", "select count(*) as n from copies", "-o", "csv")))
	return must(strconv.Atoi(headerAndCount[1]))
}
