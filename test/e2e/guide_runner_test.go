package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// guideRun runs the commands of one page in a shell, and compares what they print with what the page shows.
// The site stands for the reader's machine. It has no systemd, so the run itself starts and stops the services.
type guideRun struct {
	*site
	// substitutes holds pairs: something that the page names, and what the lab has in its place.
	substitutes []string
	// before holds what happens off the page, by the start of the command that it precedes. Each is done once.
	before map[string]func()
	// afterwards checks what the page only says in words.
	afterwards func()
	// programs holds the folders that the shell has on its PATH, before this machine's own.
	programs []string
	services map[string]*daemon
	commits  commitPairs
}

const exampleRepo = "https://git.example.com/site.git"

// newGuideRun prepares a machine that has ./reckon, git and kubectl, and a repository that takes pushes.
func newGuideRun(s *site) *guideRun {
	g := &guideRun{site: s, before: map[string]func(){}, afterwards: func() {}, services: map[string]*daemon{}}
	g.substitutes = []string{
		"clone -q " + exampleRepo, "clone -q " + s.repoURL() + " site",
		exampleRepo, s.repoURL(), "/etc/reckon", s.path("config"), "/var/lib/reckon", s.path("state"),
		"/media", s.path("media"),
	}
	g.programs = []string{s.path("root/usr/local/bin")}
	g.uses(lab.Kubectl)

	s.configure("reckon.yaml", lab.Gone)
	s.commit("README.md", "The site.")
	s.runGit("config", "receive.denyCurrentBranch", "updateInstead")
	const gitConfig = "[user]\nname = Lab\nemail = lab@example.invalid\n[url %q]\npushInsteadOf = %s\n"
	s.write("home/.gitconfig", fmt.Appendf(nil, gitConfig, s.repo.Dir, s.repoURL()))
	for _, folder := range []string{"work", "media/stick", "config/conf.d"} {
		s.ok(os.MkdirAll(s.path(folder), 0o755))
	}
	s.ok(os.Symlink(s.binary, s.path("work/reckon")))
	s.write("shell-state", []byte("cd "+s.path("work")))
	return g
}

func (g *guideRun) uses(kit lab.Kit) {
	for _, program := range check.Must(kit.Find(g.Context()))(g) {
		g.programs = append(g.programs, filepath.Dir(program))
	}
}

// substitute has the lab use something else for what the page names. It goes before earlier substitutes.
func (g *guideRun) substitute(named, actual string) {
	g.substitutes = slices.Insert(g.substitutes, 0, named, actual)
}

// asksOnly matches the commands that may be run again until the daemon has got as far as the page shows.
var asksOnly = regexp.MustCompile(
	`^(sudo )?(reckon (status|explain|history|syncs|drift|diff|hub (sites|status))|kubectl .*get (secret|configmap))\b`)

// follow runs a page. With RECKON_GUIDES=update, it then writes the output of this run into the page.
func (g *guideRun) follow(page string) {
	file := filepath.Join(lab.Root(), page)
	lines := strings.Split(string(g.read(file)), "\n")
	steps := parseGuide(lines)
	check.Equal(g, "whether the page has commands", len(steps) > 0, true)
	for _, step := range steps {
		for start, do := range g.before {
			if strings.HasPrefix(step.command, start) {
				delete(g.before, start)
				do()
			}
		}
		copy(lines[step.outputAt:], g.runStep(step))
	}
	check.Equal(g, "what was to happen before a command that the page lacks", len(g.before), 0)
	g.afterwards()
	if os.Getenv("RECKON_GUIDES") == "update" {
		g.ok(os.WriteFile(file, []byte(strings.Join(lines, "\n")), 0o644))
	}
}

func (g *guideRun) runStep(step guideStep) (asPrinted []string) {
	if g.standInForSystem(step.command) {
		return step.output
	}
	attempt := func() (matches bool, printed string) {
		o := g.shell(step.command)
		asPrinted, matches = matchOutput(step.output, g.linesAsOnThePage(o.stdout))
		if matches {
			g.commits, matches = g.commits.with(step.output, asPrinted)
		}
		// reckon diff exits with 1 if it has found something.
		succeeded := o.status == 0 || o.status == 1 && strings.Contains(step.command, "reckon diff")
		return matches && succeeded, fmt.Sprintf("the status %d, and:\n%s", o.status, o.stdout)
	}
	if asksOnly.MatchString(step.command) {
		g.until(step.command+" prints what the page shows", attempt)
	} else if matches, printed := attempt(); !matches {
		g.Fatalf("$ %s\ngave %s\nwhere the page shows:\n%s", step.command, printed, strings.Join(step.output, "\n"))
	}
	return asPrinted
}

func (g *guideRun) linesAsOnThePage(output string) (lines []string) {
	for pair := range slices.Chunk(g.substitutes, 2) {
		output = strings.ReplaceAll(output, pair[1], pair[0])
	}
	for line := range strings.Lines(output) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines
}

// asServiceUser matches what makes a command run as root, or gives a file to the service's user, whom the lab lacks.
var asServiceUser = regexp.MustCompile(`^sudo | -[og] reckon\b`)

// shell runs a command line in the folder, and with the variables, that the one before has left.
func (g *guideRun) shell(line string) outcome {
	line = strings.NewReplacer(g.substitutes...).Replace(asServiceUser.ReplaceAllString(line, ""))
	const format = "exec 2>&1; set -a -o pipefail; . %[1]s\n%s\nstatus=$?\n" +
		`{ export -p | grep -v ' \(PATH\|RECKON_CONFIG\|RECKON_STATE\)='; echo "cd $PWD"; } >%[1]s; exit $status`
	command := exec.CommandContext(g.Context(), "bash", "-c", fmt.Sprintf(format, g.path("shell-state"), line))
	command.Env = append(slices.Clone(g.env), "PATH="+strings.Join(append(g.programs, os.Getenv("PATH")), ":"))
	command.SysProcAttr = lab.KillWithParent()
	return g.runToEnd(command)
}

// prepare runs a command line that the page does not show.
func (g *guideRun) prepare(line string) {
	g.Helper()
	if o := g.shell(line); o.status != 0 {
		g.Fatalf("%s exited with %d:\n%s", line, o.status, o.stdout)
	}
}

var (
	installCommand = regexp.MustCompile(`^sudo \S*/reckon\S* install`)
	serviceCommand = regexp.MustCompile(`^sudo systemctl (\w+)(?: --now)? (\S+)$`)
	// The lab has its own PostgreSQL.
	databaseSetUp = regexp.MustCompile(`^sudo (apt-get install postgresql|-u postgres )`)
)

// standInForSystem does what a command would that needs a whole machine, and reports whether it is such a command.
// 'make test-install' runs the real ones.
func (g *guideRun) standInForSystem(command string) bool {
	if installCommand.MatchString(command) {
		g.install(command)
		return true
	}
	service := serviceCommand.FindStringSubmatch(command)
	if service == nil {
		return databaseSetUp.MatchString(command)
	}
	g.stopService(service[2])
	if verb := service[1]; verb != "stop" && verb != "disable" {
		g.startService(service[2])
	}
	return true
}

// install runs an install command on an image, and then the binary of that image as the service.
func (g *guideRun) install(command string) {
	g.stopService("reckon")
	g.prepare(command + " --root " + g.path("root"))
	if _, err := os.Stat(g.path("config/reckon.yaml")); err != nil {
		g.configure("reckon.yaml", string(g.read(g.path("root/etc/reckon/reckon.yaml"))))
	}
	g.binary = g.path("root/usr/local/bin/reckon")
	g.startService("reckon")
}

func (g *guideRun) startService(name string) {
	switch name {
	case "reckon":
		g.services[name] = g.start()
	case "reckon-hub":
		unit := *g.site
		unit.env = append(slices.Clone(g.env), strings.Fields(string(g.read(g.path("config/hub.env"))))...)
		g.services[name] = unit.launchCommand("hub", "serve")
	}
}

func (g *guideRun) stopService(name string) {
	if running := g.services[name]; running != nil {
		running.stop()
		delete(g.services, name)
	}
}
