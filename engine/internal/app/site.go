package app

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/appset/rollout"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/compare"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// site is where an application's objects are: in the cluster, or, for a child
// Application or a Canary, in reckon itself. The steps treat both alike.
type site struct {
	*cluster.Conn
	app    *App
	config *Config
}

var childResource = schema.GroupVersionResource{Group: "reckon", Resource: "applications"}

// inside reports whether an object is kept by reckon itself.
func inside(ref cluster.Ref) bool { return ref.Resource == childResource }

// ChildID is the name under which a child is kept. Only a Canary and its templates belong to a target.
func ChildID(key model.ResourceKey, target string) string {
	switch {
	case isFlaggers(key):
		return path.Join(key.Kind, url.PathEscape(target), key.Namespace, key.Name)
	case key.Kind == "ApplicationSet":
		return api.SetPrefix + key.Name
	}
	return key.Name
}

func (s site) runsCanary(key model.ResourceKey) bool {
	return isFlaggers(key) && !slices.Contains(s.config.Settings.Passthrough, "Canary")
}

func (s site) kind(ctx context.Context, e entry, asked time.Time) (cluster.Kind, error) {
	if e.key.Namespace = ""; e.key.IsChild() && !slices.Contains(s.config.Settings.Passthrough, e.key.Kind) || s.runsCanary(e.key) {
		return cluster.Kind{Resource: childResource, Namespaced: isFlaggers(e.key)}, nil
	}
	return s.Kind(ctx, e.kind(), asked)
}

func (s site) Listed(ctx context.Context, i cluster.Interest, since schedule.Since) (model.LiveVersion, time.Time, error) {
	if !inside(i.Ref) {
		return s.Conn.Listed(ctx, i, since)
	}
	live, err := s.Get(ctx, i.Ref)
	return cluster.VersionOf(live), time.Now(), err
}

func (s site) Get(ctx context.Context, ref cluster.Ref) (*manifest.Object, error) {
	if !inside(ref) {
		return s.Conn.Get(ctx, ref)
	}
	if child, ok := s.app.Children.Get(ChildID(ref.Key, s.app.Target.Name())); ok {
		return s.present(child, child)
	}
	return nil, nil
}

// userInfo matches the credentials in an address.
var userInfo = regexp.MustCompile(`(https?|oci)://[^/@"\s]+@`)

// present makes an object of a child. Its version is that of the stored one.
func (s site) present(child, stored Child) (*manifest.Object, error) {
	o, err := parse(userInfo.ReplaceAllFunc(child.Object, func(match []byte) []byte { return []byte(s.app.Key.Mask(string(match))) }))
	if err != nil {
		return nil, err
	}
	now := rollout.Child{Sync: model.SyncUnknown, Health: model.Progressing, Message: "not yet compared"}
	if last := s.app.Roster.Standing(child.Name); last != nil && last.Origin == s.app.Key.Hash(stored.Object) {
		now = *last
	}
	o.Object["status"] = map[string]any{
		"sync": map[string]any{"status": string(now.Sync)}, "health": map[string]any{"status": string(now.Health), "message": now.Message},
	}
	s.Mark(o, child.Lineage.Parent)
	key, _, _ := child.Flagger()
	o.SetNamespace(key.Namespace)
	o.SetOwnerReferences(nil)
	o.SetUID(types.UID(child.UID))
	o.SetResourceVersion(s.app.Key.Hash(fmt.Append(nil, stored.Object, stored.Lineage, stored.Leaving != nil, shown(now))))
	if child.Leaving != nil {
		o.SetDeletionTimestamp(new(metav1.Unix(1, 0)))
	}
	return o, nil
}

func (s site) DryRun(ctx context.Context, ref cluster.Ref, want *manifest.Object, app string) (*manifest.Object, error) {
	if !inside(ref) {
		return s.Conn.DryRun(ctx, ref, want, app)
	}
	child, stored, err := s.conceive(ref.Key, want)
	if err != nil {
		return nil, err
	}
	return s.present(child, stored)
}

func (s site) Apply(ctx context.Context, ref cluster.Ref, want *manifest.Object, app string) (*manifest.Object, error) {
	if !inside(ref) {
		return s.Conn.Apply(ctx, ref, want, app)
	}
	child, _, err := s.conceive(ref.Key, want)
	if err == nil {
		err = s.app.Children.Put(child)
	}
	if err != nil {
		return nil, err
	}
	return s.present(child, child)
}

func (s site) conceive(key model.ResourceKey, want *manifest.Object) (child, stored Child, err error) {
	if err := cmp.Or(api.CheckName(key.Name), api.CheckName(cmp.Or(key.Namespace, "none"))); err != nil {
		return child, stored, &cluster.Rejection{Reason: err.Error()}
	}
	id := ChildID(key, s.app.Target.Name())
	if stored, _ = s.app.Children.Get(id); strings.HasPrefix(stored.Lineage.Parent, api.SetPrefix) && stored.Leaving == nil && s.app.Roster.Has(stored.Lineage.Parent) {
		return child, stored, &cluster.Rejection{Reason: "it belongs to " + stored.Lineage.Parent + "; rename one of the two", Transient: true}
	}
	child = Child{Name: id, UID: cmp.Or(stored.UID, rand.Text()), Lineage: s.config.Lineage()}
	child.Object, err = json.Marshal(want.Object)
	return child, stored, err
}

// remove deletes an object unless spare objects.
func (s site) remove(ctx context.Context, ref cluster.Ref, propagation string, d Departure, spare func(*manifest.Object) bool) error {
	if !inside(ref) {
		return s.Delete(ctx, ref, propagation, spare)
	}
	live, err := s.Get(ctx, ref)
	if err != nil || live == nil || spare(live) {
		return err
	}
	return s.app.Children.Dismiss(ChildID(ref.Key, s.app.Target.Name()), d)
}

// option is the value of a sync option for an object, whose own wins.
func (s site) options(o *manifest.Object) api.SyncOptions {
	return manifest.OptionsOf(o, s.config.Sync.Options)
}

func pruneOption(o *manifest.Object) string {
	return string(manifest.OptionsOf(o, api.SyncOptions{}).Prune)
}

func (s site) ignored(key model.ResourceKey) []api.Ignore {
	rules := slices.DeleteFunc(slices.Concat(s.config.Ignore, s.config.Custom.Ignore), func(rule api.Ignore) bool { return !rule.Selects(key) })
	if held, _ := s.app.Children.held(s.app.Target.Name(), key); held != nil {
		rules = append(rules, api.Ignore{JSONPointers: held})
	}
	return rules
}

// prepare makes of a desired object what is to be applied. live may be nil.
func (s site) prepare(ctx context.Context, ref cluster.Ref, want, live *manifest.Object) error {
	if s.options(want).SkipValidation && !inside(ref) {
		s.DropUnknown(ctx, ref, want)
	}
	// Nothing but its parent writes a child, so it has no live values to respect.
	if rules := s.ignored(ref.Key); live != nil && len(rules) > 0 && !inside(ref) {
		if err := compare.Respect(want, live, rules); err != nil {
			return fmt.Errorf("ignoreDifferences: %w", err)
		}
	}
	return nil
}
