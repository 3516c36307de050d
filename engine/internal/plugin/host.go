// Package plugin runs config management plugins, in the daemon or as sidecars.
//
// Both ways unpack the same archive and run the same code, so an application
// cannot tell them apart. Git may name a plugin, but never defines one.
package plugin

import (
	"cmp"
	"context"
	"errors"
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

// atOnce is how many runs of one plugin may go on together.
const atOnce = 2

// Installed is a plugin that the node has, in conf.d or behind a socket.
type Installed struct {
	Description
	// Socket is empty for one of conf.d, and Problem set if it cannot be used now.
	Socket, Problem string
	// unseen is set for a sidecar that has not answered since the start. Its name is then a guess.
	unseen bool
	runner interface {
		Run(context.Context, Order, io.Reader) ([]byte, error)
	}
}

// Host finds and runs the node's plugins. It is safe for concurrent use.
type Host struct {
	scratch  string
	sidecars schedule.Shared[[]Installed]
	// seen holds each socket's last description. Only the shared call uses it.
	seen map[string]Description

	mu      sync.Mutex
	slots   map[string]chan struct{}
	matches map[string]match
}

// match is a discovery's answer for one source, and what it rested on.
type match struct {
	key string
	yes bool
}

// NewHost returns a host that makes its copies of repositories in scratch.
func NewHost(scratch string) *Host {
	return &Host{scratch: scratch, seen: map[string]Description{}, slots: map[string]chan struct{}{}, matches: map[string]match{}}
}

// Any reports, without asking any, whether the node may have a plugin.
func (*Host) Any(settings api.PluginSettings) bool {
	return len(settings.Defined) > 0 || slices.ContainsFunc(settings.Sockets, func(dir string) bool {
		entries, _ := os.ReadDir(dir)
		return len(entries) > 0
	})
}

// List returns the plugins in the order in which they are tried. The sockets have been asked since asked.
func (h *Host) List(ctx context.Context, settings api.PluginSettings, asked time.Time) ([]Installed, error) {
	sidecars, _, err := h.sidecars.Get(ctx, schedule.After(asked), func(ctx context.Context) ([]Installed, error) { return h.findSidecars(ctx, settings), nil })
	env := []string{"PATH=" + os.Getenv("PATH")}
	for _, variable := range settings.Env {
		if value, set := os.LookupEnv(variable); set {
			variable += "=" + value
		}
		if strings.Contains(variable, "=") {
			env = append(env, variable)
		}
	}
	var all []Installed
	for _, definition := range settings.Defined {
		runner := Runner{Plugin: definition, Env: env, Scratch: h.scratch}
		if all = append(all, Installed{Description: runner.describe(), runner: runner}); definition.Generate == nil {
			all[len(all)-1].Problem = "its definition has a mistake; see 'reckon validate'"
		}
	}
	all = append(all, sidecars...)
	// As in Argo CD, by the names of their sockets.
	slices.SortStableFunc(all, func(a, b Installed) int { return cmp.Compare(a.Name+".sock", b.Name+".sock") })
	return all, err
}

func (h *Host) findSidecars(ctx context.Context, settings api.PluginSettings) (found []Installed) {
	for _, dir := range settings.Sockets {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Type() != fs.ModeSocket {
				continue
			}
			s := sidecar{filepath.Join(dir, entry.Name())}
			p := Installed{Socket: s.socket, runner: s}
			if d, err := s.describe(ctx); err == nil {
				h.seen[s.socket] = d
			} else {
				p.Problem = err.Error()
			}
			if p.Description = h.seen[s.socket]; p.Name == "" {
				p.Name, p.unseen = strings.TrimSuffix(entry.Name(), ".sock"), true
			}
			found = append(found, p)
		}
	}
	return found
}

// Request is about one source of an application.
type Request struct {
	Settings api.PluginSettings
	Asked    time.Time
	// ID names the source. Tree is called only if its files are needed.
	ID, Folder string
	Tree       func() (Tree, error)
	// Use is nil if the source names no tool.
	Use *api.PluginUse
	// Variables are the build's, which say among other things which revision it is.
	Variables map[string]string
	// Was is the plugin that last rendered the source, and Rendered is set if anything has.
	Was      string
	Rendered bool
}

func (p Installed) fail(err error) error { return fmt.Errorf("the plugin %s: %w", p.Name, err) }

// Choose returns the plugin that is to render a source, or one with no name. A plugin
// that is away never makes way for another tool.
func (h *Host) Choose(ctx context.Context, r Request) (Installed, error) {
	all, err := h.List(ctx, r.Settings, r.Asked)
	if err != nil {
		return Installed{}, err
	}
	if slices.Contains(r.Settings.Retired, r.Was) {
		r.Was = ""
	}
	named := func(name string) int { return slices.IndexFunc(all, func(p Installed) bool { return p.Name == name }) }
	if r.Use != nil && r.Use.Name != "" {
		if i := named(r.Use.Name); i >= 0 {
			return all[i], h.confirm(ctx, all[i], r)
		}
		if i := slices.IndexFunc(all, func(p Installed) bool { return p.unseen }); i >= 0 && (r.Was == r.Use.Name || !r.Rendered) {
			return Installed{}, fmt.Errorf("the plugin %s may be %s: %s", r.Use.Name, all[i].Name, all[i].Problem)
		}
		if r.Was != r.Use.Name {
			return Installed{}, nil
		}
	}
	if r.Was != "" && named(r.Was) < 0 {
		return Installed{}, fmt.Errorf("the plugin %s last rendered this, and is gone or down; bring it back, or list it under plugins.retired in reckon.yaml", r.Was)
	}
	for _, p := range all {
		if !p.Discover.IsSet() && !p.unseen {
			continue
		}
		// One that cannot be asked is passed over only by a source that has done without it.
		if asks := p.unseen || len(p.Discover.Command) > 0; p.Problem != "" && asks && r.Rendered && r.Was != p.Name {
			continue
		} else if p.Problem != "" && asks {
			return p, p.fail(errors.New(p.Problem))
		}
		if yes, err := h.discovers(ctx, p, r); err != nil {
			return p, err
		} else if yes {
			return p, h.confirm(ctx, p, r)
		}
	}
	return Installed{}, nil
}

func (h *Host) confirm(ctx context.Context, p Installed, r Request) error {
	if p.Problem != "" {
		return p.fail(errors.New(p.Problem))
	}
	yes, err := h.discovers(ctx, p, r)
	if err == nil && !yes {
		err = p.fail(errors.New("its discover does not match the folder; check the path, or the plugin's name"))
	}
	return err
}

func (h *Host) discovers(ctx context.Context, p Installed, r Request) (yes bool, err error) {
	if !p.Discover.IsSet() {
		return true, nil
	}
	id, key := r.ID+" "+p.Name, fmt.Sprint(p.Digest, r.Folder, Environment(r.Variables, r.Use))
	h.mu.Lock()
	known := h.matches[id]
	h.mu.Unlock()
	if known.key == key {
		return known.yes, nil
	}
	tree, err := r.Tree()
	if err == nil && len(p.Discover.Command) == 0 {
		yes, err = hasFile(tree, r.Folder, p.Discover)
	} else if err == nil {
		var output []byte
		output, err = h.run(ctx, p, r, true)
		yes = len(output) > 0
	}
	if err == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.matches[id] = match{key, yes}
	}
	return yes, err
}

// Generate returns a plugin's output for a source.
func (h *Host) Generate(ctx context.Context, p Installed, r Request) ([]byte, error) {
	return h.run(ctx, p, r, false)
}

func (h *Host) run(ctx context.Context, p Installed, r Request, onlyMatch bool) ([]byte, error) {
	tree, err := r.Tree()
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	if h.slots[p.Name] == nil {
		h.slots[p.Name] = make(chan struct{}, atOnce)
	}
	slots := h.slots[p.Name]
	h.mu.Unlock()
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	order := Order{Match: onlyMatch, Folder: r.Folder, Env: Environment(r.Variables, r.Use), Timeout: time.Duration(r.Settings.Timeout)}
	output, err := streamed(tree, func(archive io.Reader) ([]byte, error) { return p.runner.Run(ctx, order, archive) })
	if err != nil {
		return nil, p.fail(err)
	}
	return output, nil
}
