package desired

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/inputs"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/store/model"
)

// A poll may bring many commits. These bound the search for those that changed each object.
const (
	mostCommits   = 200
	mostRenders   = 20
	longestSearch = 10 * time.Second
)

// version is an application's objects, and the commits that made them so.
type version struct {
	objects []Object
	// commits is oldest first. All but the last did not render.
	commits []model.Commit
	// vague is set when earlier commits, which were not examined, may have had a part.
	vague bool
}

// edits says which commit changed which object between the last render and a new one.
// What cannot be read makes the answer vaguer, and never fails the load.
func (b *build) edits(ctx context.Context, made lastRender, now *Manifests) (edits []model.Edit) {
	s := search{build: b, former: b.loader.inUse.Load().Target.Commit.Revisions()}
	revisions := b.inputs.Revisions()
	for i, revision := range revisions {
		if i >= len(s.former) || s.former[i] != revision {
			s.moved = append(s.moved, i)
		}
	}
	var head model.Commit
	var parent string
	if len(s.moved) > 0 {
		head, parent, _ = b.inputs.Commit(s.moved[0])
	}
	newest := version{objects: now.Objects, commits: []model.Commit{head}}

	before, known := b.lastObjects()
	if !known {
		for _, o := range now.Objects {
			edits = append(edits, model.Edit{Key: o.Key, Kind: model.Found, Commit: head})
		}
		return edits
	}
	if made.Raw == b.last.Raw && len(s.moved) == 0 {
		for _, edit := range newest.editsSince(before) {
			edits = append(edits, model.Edit{Key: edit.Key, Kind: model.Rotated})
		}
		return edits
	}

	versions := []version{newest}
	switch {
	case slices.ContainsFunc(s.moved, func(i int) bool { return revisions[i] != head.SHA }):
		// Only the history of one repository can be followed.
		versions[0].vague = true
	case head.Author == "":
	case made.Raw != made.ID || len(made.Plugins) > 0:
		// To render an earlier commit would read secrets or run a plugin.
		versions[0].vague = !slices.Contains(s.former, parent)
	default:
		ctx, cancel := context.WithTimeout(ctx, longestSearch)
		defer cancel()
		versions = s.versions(ctx, newest, parent, made.Recipe)
	}
	for _, v := range slices.Backward(versions) {
		edits = append(edits, v.editsSince(before)...)
		before = v.objects
	}
	return edits
}

func (b *build) lastObjects() (objects []Object, known bool) {
	cached, err := b.loader.cache.get(b.last.ID)
	if err != nil {
		return nil, false
	}
	m, err := index(b.last.ID, cached, b.loader.pipeline.Key)
	if err != nil {
		return nil, false
	}
	return m.Objects, true
}

// search goes back through the commits of the sources that have moved.
type search struct {
	build *build
	// former holds each source's revision in the target revision, and moved the sources that have another now.
	former []string
	moved  []int
}

// visit hands use the inputs at an earlier commit, with that commit and its parent.
func (s search) visit(ctx context.Context, sha string, use func(in *inputs.Set, c model.Commit, parent string)) error {
	revisions := slices.Clone(s.build.inputs.Revisions())
	for _, i := range s.moved {
		revisions[i] = sha
	}
	past := s.build.inputs.Resolver
	past.Plugins = nil
	return past.With(ctx, revisions, func(in *inputs.Set) error {
		commit, parent, err := in.Commit(s.moved[0])
		if err != nil {
			return err
		}
		use(in, commit, parent)
		return context.Cause(ctx)
	})
}

// between lists the commits from next back to the last at which the last render's
// key held, which is left out. found is false if there is none, as after a force push.
func (s search) between(ctx context.Context, next string) (commits []string, found bool) {
	for next != "" && len(commits) < mostCommits {
		sha := next
		err := s.visit(ctx, sha, func(in *inputs.Set, _ model.Commit, parent string) {
			found = s.build.last.Recipe.SameInputs(in, s.build.job)
			next = parent
		})
		if err != nil || found {
			return commits, err == nil
		}
		commits = append(commits, sha)
	}
	return nil, false
}

// versions returns the newest version, followed by the render of each earlier commit that touched the application.
func (s search) versions(ctx context.Context, newest version, parent string, key render.CacheKey) []version {
	b, pipeline := s.build, s.build.loader.pipeline
	commits, found := s.between(ctx, parent)
	newest.vague = !found
	versions := []version{newest}

	renders := 0
	for i, sha := range commits {
		err := s.visit(ctx, sha, func(in *inputs.Set, commit model.Commit, _ string) {
			oldest := &versions[len(versions)-1]
			if key.SameInputs(in, b.job) {
				oldest.commits[0] = commit
				return
			}
			renders++
			output, consulted, renderErr := pipeline.Renderer.Render(ctx, in, b.job)
			key = consulted
			m, indexErr := index("", cachedRender{Namespace: b.last.Namespace, Objects: output.Objects}, pipeline.Key)
			if cmp.Or(renderErr, indexErr) == nil {
				versions = append(versions, version{objects: m.Objects, commits: []model.Commit{commit}})
			} else if ctx.Err() == nil {
				oldest.commits = slices.Insert(oldest.commits, 0, commit)
			}
		})
		if err != nil || renders == mostRenders && i < len(commits)-1 {
			versions[len(versions)-1].vague = true
			break
		}
	}
	return versions
}

func (v version) editsSince(before []Object) (edits []model.Edit) {
	was, is := hashesByKey(before), hashesByKey(v.objects)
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

func hashesByKey(objects []Object) map[model.ResourceKey]string {
	hashes := make(map[model.ResourceKey]string, len(objects))
	for _, o := range objects {
		hashes[o.Key] = o.Hash
	}
	return hashes
}
