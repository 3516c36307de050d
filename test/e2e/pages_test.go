package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
	"github.com/reckon-cd/reckon/test/story"
)

// pages is a browser that is signed in to the node and the hub of a story.
type pages struct {
	*browser
	*story.Story
	// node is the address of the node's pages, with no path.
	node string
}

func TestThePagesShowAnEventfulPast(t *testing.T) {
	t.Parallel()
	s := &story.Story{
		Binary: check.Must(builtBinary())(t), Dir: filepath.Join(scratch, "story"),
		Cluster: check.Must(mainCluster())(t), Announce: func(string) {},
	}
	t.Cleanup(s.Close)
	p := &pages{browser: newBrowser(t), Story: s}
	check.OK(t, s.Play(t.Context()))
	p.node, _, _ = strings.Cut(s.NodeURL, "/?")

	// The later ones change the story, so the order matters.
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"only a token opens them", p.checkAccess},
		{"each page of the node", p.checkNodePages},
		{"each page of the fleet", p.checkFleetPages},
		{"time travel", p.checkTimeTravel},
		{"the keyboard", p.checkKeyboard},
		{"a backup", p.checkBackup},
		{"hostile text stays text", p.checkHostileText},
		{"the present keeps itself current", p.checkRefresh},
	} {
		t.Run(step.name, func(t *testing.T) {
			p.T = t
			step.run()
		})
	}
}

// get asks for a page without the browser, and follows no redirect. The headers come as name, value.
func get(t *testing.T, address string, headers ...string) (status int, header http.Header, body string) {
	t.Helper()
	request := check.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil))(t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultTransport.RoundTrip(request)
	check.OK(t, err)
	defer response.Body.Close()
	return response.StatusCode, response.Header, string(check.Must(io.ReadAll(response.Body))(t))
}

// webPage runs 'reckon ui' for the time that it takes to fetch one page.
func (s *site) webPage(path string) string {
	s.Helper()
	onHost := *s
	onHost.netns = nil
	ui := onHost.launchCommand("ui", "--listen", "127.0.0.1:0")
	defer ui.stop()
	ui.awaitLog("token=")
	server, token, _ := strings.Cut(strings.TrimSpace(ui.log()), "/?token=")
	_, _, body := get(s.T, server+path, "Authorization", "Bearer "+token)
	return body
}

func (p *pages) checkAccess() {
	enrolToken := check.Must(p.Run(p.Context(), story.Harbour, "hub", "token", "create"))(p)
	for _, address := range []string{
		p.node, p.node + "/apps/shop", p.node + "/none", p.node + "/?token=", p.node + "/?token=" + p.ReadToken,
		p.HubURL, p.HubURL + "/sites/harbour", p.HubURL + "/?token=" + enrolToken,
	} {
		status, header, body := get(p.T, address)
		check.Equal(p, "the status of "+address, status, http.StatusUnauthorized)
		check.Equal(p, "its cookie", header.Get("Set-Cookie"), "")
		check.Lacks(p, body, "signage", "payments", "Synced", "island")
	}
	for _, address := range []string{p.NodeURL, p.HubURL + "/?token=" + p.ReadToken} {
		status, _, _ := get(p.T, address, "Host", "rebound.example")
		check.Equal(p, "the status under another name", status, http.StatusMisdirectedRequest)
	}

	p.open(p.NodeURL)
	check.Equal(p, "the address after signing in", p.location(), p.node+"/")
	check.Equal(p, "the cookies that a script can read", evaluate[string](p.browser, "document.cookie"), "")

	// A colleague's link leads on to its page once the token has been pasted.
	link := p.HubURL + "/sites/quay?app=shop"
	check.Equal(p, "the status", p.load(chromedp.Navigate(link)), http.StatusUnauthorized)
	p.checkLayout("sign-in")
	p.load(chromedp.SendKeys("#token", " "+p.ReadToken+kb.Enter))
	check.Equal(p, "the address after signing in", p.location(), link)
	p.take()

	revoked := check.Must(p.Run(p.Context(), story.Harbour, "hub", "token", "create", "--read"))(p)
	status, header, _ := get(p.T, p.HubURL, "Authorization", "Bearer "+revoked)
	check.Equal(p, "the status with a token", status, http.StatusOK)
	check.Contains(p, header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	check.Must(p.Run(p.Context(), story.Harbour, "hub", "token", "revoke", revoked))(p)
	status, _, _ = get(p.T, p.HubURL, "Authorization", "Bearer "+revoked)
	check.Equal(p, "the status once it is revoked", status, http.StatusUnauthorized)
}

// pageCase is a page, with what it must show of the present and of a past moment.
type pageCase struct {
	path      string
	now, then []string
	// notThen are texts of which the past must know nothing yet.
	notThen []string
}

func withMoment(address string, at model.Time) string {
	if strings.Contains(address, "?") {
		return address + "&at=" + at.String()
	}
	return address + "?at=" + at.String()
}

func (p *pages) checkPages(server, name string, at model.Time, cases []pageCase) {
	p.Helper()
	look := func(address, picture string, wanted []string) {
		p.Helper()
		p.open(address)
		evaluate[chromedp.Void](p.browser, `document.querySelectorAll("details").forEach((d) => (d.open = true))`)
		p.awaitText(wanted...)
		check.Lacks(p, evaluate[string](p.browser, "document.documentElement.outerHTML"),
			append(secretTexts(), "ZgotmplZ", "%!")...)
		p.checkLayout(picture)
		console, requests := p.take()
		check.Equal(p, "the console of "+address, console, nil)
		for _, request := range requests {
			check.Contains(p, request, server)
		}
	}

	p.open(server)
	p.take()
	for _, c := range cases {
		picture, _, _ := strings.Cut(name+c.path, "=")
		look(server+c.path, picture, c.now)
		check.Lacks(p, p.text(), "This is the past")

		look(withMoment(server+c.path, at), picture+"-past", append(c.then, "This is the past"))
		check.Lacks(p, p.text(), c.notThen...)
		const linksToThePresent = `[...document.querySelectorAll("a[href^='/']:not([href*='at='])")]
			.map((a) => a.textContent)`
		check.Equal(p, "the links of "+c.path+" that leave the past",
			evaluate[[]string](p.browser, linksToThePresent), []string{"Back to the latest"})
	}
}

// secretTexts returns each value that the story's Secret has had, as text and as a manifest encodes it.
func secretTexts() (all []string) {
	for _, value := range []string{story.Password, story.RotatedPassword, story.TypedPassword} {
		all = append(all, value, base64.StdEncoding.EncodeToString([]byte(value)))
	}
	return all
}

func texts(parts ...string) []string { return parts }

func (p *pages) checkNodePages() {
	first, release := p.FirstCommit[:7], p.Release[:7]
	const till = "/object?group=apps&kind=Deployment&namespace=harbour&name=till"
	p.checkPages(p.node, "node", p.InOrder, []pageCase{
		{
			"/",
			texts("2 of 8 applications need attention", "Needs attention payments", "CrashLoopBackOff", "began ",
				"ConfigMap harbour/sign differs from git in data.text", "availability", "connectivity"),
			texts("All 8 applications were in order", first), texts("CrashLoopBackOff", release),
		},
		{"/?q=GATEWAY", texts("payments"), texts("payments"), texts("signage")},
		{"/?state=out-of-sync", texts("Needs attention signage"), texts("No application fits"), nil},
		{
			"/apps/payments",
			texts("What is wrong", "Deployment harbour/gateway", "reckon rollback payments",
				"Try the new card reader by Lab", `after "registry.example.com/gateway:2.1.0-broken"`),
			texts(
				"It had been Synced and Healthy at every comparison since",
				"gateway:2.0.1",
			),
			texts("broken", "rollback"),
		},
		{
			"/apps/shop", texts("not watched for", "source not loaded for"),
			texts("Open the shops"), texts("not watched for", "source not loaded for"),
		},
		{"/apps/payments/resources", texts("Deployment gateway", "Pod gateway-"), texts("gateway"), texts("Pod")},
		{
			"/apps/platform/resources", texts("Application sensors", "ApplicationSet kiosks", "kiosk-south"),
			texts("kiosk-north"), nil,
		},
		{
			"/apps/signage/diff", texts(`git "Open from eight" cluster "Cash only today"`, "reckon sync signage"),
			texts("No difference"), texts("Cash"),
		},
		{
			"/apps/shop/syncs",
			texts("Move the till to 1.5.0", "by Lab", "till:1.5.0", "self-heal",
				`data.coffee before "2.50" after "2.80"`),
			texts("Open the shops", "Secret harbour/till"), texts("1.5.0", "self-heal"),
		},
		{
			"/apps/shop/drift",
			texts("kubectl-edit changed ConfigMap harbour/prices", "healed after", `cluster "0.00"`),
			texts("No change by hand"), texts("kubectl-edit"),
		},
		{"/apps/website", texts("Children, sets and canaries", "Canary web"), texts("Canary web"), nil},
		{"/canaries/in-cluster/harbour/web", texts("Succeeded", "Run 1"), texts("Initialized"), texts("Run 1")},
		{"/sets/kiosks", texts("kiosk-north Synced Healthy"), texts("kiosk-south Synced Healthy " + first), nil},
		{
			till, texts("Move the till to 1.5.0", "image: registry.example.com/till:1.5.0"),
			texts("image: registry.example.com/till:1.4.0"), texts("1.5.0"),
		},
		{
			"/object?kind=Secret&namespace=harbour&name=till", texts("kind: Secret", "Move the till", "kubectl-edit"),
			texts("kind: Secret"), texts("Move the till", "kubectl-edit"),
		},
		{"/syncs", texts("Try the new card reader"), texts("Open the shops"), texts("card reader")},
		{"/syncs/1", texts("Sync 1 of", "reckon rollback"), texts("Sync 1 of"), texts("reckon rollback")},
		{"/drift", texts("kubectl-patch", "open", "kubectl-edit"), texts("No change by hand"), nil},
		{"/events", texts("kiosks"), texts("kiosks"), nil},
		{
			"/compare?from=" + p.GitDown.String(), texts("payments see what changed", "gateway:2.1.0-broken"),
			texts("till:1.4.0", "till:1.5.0", "ComparisonError"), texts("broken"),
		},
		{
			"/apps/shop/compare?from=" + p.GitDown.String(), texts("the same at both"),
			texts(`before coffee: "2.50" after coffee: "2.80"`, "Syncs in between"), texts("the same at both"),
		},
	})

	// What could not be seen was not down.
	p.open(withMoment(p.node+"/apps/sensors", p.GitDown))
	p.awaitText("Unknown Healthy", "ComparisonError", "Last loaded")
	p.open(withMoment(p.node+"/", p.Stopped))
	p.awaitText("8 of 8 applications needed attention", "reckon was not running")
	p.checkLayout("node-stopped-past")
}

func (p *pages) checkFleetPages() {
	first, release := p.FirstCommit[:7], p.Release[:7]
	p.checkPages(p.HubURL, "fleet", p.InOrder, []pageCase{
		{
			"/",
			texts("2 in need of attention 1 stale 1 in order", "island Stale … …", "quay 1 not in order",
				"payments at 1 site"),
			texts("0 in need of attention 0 not known then 4 in order"), texts("payments at"),
		},
		{"/?l=region%3Dinland", texts("1 of 4 sites", "hill"), texts("hill"), texts("quay")},
		{"/releases", texts("sensors shop signage"), texts("shop"), nil},
		{
			"/releases/shop?by=ring&revision=" + release,
			texts("ring=2 1 of 3 sites ready 1 not Healthy 1 stale", "island is stale", "quay is",
				"reckon hub wait shop --revision "+release),
			texts("All 0 of 4 sites ready 4 not Synced with it"), texts("hub wait"),
		},
		{"/releases/signage", texts("By:"), texts("signage at "+first, "All 4 of 4 sites ready"), nil},
		{
			"/images?q=TILL", texts("till:1.4.0 at 1 site 1 stale", "till:1.5.0 at 3 sites"),
			texts("till:1.4.0 at 4 sites"), texts("1.5.0"),
		},
		{
			"/images?image=" + url.QueryEscape("registry.example.com/till:1.4.0"),
			texts("island shop Stale last known Synced, Healthy"), texts("island shop Synced Healthy", "hill"), nil,
		},
		{
			"/sites/harbour", texts("Needs attention payments", "CrashLoopBackOff", "began"),
			texts("In order"), texts("Needed"),
		},
		{"/sites/island", texts("island Stale", "last known Synced, Healthy"), texts("In order"), texts("Stale")},
		{
			"/sites/quay?app=shop", texts("exceeded quota", "sudo reckon explain shop", "source not loaded for"),
			texts("till:1.4.0"), texts("quota"),
		},
		{"/sites/harbour/syncs", texts(`after "2.80"`), texts("Succeeded"), texts("2.80")},
		{"/sites/harbour/drift", texts("kubectl-patch"), texts("No change by hand"), nil},
		{"/sites/hill/compare?from=" + p.GitDown.String(), texts("till:1.5.0"), texts("till:1.4.0"), texts("1.5.0")},
	})

	// A site that was switched off is not green in the past either.
	p.open(withMoment(p.HubURL+"/", p.Stopped))
	p.awaitText("2 not known then 2 in order", "harbour Not known", "island Not known")
	p.checkLayout("fleet-stopped-past")
	p.open(withMoment(p.HubURL+"/", p.GitDown))
	p.awaitText("0 in need of attention 0 not known then 4 could not compare")
	p.open(withMoment(p.HubURL+"/sites/hill", p.GitDown))
	p.awaitText("shop Unknown Healthy", "ComparisonError")
}

func (p *pages) shownMoment() model.Time {
	address := check.Must(url.Parse(p.location()))(p)
	var at model.Time
	check.OK(p, at.UnmarshalJSON([]byte(`"`+address.Query().Get("at")+`"`)))
	return at
}

func (p *pages) checkTimeTravel() {
	// A click on a strip.
	p.open(p.node + "/apps/shop")
	const pointAt = `(() => {
		const strip = document.querySelector(".strip[data-since]");
		strip.scrollIntoView();
		const box = strip.getBoundingClientRect(), { since, until } = strip.dataset;
		return [box.left + box.width * (%d - since) / (until - since), box.top + box.height / 2];
	})()`
	point := evaluate[[]float64](p.browser, fmt.Sprintf(pointAt, p.Stopped.Add(time.Second)))
	p.load(chromedp.MouseClickXY(point[0], point[1]))
	p.awaitText("This is the past", "reckon was not running")

	// A date, which keeps the page and its other parameters.
	p.open(p.node + "/?q=shop")
	local := p.InOrder.Add(time.Second).Std().Local().Format("2006-01-02T15:04:05")
	evaluate[chromedp.Void](p.browser, fmt.Sprintf(`void (document.querySelector("[name=at]").value = %q)`, local))
	p.load(chromedp.Click(".moment button"))
	check.Equal(p, "the moment", p.shownMoment().Std(), p.InOrder.Add(time.Second).Std().Truncate(time.Second))
	check.Contains(p, p.location(), "q=shop")

	p.follow("shop")
	p.awaitText("This is the past", "till:1.4.0")
	p.follow("Back to the latest")
	check.Equal(p, "the address", p.location(), p.node+"/apps/shop")
	p.follow("−1d")
	p.awaitText("nothing had been recorded")
	p.noConsoleError()

	for path, want := range map[string]string{
		"/?at=soon": "is not a time", "/?at=2999-01-01": "has not come yet", "/apps/shpo": `did you mean "shop"?`,
	} {
		p.load(chromedp.Navigate(p.node + path))
		p.awaitText(want)
	}
	p.checkLayout("error")
	p.take()
}

func (p *pages) checkKeyboard() {
	p.open(p.node + "/")
	// The first stop skips the header.
	p.do(chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Enter), chromedp.KeyEvent(kb.Tab))
	p.load(chromedp.KeyEvent("sign" + kb.Enter))
	check.Contains(p, p.location(), p.node+"/?q=sign")

	p.open(p.node + "/apps/shop")
	p.do(chromedp.Focus("#state-changes summary"), chromedp.KeyEvent(kb.Enter), chromedp.KeyEvent(kb.Tab+kb.Tab))
	p.load(chromedp.KeyEvent(kb.Enter))
	p.awaitText("This is the past")
	p.noConsoleError()
}

func (p *pages) checkBackup() {
	backup := filepath.Join(p.Dir, "a backup.db")
	check.Must(p.Run(p.Context(), story.Harbour, "db", "backup", backup))(p)
	address, stop, err := p.ServePages(p.Context(), "--db", backup, "--state", filepath.Join(p.Dir, "nowhere"))
	check.OK(p, err)
	p.open(address)
	p.awaitText("This is a copy of the history", "2 of 8 applications needed attention")
	p.checkLayout("backup")
	p.load(chromedp.Navigate(withMoment(p.location(), model.TimeOf(time.Now()))))
	p.awaitText("This copy of the history ends at")
	p.take()
	p.open(address)
	p.follow("payments")
	p.awaitText("CrashLoopBackOff", "--db '"+backup+"'")
	p.noConsoleError()
	check.OK(p, stop())

	address, stop, err = p.ServePages(p.Context(), "--state", filepath.Join(p.Dir, "nowhere"))
	check.OK(p, err)
	p.open(address)
	p.awaitText("No application has been compared", "reckon app add")
	p.checkLayout("empty")
	p.open(p.node)
	check.OK(p, stop())
}

func (p *pages) checkHostileText() {
	const markup = `</script></title><img src=x onerror="document.title='run'">`
	manifest := fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %q}}`,
		`"><img src=x onerror=alert(1)>`)
	sha := check.Must(p.Commit(p.Context(), markup, lab.Files{"sensors/role.yaml": manifest}))(p)
	check.OK(p, p.Await(p.Context(), story.Harbour, "sensors", func(s model.Status) bool {
		return s.Good() && s.Revision == sha
	}))
	value := fmt.Sprintf("text: %q", markup+"\x1b[31m\u202e")
	check.OK(p, p.Edit(p.Context(), story.Harbour, "<b>manager</b>", "sign", value))

	for address, want := range map[string]string{
		p.node + "/apps/sensors":                              markup,
		p.node + "/apps/sensors/resources":                    "<img src=x onerror=alert(1)>",
		p.node + "/syncs":                                     markup,
		p.node + "/drift":                                     "<b>manager</b>",
		p.node + "/apps/signage/diff":                         "</script></title><img",
		p.node + "/?q=" + url.QueryEscape(markup):             "No application fits",
		p.HubURL + "/sites/harbour/drift":                     "<b>manager</b>",
		p.HubURL + "/images?image=" + url.QueryEscape(markup): markup,
	} {
		p.open(address)
		p.awaitText(want)
		check.Equal(p, "the images in "+address, evaluate[int](p.browser, "document.images.length"), 0)
		check.Lacks(p, p.text(), "\x1b", "\u202e")
		p.noConsoleError()
	}
	p.open(p.node + "/apps/sensors/resources")
	p.follow("onerror")
	p.awaitText(`Role harbour/"><img src=x onerror=alert(1)>`)
}

func (p *pages) checkRefresh() {
	address, stop, err := p.ServePages(p.Context())
	check.OK(p, err)
	p.open(address)
	p.do(chromedp.SendKeys("#search", "half a wo"))

	check.OK(p, p.StopDaemon(story.Harbour))
	p.awaitText("The daemon is not running", "8 of 8 applications need attention", "Stale last known Synced, Healthy")
	p.checkLayout("node-stopped")
	_, token, _ := strings.Cut(address, "token=")
	server := strings.TrimSuffix(p.location(), "/")
	for _, path := range []string{"/", "/apps/platform", "/apps/platform/resources", "/sets/kiosks"} {
		_, _, body := get(p.T, server+path, "Authorization", "Bearer "+token)
		check.Contains(p, body, "Stale")
		check.Lacks(p, body, `good">Synced</span> <span class="badge good">Healthy</span></span>`)
	}
	check.OK(p, p.StartDaemon(p.Context(), story.Harbour))
	p.awaitText("2 of 8 applications need attention")
	check.Equal(p, "what was being typed", evaluate[string](p.browser, "document.activeElement.value"), "half a wo")
	p.noConsoleError()

	check.OK(p, stop())
	p.awaitText("Lost the server. This page shows the state of")
	p.checkLayout("lost")

	p.open(p.HubURL)
	p.awaitText("1 stale")
	check.OK(p, p.StopDaemon(story.Hill))
	p.awaitText("2 stale", "hill Stale")
}
