package web

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/advice"
	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

const nodeRefreshSeconds = 5

// Node serves the pages of one node.
type Node struct {
	Name  string
	State engine.StateDir
	// Backup, if not empty, is a file to read in place of the state folder's database.
	Backup string
	// Open opens the history. It is called for each page, so a database that is made or restored later is found.
	Open func(context.Context) (*store.Reader, error)
	Log  *slog.Logger
}

// nodeView is a request for a page from a node's history.
type nodeView struct {
	*pageView
	node    *Node
	db      *store.Reader
	request *http.Request
	// known is the time that the history can speak of.
	known model.Period
}

// nodePage reads what a page needs, and shows it.
type nodePage func(context.Context, *nodeView) error

// Handler returns the pages behind their guard.
func (n *Node) Handler(access Access) http.Handler {
	// Pages take turns, because opening the database a second time would drop SQLite's locks on it.
	server := &pageServer{owner: n.Name, log: n.Log, slots: make(chan struct{}, 1)}
	mux := http.NewServeMux()
	for pattern, page := range map[string]nodePage{
		"/{$}":                                  overviewPage,
		"/syncs":                                syncsPage,
		"/syncs/{id}":                           syncPage,
		"/drift":                                driftPage,
		"/events":                               eventsPage,
		"/compare":                              comparePage,
		"/object":                               objectPage,
		"/apps/{app}":                           applicationPage,
		"/apps/{app}/resources":                 resourcesPage,
		"/apps/{app}/diff":                      diffPage,
		"/apps/{app}/syncs":                     syncsPage,
		"/apps/{app}/drift":                     driftPage,
		"/apps/{app}/compare":                   comparePage,
		"/sets/{set}":                           setPage,
		"/canaries/{target}/{namespace}/{name}": canaryPage,
		"/":                                     func(context.Context, *nodeView) error { return errNoSuchPage },
	} {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			server.serve(w, r, func(ctx context.Context, v *pageView) error {
				return (&nodeView{pageView: v, node: n, request: r}).build(ctx, page)
			})
		})
	}
	return access.guard(mux)
}

var errNoSuchPage = notFound("There is no such page.")

func (v *nodeView) build(ctx context.Context, page nodePage) (err error) {
	v.RefreshSeconds = nodeRefreshSeconds
	v.appAddress = func(name string) string { return v.link("apps", name) }
	v.objectAddress = func(k model.ResourceKey) string {
		return v.linkTo([]string{"object"}, "group", k.Group, "kind", k.Kind, "namespace", k.Namespace, "name", k.Name)
	}
	// The menu is made last, since its links need the moment. A page that fails has one too.
	defer func() {
		v.Menu = []menuItem{
			v.menuItem("Overview"), v.menuItem("Syncs", "syncs"), v.menuItem("Drift", "drift"),
			v.menuItem("Events", "events"), v.menuItem("Compare", "compare"),
		}
	}()

	db, err := v.node.Open(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	v.db = db
	if err := v.findMoment(ctx); err != nil {
		return err
	}
	return page(ctx, v)
}

// findMoment settles which moment is shown, and whether a daemon vouches for the present.
func (v *nodeView) findMoment(ctx context.Context) (err error) {
	// The request may have waited for a slot.
	v.now = time.Now()
	now := model.TimeOf(v.now)
	isBackup := v.node.Backup != ""
	running := !isBackup && v.node.State.Held()
	if running {
		v.db = v.db.Alive(now, engine.HasStalled)
	}
	recorded, err := v.db.Recorded(ctx)
	if err != nil {
		return err
	}
	v.latest = max(now, recorded.Until)
	if isBackup {
		v.latest = recorded.Until
	}
	if err := v.readTimes(); err != nil {
		return err
	}

	v.known = model.Period{Since: recorded.Since, Until: max(now, v.At)}
	switch {
	case isBackup:
		v.commandSuffix = " --db " + advice.Quote(v.node.Backup)
		v.At = cmp.Or(v.At, recorded.Until)
		v.known.Until = recorded.Until
	case !running && v.At == 0 && recorded.Until != 0:
		v.StaleReason = "The daemon is not running. This is the last state that it recorded, at " +
			v.when(recorded.Until) + "."
	}
	return nil
}

// appLines returns the state at the page's moment of the named application, or of all.
func (v *nodeView) appLines(ctx context.Context, name string) ([]appLine, error) {
	if v.At != 0 {
		return v.pastLines(ctx, name, v.At)
	}
	statuses, err := v.db.Statuses(ctx, name)
	if err != nil {
		return nil, err
	}
	schedules, err := v.db.ClusterSchedules(ctx)
	if err != nil {
		return nil, err
	}
	lines := make([]appLine, len(statuses))
	for i, s := range statuses {
		stalled, err := engine.HasStalled(schedules[s.Name], s.ObservedAt, v.moment())
		if err != nil {
			return nil, err
		}
		lines[i] = appLine{Status: s, Stale: stalled || v.StaleReason != ""}
	}
	return lines, nil
}

// pastLines marks no line as stale, since the store gives a time that nobody saw as a gap.
func (v *nodeView) pastLines(ctx context.Context, name string, at model.Time) ([]appLine, error) {
	statuses, err := v.db.StatusesAt(ctx, name, at)
	lines := make([]appLine, len(statuses))
	for i, s := range statuses {
		lines[i].Status = s
	}
	return lines, err
}

// appHead is the top of each page of an application.
type appHead struct {
	appLine
	Tabs []menuItem
	// Removed is set if the page shows the present, and the application is no longer in the configuration.
	Removed bool
}

// appHead reads the application that the address names. It returns nil for a page of the whole node.
func (v *nodeView) appHead(ctx context.Context) (*appHead, error) {
	name := v.request.PathValue("app")
	if name == "" {
		return nil, nil
	}
	names, err := v.db.Names(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(names, name) {
		return nil, notFound("No application is called %q; %s", name, engine.Hint(name, names))
	}

	lines, err := v.appLines(ctx, name)
	removed := err == nil && len(lines) == 0
	if removed {
		lines, err = v.pastLines(ctx, name, v.moment())
	}
	if err != nil {
		return nil, err
	}
	return &appHead{appLine: lines[0], Removed: removed, Tabs: []menuItem{
		v.menuItem("Summary", "apps", name), v.menuItem("Resources", "apps", name, "resources"),
		v.menuItem("Diff", "apps", name, "diff"), v.menuItem("Syncs", "apps", name, "syncs"),
		v.menuItem("Drift", "apps", name, "drift"), v.menuItem("Compare", "apps", name, "compare"),
	}}, nil
}

// title names a page that may be about one application or about all.
func (h *appHead) title(topic string) string {
	if h == nil {
		return topic
	}
	return h.Name + ": " + topic
}
