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
	"time"

	"golang.org/x/sys/unix"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/install"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/progress"
	"github.com/reckon-cd/reckon/store"
	"github.com/reckon-cd/reckon/store/disk"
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
	preview  *preview
	options  Options
	findings []Finding
	// db and conn are nil if they could not be had.
	db   *store.Reader
	conn *cluster.Conn
}

func (d *doctor) add(check string, verdict Verdict, message, remedy string) {
	d.findings = append(d.findings, Finding{Check: check, Verdict: verdict, Message: message, Remedy: remedy})
}

// judge passes a check with a message, or fails it with an error that ends in its remedy.
func (d *doctor) judge(check string, err error, message string) {
	if err == nil {
		d.add(check, Passed, message, "")
		return
	}
	d.addWithRemedy(check, Failed, err.Error())
}

// addWithRemedy takes a message that ends in its remedy.
func (d *doctor) addWithRemedy(check string, verdict Verdict, message string) {
	text, _, _ := strings.Cut(message, "\n")
	if i := strings.LastIndex(text, "; "); i >= 0 {
		d.add(check, verdict, text[:i], text[i+2:])
	} else {
		d.add(check, verdict, text, "correct that, and run 'reckon doctor' again")
	}
}

// Doctor checks the node as the service sees it, and so makes a root process the service's user. It changes nothing.
func Doctor(ctx context.Context, options Options) ([]Finding, error) {
	// Any mistake in the settings is reported below.
	settings, _ := config.LoadSettings(options.ConfigDir)
	asRoot := &doctor{options: options}
	asRoot.checkRuntime(settings)
	if err := StateDir(options.StateDir).BecomeOwner(); err != nil {
		return nil, err
	}

	d := &doctor{options: options}
	// The service's user may be able to read less of them.
	settings, problems := config.LoadSettings(options.ConfigDir)
	err := withSettings(options, settings, thisNode, func(p *preview) error {
		d.preview = p
		d.checkConfiguration(problems)
		d.checkService(ctx)
		d.checkDisk()
		d.checkStorage()
		d.checkDatabase(ctx)
		d.checkRegistry(ctx)
		d.checkHub()
		d.findings = append(d.findings, asRoot.findings...)
		d.checkTargets(ctx)
		d.checkClock(ctx)
		err := d.checkRepositories(ctx)
		if d.db != nil {
			err = errors.Join(err, d.db.Close())
		}
		return err
	})
	return d.findings, err
}

func (d *doctor) checkConfiguration(settingsProblems api.Problems) {
	objects, settings := d.preview.objects, d.preview.settings
	valid := fmt.Sprintf("%s is valid; applications: %d", d.options.ConfigDir, len(objects.Apps))
	d.judge("configuration", slices.Concat(settingsProblems, objects.Problems).Err(), valid)

	// The daemon reads these files only when it needs them.
	names := []string{settings.Secrets.Vault.TokenFile, settings.Secrets.AgeKeyFile}
	for _, webhook := range settings.Notifications {
		names = append(names, webhook.TokenFile)
	}
	for _, name := range names {
		if _, err := os.ReadFile(name); name != "" && err != nil {
			d.add("configuration", Failed, err.Error(), "create it, and let reckon's user read it")
		}
	}
}

func (d *doctor) checkService(ctx context.Context) {
	dir := StateDir(d.options.StateDir)
	switch enabled, state, installed := install.Status(ctx, d.options.StateDir); {
	case installed && state != "active":
		const remedy = "see 'journalctl -u reckon', then run 'systemctl restart reckon'"
		d.add("service", Failed, "reckon.service is "+state, remedy)
	case installed && !enabled:
		d.add("service", Failed, "reckon.service will not start at boot", "run 'systemctl enable reckon'")
	case installed:
		d.add("service", Passed, "reckon.service is enabled and running", "")
	case dir.Held():
		d.add("service", Passed, "a daemon is running, though not as reckon.service", "")
	default:
		const remedy = "run 'sudo reckon install', or 'reckon daemon'"
		d.add("service", Warned, "no daemon is running on "+string(dir), remedy)
	}
}

func (d *doctor) checkDisk() {
	const (
		leastSpace, lowSpace = 32 << 20, 512 << 20
		leastInodes          = 100
		remedy               = "free some space, or lower history.maxSize"
	)
	// The state folder may not exist yet.
	dir := d.options.StateDir
	var system unix.Statfs_t
	for unix.Statfs(dir, &system) != nil && dir != "/" {
		dir = filepath.Dir(dir)
	}

	free, _ := disk.Free(dir)
	message := fmt.Sprintf("%d MiB are free in %s", free>>20, dir)
	switch err := unix.Access(dir, unix.W_OK); {
	case err != nil:
		message = fmt.Sprintf("%s cannot be written: %v", dir, err)
		d.add("disk", Failed, message, "run this with sudo, or check the folder's owner and its mount")
	case free < leastSpace || system.Files > 0 && system.Ffree < leastInodes:
		d.add("disk", Failed, fmt.Sprintf("%s, and %d inodes", message, system.Ffree), remedy)
	case free < lowSpace:
		d.add("disk", Warned, message, remedy)
	default:
		d.add("disk", Passed, message, "")
	}
}

func (d *doctor) checkDatabase(ctx context.Context) {
	path := StateDir(d.options.StateDir).Database()
	progress.Report(ctx, "reading %s", path)
	db, err := store.OpenReader(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		d.add("database", Skipped, "nothing has been recorded yet", "")
		return
	}
	if err != nil {
		d.judge("database", err, "")
		return
	}

	d.db = db
	faults, err := db.Check(ctx)
	if len(faults) > 0 {
		first := strings.Join(strings.Fields(faults[0]), " ")
		err = fmt.Errorf("%s is damaged: %s; put a backup in its place with 'reckon db restore FILE'", path, first)
	}
	d.judge("database", err, fmt.Sprintf("%s is whole, and has %d KiB", path, store.DiskUse(path)>>10))
}

func (d *doctor) checkClock(ctx context.Context) {
	const (
		remedy = "set the clock with 'timedatectl set-time', or give the node a time server"
		slack  = 2 * time.Minute
	)
	// A database or a cluster that cannot be read has a line of its own.
	now := time.Now()
	var recorded model.Period
	if d.db != nil {
		recorded, _ = d.db.Recorded(ctx)
	}
	clusterTime := now
	if d.conn != nil {
		if read, err := d.conn.Clock(ctx); err == nil {
			clusterTime = read
		}
	}

	switch reads := "it reads " + now.UTC().Format(time.RFC3339); {
	case now.Year() < 2026:
		d.add("clock", Failed, reads+", before this program was made", remedy)
	case now.Sub(clusterTime).Abs() > slack:
		d.add("clock", Failed, reads+", and the cluster's "+clusterTime.UTC().Format(time.RFC3339), remedy)
	case recorded.Until.Std().Sub(now) > slack:
		message := reads + ", and the history goes on to " + recorded.Until.String()
		d.add("clock", Warned, message, "one of the two was wrong; if it is this one, "+remedy)
	default:
		d.add("clock", Passed, reads, "")
	}
}

// checkRepositories resolves each source once, and names the applications that fail for another reason.
func (d *doctor) checkRepositories(ctx context.Context) error {
	checked := map[string]bool{}
	_, err := d.preview.walkChildren(ctx, func(found definition, _ []*manifest.Object, renderErr error) error {
		app := found.app
		if app == nil {
			d.judge("application", renderErr, found.name()+" generates")
			return nil
		}

		allResolved := true
		for _, src := range app.Sources {
			revision, err := d.preview.resolve(ctx, app, src)
			allResolved = allResolved && err == nil
			parts := fmt.Sprint(src.RepoURL, " ", src.Chart, " ", cmp.Or(src.TargetRevision, "HEAD"))
			name := strings.Join(strings.Fields(parts), " ")
			if !checked[name] && src.RepoURL.Scheme != "" {
				checked[name] = true
				d.judge("repository", err, name+" is at "+model.ShortSHA(revision))
			}
		}
		// A mistake in conf.d has been reported with the configuration.
		if allResolved && renderErr != nil && (app.Parent != "" || app.Problems.Err() == nil) {
			d.judge("application", fmt.Errorf("%s: %w", app.Name, renderErr), "")
		}
		return nil
	})
	return err
}
