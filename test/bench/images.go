package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/reckon-cd/reckon/test/lab"
)

// The scenario "images" carries this many images of one random layer each, which makes 5 GiB.
const (
	imageCount = 10
	layerSize  = 512 << 20
	// imageMemoryTarget is in MiB. importTimeTarget is a multiple of the time that sha256sum and cp take together.
	imageMemoryTarget = 150
	importTimeTarget  = 1.5
)

const imagesApplicationFormat = `apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: shop}
spec: {source: {repoURL: %q, path: .}, destination: {name: in-cluster}}
`

// images measures a bundle's way from a real registry into a node. It needs 20 GiB of disk, and no cluster.
func (b *bench) images() {
	fmt.Println("A bundle of 5 GiB of images")
	office, file := b.newFolder(), b.newFolder()
	defer os.Remove(file)

	registry := must(lab.StartRegistry(b.ctx, filepath.Join(office, "registry")))
	defer registry.Stop()
	b.prepareOffice(office, registry)
	seconds, peak := measure(b.reckonIn(office, "bundle", "create", "--images", "--out", file))
	report("Create", seconds, noTarget, "s")
	report("Its peak RSS", peak, imageMemoryTarget, "MiB")
	ok(os.RemoveAll(office))

	// Each step starts with the bundle in the page cache, and with nothing waiting to be written.
	copied := b.newFolder()
	syscall.Sync()
	floor := timed(func() {
		run(exec.CommandContext(b.ctx, "sha256sum", file))
		run(exec.CommandContext(b.ctx, "cp", "--reflink=never", file, copied))
	})
	ok(os.Remove(copied))
	report("sha256sum and cp", floor, noTarget, "s")
	b.importAlone(file, floor)
	b.importThroughDaemon(file, floor)
}

func (b *bench) prepareOffice(dir string, registry *lab.Registry) {
	manifests := lab.Files{}
	for i := range imageCount {
		content := make([]byte, layerSize)
		must(io.ReadFull(rand.NewChaCha8([32]byte{byte(i)}), content))
		name := fmt.Sprint("shop/till:", i)
		must(registry.Push(b.ctx, name, must(lab.BuildImage(name, nil, lab.Files{"data": string(content)}))))
		const format = "{apiVersion: v1, kind: Pod, metadata: {name: p%d}, spec: {containers: [{image: '%s/%s'}]}}"
		manifests[fmt.Sprint(i, ".yaml")] = fmt.Sprintf(format, i, registry.Address, name)
	}
	repo := filepath.Join(dir, "repo")
	must(must(lab.NewRepo(b.ctx, repo)).Commit(b.ctx, "Add the pods", manifests))
	ok(lab.Files{
		"config/conf.d/shop.yaml": fmt.Sprintf(imagesApplicationFormat, repo),
		".docker/config.json":     lab.DockerConfig(registry.Address),
	}.Write(dir))
}

func (b *bench) importAlone(file string, floor float64) {
	node := b.newFolder()
	defer os.RemoveAll(node)
	syscall.Sync()
	seconds, peak := measure(b.reckonIn(node, "bundle", "import", file))
	report("Import, with no daemon", seconds, noTarget, "s")
	report("To sha256sum and cp", seconds/floor, importTimeTarget, "x")
	report("Its peak RSS", peak, imageMemoryTarget, "MiB")
}

func (b *bench) importThroughDaemon(file string, floor float64) {
	node := b.newFolder()
	defer os.RemoveAll(node)
	d := startSampled(b.reckonIn(node, "daemon"))
	b.until("the daemon listens", func() bool {
		_, err := os.Stat(filepath.Join(node, "state/reckon.sock"))
		return err == nil
	})

	syscall.Sync()
	seconds, peak := measure(b.reckonIn(node, "bundle", "import", file))
	ok(d.process.Process.Signal(os.Interrupt))
	report("Import, through the daemon", seconds, noTarget, "s")
	report("To sha256sum and cp", seconds/floor, importTimeTarget, "x")
	report("Peak RSS of the command and the daemon", peak+d.waitForPeak(), imageMemoryTarget, "MiB")
}

// measure runs a command that must succeed, and returns its time and the peak RSS of it and its workers.
func measure(command *exec.Cmd) (seconds, peak float64) {
	seconds = timed(func() { peak = startSampled(command).waitForPeak() })
	return seconds, peak
}

func startSampled(command *exec.Cmd) *daemon {
	d := &daemon{process: command, ended: make(chan struct{})}
	command.Stderr = &strings.Builder{}
	ok(command.Start())
	go d.samplePeak()
	return d
}

func (d *daemon) waitForPeak() (rss float64) {
	defer close(d.ended)
	if err := d.process.Wait(); err != nil {
		panic(fmt.Sprintf("%s: %v: %s", d.process, err, d.process.Stderr))
	}
	return d.peakMemory().rss
}

// reckonIn returns a command that has all its files under dir, and finds no cluster.
func (b *bench) reckonIn(dir string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(b.ctx, b.binary, arguments...)
	command.Env = []string{
		"HOME=" + dir, "RECKON_CONFIG=" + dir + "/config", "RECKON_STATE=" + dir + "/state",
		"KUBECONFIG=" + dir + "/none",
	}
	command.SysProcAttr = lab.KillWithParent()
	return command
}
