package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// maxLookupSize bounds the list that one lookup brings into the daemon's memory.
const maxLookupSize = 16 << 20

// refusedLookup is the error of a lookup that reckon itself does not allow.
type refusedLookup string

func (e refusedLookup) Error() string { return string(e) }

// Lookup connects, and answers Helm's lookup as the cluster is at or after a time. It reads only what the project,
// which may be nil, may deploy. known is an earlier answer, which is returned if a list of metadata shows no change.
func (t *Target) Lookup(
	ctx context.Context, query api.Lookup, project *api.Project, known api.Found, asked time.Time,
) (api.Found, error) {
	gvk, err := query.GroupVersionKind()
	if err != nil {
		return api.Found{}, err
	}
	conn, err := t.Connect(ctx, schedule.Since{Asked: asked, Oldest: asked.Add(-heartbeatMaxAge)})
	if err != nil {
		return api.Found{}, fmt.Errorf("%w: %w", api.ErrNoAnswer, err)
	}

	l := lookup{conn: conn, project: project, known: known, asked: asked}
	found, err := l.run(ctx, gvk, query)
	_, fromServer := errors.AsType[*apierrors.StatusError](err)
	_, refused := errors.AsType[refusedLookup](err)
	if err != nil && !fromServer && !refused {
		err = fmt.Errorf("%w: %w", api.ErrNoAnswer, err)
	}
	return found, err
}

// lookup is one call of Target.Lookup.
type lookup struct {
	conn    *Conn
	project *api.Project
	known   api.Found
	asked   time.Time
}

func (l lookup) run(ctx context.Context, gvk schema.GroupVersionKind, query api.Lookup) (api.Found, error) {
	kind, err := l.conn.Kind(ctx, gvk, l.asked)
	if err != nil {
		return api.Found{}, err
	}
	if !kind.Served() {
		return api.Found{Unserved: true}, nil
	}

	ref := Ref{Key: model.ResourceKey{Group: gvk.Group, Kind: gvk.Kind, Name: query.Name}, Resource: kind.Resource}
	scope := ref.Key
	if kind.Namespaced {
		ref.Key.Namespace = query.Namespace
		// Only a project whose destinations have a wildcard allows this name.
		scope.Namespace = cmp.Or(query.Namespace, "*")
	}
	if err := l.check(scope); err != nil {
		return api.Found{}, err
	}

	switch {
	case query.Name == "":
		return l.list(ctx, ref)
	case kind.Namespaced && query.Namespace == "":
		// No object has that address, and Helm too finds none.
		return api.Found{}, nil
	default:
		return l.get(ctx, ref)
	}
}

// check refuses to read what the project may not deploy. Its error leaves out the object's name, because for an item
// of a list that would tell the chart's author of an object that the project may not see.
func (l lookup) check(key model.ResourceKey) error {
	if l.project.Forbids(key, false) == "" {
		return nil
	}
	const format = "it reads what the project %s may not deploy; allow that kind and namespace in the project, " +
		`or give the Application the annotation reckon/helm-lookup: "false"`
	return refusedLookup(fmt.Sprintf(format, l.project.Name))
}

func (l lookup) get(ctx context.Context, ref Ref) (api.Found, error) {
	version, _, err := l.conn.Listed(ctx, Interest{Ref: ref}, schedule.After(l.asked))
	switch {
	case errors.Is(err, ErrUnlistable):
	case err != nil:
		return api.Found{}, err
	case version == model.LiveVersion{}:
		return api.Found{}, nil
	case fmt.Sprint(version) == l.known.Version && version.ResourceVersion != "":
		return l.known, nil
	}

	live, err := l.conn.Get(ctx, ref)
	if err != nil || live == nil {
		return api.Found{}, err
	}
	data, err := json.Marshal(live.Object)
	return api.Found{Objects: [][]byte{data}, Version: fmt.Sprint(VersionOf(live))}, err
}

func (l lookup) list(ctx context.Context, ref Ref) (api.Found, error) {
	listed, _, err := l.conn.listShared(ctx, Interest{Ref: ref}.selection(), schedule.After(l.asked))
	if err != nil {
		return api.Found{}, err
	}
	checkItem := func(name types.NamespacedName) error {
		key := ref.Key
		key.Namespace, key.Name = name.Namespace, name.Name
		return l.check(key)
	}
	// The project may have changed since the known answer, so its items are checked again.
	for name := range listed.versions {
		if err := checkItem(name); err != nil {
			return api.Found{}, err
		}
	}
	if l.known.IsList && l.known.Version == listVersion(listed.versions) {
		return l.known, nil
	}

	found := api.Found{IsList: true}
	versions := map[types.NamespacedName]model.LiveVersion{}
	size := 0
	scope := Scope{Resource: ref.Resource, Namespace: ref.Key.Namespace}
	err = l.conn.Each(ctx, scope, func(page []manifest.Object) error {
		for i := range page {
			item := &page[i]
			data, err := json.Marshal(item.Object)
			if err := cmp.Or(err, checkItem(nameOf(item))); err != nil {
				return err
			}
			size += len(data)
			found.Objects = append(found.Objects, data)
			versions[nameOf(item)] = versionOf(item)
		}
		if size > maxLookupSize {
			return refusedLookup(fmt.Sprintf("it finds over %d MiB; give it a namespace or a name", maxLookupSize>>20))
		}
		return nil
	})
	if err != nil {
		return api.Found{}, err
	}
	found.Version = listVersion(versions)
	return found, nil
}

// listVersion identifies the items of a list. The list's own version moves with every write to the cluster.
func listVersion(versions map[types.NamespacedName]model.LiveVersion) string {
	lines := make([]string, 0, len(versions))
	for name, version := range versions {
		lines = append(lines, fmt.Sprint(name, version))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
