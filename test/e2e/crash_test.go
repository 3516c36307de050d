package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// trigger tells a test that reckon has reached a stage.
type trigger chan struct{}

func (t trigger) fire() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// onRequest fires the trigger at each request with the given method, unless it is a dry run.
func (t trigger) onRequest(method string) lab.Interceptor {
	return func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == method && !r.URL.Query().Has("dryRun") {
			t.fire()
		}
		return false
	}
}

// logWatch fires a trigger when some text is written to the log.
type logWatch struct {
	trigger
	text string
}

func (w logWatch) Write(p []byte) (int, error) {
	if w.text != "" && bytes.Contains(p, []byte(w.text)) {
		w.fire()
	}
	return len(p), nil
}

// crasher kills reckon at random moments.
type crasher struct {
	*site
	random  *rand.Rand
	api     *lab.APIProxy
	reached trigger
	// logged is the text that marks the stage, for a stage that shows only in the log.
	logged string
	// kills is how many kills the test is to make, and killed how many it has made.
	kills, killed int
	// lasted is how long the command takes when it is left alone.
	lasted time.Duration
}

// kill runs a command, and kills it at a random time within the given time after it has reached the stage.
// It then checks that the database is intact.
func (c *crasher) kill(within time.Duration, line string, more ...string) {
	c.Helper()
	command := c.command(append(strings.Fields(line), more...)...)
	command.Stderr = logWatch{trigger: c.reached, text: c.logged}
	c.ok(command.Start())

	select {
	case <-c.reached:
		time.Sleep(time.Duration(c.random.Int64N(int64(within))))
	case <-time.After(waitLimit):
		c.Errorf("reckon %s did not reach the stage", line)
	}

	_ = command.Process.Kill()
	_ = command.Wait()
	if !command.ProcessState.Exited() {
		c.killed++
	}

	if _, err := os.Stat(c.path("state/reckon.db")); err == nil {
		c.run("db check")
	}
}

// resetTrigger forgets what earlier processes have reached.
func (c *crasher) resetTrigger() {
	select {
	case <-c.reached:
	default:
	}
}

// fireOnceExists fires the trigger when a file appears.
func (c *crasher) fireOnceExists(pattern string) {
	go func() {
		for c.Context().Err() == nil {
			if found, _ := filepath.Glob(c.path(pattern)); len(found) > 0 {
				c.reached.fire()
				return
			}
			time.Sleep(200 * time.Microsecond)
		}
	}()
}

// commitRandomRevision commits a revision that changes twelve objects, and replaces the others.
// It returns the value that git wants for each.
func (c *crasher) commitRandomRevision() map[string]string {
	const steady = 12
	value := fmt.Sprint(c.random.Uint32())
	want := map[string]string{}
	var objects []string
	for i := range 15 + c.random.IntN(3) {
		name := fmt.Sprint("steady-", i)
		if i >= steady {
			name = fmt.Sprint("passing-", value, "-", i)
		}
		want[name] = value
		objects = append(objects, configMap(name, value))
	}
	c.commit("shop/all.yaml", documents(objects...), "shop/kustomization.yaml", "resources: [all.yaml]")
	return want
}

// converge makes a one-shot run, after which the namespace must hold what git wants and nothing else.
func (c *crasher) converge(want map[string]string) {
	c.Helper()
	c.run("daemon --once")
	check.Equal(c, "the cluster", c.configMaps(), want)
	check.Equal(c, "syncs left running", c.sql(`SELECT count(*) FROM syncs WHERE phase = 'Running'`), "0")
}

// configMaps returns the value of each ConfigMap in the namespace.
func (s *site) configMaps() map[string]string {
	list := s.live("configmaps")
	values := map[string]string{}
	for i := 0; list.Text(fmt.Sprint("items.", i)) != ""; i++ {
		name := list.Text(fmt.Sprint("items.", i, ".metadata.name"))
		values[name] = list.Text(fmt.Sprint("items.", i, ".data.value"))
	}
	return values
}

func (c *crasher) killTheDaemon(within time.Duration) {
	c.app("shop", `{automated: {prune: true, selfHeal: true, allowEmpty: true}}`)
	c.converge(c.commitRandomRevision())

	for c.killed < c.kills {
		want := c.commitRandomRevision()
		c.resetTrigger()
		c.kill(within, "daemon --log-level debug")
		// Once git has moved on, only the inventory knows what the killed sync made.
		if c.random.IntN(3) > 0 {
			want = c.commitRandomRevision()
		}
		c.converge(want)
	}
}

func (c *crasher) killImports() {
	c.configure("reckon.yaml", offline)
	bundler := c.bundler()
	source := c.source("shop")
	bundler.define("shop", source, "syncPolicy: "+automated)
	c.define("shop", source, "syncPolicy: "+automated)

	for round := 0; c.killed < c.kills; round++ {
		want := c.commitRandomRevision()
		bundle := bundler.bundle(fmt.Sprint(round, ".bundle"))
		if round > 0 {
			c.reached.fire()
			c.kill(c.lasted, "bundle import", bundle)
			// The node must have the whole of whichever revision the kill has left it with.
			c.run("daemon --once")
		}

		began := time.Now()
		c.run("bundle import", bundle)
		c.lasted = time.Since(began)
		c.converge(want)
	}
}

func (c *crasher) killCanaries() {
	webhooks := c.serveWebhooks()
	c.startCanary(canary("iterations: 2, " + webhooks.hooks("rollout"))).stop()
	c.api.Intercept(c.reached.onRequest(http.MethodPatch))
	for round := 2; c.killed < c.kills; round++ {
		version := fmt.Sprint(round)
		sha := c.commit("shop/web.yaml", web("web:"+version, version))
		// The first kill follows a write. The others fall wherever the run has got to.
		c.resetTrigger()
		c.kill(100*time.Millisecond, "daemon")
		for c.killed < c.kills && c.live("deployments/web-primary").Text(image) != "web:"+version {
			c.reached.fire()
			c.kill(2500*time.Millisecond, "daemon")
		}

		d := c.start()
		c.awaitGood("shop", sha)
		c.untilHas("deployments/web-primary", image, "web:"+version)
		c.untilHas("deployments/web", "spec.replicas", "0")
		check.Equal(c, "the ConfigMaps", c.configMaps(), map[string]string{
			"settings":         version,
			"settings-primary": version,
		})
		d.stop()
	}
}

// A kill may land after the stage that it aims at, so the count of interrupted syncs is given too.
func TestCrashes(t *testing.T) {
	t.Parallel()
	stages := map[string]func(*crasher){
		"first start": func(c *crasher) {
			for c.killed < c.kills {
				c.ok(os.RemoveAll(c.path("state")))
				c.fireOnceExists("state/reckon.lock")
				c.kill(40*time.Millisecond, "daemon")
				c.converge(nil)
			}
		},
		"fetch": func(c *crasher) {
			c.git.Intercept(c.reached.onRequest(http.MethodPost))
			c.killTheDaemon(40 * time.Millisecond)
		},
		"render": func(c *crasher) {
			c.logged = "msg=rendering"
			c.killTheDaemon(150 * time.Millisecond)
		},
		"sync": func(c *crasher) {
			c.api.Intercept(c.reached.onRequest(http.MethodPatch))
			c.killTheDaemon(50 * time.Millisecond)
		},
		"prune": func(c *crasher) {
			c.api.Intercept(c.reached.onRequest(http.MethodDelete))
			c.killTheDaemon(10 * time.Millisecond)
		},
		"import": (*crasher).killImports,
		"canary": (*crasher).killCanaries,
	}
	for name, stage := range stages {
		t.Run(name, func(t *testing.T) {
			c := &crasher{site: newSite(t), reached: make(trigger, 1)}
			c.kills, c.random = check.Torture(t)
			c.api = c.throughProxy()
			stage(c)
			check.Equal(t, "databases set aside", check.Must(filepath.Glob(c.path("state/*damaged*")))(t), nil)
			t.Logf("%d kills, %s syncs interrupted", c.killed,
				c.sql(`SELECT count(*) FROM syncs WHERE phase = 'Interrupted'`))
		})
	}
}

// tearFile damages a file as a power cut does: it is left empty, short, or of full length with zeros for its end.
func (c *crasher) tearFile(path string) error {
	data := c.read(path)
	cut := c.random.IntN(len(data) + 1)
	clear(data[cut:])
	outcomes := [][]byte{nil, data[:cut], data}
	return errors.Join(os.Chmod(path, 0o600), os.WriteFile(path, outcomes[c.random.IntN(3)], 0o600))
}

func TestTornFilesAreRebuilt(t *testing.T) {
	c := &crasher{site: newSite(t)}
	c.kills, c.random = check.Torture(t)
	c.app("shop", automated)
	want := c.commitRandomRevision()
	c.converge(want)

	torn := 0
	for round := range c.kills + 1 {
		tear := func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			// The first round tears every file, and each later round about half of them.
			if round > 0 && c.random.IntN(2) == 0 {
				return nil
			}
			torn++
			return c.tearFile(path)
		}
		for _, dir := range []string{"mirrors", "renders"} {
			c.ok(filepath.WalkDir(c.path("state/private/"+dir), tear))
		}

		c.git.Intercept(lab.Down)
		c.exits(1, "daemon --once")
		check.Equal(t, "the cluster, with git gone too", c.configMaps(), want)
		c.git.Intercept(nil)

		c.edit("configmaps/steady-0", `data: {value: edited}`)
		if round%2 == 1 {
			want = c.commitRandomRevision()
		}
		c.converge(want)
	}
	t.Logf("%d files torn in %d rounds", torn, c.kills+1)
}
