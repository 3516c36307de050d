package main

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"
)

const (
	// fastPollInterval makes the polls of an hour pass in four minutes.
	fastPollInterval = 2 * time.Second
	pollsPerHour     = int(time.Hour / pollInterval)
	manyTags         = 2000
)

// hour makes an hour's polls of the small workload in quick succession, and then the checkpoint and the backup
// that an hour brings. It is also the measure of frequent polls, and of a repository with many tags.
func (b *bench) hour() {
	const format = "\n%d applications, %d polls at one every %s, and %d tags\n"
	fmt.Printf(format, smallWorkload, pollsPerHour, fastPollInterval, manyTags)
	cluster := b.startCluster()
	defer cluster.Stop()
	s := b.newSite(cluster, smallWorkload)
	ok(s.repo.AddTags(b.ctx, manyTags))
	// Retention runs four times in this span, which is once in 20 polls, as it does on a real node.
	s.settings = pollEvery(fastPollInterval) + "\nhistory: {detail: 160s}"
	s.configure()
	d := s.start()

	d.sleep(settleTime)
	writtenBefore := d.bytesWritten()
	cost := d.measureRest(time.Duration(pollsPerHour) * fastPollInterval)
	d.forceBackup()
	// A daemon that stops makes a checkpoint.
	d.stop()
	written := d.bytesWrittenInAll() - writtenBefore

	reportMemory("Private memory", cost.private, 25)
	report("RSS, at its highest", slices.Max(cost.rss), noTarget, "MiB")
	report("Git bytes a quiet poll, with the tags", cost.gitBytes*fastPollInterval.Minutes(), gitBytesTarget, "B")
	report("Disk writes a minute at 30 s polls, all included", float64(written)/1024/time.Hour.Minutes(), 100, "KiB")
}

// forceBackup has the daemon renew its automatic backup, as it does after each suspension.
func (d *daemon) forceBackup() {
	began := time.Now()
	run(d.command("suspend", appName(0)))
	d.until("the backup has been renewed", func() bool {
		backup, err := os.Stat(d.path("state/private/backup.db"))
		return err == nil && backup.ModTime().After(began)
	})
}

// bytesWrittenInAll is bytesWritten for a daemon that has stopped.
func (d *daemon) bytesWrittenInAll() int64 {
	const blockSize = 512
	return d.process.ProcessState.SysUsage().(*syscall.Rusage).Oublock * blockSize
}
