package plugin

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/test/check"
)

// mapTree is a Tree in memory. The data of a symbolic link is its target.
type mapTree fstest.MapFS

func (t mapTree) List(name string) (map[string]fs.FileMode, error) {
	entries, err := fstest.MapFS(t).ReadDir(name)
	modes := map[string]fs.FileMode{}
	for _, entry := range entries {
		modes[entry.Name()] = fs.ModeDir
		if file := t[path.Join(name, entry.Name())]; file != nil {
			modes[entry.Name()] = file.Mode
		}
	}
	return modes, err
}

func (t mapTree) Read(name string) ([]byte, error) { return t[name].Data, nil }

var repository = mapTree{
	"app/main.cue":    {Data: []byte("content")},
	"app/deep/a.star": {},
	"app/run.sh":      {Data: []byte("#!/bin/sh\necho ran"), Mode: 0o755},
	"app/inside":      {Data: []byte("main.cue"), Mode: fs.ModeSymlink},
	"app/outside":     {Data: []byte("../../home"), Mode: fs.ModeSymlink},
	"top.txt":         {},
}

func shell(script string) api.Command { return api.Command{"sh", "-c", script} }

func echoing(name string, discover api.Discovery) api.Plugin {
	return api.Plugin{Name: name, Generate: shell("echo " + name), Discover: discover}
}

// requestWith returns a request for the folder "app", on a node with some plugins in conf.d.
func requestWith(plugins ...api.Plugin) Request {
	defined := api.Plugins{}
	for _, p := range plugins {
		defined[p.Name] = p
	}
	return Request{
		Settings:  api.PluginSettings{Defined: defined, Timeout: api.Duration(time.Minute)},
		Asked:     time.Now(),
		Folder:    "app",
		Tree:      func() (Tree, error) { return repository, nil },
		Variables: map[string]string{"ARGOCD_APP_NAME": "shop"},
	}
}

// outcome chooses a plugin and runs it. It returns the output, "none" or the error.
func outcome(t *testing.T, h *Host, r Request) string {
	r.Asked = time.Now()
	p, err := h.Choose(t.Context(), r)
	if err != nil {
		return err.Error()
	}
	if p.Name == "" {
		return "none"
	}

	output, err := h.Generate(t.Context(), p, r)
	if err != nil {
		return err.Error()
	}
	return "output: " + strings.TrimSpace(string(output))
}

func TestEnvironment(t *testing.T) {
	use := &api.PluginUse{
		Env: []api.PluginVariable{{Name: "PATH", Value: "$ARGOCD_APP_NAME $$ $HOME."}},
		Parameters: []api.PluginParameter{
			{Name: "a-b", String: new("x")},
			{Name: "list", Array: []string{"y"}},
			{Name: "map", Map: map[string]string{"k.1": "z"}},
		},
	}
	check.Equal(t, "the environment", Environment(map[string]string{"ARGOCD_APP_NAME": "shop"}, use), []string{
		"ARGOCD_APP_NAME=shop",
		`ARGOCD_APP_PARAMETERS=[{"name":"a-b","string":"x"},{"name":"list","array":["y"]},` +
			`{"name":"map","map":{"k.1":"z"}}]`,
		"ARGOCD_ENV_PATH=shop $ .",
		"PARAM_A_B=x",
		"PARAM_LIST_0=y",
		"PARAM_MAP_K_1=z",
	})
}

func TestDiscovery(t *testing.T) {
	tests := map[string]struct {
		rule api.Discovery
		want string
	}{
		"no rule":                       {api.Discovery{}, "none"},
		"a file name":                   {api.Discovery{FileName: "./*.cue"}, "output: p"},
		"a file name is not recursive":  {api.Discovery{FileName: "*.star"}, "none"},
		"a glob may be":                 {api.Discovery{Glob: "**/*.star"}, "output: p"},
		"a file above the folder":       {api.Discovery{FileName: "../top.txt"}, "output: p"},
		"a command with output":         {api.Discovery{Command: shell("ls *.cue")}, "output: p"},
		"a command with an empty line":  {api.Discovery{Command: shell("echo")}, "none"},
		"a command that fails":          {api.Discovery{Command: shell("echo yes; false")}, "none"},
		"a command that does not exist": {api.Discovery{Command: api.Command{"./gone"}}, "./gone cannot be run"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			check.Contains(t, outcome(t, NewHost(t.TempDir()), requestWith(echoing("p", tt.rule))), tt.want)
		})
	}
}

func TestChoose(t *testing.T) {
	tests := map[string]struct{ named, was, want string }{
		"the first by name that matches":      {want: "output: cue"},
		"a named plugin needs no rule":        {named: "bare", want: "output: bare"},
		"a named plugin's rule must match":    {named: "bazel", want: "does not match the folder"},
		"a named plugin must be well formed":  {named: "broken", want: "its definition has a mistake"},
		"an unknown name is the renderer's":   {named: "other", want: "none"},
		"unless it rendered the source":       {named: "other", was: "other", want: "is gone or down"},
		"no other plugin replaces a lost one": {was: "other", want: "is gone or down"},
		"unless that is retired":              {was: "retired", want: "output: cue"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			r := requestWith(
				echoing("bare", api.Discovery{}),
				echoing("bazel", api.Discovery{FileName: "BUILD"}),
				api.Plugin{Name: "broken"},
				echoing("cue", api.Discovery{FileName: "*.cue"}),
				echoing("timoni", api.Discovery{FileName: "*.cue"}),
			)
			r.Settings.Retired = []string{"retired"}
			r.Use = &api.PluginUse{Name: tt.named}
			r.LastPlugin = tt.was
			check.Contains(t, outcome(t, NewHost(t.TempDir()), r), tt.want)
		})
	}
}

func TestRun(t *testing.T) {
	t.Setenv("LISTED", "listed")
	t.Setenv("UNLISTED", "unlisted")
	script := api.Command{"./run.sh"}
	tests := map[string]struct {
		plugin api.Plugin
		want   string
	}{
		"init comes first":      {api.Plugin{Init: shell("echo a >made"), Generate: shell("cat made")}, "output: a"},
		"only listed variables": {api.Plugin{Generate: shell("echo $LISTED,$UNLISTED,$SET")}, "output: listed,,1"},
		"a link inside is kept": {api.Plugin{Generate: shell("cat inside")}, "output: content"},
		"a link outside is not": {api.Plugin{Generate: shell("test -L outside || echo gone")}, "output: gone"},
		"modes are dropped":     {api.Plugin{Generate: script}, "needs preserveFileMode"},
		"or preserved":          {api.Plugin{Generate: script, PreserveFileMode: true}, "output: ran"},
		"a missing program":     {api.Plugin{Generate: api.Command{"no-such-tool"}}, "not on the plugin's PATH"},
		"an error has no secret and no temporary path": {
			api.Plugin{Generate: shell("echo $ARGOCD_ENV_TOKEN in $PWD >&2; exit 3")},
			"generate: exit status 3: (secret) in app;",
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			tt.plugin.Name = "p"
			r := requestWith(tt.plugin)
			r.Settings.Env = []string{"LISTED", "SET=1"}
			r.Use = &api.PluginUse{Name: "p", Env: []api.PluginVariable{{Name: "TOKEN", Value: "hunter22"}}}
			scratch := t.TempDir()

			check.Contains(t, outcome(t, NewHost(scratch), r), tt.want)
			check.Equal(t, "the files left", len(check.Must(os.ReadDir(scratch))(t)), 0)
		})
	}
}

func TestAPluginThatHangsIsStopped(t *testing.T) {
	r := requestWith(api.Plugin{Name: "p", Generate: shell("sleep 60")})
	r.Use = &api.PluginUse{Name: "p"}
	r.Settings.Timeout = api.Duration(200 * time.Millisecond)
	check.Contains(t, outcome(t, NewHost(t.TempDir()), r), "it was stopped after 200ms")
}

// serveSidecar returns once the plugin answers on a socket in dir.
func serveSidecar(t *testing.T, dir string, p api.Plugin) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	runner := Runner{Plugin: p, Env: []string{"PATH=" + os.Getenv("PATH")}, Scratch: t.TempDir()}
	socket := filepath.Join(dir, "a.sock")
	done := make(chan error, 1)
	go func() { done <- runner.Serve(ctx, socket, slog.New(slog.DiscardHandler)) }()

	for {
		if _, err := (sidecarClient{socket: socket}).describe(ctx); err == nil {
			break
		}
		select {
		case err := <-done:
			t.Fatalf("the sidecar ended: %v", err)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return func() {
		cancel()
		check.OK(t, <-done)
	}
}

func TestASidecarThatIsDownStopsOnlyTheSourcesThatMayNeedIt(t *testing.T) {
	dir := t.TempDir()
	cue := echoing("cue", api.Discovery{Command: shell("ls *.cue")})
	stop := serveSidecar(t, dir, cue)
	fresh := requestWith()
	fresh.Settings.Sockets = []string{dir}
	host := NewHost(t.TempDir())
	check.Equal(t, "while it is up", outcome(t, host, fresh), "output: cue")
	stop()

	byOther := fresh
	byOther.Rendered = true
	bySidecar := byOther
	bySidecar.LastPlugin = "cue"
	for _, h := range []*Host{host, NewHost(t.TempDir())} {
		check.Contains(t, outcome(t, h, fresh), "is down")
		check.Contains(t, outcome(t, h, bySidecar), "down")
		check.Equal(t, "a source that did without it", outcome(t, h, byOther), "none")
	}

	defer serveSidecar(t, dir, cue)()
	check.Equal(t, "after a restart on the same socket", outcome(t, host, bySidecar), "output: cue")
}
