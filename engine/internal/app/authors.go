package app

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/world"
	"github.com/reckon-cd/reckon/store/model"
)

// A poll may bring many commits. These bound the search for those that changed each object.
const (
	mostCommits  = 200
	mostRenders  = 20
	searchAtMost = 10 * time.Second
)

// version is an application's objects, and the commits that made them so.
type version struct {
	entries []entry
	// commits is oldest first. All but the last did not render.
	commits []model.Commit
	// vague is set when earlier commits, which were not examined, may have had a part.
	vague bool
}

// edits says which commit changed which object between the last render and a new one.
func (l *loader) edits(ctx context.Context, w *world.World, job render.Job, last, made render.Last) (all []model.Edit) {
	now, recipe := l.latest.Load(), made.Recipe
	s := search{loader: l, world: w, job: job, last: last, blind: made.Raw != made.ID || len(made.Plugins) > 0}
	former := l.head.Load().Commit.Revisions()
	for i, revision := range w.Revisions() {
		if i >= len(former) || former[i] != revision {
			s.moved = append(s.moved, i)
		}
	}
	var head model.Commit
	var parent string
	if len(s.moved) > 0 {
		head, parent, _ = w.Commit(s.moved[0])
	}
	before, err := l.entries(last.ID)
	if err != nil {
		for _, e := range now.entries {
			all = append(all, model.Edit{Key: e.key, Kind: model.Found, Commit: head})
		}
		return all
	}
	versions := []version{{entries: now.entries, commits: []model.Commit{head}}}
	if made.Raw == last.Raw && len(s.moved) == 0 {
		for _, edit := range versions[0].editsSince(before) {
			all = append(all, model.Edit{Key: edit.Key, Kind: model.Rotated})
		}
		return all
	}
	// Only the history of one repository can be followed.
	if slices.ContainsFunc(s.moved, func(i int) bool { return w.Revisions()[i] != head.SHA }) {
		versions[0].vague = true
	} else if head.Author != "" {
		ctx, cancel := context.WithTimeout(ctx, searchAtMost)
		defer cancel()
		versions = s.versions(ctx, versions, parent, recipe)
	}
	for _, v := range slices.Backward(versions) {
		all, before = append(all, v.editsSince(before)...), v.entries
	}
	return all
}

func (l *loader) entries(id string) ([]entry, error) {
	kept, err := l.shelf.Get(id)
	if err != nil {
		return nil, err
	}
	d, err := index(id, kept, l.node.Key)
	if err != nil {
		return nil, err
	}
	return d.entries, nil
}

// search goes back through the commits of the sources that have moved.
type search struct {
	*loader
	world *world.World
	job   render.Job
	last  render.Last
	moved []int
	// blind is set if earlier commits cannot be rendered, for that would run a plugin or read secrets.
	blind bool
}

// visit hands use the world at an earlier commit, with that commit and its parent.
func (s search) visit(ctx context.Context, sha string, use func(w *world.World, commit model.Commit, parent string)) error {
	revisions := slices.Clone(s.world.Revisions())
	for _, i := range s.moved {
		revisions[i] = sha
	}
	past := s.world.Reach
	past.Plugins = nil
	return past.With(ctx, revisions, func(w *world.World) error {
		commit, parent, err := w.Commit(s.moved[0])
		if err == nil {
			use(w, commit, parent)
		}
		return cmp.Or(err, context.Cause(ctx))
	})
}

// between lists the commits from next back to the last at which the last recipe
// held, which is left out. found is false if there is none, as after a force push.
func (s search) between(ctx context.Context, next string) (commits []string, found bool) {
	for next != "" && len(commits) < mostCommits {
		sha := next
		err := s.visit(ctx, sha, func(w *world.World, _ model.Commit, parent string) {
			found, next = s.last.Recipe.SameInputs(w, s.job), parent
		})
		if err != nil || found {
			return commits, err == nil
		}
		commits = append(commits, sha)
	}
	return nil, false
}

// versions adds to the newest version the render of each earlier commit that touched the application.
func (s search) versions(ctx context.Context, versions []version, parent string, recipe render.Recipe) []version {
	if s.blind {
		versions[0].vague = !slices.Contains(s.head.Load().Commit.Revisions(), parent)
		return versions
	}
	commits, found := s.between(ctx, parent)
	versions[0].vague = !found
	for renders := 0; len(commits) > 0; commits = commits[1:] {
		err := s.visit(ctx, commits[0], func(w *world.World, commit model.Commit, _ string) {
			oldest := &versions[len(versions)-1]
			if recipe.SameInputs(w, s.job) {
				oldest.commits[0] = commit
				return
			}
			renders++
			output, consulted, err := s.node.Renderer.Render(ctx, w, s.job)
			d, indexErr := index("", render.Kept{Namespace: s.last.Namespace, Objects: output.Objects}, s.node.Key)
			if recipe = consulted; err == nil && indexErr == nil {
				versions = append(versions, version{entries: d.entries, commits: []model.Commit{commit}})
			} else if ctx.Err() == nil {
				oldest.commits = slices.Insert(oldest.commits, 0, commit)
			}
		})
		if err != nil || renders == mostRenders && len(commits) > 1 {
			versions[len(versions)-1].vague = true
			break
		}
	}
	return versions
}

func (v version) editsSince(before []entry) (edits []model.Edit) {
	hashes := func(entries []entry) map[model.ResourceKey]string {
		byKey := make(map[model.ResourceKey]string, len(entries))
		for _, e := range entries {
			byKey[e.key] = e.hash
		}
		return byKey
	}
	was, is := hashes(before), hashes(v.entries)
	either := maps.Clone(was)
	maps.Copy(either, is)
	for _, key := range slices.SortedFunc(maps.Keys(either), model.ResourceKey.Compare) {
		kind := model.Edited
		switch {
		case was[key] == is[key]:
			continue
		case was[key] == "":
			kind = model.Introduced
		case is[key] == "":
			kind = model.Withdrawn
		case v.vague:
			kind = model.EditedByThen
		}
		for _, commit := range v.commits {
			edits = append(edits, model.Edit{Key: key, Kind: kind, Commit: commit})
		}
	}
	return edits
}
