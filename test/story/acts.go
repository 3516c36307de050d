package story

import (
	"cmp"
	"context"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/lab"
)

// Play goes through the story. At its end Harbour has a failing application and one that was edited by hand,
// Hill is in order, Quay fails to roll the release out, and Island has been silent since before the release.
func (s *Story) Play(ctx context.Context) error {
	for _, act := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"Starting a git server, PostgreSQL and a hub", s.setUp},
		{"Four sites open", s.open},
		{"Coffee is made free by hand, and that is healed", s.handEdit},
		{"The first ring takes a release, with a canary", s.releaseToFirstRing},
		{"Git goes away for a while", s.gitOutage},
		{"The power fails at the harbour, and for good on the island", s.powerCut},
		{"The second ring takes the release, which a quota holds up at the quay", s.releaseToSecondRing},
		{"A bad commit breaks payments, and someone edits the sign", s.breakHarbour},
	} {
		s.Announce(act.title)
		if err := act.play(ctx); err != nil {
			return err
		}
		time.Sleep(s.Pause)
	}
	var err error
	s.NodeURL, _, err = s.ServePages(ctx)
	return err
}

// moment returns a time in the middle of a pause. The pause is long enough for every site to poll after that time,
// so that the hub knows the state to have lasted.
func (s *Story) moment() model.Time {
	const poll = 3 * time.Second
	time.Sleep(s.Pause / 2)
	defer time.Sleep(max(s.Pause/2, poll))
	return model.TimeOf(time.Now())
}

func goodAt(sha string) func(model.Status) bool {
	return func(s model.Status) bool { return s.Good() && s.Revision == sha }
}

func hasCause(s model.Status) bool { return len(s.Causes) > 0 }

// awaitAll waits until some of a site's applications are in one state.
func (s *Story) awaitAll(ctx context.Context, site string, reached func(model.Status) bool, apps ...string) error {
	for _, app := range apps {
		if err := s.Await(ctx, site, app, reached); err != nil {
			return err
		}
	}
	return nil
}

// awaitEverywhere waits until every application of every site is in one state.
func (s *Story) awaitEverywhere(ctx context.Context, reached func(model.Status) bool) error {
	for name := range s.sites {
		if err := s.awaitAll(ctx, name, reached, "shop", "signage"); err != nil {
			return err
		}
	}
	return s.awaitAll(ctx, Harbour, reached, harbourOnly...)
}

var harbourOnly = []string{"payments", "website", "sensors", "kiosk-north", "kiosk-south", "platform"}

func (s *Story) open(ctx context.Context) (err error) {
	if s.FirstCommit, err = s.Commit(ctx, "Open the shops", s.firstCommit()); err != nil {
		return err
	}
	if err := s.promote(ctx, "2", s.FirstCommit); err != nil {
		return err
	}
	for name := range s.sites {
		if err := s.StartDaemon(ctx, name); err != nil {
			return err
		}
	}
	if err := s.awaitEverywhere(ctx, goodAt(s.FirstCommit)); err != nil {
		return err
	}
	s.InOrder = s.moment()
	return nil
}

func (s *Story) handEdit(ctx context.Context) error {
	key := "/api/v1/namespaces/" + s.sites[Harbour].namespace + "/secrets/till"
	if err := s.Cluster.Patch(ctx, key, "kubectl-edit", "{stringData: {key: "+TypedPassword+"}}"); err != nil {
		return err
	}
	if err := s.awaitOutput(ctx, "healed", "drift", "shop"); err != nil {
		return err
	}
	if err := s.Edit(ctx, Harbour, "kubectl-edit", "prices", `coffee: "0.00"`); err != nil {
		return err
	}
	return s.awaitOutput(ctx, "healed", "blame", "configmap/prices")
}

func (s *Story) releaseToFirstRing(ctx context.Context) (err error) {
	s.Release, err = s.Commit(ctx, "Move the till to 1.5.0, and raise the price of coffee", lab.Files{
		"shop/till.yaml":   deployment("till", "1.5.0"),
		"shop/prices.yaml": configMap("prices", `coffee: "2.80", tea: "2.00"`),
		"shop/key.yaml":    secret(RotatedPassword),
		"website/web.yaml": deployment("web", "8") + "---\n" + service("web"),
	})
	if err != nil {
		return err
	}
	return cmp.Or(
		s.awaitOutput(ctx, string(model.Promoted), "canaries"),
		s.awaitAll(ctx, Harbour, goodAt(s.Release), "shop", "website"))
}

func (s *Story) gitOutage(ctx context.Context) error {
	s.git.Intercept(lab.Down)
	if err := s.awaitEverywhere(ctx, func(s model.Status) bool { return s.LastGood != nil }); err != nil {
		return err
	}
	s.GitDown = s.moment()
	s.git.Intercept(nil)
	return s.awaitEverywhere(ctx, model.Status.Good)
}

func (s *Story) powerCut(ctx context.Context) error {
	// The island's last word to the hub is that all is well.
	err := s.awaitOutput(ctx, "\n2", "hub", "query", "-o", "csv",
		"select count(*) from applications where site = 'island' and ok")
	if err := cmp.Or(err, s.StopDaemon(Island), s.StopDaemon(Harbour)); err != nil {
		return err
	}
	s.Stopped = s.moment()
	return s.StartDaemon(ctx, Harbour)
}

func (s *Story) releaseToSecondRing(ctx context.Context) error {
	const quota = `{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {pods: "1"}}}`
	quotas := "/api/v1/namespaces/" + s.sites[Quay].namespace + "/resourcequotas"
	if err := s.Cluster.Create(ctx, quotas, "kubectl-create", quota); err != nil {
		return err
	}
	// The lab runs no controller for quotas, so this does its counting.
	const counted = `{status: {hard: {pods: "1"}, used: {pods: "1"}}}`
	if err := s.Cluster.Patch(ctx, quotas+"/small/status", "kube-controller-manager", counted); err != nil {
		return err
	}
	if err := s.promote(ctx, "2", s.Release); err != nil {
		return err
	}
	return cmp.Or(s.Await(ctx, Hill, "shop", goodAt(s.Release)), s.Await(ctx, Quay, "shop", hasCause))
}

func (s *Story) breakHarbour(ctx context.Context) error {
	broken := lab.Files{"payments/gateway.yaml": deployment("gateway", "2.1.0-broken")}
	sha, err := s.Commit(ctx, "Try the new card reader", broken)
	if err != nil {
		return err
	}
	if err := s.Await(ctx, Harbour, "payments", hasCause); err != nil {
		return err
	}
	// This comes after the commit has been synced, since that sync would undo it.
	if err := s.Await(ctx, Harbour, "signage", goodAt(sha)); err != nil {
		return err
	}
	if err := s.Edit(ctx, Harbour, "kubectl-patch", "sign", "text: Cash only today"); err != nil {
		return err
	}
	return cmp.Or(
		s.awaitOutput(ctx, "kubectl-patch", "hub", "drift", "--open"),
		s.awaitOutput(ctx, Island, "hub", "sites", "--stale"))
}
