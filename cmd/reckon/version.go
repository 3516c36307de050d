package main

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v3"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
)

// version is set by the linker in a release.
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

func versionCommand() *cli.Command {
	return &cli.Command{Name: "version", Usage: "print the version of this binary", Action: action(showVersion)}
}

func showVersion(_ context.Context, c *call) error {
	type build struct {
		Version  string `json:"version"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}
	this := build{Version: c.options.Version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if c.out.ForPeople() {
		c.out.Line("reckon version %s (%s, %s)", this.Version, this.Platform, this.Go)
	} else {
		view.Data(c.out, []build{this})
	}
	return nil
}
