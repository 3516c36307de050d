package web

import (
	"cmp"
	"html/template"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/timearg"
	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
	"github.com/reckon-cd/reckon/store/model"
)

const day = 24 * time.Hour

// pageView holds the state of one request for a page. The templates "top" and "banner" read its exported fields.
type pageView struct {
	// Owner names the node or the fleet.
	Owner string
	Title string
	Menu  []menuItem
	// At is the moment that is shown, or zero for the present.
	At model.Time
	// Pinned is set if the address gave that moment. A backup is shown at its end without that.
	Pinned bool
	// StaleReason, if not empty, says why the present that is shown may be old.
	StaleReason string
	// RefreshSeconds is how often a page of the present asks for itself again.
	RefreshSeconds int

	// now is in the time zone of all times shown.
	now time.Time
	// latest is the last moment that can be shown.
	latest model.Time
	path   string
	query  url.Values
	// These return the address of the page of an application and of an object. They are nil where there is none.
	appAddress    func(name string) string
	objectAddress func(model.ResourceKey) string
	// commandSuffix goes after each reckon command that a page suggests.
	commandSuffix string

	templates *template.Template
	body      []byte
}

// menuItem is a link among several, of which one may lead to the page itself.
type menuItem struct {
	Text, Link string
	Current    bool
}

func newPageView(r *http.Request, owner string) *pageView {
	return &pageView{Owner: owner, now: time.Now(), path: r.URL.EscapedPath(), query: r.URL.Query()}
}

// show renders a template as the page's content.
func (v *pageView) show(name, title string, data any) (err error) {
	v.Title = title
	v.body, err = v.render(name, data)
	return err
}

// timeParams are the parameters of an address that hold a time.
var timeParams = []string{"at", "from", "to"}

// lostPlus matches a time whose offset was typed into an address with a plus sign, which arrives as a space.
var lostPlus = regexp.MustCompile(`(T[\d:.]+) (\d\d:\d\d)$`)

// readTimes checks the times in the address, and sets At.
// An age or a local time would mean another moment to a colleague, so those are redirected to one in UTC.
func (v *pageView) readTimes() error {
	var exact []string
	for _, name := range timeParams {
		if !v.query.Has(name) {
			continue
		}
		text := v.query.Get(name)
		if text == "" || name == "at" && text == "now" {
			exact = append(exact, name, "")
			continue
		}
		t, err := timearg.Parse(lostPlus.ReplaceAllString(text, "$1+$2"), v.now)
		switch {
		case err != nil:
			return badAddress("%v.", err)
		case t > v.latest && t <= model.TimeOf(v.now):
			return badAddress("This copy of the history ends at %s. Pick an earlier moment.", v.when(v.latest))
		case t > v.latest:
			return badAddress("%s has not come yet. Pick a moment in the past.", v.when(t))
		case t.String() != text:
			exact = append(exact, name, t.String())
		}
	}
	if len(exact) > 0 {
		return redirect(v.linkWith(exact...))
	}
	v.At = v.timeParam("at")
	v.Pinned = v.At != 0
	return nil
}

// timeParam returns a time that readTimes has checked, or zero if the address lacks it.
func (v *pageView) timeParam(name string) model.Time {
	t, _ := timearg.Parse(v.query.Get(name), v.now)
	return t
}

func (v *pageView) param(name string) string { return v.query.Get(name) }

// moment is the time that is shown, for the present too.
func (v *pageView) moment() model.Time { return cmp.Or(v.At, model.TimeOf(v.now)) }

// TimeSteps are the links that move the moment by a fixed time.
func (v *pageView) TimeSteps() (steps []menuItem) {
	for _, step := range []time.Duration{-day, -time.Hour, time.Hour, day} {
		item := menuItem{Text: "+" + view.Span(step)}
		if step < 0 {
			item.Text = "−" + view.Span(-step)
		}
		switch target := v.moment().Add(step); {
		case v.At == 0 && step < 0:
			// An age stays right however long the page is open.
			item.Link = v.linkWith("at", view.Span(-step))
		case target < v.latest:
			item.Link = v.linkWith("at", target.String())
		default:
			continue
		}
		steps = append(steps, item)
	}
	return steps
}

// isLive reports whether the page shows the present, and keeps itself current.
func (v *pageView) isLive() bool { return v.At == 0 && v.RefreshSeconds > 0 }

func (v *pageView) tense(present, past string) string {
	if v.At != 0 {
		return past
	}
	return present
}

func (v *pageView) printer() *view.Printer { return &view.Printer{Format: view.Wide, Now: v.now} }

func (v *pageView) when(t model.Time) string { return v.printer().When(t) }

func (v *pageView) zone() string { return v.moment().Std().In(v.now.Location()).Format("MST") }

// formTime is the value of an input for a date and a time. Zero stands for the present.
func (v *pageView) formTime(t model.Time) string {
	return cmp.Or(t, model.TimeOf(v.now)).Std().In(v.now.Location()).Format("2006-01-02T15:04:05")
}

// age says how long before the page's moment a time was. It leaves out the seconds, so that a quiet page stays the
// same for a minute and need not be sent again.
func (v *pageView) age(t model.Time) string {
	age := v.moment().Sub(t)
	switch {
	case t == 0:
		return "never"
	case age < -time.Second:
		// The clock has been set back since.
		return "at " + v.when(t)
	case age < time.Minute:
		return "under a minute " + v.tense("ago", "earlier")
	}
	return view.Span(age.Truncate(time.Minute)) + " " + v.tense("ago", "earlier")
}
