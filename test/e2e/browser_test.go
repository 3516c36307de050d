package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// browser is one tab of a real Chromium, which can reach nothing but loopback.
type browser struct {
	*testing.T
	tab context.Context //nolint:containedctx // That is how chromedp names a tab.

	mu sync.Mutex
	// console has all that pages have logged or thrown, and requests the address of all that they have asked for.
	console, requests []string
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		check.OK(t, fmt.Errorf("%w: %w", lab.ErrMissing, err))
	}
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(chromium), chromedp.DisableGPU,
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, closeBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(closeBrowser)
	tab, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)

	b := &browser{T: t, tab: tab}
	check.OK(t, chromedp.Listen(tab, b.note))
	b.do(chromedp.EmulateViewport(wideScreen, screenHeight))
	return b
}

const wideScreen, narrowScreen, screenHeight = 1200, 360, 760

func (b *browser) note(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *log.EventEntryAdded:
		b.console = append(b.console, e.Entry.Text)
	case *runtime.EventConsoleAPICalled:
		b.console = append(b.console, fmt.Sprint("console.", e.Type))
	case *runtime.EventExceptionThrown:
		b.console = append(b.console, e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
	case *network.EventRequestWillBeSent:
		if !strings.HasPrefix(e.Request.URL, "data:") {
			b.requests = append(b.requests, e.Request.URL)
		}
	}
}

// take returns what has been logged and requested since it was last called.
func (b *browser) take() (console, requests []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	console, requests = b.console, b.requests
	b.console, b.requests = nil, nil
	return console, requests
}

func (b *browser) noConsoleError() {
	b.Helper()
	console, _ := b.take()
	check.Equal(b, "the console", console, nil)
}

func inTab[T any](b *browser, action chromedp.Action[T]) T {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.tab, waitLimit)
	defer cancel()
	return check.Must(chromedp.Run(ctx, action))(b)
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	inTab(b, chromedp.Steps(steps...))
}

// load takes steps that lead to another page, and returns the status of that.
func (b *browser) load(steps ...chromedp.Action[chromedp.Void]) int {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.tab, waitLimit)
	defer cancel()
	return int(check.Must(chromedp.RunResponse(ctx, steps...))(b).Status)
}

func (b *browser) open(address string) {
	b.Helper()
	check.Equal(b, "the status of "+address, b.load(chromedp.Navigate(address)), http.StatusOK)
}

// follow clicks the first link whose text has another in it.
func (b *browser) follow(text string) {
	b.Helper()
	const click = `void [...document.querySelectorAll("a[href]")].find((a) => a.textContent.includes(%q)).click()`
	status := b.load(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(click, text)))
	check.Equal(b, "the status of the link "+text, status, http.StatusOK)
}

func (b *browser) location() string { return inTab(b, chromedp.Location()) }

func evaluate[T any](b *browser, expression string) T {
	b.Helper()
	return inTab(b, chromedp.Evaluate[T](expression))
}

// text is what a reader sees of the page, on one line.
func (b *browser) text() string {
	return strings.Join(strings.Fields(evaluate[string](b, `document.body.innerText`)), " ")
}

// awaitText waits until the page, which is not reloaded, shows some texts.
func (b *browser) awaitText(wanted ...string) {
	b.Helper()
	check.OK(b, lab.Until(b.Context(), waitLimit, func() error {
		text := b.text()
		for _, part := range wanted {
			if !strings.Contains(text, part) {
				return fmt.Errorf("%s lacks %q: %s", b.location(), part, text)
			}
		}
		return nil
	}))
}

// checkLayout looks at the page on a wide screen in the light, and on a phone in the dark.
// If RECKON_SCREENSHOTS names a folder, it leaves a picture of each there.
func (b *browser) checkLayout(name string) {
	b.Helper()
	for _, screen := range []struct {
		width  int64
		scheme string
	}{{narrowScreen, "dark"}, {wideScreen, "light"}} {
		media := emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}},
		}
		check.Must(chromedp.Call(b.tab, emulation.SetEmulatedMedia, media))(b)
		b.do(chromedp.EmulateViewport(screen.width, screenHeight))
		overflow := evaluate[int](b, `document.documentElement.scrollWidth - document.documentElement.clientWidth`)
		check.Equal(b, fmt.Sprintf("the pixels by which %s is wider than %d", name, screen.width), overflow, 0)

		if dir := os.Getenv("RECKON_SCREENSHOTS"); dir != "" {
			file := fmt.Sprintf("%s-%d.png", regexp.MustCompile(`\W+`).ReplaceAllString(name, "-"), screen.width)
			check.OK(b, os.WriteFile(filepath.Join(dir, file), inTab(b, chromedp.FullScreenshot(100)), 0o644))
		}
	}
}
