package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/install"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/model"
)

// Verdict is how one of the doctor's checks went.
type Verdict string

// The verdicts. Only Failed makes the answer no.
const (
	Passed  Verdict = "ok"
	Warned  Verdict = "warning"
	Failed  Verdict = "failed"
	Skipped Verdict = "skipped"
)

// Finding is the result of one check.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Message string  `json:"message"`
	Remedy  string  `json:"remedy"`
}

type doctor struct {
	*preview
	options  Options
	findings []Finding
	// db and conn are nil if they could not be had.
	db   *store.Reader
	conn *cluster.Conn
}

func (d *doctor) say(check string, verdict Verdict, message, remedy string) {
	d.findings = append(d.findings, Finding{check, verdict, message, remedy})
}

// judge passes a check, or fails it with an error that ends in its remedy.
func (d *doctor) judge(check string, err error, message string) bool {
	if err == nil {
		d.say(check, Passed, message, "")
		return true
	}
	text, _, _ := strings.Cut(err.Error(), "\n")
	if i := strings.LastIndex(text, "; "); i >= 0 {
		d.say(check, Failed, text[:i], text[i+2:])
	} else {
		d.say(check, Failed, text, "correct that, and run 'reckon doctor' again")
	}
	return false
}

// Doctor checks the node as the service sees it. It changes nothing.
func Doctor(ctx context.Context, options Options) ([]Finding, error) {
	d := &doctor{options: options}
	settings, problems := config.LoadSettings(options.ConfigDir)
	err := withSettings(options, settings, true, func(p *preview) error {
		d.preview = p
		d.judge("configuration", slices.Concat(problems, p.objects.Problems).Err(), fmt.Sprintf("%s is valid; applications: %d", options.ConfigDir, len(p.objects.Apps)))
		for _, check := range []func(context.Context){d.files, d.service, d.disk, d.database, d.clusters, d.clock, d.repositories} {
			check(ctx)
		}
		if d.db != nil {
			return d.db.Close()
		}
		return nil
	})
	return d.findings, err
}

// files checks those that the settings name, and that are read only when they are needed.
func (d *doctor) files(context.Context) {
	names := []string{d.settings.Secrets.Vault.TokenFile, d.settings.Secrets.AgeKeyFile}
	for _, webhook := range d.settings.Notifications {
		names = append(names, webhook.TokenFile)
	}
	for _, name := range names {
		if _, err := os.ReadFile(name); name != "" && err != nil {
			d.say("configuration", Failed, err.Error(), "create it, and let reckon's user read it")
		}
	}
}

func (d *doctor) service(ctx context.Context) {
	dir := StateDir(d.options.StateDir)
	enabled, state, installed := install.Status(ctx, d.options.StateDir)
	switch running := dir.Held(); {
	case installed && state != "active":
		d.say("service", Failed, "reckon.service is "+state, "see 'journalctl -u reckon', then run 'systemctl restart reckon'")
	case installed && !enabled:
		d.say("service", Failed, "reckon.service will not start at boot", "run 'systemctl enable reckon'")
	case installed:
		d.say("service", Passed, "reckon.service is enabled and running", "")
	case running:
		d.say("service", Passed, "a daemon is running, though not as reckon.service", "")
	default:
		d.say("service", Warned, "no daemon is running on "+string(dir), "run 'sudo reckon install', or 'reckon daemon'")
	}
}

func (d *doctor) disk(context.Context) {
	const tight, short, writable = 32 << 20, 512 << 20, 2
	dir := d.options.StateDir
	var disk syscall.Statfs_t
	for syscall.Statfs(dir, &disk) != nil && dir != "/" {
		dir = filepath.Dir(dir)
	}
	free, _ := store.FreeSpace(dir)
	message := fmt.Sprintf("%d MiB are free in %s", free>>20, dir)
	switch err := syscall.Access(dir, writable); {
	case err != nil:
		d.say("disk", Failed, fmt.Sprintf("%s cannot be written: %v", dir, err), "run this with sudo, or check the folder's owner and its mount")
	case free < tight || disk.Files > 0 && disk.Ffree < 100:
		d.say("disk", Failed, message+fmt.Sprintf(", and %d inodes", disk.Ffree), "free some space, or lower history.maxSize")
	case free < short:
		d.say("disk", Warned, message, "free some space, or lower history.maxSize")
	default:
		d.say("disk", Passed, message, "")
	}
}

func (d *doctor) database(ctx context.Context) {
	path := StateDir(d.options.StateDir).Database()
	progress.Report(ctx, "reading %s", path)
	db, err := store.OpenReader(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		d.say("database", Skipped, "nothing has been recorded yet", "")
		return
	}
	var faults []string
	if d.db = db; err == nil {
		faults, err = db.Check(ctx)
	}
	if len(faults) > 0 {
		err = fmt.Errorf("%s is damaged: %s; put a backup in its place with 'reckon db restore FILE'", path, strings.Join(strings.Fields(faults[0]), " "))
	}
	d.judge("database", err, fmt.Sprintf("%s is whole, and has %d KiB", path, store.DiskUse(path)>>10))
}

// clusters checks each target. A gateway that only looks after others need not have one of its own.
func (d *doctor) clusters(ctx context.Context) {
	for _, t := range d.objects.Targets {
		first, target := len(d.findings), d.targets[t.ID]
		_, absent := target.Kubeconfig()
		if absent != nil && t.File == "" && len(d.targets) > 1 && !slices.ContainsFunc(d.objects.Apps, func(a *api.App) bool { return a.Target == t.ID }) {
			continue
		}
		conn := d.cluster(ctx, target)
		d.permissions(ctx, target, conn)
		d.conn = cmp.Or(d.conn, conn)
		for i := first; i < len(d.findings) && len(d.targets) > 1; i++ {
			d.findings[i].Message = t.ID + ": " + d.findings[i].Message
		}
	}
}

func (d *doctor) cluster(ctx context.Context, target *cluster.Target) (conn *cluster.Conn) {
	file, err := target.Kubeconfig()
	if !d.judge("kubeconfig", err, file) {
		d.say("cluster", Skipped, "there is no kubeconfig", "")
		return nil
	}
	progress.Report(ctx, "asking the cluster")
	if conn, err = target.Connect(ctx, schedule.Since{}); err == nil && d.db != nil {
		if bound, _ := d.db.ClusterUID(ctx, target.Name()); bound != "" && bound != target.UID() {
			err = fmt.Errorf("%w; put the kubeconfig right, or run 'reckon targets accept %s'", cluster.ErrChanged, target.Name())
		}
	}
	d.judge("cluster", err, "it answers")
	return conn
}

func (d *doctor) permissions(ctx context.Context, target *cluster.Target, conn *cluster.Conn) {
	if conn == nil {
		d.say("permissions", Skipped, "the cluster cannot be asked", "")
		return
	}
	if all, err := conn.May(ctx, "*", schema.GroupResource{Group: "*", Resource: "*"}, ""); all || err != nil {
		d.judge("permissions", err, "reckon may do anything in the cluster")
		return
	}
	asked, denied := map[string]bool{}, []string{}
	// An application that does not render has its own line.
	_, _ = d.descend(ctx, func(found definition, objects []*manifest.Object, _ error) error {
		app := found.app
		if app == nil || d.targetOf(app) != target {
			return nil
		}
		for _, o := range objects {
			kind, _ := conn.Kind(ctx, o.GroupVersionKind(), time.Time{})
			namespace := cmp.Or(o.GetNamespace(), app.Namespace, "default")
			if !kind.Namespaced {
				namespace = ""
			}
			place := strings.TrimSuffix(kind.Resource.GroupResource().String()+" in "+namespace, " in ")
			verbs := []string{"get", "create", "patch", "delete"}
			if !app.Sync.Automated {
				// Even a dry run needs these.
				verbs = []string{"get", "patch"}
			}
			for _, verb := range verbs {
				if kind.Served() && !asked[verb+place] {
					if may, _ := conn.May(ctx, verb, kind.Resource.GroupResource(), namespace); !may {
						denied = append(denied, verb+" "+place)
					}
				}
				asked[verb+place] = true
			}
		}
		return nil
	})
	if len(denied) > 0 {
		d.say("permissions", Failed, "reckon may not "+strings.Join(denied, ", "), "grant that to the kubeconfig's user, or use an administrator's kubeconfig")
	} else {
		d.say("permissions", Passed, "reckon may do what the applications need", "")
	}
}

func (d *doctor) clock(ctx context.Context) {
	const remedy, slack = "set the clock with 'timedatectl set-time', or give the node a time server", 2 * time.Minute
	now := time.Now()
	var recorded model.Period
	if d.db != nil {
		recorded, _ = d.db.Recorded(ctx)
	}
	theirs := now
	if d.conn != nil {
		if read, err := d.conn.Clock(ctx); err == nil {
			theirs = read
		}
	}
	switch reads := "it reads " + now.UTC().Format(time.RFC3339); {
	case now.Year() < 2026:
		d.say("clock", Failed, reads+", before this program was made", remedy)
	case now.Sub(theirs).Abs() > slack:
		d.say("clock", Failed, reads+", and the cluster's "+theirs.UTC().Format(time.RFC3339), remedy)
	case recorded.Until.Std().Sub(now) > slack:
		d.say("clock", Warned, reads+", and the history goes on to "+recorded.Until.String(), "one of the two was wrong; if it is this one, "+remedy)
	default:
		d.say("clock", Passed, reads, "")
	}
}

func (d *doctor) repositories(ctx context.Context) {
	checked := map[string]bool{}
	_, _ = d.descend(ctx, func(found definition, _ []*manifest.Object, renderErr error) error {
		app, reached := found.app, true
		if app == nil {
			d.judge("application", renderErr, found.name()+" generates")
			return nil
		}
		for _, src := range app.Sources {
			one := *app
			one.Sources = []api.SourceRef{src}
			revisions, err := d.reach(&one).Resolve(ctx)
			name := strings.Join(strings.Fields(fmt.Sprint(src.RepoURL, " ", src.Chart, " ", cmp.Or(src.TargetRevision, "HEAD"))), " ")
			if reached = reached && err == nil; !checked[name] && src.RepoURL.Scheme != "" {
				checked[name] = true
				d.judge("repository", err, name+" is at "+model.ShortSHA(strings.Join(revisions, "")))
			}
		}
		if reached && renderErr != nil && (app.Parent != "" || app.Problems.Err() == nil) {
			d.judge("application", fmt.Errorf("%s: %w", app.Name, renderErr), "")
		}
		return nil
	})
}
