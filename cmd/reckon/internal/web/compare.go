package web

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// comparison is what differs between two moments: of a node, of one of its applications, or of a site.
type comparison struct {
	From, To model.Time
	Changed  []appChange
	// Same counts the other applications.
	Same  int
	Pager pager
}

// nodeComparison has more than the states if it is about one application. Otherwise Head is nil.
type nodeComparison struct {
	comparison
	Head    *appHead
	Objects []diff
	// NoManifests is set if the history lacks the objects of one of the moments.
	NoManifests bool
	Syncs       []syncItem
	MoreSyncs   bool
}

// appChange is an application at two moments. It is nil at one where it was not managed, or is not known.
type appChange struct {
	Name, Link    string
	Before, After *model.Status
}

// newComparison reads the two moments from the address. By default they are the page's, and a day before that.
func (v *pageView) newComparison() comparison {
	// The moments must not move while someone reads.
	v.RefreshSeconds = 0
	to := cmp.Or(v.timeParam("to"), v.moment())
	from := cmp.Or(v.timeParam("from"), to.Add(-day))
	return comparison{From: min(from, to), To: max(from, to)}
}

// changesBetween pairs the statuses of two moments, and returns the applications that differ, by name.
func changesBetween(before, after []model.Status) (changed []appChange, same int) {
	pairs := map[string]appChange{}
	for _, s := range before {
		pairs[s.Name] = appChange{Name: s.Name, Before: &s}
	}
	for _, s := range after {
		pairs[s.Name] = appChange{Name: s.Name, Before: pairs[s.Name].Before, After: &s}
	}
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		a, b := pairs[name].Before, pairs[name].After
		if a != nil && b != nil && a.Summary() == b.Summary() && a.Target == b.Target &&
			slices.Equal(a.Revisions, b.Revisions) && slices.Equal(a.Images, b.Images) {
			same++
			continue
		}
		changed = append(changed, pairs[name])
	}
	return changed, same
}

func comparePage(ctx context.Context, v *nodeView) error {
	head, err := v.appHead(ctx)
	if err != nil {
		return err
	}
	page := nodeComparison{comparison: v.newComparison(), Head: head}
	name := v.request.PathValue("app")
	before, err := v.db.StatusesAt(ctx, name, page.From)
	if err != nil {
		return err
	}
	after, err := v.db.StatusesAt(ctx, name, page.To)
	if err != nil {
		return err
	}
	page.Changed, page.Same = changesBetween(before, after)

	if head != nil {
		err = cmp.Or(v.compareObjects(ctx, &page), v.addSyncsBetween(ctx, &page))
	} else {
		page.Changed, page.Pager = pageOf(v.pageView, page.Changed, appsPerPage)
		for i, change := range page.Changed {
			page.Changed[i].Link = v.linkTo([]string{"apps", change.Name, "compare"},
				"from", page.From.String(), "to", page.To.String())
		}
	}
	if err != nil {
		return err
	}
	return v.show("compare", head.title("Compare"), page)
}

func (v *nodeView) compareObjects(ctx context.Context, page *nodeComparison) error {
	before, err := v.manifestsAt(ctx, page.Head.Name, page.From)
	if err != nil {
		return err
	}
	after, err := v.manifestsAt(ctx, page.Head.Name, page.To)
	if err != nil {
		return err
	}
	if len(before) == 0 || len(after) == 0 {
		page.NoManifests = true
		return nil
	}

	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.SortFunc(keys, model.ResourceKey.Compare)
	isSame := func(key model.ResourceKey) bool { return before[key] == after[key] }
	keys = slices.DeleteFunc(slices.Compact(keys), isSame)
	keys, page.Pager = pageOf(v.pageView, keys, objectsPerPage)
	for _, key := range keys {
		lines := view.UnifiedDiff(before[key], after[key])
		page.Objects = append(page.Objects, newDiff(key.String(), lines, "before", "after"))
	}
	return nil
}

func (v *nodeView) addSyncsBetween(ctx context.Context, page *nodeComparison) error {
	syncs, err := v.db.Syncs(ctx, store.SyncFilter{
		App: page.Head.Name, Since: page.From, Until: page.To, Limit: recordsPerPage + 1,
	})
	if err != nil {
		return err
	}
	syncs, more := firstOf(syncs, recordsPerPage)
	page.MoreSyncs = more > 0
	page.Syncs, err = v.syncItems(ctx, syncs, page.To, maxListedSteps)
	return err
}
