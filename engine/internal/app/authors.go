package app

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/engine/internal/source"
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
func (l *loader) edits(ctx context.Context, config *Config, head *source.Snapshot, last render.Last, now *desired, recipe render.Recipe) (all []model.Edit) {
	before, err := l.entries(last.ID)
	if err != nil {
		for _, e := range now.entries {
			all = append(all, model.Edit{Key: e.key, Kind: model.Found, Commit: head.Commit()})
		}
		return all
	}
	versions := []version{{entries: now.entries, commits: []model.Commit{{}}}}
	if head.Commit().SHA != l.head.Load().Commit.SHA {
		ctx, cancel := context.WithTimeout(ctx, searchAtMost)
		defer cancel()
		versions = l.versions(ctx, config, head, last, now, recipe)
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

// visit hands use an earlier commit, and the application's job there.
func (l *loader) visit(ctx context.Context, config *Config, commit string, use func(*source.Snapshot, render.Job)) error {
	return l.node.Sources.Read(ctx, config.Spec.Source.RepoURL, commit, time.Time{}, func(s *source.Snapshot) error {
		use(s, render.NewJob(config.Application, commit, config.Settings.Passthrough))
		return context.Cause(ctx)
	})
}

// between lists the commits from head's parent back to the last at which a recipe
// held, which is left out. found is false if there is none, as after a force push.
func (l *loader) between(ctx context.Context, config *Config, head *source.Snapshot, recipe render.Recipe) (commits []string, found bool) {
	for next := head.Parent(); next != "" && len(commits) < mostCommits; {
		commit := next
		err := l.visit(ctx, config, commit, func(s *source.Snapshot, job render.Job) {
			found, next = l.node.Renderer.Holds(recipe, s, job), s.Parent()
		})
		if err != nil || found {
			return commits, err == nil
		}
		commits = append(commits, commit)
	}
	return nil, false
}

// versions renders, newest first, each commit since the last render that touched the application.
func (l *loader) versions(ctx context.Context, config *Config, head *source.Snapshot, last render.Last, now *desired, recipe render.Recipe) []version {
	commits, found := l.between(ctx, config, head, last.Recipe)
	versions := []version{{entries: now.entries, commits: []model.Commit{head.Commit()}, vague: !found}}
	for renders := 0; len(commits) > 0; commits = commits[1:] {
		err := l.visit(ctx, config, commits[0], func(s *source.Snapshot, job render.Job) {
			oldest := &versions[len(versions)-1]
			if l.node.Renderer.Holds(recipe, s, job) {
				oldest.commits[0] = s.Commit()
				return
			}
			renders++
			output, consulted, err := l.node.Renderer.Render(ctx, s, job)
			d, indexErr := index("", render.Kept{Namespace: last.Namespace, Objects: output.Objects}, l.node.Key)
			if recipe = consulted; err == nil && indexErr == nil {
				versions = append(versions, version{entries: d.entries, commits: []model.Commit{s.Commit()}})
			} else if ctx.Err() == nil {
				oldest.commits = slices.Insert(oldest.commits, 0, s.Commit())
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
