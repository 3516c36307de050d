// Command demo plays the story, and then serves the pages of its node and its fleet until it is interrupted.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/reckon-cd/reckon/test/lab"
	"github.com/reckon-cd/reckon/test/story"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo RECKON-BINARY")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, binary string) error {
	dir, err := os.MkdirTemp("", "reckon-pages-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	announce := func(text string) { fmt.Println("==", text) }
	announce("Starting a control plane on loopback")
	cluster, err := lab.StartCluster(ctx, filepath.Join(dir, "cluster"), true)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	s := &story.Story{Binary: binary, Dir: dir, Cluster: cluster, Pause: 5 * time.Second, Announce: announce}
	defer s.Close()
	if err := s.Play(ctx); err != nil {
		return err
	}

	fleetURL := s.HubURL + "/?token=" + s.ReadToken
	fmt.Printf("\nThe node:  %s\nThe fleet: %s\n\nPress Ctrl-C to stop.\n", s.NodeURL, fleetURL)
	for _, address := range []string{fleetURL, s.NodeURL} {
		// Without a desktop, the addresses above can be opened by hand.
		go func() { _ = exec.CommandContext(ctx, "xdg-open", address).Run() }()
	}
	<-ctx.Done()
	return nil
}
