// Package install puts reckon on a node, or in an image of one, as a systemd service.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
	"github.com/reckon-cd/reckon/systemd"
)

const (
	binary    = "/usr/local/bin/reckon"
	packaged  = "/usr/bin/reckon"
	unitDir   = "/etc/systemd/system"
	users     = "/etc/sysusers.d/reckon.conf"
	configDir = "/etc/reckon"
	stateDir  = "/var/lib/reckon"
	unit      = "reckon.service"
	enabled   = unitDir + "/multi-user.target.wants/" + unit
	// User is the service's, and its group is that of the history's readers.
	User = "reckon"
)

// Node is a root folder, and where to say what is done to it.
type Node struct {
	// Root is "" for this node. In any other, nothing is started.
	Root string
	Say  func(format string, values ...any)
}

func (n Node) path(name string) string { return filepath.Join(cmp.Or(n.Root, "/"), name) }

func units() []string {
	services, _ := fs.Glob(systemd.Files, "*.service")
	paths, _ := fs.Glob(systemd.Files, "*.path")
	sockets, _ := fs.Glob(systemd.Files, "*.socket")
	return slices.Concat(services, sockets, paths)
}

// run runs one of systemd's programs, wherever PATH points.
func run(ctx context.Context, name string, arguments ...string) (string, error) {
	for _, candidate := range []string{name, "/usr/bin/" + name, "/bin/" + name} {
		if program, err := exec.LookPath(candidate); err == nil {
			output, err := exec.CommandContext(ctx, program, arguments...).CombinedOutput()
			if text := strings.TrimSpace(string(output)); err != nil {
				return text, fmt.Errorf("%s %s: %s", name, strings.Join(arguments, " "), cmp.Or(text, err.Error()))
			}
			return strings.TrimSpace(string(output)), nil
		}
	}
	return "", fmt.Errorf("%s is not installed", name)
}

func booted() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}

func (n Node) check() error {
	switch _, err := os.Stat(n.path("/lib/systemd/system/" + unit)); {
	case err == nil:
		return errors.New("a package has installed reckon here; upgrade or remove it with apt or dnf")
	case n.Root != "":
		return nil
	case os.Geteuid() != 0:
		return errors.New("only root can change this node's services; use sudo")
	case !booted():
		return errors.New("systemd is not running here; prepare an image with --root DIR, or run 'reckon daemon' some other way")
	}
	return nil
}

// Install installs or upgrades, and keeps the configuration and the history.
// With offline set, a new configuration has that setting.
func (n Node) Install(ctx context.Context, offline bool) error {
	if err := n.check(); err != nil {
		return err
	}
	// What the service must read cannot depend on the operator's umask.
	defer syscall.Umask(syscall.Umask(0o022))
	if err := errors.Join(n.putBinary(), n.putUnits(), n.putConfig(offline)); err != nil {
		return err
	}
	if err := n.addUser(ctx); err != nil && n.Root == "" {
		return fmt.Errorf("%w; create the system user and group %q, and run this again", err, User)
	} else if err != nil {
		n.Say("The user %s is created at the first boot.", User)
	}
	if n.Root != "" {
		n.Say("Installed in %s. The service starts when that is booted.", n.Root)
		return nil
	}
	for _, arguments := range [][]string{{"daemon-reload"}, {"restart", unit}} {
		if _, err := run(ctx, "systemctl", arguments...); err != nil {
			return fmt.Errorf("%w; see 'journalctl -u reckon'", err)
		}
	}
	n.Say("The service is enabled and running. Next: 'reckon app add' or 'reckon bundle import', then 'reckon doctor'.")
	return nil
}

func (n Node) put(name string, mode fs.FileMode, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(n.path(name)), 0o755); err != nil {
		return err
	}
	return durable.Write(n.path(name), mode, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}

func (n Node) putBinary() error {
	name, err := os.Executable()
	if err != nil {
		return err
	}
	own, err := os.Open(name)
	if err != nil {
		return err
	}
	defer own.Close()
	n.Say("Writing %s and its units", n.path(binary))
	return n.put(binary, 0o755, own)
}

func embedded(name string) string {
	data, _ := systemd.Files.ReadFile(name) // The names are this program's own.
	return strings.ReplaceAll(string(data), packaged, binary)
}

func (n Node) putUnits() error {
	err := n.put(users, 0o644, strings.NewReader(embedded("reckon.sysusers")))
	for _, name := range units() {
		err = errors.Join(err, n.put(unitDir+"/"+name, 0o644, strings.NewReader(embedded(name))))
	}
	return errors.Join(err, os.MkdirAll(filepath.Dir(n.path(enabled)), 0o755), os.RemoveAll(n.path(enabled)), os.Symlink(unitDir+"/"+unit, n.path(enabled)))
}

func (n Node) putConfig(offline bool) error {
	const file = configDir + "/" + config.SettingsFile
	if err := errors.Join(os.MkdirAll(config.Folder(n.path(configDir)), 0o755), os.MkdirAll(filepath.Dir(n.path(stateDir)), 0o755), os.MkdirAll(n.path(stateDir), 0o750)); err != nil {
		return err
	}
	if _, err := os.Lstat(n.path(file)); err == nil {
		if settings, _ := config.LoadSettings(n.path(configDir)); offline && !settings.Offline {
			n.Say("Keeping %s, in which you must set 'offline: true' yourself", n.path(file))
		} else {
			n.Say("Keeping %s", n.path(file))
		}
		return nil
	}
	text := embedded(config.SettingsFile)
	if offline {
		text = strings.Replace(text, "#offline: false", "offline: true", 1)
	}
	n.Say("Writing %s", n.path(file))
	return n.put(file, 0o644, strings.NewReader(text))
}

// addUser makes the user, and gives it what root may have left from running reckon by hand.
func (n Node) addUser(ctx context.Context) error {
	if _, err := run(ctx, "systemd-sysusers", "--root="+n.path("/"), "reckon.conf"); err != nil {
		return err
	}
	accounts, err := os.ReadFile(n.path("/etc/passwd"))
	match := regexp.MustCompile(`(?m)^` + User + `:[^:]*:(\d+):(\d+):`).FindStringSubmatch(string(accounts))
	if match == nil {
		// systemd gives the state folder to a user from elsewhere.
		return err
	}
	uid, _ := strconv.Atoi(match[1])
	gid, _ := strconv.Atoi(match[2])
	if info, err := os.Stat(n.path(stateDir)); err != nil || info.Sys().(*syscall.Stat_t).Uid != 0 {
		return err
	}
	give := func(path string, info fs.FileInfo, err error) error {
		if err == nil && (strings.HasPrefix(path, n.path(stateDir)) || info.Mode().IsRegular() && info.Mode().Perm()&0o004 == 0) {
			err = os.Lchown(path, uid, gid) //nolint:gosec // Until now only root could write there.
		}
		return err
	}
	return errors.Join(filepath.Walk(n.path(stateDir), give), filepath.Walk(config.Folder(n.path(configDir)), give))
}

// Uninstall removes the service and the binary, and with purge the configuration
// and the history. The cluster stays as it is, and so does the user.
func (n Node) Uninstall(ctx context.Context, purge bool) (err error) {
	if err := n.check(); err != nil {
		return err
	}
	if _, err := os.Stat(n.path("/")); err != nil {
		return fmt.Errorf("--root: %w; name the image's folder", err)
	}
	if _, err := os.Stat(n.path(unitDir + "/" + unit)); err == nil && n.Root == "" {
		if _, err := run(ctx, "systemctl", "stop", unit, "reckon-*"); err != nil {
			return err
		}
	}
	gone := []string{enabled, users, binary, kubeconfig.SharedDir}
	for _, name := range units() {
		gone = append(gone, unitDir+"/"+name)
	}
	sidecars, _ := fs.Glob(os.DirFS(n.path(unitDir)), "*.wants/reckon-plugin@*")
	for _, link := range sidecars {
		gone = append(gone, unitDir+"/"+link)
	}
	if purge {
		gone = append(gone, configDir, stateDir)
	}
	for _, name := range gone {
		err = errors.Join(err, os.RemoveAll(n.path(name)))
	}
	if n.Root == "" && err == nil {
		_, err = run(ctx, "systemctl", "daemon-reload")
	}
	if err == nil && purge {
		n.Say("Removed reckon with its configuration and history. What it deployed stays in the cluster.")
	} else if err == nil {
		n.Say("Removed reckon. %s and %s stay; --purge would remove them.", n.path(configDir), n.path(stateDir))
	}
	return err
}

// Status asks systemd about the service, if that is what runs on a state folder.
func Status(ctx context.Context, dir string) (isEnabled bool, state string, installed bool) {
	if dir != stateDir || !booted() {
		return false, "", false
	}
	properties, _ := run(ctx, "systemctl", "show", unit, "--property=LoadState,ActiveState,UnitFileState")
	values, _ := url.ParseQuery(strings.ReplaceAll(properties, "\n", "&"))
	return values.Get("UnitFileState") == "enabled", values.Get("ActiveState"), values.Get("LoadState") == "loaded"
}
