package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// discovery is whether a plugin matched a source, and the inputs that this rested on.
type discovery struct {
	inputs  string
	matched bool
}

// Choose returns the plugin that is to render a source, or one with no name. A plugin that is
// down or gone is never replaced by another tool, whose different output could prune objects.
func (h *Host) Choose(ctx context.Context, r Request) (Installed, error) {
	all, err := h.List(ctx, r.Settings, r.Asked)
	if err != nil {
		return Installed{}, err
	}
	if slices.Contains(r.Settings.Retired, r.LastPlugin) {
		r.LastPlugin = ""
	}

	if r.Use != nil && r.Use.Name != "" {
		return h.chooseByName(ctx, all, r)
	}
	return h.chooseByDiscovery(ctx, all, r)
}

func (h *Host) chooseByName(ctx context.Context, all []Installed, r Request) (Installed, error) {
	name := r.Use.Name
	if p, ok := findByName(all, name); ok {
		return p, h.checkUsable(ctx, p, r)
	}

	i := slices.IndexFunc(all, func(p Installed) bool { return p.unidentified })
	switch {
	case i >= 0 && (r.LastPlugin == name || !r.Rendered):
		return Installed{}, fmt.Errorf("the plugin %s may be %s: %s", name, all[i].Name, all[i].Problem)
	case r.LastPlugin == name:
		return Installed{}, errGone(name)
	default:
		// It may be one of the plugins that the renderer implements itself.
		return Installed{}, nil
	}
}

func (h *Host) chooseByDiscovery(ctx context.Context, all []Installed, r Request) (Installed, error) {
	if _, installed := findByName(all, r.LastPlugin); r.LastPlugin != "" && !installed {
		return Installed{}, errGone(r.LastPlugin)
	}

	for _, p := range all {
		if !p.Discover.IsSet() && !p.unidentified {
			continue
		}

		cannotTell := p.Problem != "" && (p.unidentified || len(p.Discover.Command) > 0)
		if cannotTell && r.Rendered && r.LastPlugin != p.Name {
			// The source has done without this plugin, so it need not wait for it.
			continue
		}
		if cannotTell {
			return p, p.wrap(errors.New(p.Problem))
		}

		matched, err := h.matches(ctx, p, r)
		if err != nil {
			return p, err
		}
		if matched {
			return p, h.checkUsable(ctx, p, r)
		}
	}
	return Installed{}, nil
}

func findByName(all []Installed, name string) (Installed, bool) {
	i := slices.IndexFunc(all, func(p Installed) bool { return p.Name == name })
	if i < 0 {
		return Installed{}, false
	}
	return all[i], true
}

func errGone(name string) error {
	const format = "the plugin %s last rendered this, and is gone or down; " +
		"bring it back, or list it under plugins.retired in reckon.yaml"
	return fmt.Errorf(format, name)
}

// checkUsable returns an error unless a plugin can be run, and matches the source.
func (h *Host) checkUsable(ctx context.Context, p Installed, r Request) error {
	if p.Problem != "" {
		return p.wrap(errors.New(p.Problem))
	}

	matched, err := h.matches(ctx, p, r)
	if err != nil {
		return err
	}
	if !matched {
		return p.wrap(errors.New("its discover does not match the folder; check the path, or the plugin's name"))
	}
	return nil
}

// matches reports whether a plugin's discover rule accepts a source. A plugin without one accepts any.
func (h *Host) matches(ctx context.Context, p Installed, r Request) (bool, error) {
	if !p.Discover.IsSet() {
		return true, nil
	}

	// The environment has the revision in it, so the result lasts until the next commit.
	id := r.ID + " " + p.Name
	inputs := fmt.Sprint(p.Digest, r.Folder, Environment(r.Variables, r.Use))
	h.mu.Lock()
	last := h.discoveries[id]
	h.mu.Unlock()
	if last.inputs == inputs {
		return last.matched, nil
	}

	matched, err := h.discover(ctx, p, r)
	if err != nil {
		return false, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.discoveries[id] = discovery{inputs: inputs, matched: matched}
	return matched, nil
}

func (h *Host) discover(ctx context.Context, p Installed, r Request) (bool, error) {
	tree, err := r.Tree()
	if err != nil {
		return false, err
	}
	if len(p.Discover.Command) == 0 {
		return hasFile(tree, r.Folder, p.Discover)
	}

	invocation := r.invocation()
	invocation.Match = true
	output, err := h.run(ctx, p, tree, invocation)
	return len(output) > 0, err
}

var (
	// errFound ends a walk early.
	errFound = errors.New("found")
	globMeta = regexp.MustCompile(`[*?\[\]{}\\]`)
)

// hasFile reports whether a path fits a discover rule's pattern, which counts from folder.
func hasFile(tree Tree, folder string, rule api.Discovery) (bool, error) {
	match := path.Match
	if rule.Glob != "" {
		match = doublestar.Match
	}
	relative := cmp.Or(rule.Glob, rule.FileName)
	pattern := path.Join(globMeta.ReplaceAllString(folder, `\$0`), relative)

	start := folder
	if strings.HasPrefix(path.Clean(relative), "..") {
		start = "."
	}
	err := walk(tree, start, func(name string, _ fs.FileMode) error {
		// A malformed pattern matches nothing.
		if found, _ := match(pattern, name); found {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}
