// Package plugin runs config management plugins, in the daemon or as sidecars.
//
// Both ways unpack the same archive and run the same code, so an application
// cannot tell them apart. Git may name a plugin, but never defines one.
package plugin

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

const (
	// maxConcurrentRuns is how many runs of one plugin may go on together.
	maxConcurrentRuns = 2
	socketExtension   = ".sock"
)

// Installed is a plugin that the node has, in conf.d or behind a socket.
type Installed struct {
	Description
	// Socket is empty for a plugin of conf.d.
	Socket string
	// Problem says why the plugin cannot be used at the moment.
	Problem string
	// unidentified is set for a sidecar that has never answered this process. Its name is then that of its socket.
	unidentified bool
	executor     executor
}

// executor is a Runner, or the client of a sidecar.
type executor interface {
	Run(ctx context.Context, invocation Invocation, archive io.Reader) ([]byte, error)
}

func (p Installed) wrap(err error) error { return fmt.Errorf("the plugin %s: %w", p.Name, err) }

// Host finds and runs the node's plugins. It is safe for concurrent use.
type Host struct {
	scratch  string
	sidecars schedule.Shared[[]Installed]
	// descriptions holds the last answer of each socket. It needs no lock, since calls of findSidecars never overlap.
	descriptions map[string]Description

	mu sync.Mutex
	// slots has, for each plugin, one entry for each of its runs.
	slots map[string]chan struct{}
	// discoveries holds the last result for each pair of a source and a plugin.
	discoveries map[string]discovery
}

// NewHost returns a host that makes its copies of repositories in scratch.
func NewHost(scratch string) *Host {
	return &Host{
		scratch:      scratch,
		descriptions: map[string]Description{},
		slots:        map[string]chan struct{}{},
		discoveries:  map[string]discovery{},
	}
}

// Any reports whether the node may have a plugin. It asks no sidecar.
func (*Host) Any(settings api.PluginSettings) bool {
	hasEntries := func(dir string) bool { return len(readSocketDir(dir)) > 0 }
	return len(settings.Defined) > 0 || slices.ContainsFunc(settings.Sockets, hasEntries)
}

// readSocketDir returns nothing for a folder that does not exist, or that is closed to this user.
// A source that one of its sidecars has rendered then fails in Choose, as if that sidecar were down.
func readSocketDir(dir string) []fs.DirEntry {
	entries, _ := os.ReadDir(dir)
	return entries
}

// List returns the plugins in the order in which they are tried. Each sidecar has been queried at or after asked.
func (h *Host) List(ctx context.Context, settings api.PluginSettings, asked time.Time) ([]Installed, error) {
	sidecars, _, err := h.sidecars.Get(ctx, schedule.After(asked), func(ctx context.Context) ([]Installed, error) {
		return h.findSidecars(ctx, settings), nil
	})

	// Argo CD tries plugins in the order of their sockets' names.
	all := slices.Concat(h.definedPlugins(settings), sidecars)
	slices.SortStableFunc(all, func(a, b Installed) int {
		return cmp.Compare(a.Name+socketExtension, b.Name+socketExtension)
	})
	return all, err
}

func (h *Host) definedPlugins(settings api.PluginSettings) []Installed {
	var plugins []Installed
	for _, definition := range settings.Defined {
		runner := Runner{Plugin: definition, Env: baseEnvironment(settings), Scratch: h.scratch}
		p := Installed{Description: runner.describe(), executor: runner}
		if definition.Generate == nil {
			p.Problem = "its definition has a mistake; see 'reckon validate'"
		}
		plugins = append(plugins, p)
	}
	return plugins
}

func (h *Host) findSidecars(ctx context.Context, settings api.PluginSettings) []Installed {
	var found []Installed
	for _, dir := range settings.Sockets {
		for _, entry := range readSocketDir(dir) {
			if entry.Type() == fs.ModeSocket {
				found = append(found, h.querySidecar(ctx, filepath.Join(dir, entry.Name())))
			}
		}
	}
	return found
}

// querySidecar describes a sidecar. One that is down keeps its last description.
func (h *Host) querySidecar(ctx context.Context, socket string) Installed {
	client := sidecarClient{socket: socket}
	p := Installed{Socket: socket, executor: client}
	description, err := client.describe(ctx)
	if err != nil {
		p.Problem = err.Error()
	} else {
		h.descriptions[socket] = description
	}

	p.Description = h.descriptions[socket]
	if p.Name == "" {
		p.Name = strings.TrimSuffix(filepath.Base(socket), socketExtension)
		p.unidentified = true
	}
	return p
}

// Request is about one source of an application.
type Request struct {
	Settings api.PluginSettings
	Asked    time.Time
	// ID identifies the source among those of all applications.
	ID     string
	Folder string
	// Tree is called only if the source's files are needed.
	Tree func() (Tree, error)
	// Use is nil if the source names no tool.
	Use *api.PluginUse
	// Variables are the build variables, which among other things say which revision it is.
	Variables map[string]string
	// LastPlugin is the plugin that last rendered the source.
	LastPlugin string
	// Rendered is set if the source has been rendered before, by a plugin or not.
	Rendered bool
}

func (r Request) invocation() Invocation {
	return Invocation{
		Folder:  r.Folder,
		Env:     Environment(r.Variables, r.Use),
		Timeout: time.Duration(r.Settings.Timeout),
	}
}

// Generate returns a plugin's output for a source.
func (h *Host) Generate(ctx context.Context, p Installed, r Request) ([]byte, error) {
	tree, err := r.Tree()
	if err != nil {
		return nil, err
	}
	return h.run(ctx, p, tree, r.invocation())
}

func (h *Host) run(ctx context.Context, p Installed, tree Tree, invocation Invocation) ([]byte, error) {
	slots := h.slotsOf(p.Name)
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}

	output, err := withArchive(tree, func(archive io.Reader) ([]byte, error) {
		return p.executor.Run(ctx, invocation, archive)
	})
	if err != nil {
		return nil, p.wrap(err)
	}
	return output, nil
}

func (h *Host) slotsOf(plugin string) chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()

	if h.slots[plugin] == nil {
		h.slots[plugin] = make(chan struct{}, maxConcurrentRuns)
	}
	return h.slots[plugin]
}
