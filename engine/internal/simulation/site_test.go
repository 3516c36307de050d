package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/manager"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/render"
	"github.com/reckon-cd/reckon/test/check"
)

// site is one node with its cluster and its repositories.
type site struct {
	t       *testing.T
	random  *rand.Rand
	git     gitModel
	cluster *clusterModel
	options manager.Options
	manager *manager.Manager
	trace   *trace

	layout layout
	// names counts those that have been given out.
	names int
	// gitDisturbed is set while a repository may be down or slow.
	gitDisturbed                       bool
	passwordDeleted, chartCacheDamaged bool
	// commands holds the operators who are still waiting, and stopCommands cuts them off.
	commands       sync.WaitGroup
	commandContext context.Context //nolint:containedctx // It is the lifetime of one manager.
	stopCommands   context.CancelFunc

	// mu guards what the cluster checks each of reckon's writes against.
	mu sync.Mutex
	// wanted is the layout as it was last pushed.
	wanted map[string]placed
	// crossing holds the objects on their way to another repository's application, and unprovable
	// those that were on such a way when that could not answer. Only these may be deleted though wanted.
	crossing, unprovable map[string]bool
	password             string
}

// trace holds all that has happened, to be shown after a failure.
type trace struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *trace) Write(line []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(line)
}

func (t *trace) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func (s *site) note(format string, values ...any) {
	fmt.Fprintf(s.trace, "%s *** %s\n", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, values...))
}

func newSite(t *testing.T, seed uint64) *site {
	s := &site{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), trace: &trace{},
		crossing: map[string]bool{}, unprovable: map[string]bool{},
		git: gitModel{mainURL: {url: mainURL}, otherURL: {url: otherURL}},
		layout: layout{
			apps:    map[string]int{"east": 0, "west": 0, "far": 0, "shop-0": 0},
			objects: map[string]placed{}, broken: map[string]bool{},
		},
	}
	s.cluster = newClusterModel(s.checkWrite)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + s.trace.String())
		}
	})

	dir := t.TempDir()
	s.options = manager.Options{
		ConfigDir: filepath.Join(dir, "config"), StateDir: filepath.Join(dir, "state"),
		Kubeconfig: filepath.Join(dir, "config", "kubeconfig"), Log: slog.New(slog.NewTextHandler(s.trace, nil)),
	}
	for name, content := range s.drawConfig() {
		path := filepath.Join(s.options.ConfigDir, name)
		check.OK(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check.OK(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return s
}

func pick[T any](s *site, choices ...T) T { return choices[s.random.IntN(len(choices))] }

// drawConfig gives the applications different schedules, so that they learn of a commit at different times.
func (s *site) drawConfig() files {
	seconds := func() int { return pick(s, 20, 60, 60, 180) }
	template := strings.Replace(specYAML("shop-0"), folderOf("shop-0"), "{{ .path.path }}", 1)
	config := files{
		"kubeconfig":        kubeconfigYAML,
		"reckon.yaml":       fmt.Sprintf(settingsYAML, pick(s, true, false)),
		"conf.d/shops.yaml": fmt.Sprintf(setYAML, mainURL, seconds(), template),
	}
	for _, app := range []string{"east", "west", "far", "root", "chart"} {
		config["conf.d/"+app+".yaml"] = fmt.Sprintf(applicationYAML, app, seconds(), specYAML(app))
	}
	// One branch can be named in two ways.
	for _, app := range []string{"west", "east", "root"} {
		file, withRef := "conf.d/"+app+".yaml", "targetRevision: "+pick(s, "HEAD", "main")+", path:"
		config[file] = strings.Replace(config[file], "path:", withRef, 1)
	}
	return config
}

func (s *site) open() {
	s.options.Models = &manager.Models{Git: s.git, Cluster: s.cluster, Renderer: render.NewInProcess("")}
	s.manager = check.Must(manager.Open(s.t.Context(), s.options))(s.t)
	s.commandContext, s.stopCommands = context.WithCancel(s.t.Context())
}

// start runs a daemon.
func (s *site) start() {
	s.open()
	s.manager.Run()
}

// finish ends the test. A listing that several share may outlast them, and any goroutine left after that is a failure.
func (s *site) finish() {
	s.close()
	s.pause(time.Minute)
}

func (s *site) close() {
	s.stopCommands()
	s.commands.Wait()
	check.OK(s.t, s.manager.Close(s.t.Context()))
}

// push commits the layout. The repository that may gain an object goes first, so that some commit always has it.
func (s *site) push(first string) {
	s.mu.Lock()
	s.wanted = s.layout.configMaps()
	s.mu.Unlock()

	for _, url := range []string{first, mainURL, otherURL} {
		s.git[url].push(s.layout.filesOf(url))
	}
	s.note("the heads are %.7s and %.7s", s.git[mainURL].head(), s.git[otherURL].head())
}

// checkWrite holds each write of reckon's against the rules that always hold.
func (s *site) checkWrite(id objectID, before, after *manifest.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case after == nil:
		s.note("reckon deletes %s of %s", id.name, before.GetAnnotations()[manifest.AppAnnotation])
		if _, wanted := s.wanted[id.name]; wanted && !s.unprovable[id.name] || id.resource == "secrets" {
			s.t.Errorf("%s has been wanted throughout, and was deleted", id.name)
		}
	case id.resource == "secrets" && s.password == "":
		s.password = valueOf(after)
	case id.resource == "secrets" && s.password != valueOf(after):
		s.t.Error("the generated password was replaced")
	default:
		app := after.GetAnnotations()[manifest.AppAnnotation]
		s.note("reckon writes %s=%s for %s", id.name, valueOf(after), app)
		if app == s.wanted[id.name].App {
			delete(s.crossing, id.name)
		}
	}
}
