package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// history measures a repository with a long past, and a git mirror that is fetched into again and again.
func (b *bench) history() {
	const (
		commits    = 10000
		commitSize = 20 << 10
		fetches    = 1000
	)
	fmt.Printf("\nOne application in a repository of %d commits\n", commits)
	cluster := b.startCluster()
	defer cluster.Stop()

	baseline := b.newSite(cluster, 1).peakOfFirstSync()
	s := b.newSite(cluster, 1)
	s.addRandomCommits(commits, commitSize)
	report("The repository", mib(diskUse(s.path("git/repo/.git"))), noTarget, "MiB")
	peak := s.peakOfFirstSync()
	report("Peak private memory that its past adds", peak.private-baseline.private, noTarget, "MiB")
	report("Peak RSS that its past adds", peak.rss-baseline.rss, 10, "MiB")

	ok(os.RemoveAll(s.path("state")))
	s.configure()
	d := s.start()
	defer d.stop()
	var sizes []float64
	for i := range fetches {
		s.commitVersion(0, i+2)
		run(s.command("refresh"))
		sizes = append(sizes, mib(diskUse(s.path("state/private/mirrors"))))
	}

	early := slices.Max(sizes[:fetches/2])
	report("The mirror at its largest in the first 500 fetches", early, noTarget, "MiB")
	report("And in the next 500", slices.Max(sizes[fetches/2:]), 1.1*early, "MiB")
}

func (s *site) peakOfFirstSync() memory {
	s.configure()
	d := s.start()
	defer d.stop()
	s.sleep(time.Second)
	return d.peakMemory()
}

// addRandomCommits adds commits that each replace a file with size random bytes.
func (s *site) addRandomCommits(commits, size int) {
	const format = "commit refs/heads/main\ncommitter Lab <lab@example.invalid> %d +0000\ndata 5\nNoise\n" +
		"%sM 644 inline noise\ndata %d\n%s\n"
	const firstTimestamp int64 = 1e9
	command := exec.CommandContext(s.ctx, "git", "-C", s.repo.Dir, "fast-import", "--quiet")
	input := must(command.StdinPipe())
	ok(command.Start())

	random := rand.NewChaCha8([32]byte{})
	content := make([]byte, size)
	// Only the first commit has to name its parent.
	parent := "from refs/heads/main^0\n"
	for i := range commits {
		must(random.Read(content))
		must(fmt.Fprintf(input, format, firstTimestamp+int64(i), parent, size, content))
		parent = ""
	}
	ok(errors.Join(input.Close(), command.Wait()))
	must(s.repo.Git(s.ctx, "reset", "-q", "--hard"))
}

// diskUse returns the bytes that a folder takes on disk.
func diskUse(dir string) (size int64) {
	const blockSize = 512
	ok(filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		// The daemon may delete a file during the walk.
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		size += info.Sys().(*syscall.Stat_t).Blocks * blockSize
		return nil
	}))
	return size
}
