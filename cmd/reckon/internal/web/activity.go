package web

import (
	"context"
	"strconv"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	recordsPerPage = 20
	// maxListedSteps is how many of a sync's objects a list of syncs shows.
	maxListedSteps = 10
)

// syncItem is a sync as it stood at some moment.
type syncItem struct {
	model.Sync
	Commits []model.Commit
	// Changes counts all its steps, though Resources may have been cut.
	Changes string
	// Omitted counts the steps that were cut. Link, if not empty, leads to a page that has them.
	Omitted int
	Link    string
	Open    bool
	// Pager is for the sync's own page.
	Pager pager
}

func wasRefused(s model.Step) bool { return s.Result == model.Refused }

func newSyncItem(sync model.Sync, at model.Time, maxSteps int) syncItem {
	item := syncItem{Sync: sync.AsOf(at)}
	item.Changes = view.Changes(item.Sync)
	if len(item.Resources) > maxSteps {
		// What has failed must not be among the steps that are cut.
		item.Resources = withFirst(item.Resources, wasRefused)
	}
	item.Resources, item.Omitted = firstOf(item.Resources, maxSteps)
	return item
}

// syncItems adds to each sync the commits that it brought.
func (v *nodeView) syncItems(
	ctx context.Context, syncs []model.Sync, at model.Time, maxSteps int,
) ([]syncItem, error) {
	commits, err := v.db.SyncCommits(ctx, syncs)
	if err != nil {
		return nil, err
	}
	items := make([]syncItem, len(syncs))
	for i, sync := range syncs {
		items[i] = newSyncItem(sync, at, maxSteps)
		items[i].Commits, items[i].Link = commits[i], v.link("syncs", strconv.FormatInt(sync.ID, 10))
	}
	return items, nil
}

// recordList is a page of syncs, drift or events. Head is nil if they are those of the whole node.
type recordList[T any] struct {
	Head  *appHead
	Items []T
	Pager pager
}

func syncsPage(ctx context.Context, v *nodeView) error {
	head, err := v.appHead(ctx)
	if err != nil {
		return err
	}
	syncs, err := v.db.Syncs(ctx, store.SyncFilter{
		App: v.request.PathValue("app"), Until: v.At, Limit: v.pageLimit(recordsPerPage),
	})
	if err != nil {
		return err
	}
	page := recordList[syncItem]{Head: head}
	syncs, page.Pager = pageOf(v.pageView, syncs, recordsPerPage)
	if page.Items, err = v.syncItems(ctx, syncs, v.At, maxListedSteps); err != nil {
		return err
	}
	return v.show("syncs", head.title("Syncs"), page)
}

func syncPage(ctx context.Context, v *nodeView) error {
	id, err := strconv.ParseInt(v.request.PathValue("id"), 10, 64)
	if err != nil || id < 1 {
		return errNoSuchPage
	}
	syncs, err := v.db.Syncs(ctx, store.SyncFilter{ID: id, Until: v.At})
	if err != nil {
		return err
	}
	if len(syncs) == 0 {
		return notFound("The history has no sync %d by this moment. It may have come later, or have expired.", id)
	}
	items, err := v.syncItems(ctx, syncs, v.At, len(syncs[0].Resources))
	if err != nil {
		return err
	}
	item := items[0]
	item.Open, item.Link = true, ""
	item.Resources, item.Pager = pageOf(v.pageView, withFirst(item.Resources, wasRefused), objectsPerPage)
	return v.show("sync", "Sync "+strconv.FormatInt(id, 10), item)
}

func driftPage(ctx context.Context, v *nodeView) error {
	head, err := v.appHead(ctx)
	if err != nil {
		return err
	}
	drifts, err := v.db.Drifts(ctx, store.DriftFilter{
		App: v.request.PathValue("app"), Until: v.At, Limit: v.pageLimit(recordsPerPage),
	})
	if err != nil {
		return err
	}
	page := recordList[model.Drift]{Head: head}
	page.Items, page.Pager = pageOf(v.pageView, drifts, recordsPerPage)
	for i, d := range page.Items {
		page.Items[i] = d.AsOf(v.At)
	}
	return v.show("drift", head.title("Drift"), page)
}

func eventsPage(ctx context.Context, v *nodeView) error {
	const eventsPerPage = 50
	notices, err := v.db.Notices(ctx, model.Period{Until: v.At}, v.pageLimit(eventsPerPage))
	if err != nil {
		return err
	}
	var page recordList[model.Notice]
	page.Items, page.Pager = pageOf(v.pageView, notices, eventsPerPage)
	return v.show("events", "Events", page)
}
