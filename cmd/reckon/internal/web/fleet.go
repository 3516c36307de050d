package web

import (
	"context"
	"log/slog"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	fleetRefreshSeconds = 15
	// maxFleetPages is how many pages are made at once. The other connections to the database are for reports.
	maxFleetPages = 2
)

// fleetView is a request for a page from a hub's database.
type fleetView struct {
	*pageView
	db      *hubstore.DB
	request *http.Request
}

// fleetPage reads what a page needs, and shows it.
type fleetPage func(context.Context, *fleetView) error

// FleetHandler returns the pages of a hub behind their guard.
func FleetHandler(db *hubstore.DB, access Access, log *slog.Logger) http.Handler {
	server := &pageServer{owner: "fleet", log: log, slots: make(chan struct{}, maxFleetPages)}
	mux := http.NewServeMux()
	for pattern, page := range map[string]fleetPage{
		"/{$}":                  gridPage,
		"/releases":             releasesPage,
		"/releases/{app}":       releasePage,
		"/images":               imagesPage,
		"/sites/{site}":         sitePage,
		"/sites/{site}/syncs":   siteSyncsPage,
		"/sites/{site}/drift":   siteDriftPage,
		"/sites/{site}/compare": siteComparePage,
		"/":                     func(context.Context, *fleetView) error { return errNoSuchPage },
	} {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			server.serve(w, r, func(ctx context.Context, v *pageView) error {
				return (&fleetView{pageView: v, db: db, request: r}).build(ctx, page)
			})
		})
	}
	return access.guard(mux)
}

func (v *fleetView) build(ctx context.Context, page fleetPage) error {
	v.RefreshSeconds = fleetRefreshSeconds
	// The menu is made last, since its links need the moment. A page that fails has one too.
	defer func() {
		v.Menu = []menuItem{v.menuItem("Sites"), v.menuItem("Releases", "releases"), v.menuItem("Images", "images")}
	}()

	// Ages count back from the hub's clock, which is the database's.
	now, err := v.db.Now(ctx)
	if err != nil {
		return err
	}
	v.now, v.latest = now.Local(), model.TimeOf(now)
	if err := v.readTimes(); err != nil {
		return err
	}
	return page(ctx, v)
}

// selectedSites returns the sites whose labels fit the parameter "l", and how many there are in all.
func (v *fleetView) selectedSites(ctx context.Context) (selected []model.SiteSummary, total int, err error) {
	selector, err := labels.Parse(v.param("l"))
	if err != nil {
		return nil, 0, badAddress("%q is not a label selector. Write it like ring=1 or region in (a,b).", v.param("l"))
	}
	sites, err := v.db.SiteSummaries(ctx, v.At)
	total = len(sites)
	return slices.DeleteFunc(sites, func(s model.SiteSummary) bool {
		return !selector.Matches(labels.Set(s.Labels))
	}), total, err
}

// siteAppLink leads to one application at a site.
func (v *fleetView) siteAppLink(site, app string) string {
	return v.linkTo([]string{"sites", site}, "app", app)
}
