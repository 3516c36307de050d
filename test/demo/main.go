// Command demo runs reckon against a real control plane and a git server on
// loopback, through a first sync, a commit, a hand edit and a git outage.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/lab"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: demo RECKON-BINARY NEW-FOLDER")
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	d := &demo{binary: os.Args[1], dir: os.Args[2]}
	err := d.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	binary, dir string
	cluster     *lab.Cluster
	repo        *lab.Repo
	git         *lab.GitHTTP
}

func (d *demo) path(name string) string { return filepath.Join(d.dir, name) }

func (d *demo) run(ctx context.Context) error {
	scratch, err := os.MkdirTemp("", "reckon-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	heading("Starting etcd, kube-apiserver, kube-controller-manager and a git server on loopback")
	d.cluster, err = lab.StartCluster(ctx, filepath.Join(scratch, "cluster"), true)
	if err != nil {
		return err
	}
	defer d.cluster.Stop()
	d.git, err = lab.ServeHTTP(scratch, false)
	if err != nil {
		return err
	}
	defer d.git.Close()
	if err := d.prepare(ctx, filepath.Join(scratch, "site.git")); err != nil {
		return err
	}

	daemon := d.reckon(context.WithoutCancel(ctx), "daemon")
	daemon.Stderr = os.Stdout
	daemon.SysProcAttr = lab.KillWithParent()
	heading("First sync")
	if err := daemon.Start(); err != nil {
		return err
	}
	stepsErr := d.runSteps(ctx)

	heading("Stopping the daemon")
	if err := errors.Join(stepsErr, daemon.Process.Signal(syscall.SIGTERM), daemon.Wait()); err != nil {
		return err
	}
	return d.showHistory(ctx)
}

func (d *demo) runSteps(ctx context.Context) error {
	for _, step := range []func(context.Context) error{d.firstSync, d.commit, d.handEdit, d.outage} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// prepare makes the repository and the configuration from the examples.
func (d *demo) prepare(ctx context.Context, repoDir string) (err error) {
	d.repo, err = lab.NewRepo(ctx, repoDir)
	if err != nil {
		return err
	}
	examples := filepath.Join(lab.Root(), "examples")
	if err := os.CopyFS(repoDir, os.DirFS(examples)); err != nil {
		return err
	}
	if _, err := d.repo.Commit(ctx, "Open the harbour shop", nil); err != nil {
		return err
	}

	config := lab.Files{}
	for _, name := range []string{"reckon.yaml", "conf.d/shop.yaml", "conf.d/signage.yaml"} {
		text, err := os.ReadFile(filepath.Join(examples, name))
		if err != nil {
			return err
		}
		config[name] = strings.ReplaceAll(string(text), "https://git.example.com", d.git.URL)
	}
	return config.Write(d.path("config"))
}

func (d *demo) firstSync(ctx context.Context) error {
	return d.awaitAndShow(ctx, isGood, "status", "status shop")
}

func (d *demo) commit(ctx context.Context) error {
	heading("A commit moves the till to 1.5.0")
	const name = "shop/harbour/kustomization.yaml"
	text, err := os.ReadFile(filepath.Join(d.repo.Dir, name))
	if err != nil {
		return err
	}
	changed := strings.Replace(string(text), "1.4.0", "1.5.0", 1)
	sha, err := d.repo.Commit(ctx, "Move the till to 1.5.0", lab.Files{name: changed})
	if err != nil {
		return err
	}
	return d.awaitAndShow(ctx, func(s model.Status) bool { return s.Good() && s.Revision == sha }, "status")
}

func (d *demo) handEdit(ctx context.Context) error {
	heading("Coffee is made free by hand")
	if err := d.editAndAwaitHeal(ctx, "coffee"); err != nil {
		return err
	}
	return d.awaitAndShow(ctx, isGood, "drift", "syncs")
}

func (d *demo) editAndAwaitHeal(ctx context.Context, key string) error {
	const prices = "/api/v1/namespaces/shop/configmaps/prices"
	if err := d.cluster.Patch(ctx, prices, "kubectl-edit", `{data: {`+key+`: "0.00"}}`); err != nil {
		return err
	}
	return lab.Until(ctx, time.Minute, func() error {
		live, err := d.cluster.Get(ctx, prices)
		if err != nil {
			return err
		}
		if live.Text("data."+key) == "0.00" {
			return errors.New("the hand edit was not healed")
		}
		return nil
	})
}

func (d *demo) outage(ctx context.Context) error {
	heading("Git goes away: the state is Unknown, and a hand edit is still healed")
	d.git.Intercept(lab.Down)
	if err := d.awaitAndShow(ctx, matchesLastGood); err != nil {
		return err
	}
	if err := d.editAndAwaitHeal(ctx, "tea"); err != nil {
		return err
	}
	if err := d.awaitAndShow(ctx, matchesLastGood, "status"); err != nil {
		return err
	}

	heading("Git comes back")
	d.git.Intercept(nil)
	return d.awaitAndShow(ctx, isGood, "status")
}

func isGood(s model.Status) bool { return s.Good() }

func matchesLastGood(s model.Status) bool {
	return s.LastGood != nil && s.LastGood.Sync == model.Synced
}

func (d *demo) showHistory(ctx context.Context) error {
	if err := d.show(ctx, "history shop", "timeline", "blame cm/prices"); err != nil {
		return err
	}
	heading("The history is in %s. Try:", d.path("state/reckon.db"))
	for _, command := range []string{"status shop", "history --all", "syncs --id 1", "report --out report.html"} {
		fmt.Printf("  %s --state %s %s\n", d.binary, d.path("state"), command)
	}
	fmt.Printf("  sqlite3 %s 'select app, level, sync, observed_at from comparisons'\n", d.path("state/reckon.db"))
	return nil
}

// awaitAndShow waits until every application has reached a state, and then shows the output of some commands.
// It shows the output after a failed wait too, because that helps to explain the failure.
func (d *demo) awaitAndShow(ctx context.Context, reached func(model.Status) bool, commands ...string) error {
	err := lab.Until(ctx, time.Minute, func() error {
		output, err := d.reckon(ctx, "status", "-o", "json").Output()
		if err != nil {
			return err
		}
		var statuses []model.Status
		if err := json.Unmarshal(output, &statuses); err != nil {
			return err
		}
		if len(statuses) == 0 || slices.ContainsFunc(statuses, func(s model.Status) bool { return !reached(s) }) {
			return fmt.Errorf("the applications did not reach the expected state: %s", output)
		}
		return nil
	})
	return errors.Join(err, d.show(ctx, commands...))
}

func (d *demo) show(ctx context.Context, commands ...string) error {
	for _, line := range commands {
		fmt.Printf("\n$ reckon %s\n", line)
		command := d.reckon(ctx, strings.Fields(line)...)
		command.Stdout, command.Stderr = os.Stdout, os.Stderr
		if err := command.Run(); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) reckon(ctx context.Context, arguments ...string) *exec.Cmd {
	common := []string{"--config", d.path("config"), "--state", d.path("state"), "--kubeconfig", d.cluster.Kubeconfig}
	return exec.CommandContext(ctx, d.binary, append(common, arguments...)...)
}

func heading(format string, values ...any) { fmt.Printf("\n== "+format+"\n", values...) }
