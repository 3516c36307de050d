// Package story gives a node and a small fleet an eventful past, for the tests of the web pages and for their demo.
//
// All of it is real: four daemons, a hub on PostgreSQL, a git server and a control plane, all on loopback.
package story

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/lab"
)

// The sites. Harbour is in the first ring, and has the most applications.
const (
	Harbour = "harbour"
	Hill    = "hill"
	Island  = "island"
	Quay    = "quay"
)

const waitLimit = 90 * time.Second

// Story is the stage and, once Play has returned, the outcome. Close ends all that it has started.
type Story struct {
	Binary, Dir string
	Cluster     *lab.Cluster
	// Pause is how long each state lasts at least.
	Pause time.Duration
	// Announce is told what happens next.
	Announce func(string)

	// NodeURL has Harbour's token in it. HubURL takes ReadToken.
	NodeURL, HubURL, ReadToken string
	// These are the commits at which the shop has the till 1.4.0 and 1.5.0.
	FirstCommit, Release string
	// These are moments: all is in order, git is down, and Harbour's daemon is stopped.
	InOrder, GitDown, Stopped model.Time

	sites     map[string]*site
	repo      *lab.Repo
	git       *lab.GitHTTP
	postgres  *lab.Postgres
	database  string
	processes []*exec.Cmd
}

type site struct {
	name, ring, region, namespace string
	daemon                        *exec.Cmd
}

// Command returns a reckon command that runs at a site, and knows the hub's database.
func (s *Story) Command(ctx context.Context, site string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, s.Binary, arguments...)
	command.SysProcAttr = lab.KillWithParent()
	command.Env = []string{
		"RECKON_CONFIG=" + filepath.Join(s.Dir, site, "config"),
		"RECKON_STATE=" + filepath.Join(s.Dir, site, "state"),
		"KUBECONFIG=" + s.Cluster.Kubeconfig,
		"RECKON_HUB_DATABASE=" + s.database,
	}
	if zone, set := os.LookupEnv("TZ"); set {
		command.Env = append(command.Env, "TZ="+zone)
	}
	return command
}

// Run runs a command at a site, and returns what it printed.
func (s *Story) Run(ctx context.Context, site string, arguments ...string) (string, error) {
	var stderr strings.Builder
	command := s.Command(ctx, site, arguments...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("reckon %s: %w: %s", strings.Join(arguments, " "), err, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}

// start runs a command in the background until Close. Its log goes to a file in the site's folder.
func (s *Story) start(ctx context.Context, site string, arguments ...string) (*exec.Cmd, error) {
	log, err := os.OpenFile(filepath.Join(s.Dir, site, arguments[0]+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command := s.Command(context.WithoutCancel(ctx), site, arguments...)
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		return nil, err
	}
	s.processes = append(s.processes, command)
	return command, nil
}

// StartDaemon starts the daemon of a site.
func (s *Story) StartDaemon(ctx context.Context, site string) (err error) {
	s.sites[site].daemon, err = s.start(ctx, site, "daemon")
	return err
}

// StopDaemon stops it.
func (s *Story) StopDaemon(site string) error {
	daemon := s.sites[site].daemon
	return errors.Join(daemon.Process.Signal(syscall.SIGTERM), daemon.Wait())
}

// Close ends all that Play has started.
func (s *Story) Close() {
	for _, command := range s.processes {
		// Some have ended already.
		_ = command.Process.Kill()
		_ = command.Wait()
	}
	if s.git != nil {
		s.git.Close()
	}
	if s.postgres != nil {
		s.postgres.Close()
	}
}

// Commit commits files, and moves the branch of the first ring there.
func (s *Story) Commit(ctx context.Context, subject string, files lab.Files) (string, error) {
	sha, err := s.repo.Commit(ctx, subject, files)
	if err != nil {
		return "", err
	}
	return sha, s.promote(ctx, "1", sha)
}

func (s *Story) promote(ctx context.Context, ring, sha string) error {
	_, err := s.repo.Git(ctx, "branch", "-f", "ring-"+ring, sha)
	return err
}

// Edit changes the data of one of a site's ConfigMaps by hand, as some field manager.
func (s *Story) Edit(ctx context.Context, site, manager, name, data string) error {
	path := "/api/v1/namespaces/" + s.sites[site].namespace + "/configmaps/" + name
	return s.Cluster.Patch(ctx, path, manager, "{data: {"+data+"}}")
}

// Await waits until one of a site's applications is in some state.
func (s *Story) Await(ctx context.Context, site, app string, reached func(model.Status) bool) error {
	return lab.Until(ctx, waitLimit, func() error {
		output, err := s.Run(ctx, site, "status", "-o", "json")
		if err != nil {
			return err
		}
		var statuses []model.Status
		if err := json.Unmarshal([]byte(output), &statuses); err != nil {
			return err
		}
		if !slices.ContainsFunc(statuses, func(s model.Status) bool { return s.Name == app && reached(s) }) {
			return fmt.Errorf("%s at %s has not reached the expected state: %s", app, site, output)
		}
		return nil
	})
}

// awaitOutput waits until a command at Harbour prints a text.
func (s *Story) awaitOutput(ctx context.Context, want string, arguments ...string) error {
	return lab.Until(ctx, waitLimit, func() error {
		output, err := s.Run(ctx, Harbour, arguments...)
		if err == nil && !strings.Contains(output, want) {
			return fmt.Errorf("reckon %s does not print %q: %s", strings.Join(arguments, " "), want, output)
		}
		return err
	})
}

// setUp starts the servers, and configures the sites.
func (s *Story) setUp(ctx context.Context) (err error) {
	s.sites = map[string]*site{
		Harbour: {ring: "1", region: "coast"}, Hill: {ring: "2", region: "inland"},
		Island: {ring: "2", region: "coast"}, Quay: {ring: "2", region: "coast"},
	}
	for name, site := range s.sites {
		site.name, site.namespace = name, name
		if err := os.MkdirAll(filepath.Join(s.Dir, name), 0o755); err != nil {
			return err
		}
	}
	if s.repo, err = lab.NewRepo(ctx, filepath.Join(s.Dir, "git", "site.git")); err != nil {
		return err
	}
	if s.git, err = lab.ServeHTTP(filepath.Join(s.Dir, "git"), false); err != nil {
		return err
	}
	token, err := s.startServers(ctx)
	if err != nil {
		return err
	}
	for name, site := range s.sites {
		if err := s.siteFiles(site, token).Write(filepath.Join(s.Dir, name, "config")); err != nil {
			return err
		}
	}
	return nil
}

// startServers starts the hub and Harbour's pages, and returns a token that enrols sites.
func (s *Story) startServers(ctx context.Context) (token string, err error) {
	if s.postgres, err = lab.StartPostgres(ctx, false); err != nil {
		return "", err
	}
	if s.database, err = s.postgres.NewDatabase(ctx); err != nil {
		return "", err
	}
	addresses, err := lab.FreeAddresses(ctx, 1)
	if err != nil {
		return "", err
	}
	s.HubURL = "http://" + addresses[0]

	// Five missed reports leave room for a busy machine.
	_, settingsErr := s.Run(ctx, Harbour, "hub", "settings", "--missed-reports", "5")
	_, serveErr := s.start(ctx, Harbour, "hub", "serve", "--listen", addresses[0])
	token, tokenErr := s.Run(ctx, Harbour, "hub", "token", "create")
	s.ReadToken, err = s.Run(ctx, Harbour, "hub", "token", "create", "--read")
	return token, errors.Join(settingsErr, serveErr, tokenErr, err)
}

// ServePages runs 'reckon ui' at Harbour on a free port, and returns the address that it prints.
// The pages are served until stop or Close is called.
func (s *Story) ServePages(ctx context.Context, flags ...string) (address string, stop func() error, err error) {
	arguments := append([]string{"ui", "--listen", "127.0.0.1:0"}, flags...)
	command := s.Command(context.WithoutCancel(ctx), Harbour, arguments...)
	command.Stderr = os.Stderr
	stdout, err := command.StdoutPipe()
	if err != nil {
		return "", nil, err
	}
	if err := command.Start(); err != nil {
		return "", nil, err
	}
	s.processes = append(s.processes, command)
	_, err = fmt.Fscanln(stdout, &address)
	return address, func() error { return errors.Join(command.Process.Signal(syscall.SIGTERM), command.Wait()) }, err
}
