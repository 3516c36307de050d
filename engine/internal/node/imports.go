package node

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/engine/internal/control"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/engine/internal/statedir"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// Import takes in a bundle, and has a daemon compare at once.
func (n *Node) Import(ctx context.Context, r control.Import) (control.Imported, error) {
	if err := n.Reload(ctx); err != nil {
		return control.Imported{}, err
	}
	result, err := n.importFile(ctx, r, false)
	if err != nil {
		return result, fmt.Errorf("%s was not imported: %w", r.Name, err)
	}
	if n.serving() {
		_, err = n.Refresh(ctx, control.Refresh{})
	}
	return result, err
}

var errSeen = errors.New("it has been imported already")

// importFile verifies a bundle whole before anything of it counts. With dropped
// set nobody has asked for it, so it must be signed, and is taken only once.
func (n *Node) importFile(ctx context.Context, r control.Import, dropped bool) (result control.Imported, err error) {
	file, err := os.Open(r.Path)
	if err != nil {
		return result, err
	}
	defer file.Close()
	stage, err := os.MkdirTemp(statedir.Dir(n.options.StateDir).Scratch(), "import-")
	if err != nil {
		return result, err
	}
	defer os.RemoveAll(stage)
	progress.Report(ctx, "checking %s", r.Name)
	d := source.Delivery{Files: bundle.Parts(stage), Force: r.Force}
	if in := bufio.NewReader(file); bundle.IsGit(in) {
		err = n.receiveGit(in, r.Repo, &d, dropped)
	} else {
		result.Signer, err = n.receive(in, &d, dropped)
	}
	if err == nil && d.Config != "" {
		result.Config, err = os.ReadFile(d.Files.Path(d.Config))
	}
	if err != nil {
		return result, err
	}
	for _, a := range n.shared.Roster.All() {
		d.Current = append(d.Current, a.Positions()...)
	}
	if result.Changes, err = n.shared.Sources.Import(d); err != nil {
		return result, err
	}
	message := "imported " + r.Name
	if result.Signer != "" {
		message += ", signed by " + result.Signer
	}
	if r.Force {
		message += ", by force"
	}
	message += ": " + cmp.Or(strings.Join(result.Changes, ", "), "nothing new")
	n.shared.Log.Info(message)
	return result, n.shared.Store.Note(model.Notice{Type: model.BundleImported, Message: message})
}

func (n *Node) receiveGit(in *bufio.Reader, repo string, d *source.Delivery, dropped bool) (err error) {
	t := n.currentSettings().Trust
	switch {
	case dropped || len(t.BundleKeys) > 0 && len(t.Keys) == 0:
		return errors.New("git's own bundle has no signature; make one with 'reckon bundle create --sign-key'")
	case repo == "":
		return errors.New("git's own bundle does not say which repository it is of; give its repoURL with --repo")
	}
	u, err := api.ParseRepoURL(repo)
	if err != nil {
		return fmt.Errorf("--repo: %w", err)
	}
	known := map[string]string{}
	for _, a := range n.shared.Roster.All() {
		for _, src := range a.Config().Sources {
			known[src.RepoURL.Identity()] = src.RepoURL.String()
		}
	}
	if len(known) > 0 && known[u.Identity()] == "" && !d.Force {
		return fmt.Errorf("--repo: no application has this repoURL; for a submodule's or a base's add --force, or else %s", suggest.Hint(repo, slices.Sorted(maps.Values(known))))
	}
	if d.Manifest, err = bundle.ReadGit(in, u.String(), d.Files); err == nil {
		d.Plain, d.ID = true, d.Repositories[0].Pack
	}
	return err
}

func (n *Node) receive(in io.Reader, d *source.Delivery, dropped bool) (signer string, err error) {
	b, err := bundle.Open(in)
	if err != nil {
		return "", err
	}
	if dropped && n.shared.Sources.Imported(b.ID) {
		return "", errSeen
	}
	if keys := n.currentSettings().Trust.ForBundles(); len(keys) > 0 || dropped {
		if signer, err = b.Signer(keys); err != nil {
			return "", fmt.Errorf("it %w; sign it with a key that trust in reckon.yaml lists", err)
		}
	}
	d.Manifest, d.ID = b.Manifest, b.ID
	return signer, b.Extract(d.Files)
}

const readable = 4

// dropEvery is how often the drop folder is looked at. A mount sends no event that a watch would see.
const dropEvery = 2 * time.Second

// watchDrops imports each signed bundle that appears in the drop folder, until ctx ends.
func (n *Node) watchDrops(ctx context.Context) {
	var last, tried string
	// room is the free space above which what did not fit is tried again.
	room := int64(math.MaxInt64)
	for {
		settings, changed := n.settingsUntilChanged()
		var tick <-chan time.Time
		if settings.DropFolder != "" {
			tick = time.After(dropEvery)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
			tried = ""
			continue
		case <-tick:
		}
		// A file that is still being copied has changed since the last look.
		files, stamp := findDrops(settings.DropFolder)
		free, readOnly := store.FreeSpace(n.options.StateDir)
		if stamp == last && (stamp != tried || !readOnly && free > room) {
			tried, room = stamp, math.MaxInt64
			if !n.importDrops(ctx, files) {
				room = free + 1<<20
			}
		}
		last = stamp
	}
}

// findDrops lists the bundles down to two folders below dir, where a stick may be mounted.
func findDrops(dir string) (files []string, stamp string) {
	for _, pattern := range []string{"*.bundle", "*/*.bundle", "*/*/*.bundle"} {
		names, _ := fs.Glob(os.DirFS(dir), pattern)
		for _, name := range names {
			if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(filepath.Base(name), ".") {
				files, stamp = append(files, filepath.Join(dir, name)), stamp+fmt.Sprintln(name, info.Size(), info.ModTime(), syscall.Access(filepath.Join(dir, name), readable))
			}
		}
	}
	return files, stamp
}

func (n *Node) importDrops(ctx context.Context, files []string) (hadRoom bool) {
	hadRoom = true
	made := map[string]model.Time{}
	for _, name := range files {
		if file, err := os.Open(name); err == nil {
			if b, err := bundle.Open(file); err == nil {
				made[name] = b.CreatedAt
			}
			_ = file.Close()
		}
	}
	slices.SortStableFunc(files, func(a, b string) int { return cmp.Compare(made[a], made[b]) })
	for _, name := range files {
		_, err := n.importFile(ctx, control.Import{Path: name, Name: name}, true)
		if err != nil && !errors.Is(err, errSeen) {
			message := fmt.Sprintf("%s was not imported: %v", name, err)
			n.shared.Log.Warn(message)
			hadRoom = hadRoom && !store.Unwritable(err)
			// The log has it even if the history cannot.
			_ = n.shared.Store.Note(model.Notice{Type: model.BundleRefused, Message: message})
		}
	}
	n.pollAll()
	return hadRoom
}
