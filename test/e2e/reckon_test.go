package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// command returns a reckon command that runs as the site's node.
func (s *site) command(arguments ...string) *exec.Cmd {
	command := &exec.Cmd{
		Path:        s.binary,
		Args:        slices.Concat([]string{"reckon"}, s.flags, arguments),
		Env:         s.env,
		Dir:         s.dir,
		SysProcAttr: lab.KillWithParent(),
	}
	command.SysProcAttr.Credential = s.runAs
	return command
}

// outcome is how a command ended.
type outcome struct {
	stdout, stderr string
	status         int
}

func (s *site) runToEnd(command *exec.Cmd) outcome {
	s.Helper()
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	s.ok(s.netns.Do(command.Start))
	// The outcome carries the exit status.
	_ = command.Wait()
	return outcome{stdout: stdout.String(), stderr: stderr.String(), status: command.ProcessState.ExitCode()}
}

// exits runs a command line, and any further arguments, and checks its exit status.
func (s *site) exits(status int, line string, more ...string) outcome {
	s.Helper()
	o := s.runToEnd(s.command(append(strings.Fields(line), more...)...))
	if o.status != status {
		s.Fatalf("reckon %s %s exited with %d, not %d:\n%s%s", line, more, o.status, status, o.stdout, o.stderr)
	}
	return o
}

// run runs a command line that must succeed, and returns what it printed.
func (s *site) run(line string, more ...string) string {
	s.Helper()
	return s.exits(0, line, more...).stdout
}

// rows runs a command and decodes its JSON listing. The command may exit with 0 or 1.
func rows[T any](s *site, line string, more ...string) (all []T) {
	s.Helper()
	o := s.runToEnd(s.command(slices.Concat(strings.Fields(line), more, []string{"-o", "json"})...))
	if err := json.Unmarshal([]byte(o.stdout), &all); err != nil || o.status > 1 {
		s.Fatalf("reckon %s %s exited with %d (%v):\n%s%s", line, more, o.status, err, o.stdout, o.stderr)
	}
	return all
}

// status returns an application's status, which is zero until the daemon has heard of the application.
func (s *site) status(app string) model.Status {
	s.Helper()
	for _, status := range rows[model.Status](s, "status") {
		if status.Name == app {
			return status
		}
	}
	return model.Status{}
}

// syncs lists an application's syncs, oldest first.
func (s *site) syncs(app string) []model.Sync {
	s.Helper()
	all := rows[model.Sync](s, "syncs "+app)
	slices.Reverse(all)
	return all
}

// comparisons lists an application's comparisons, oldest first.
func (s *site) comparisons(app string) []model.Comparison {
	s.Helper()
	all := rows[model.Comparison](s, "history --all "+app)
	slices.Reverse(all)
	return all
}

// syncOutcomes sums up an application's syncs, as "auto Succeeded".
func (s *site) syncOutcomes(app string) (lines []string) {
	s.Helper()
	for _, sync := range s.syncs(app) {
		lines = append(lines, fmt.Sprint(sync.Trigger, " ", sync.Phase))
	}
	return lines
}

// steps sums up what a sync did to each object, as "create ConfigMap/a done".
func steps(sync model.Sync) (lines []string) {
	for _, step := range sync.Resources {
		lines = append(lines, fmt.Sprint(step.Action, " ", step.Kind, "/", step.Name, " ", step.Result))
	}
	return lines
}

func (s *site) await(app, what string, holds func(model.Status) bool) (status model.Status) {
	s.Helper()
	s.until(app+" "+what, func() (bool, string) {
		status = s.status(app)
		return holds(status), string(check.Must(json.Marshal(status))(s))
	})
	return status
}

func (s *site) awaitGood(app, revision string) model.Status {
	s.Helper()
	return s.await(app, "is Synced and Healthy at "+revision, func(st model.Status) bool {
		return st.Good() && st.Revision == revision
	})
}

func (s *site) awaitSync(app string, want model.SyncStatus) model.Status {
	s.Helper()
	return s.await(app, "is "+string(want), func(st model.Status) bool { return st.Sync == want && st.ObservedAt != 0 })
}

// awaitPolls waits for n more comparisons, which is how a test sees that nothing happens.
func (s *site) awaitPolls(app string, n int) {
	s.Helper()
	want := len(s.comparisons(app)) + n
	s.until("more comparisons are recorded", func() (bool, string) {
		got := len(s.comparisons(app))
		return got >= want, fmt.Sprint(got, " of ", want)
	})
}

// condition returns the message of a status's condition of one type, or "" if it has none.
func condition(status model.Status, kind model.ConditionType) string {
	for _, c := range status.Conditions {
		if c.Type == kind {
			return c.Message
		}
	}
	return ""
}

// daemon is a running reckon daemon.
type daemon struct {
	*site
	process *exec.Cmd
	logFile string
	ended   chan struct{}
}

// start runs the daemon until the test ends, and returns once it answers.
func (s *site) start(arguments ...string) *daemon {
	s.Helper()
	if err := os.Remove(s.path("state/reckon.sock")); !errors.Is(err, os.ErrNotExist) {
		s.ok(err)
	}
	d := s.launch(arguments...)
	s.until("the daemon listens", func() (bool, string) {
		_, err := os.Stat(s.path("state/reckon.sock"))
		return err == nil, d.log()
	})
	return d
}

// launch is start without the wait.
func (s *site) launch(arguments ...string) *daemon {
	s.Helper()
	return s.launchCommand(append([]string{"daemon"}, arguments...)...)
}

// launchCommand runs any command in the background until the test ends.
func (s *site) launchCommand(arguments ...string) *daemon {
	s.Helper()
	log := check.Must(os.CreateTemp(s.dir, "daemon-*.log"))(s)
	defer log.Close()
	d := &daemon{
		site:    s,
		process: s.command(arguments...),
		logFile: log.Name(),
		ended:   make(chan struct{}),
	}
	d.process.Stdout, d.process.Stderr = log, log
	s.ok(s.netns.Do(d.process.Start))

	go func() {
		_ = d.process.Wait()
		close(d.ended)
	}()
	s.Cleanup(func() {
		d.kill()
		if s.Failed() {
			s.Logf("the daemon's log:\n%s", d.log())
		}
	})
	return d
}

func (d *daemon) log() string { return string(check.Must(os.ReadFile(d.logFile))(d)) }

func (d *daemon) awaitLog(text string) {
	d.Helper()
	d.until("the log has "+text, func() (bool, string) { return strings.Contains(d.log(), text), d.log() })
}

func (d *daemon) kill() {
	_ = d.process.Process.Kill()
	<-d.ended
}

func (d *daemon) stop() {
	d.Helper()
	d.ok(d.process.Process.Signal(syscall.SIGTERM))
	<-d.ended
	check.Equal(d, "the daemon's exit status", d.process.ProcessState.ExitCode(), 0)
}

// sql asks the database with the sqlite3 program, as a user would.
func (s *site) sql(query string) string {
	s.Helper()
	if _, err := exec.LookPath("sqlite3"); err != nil {
		s.ok(fmt.Errorf("%w: %w", lab.ErrMissing, err))
	}
	output, err := exec.CommandContext(s.Context(), "sqlite3", s.path("state/reckon.db"), query).CombinedOutput()
	if err != nil {
		s.Fatalf("sqlite3 %q: %v: %s", query, err, output)
	}
	return strings.TrimSpace(string(output))
}
