// Package install puts reckon on a node, or in an image of one, as a systemd service.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/durable"
)

const (
	binary         = "/usr/local/bin/reckon"
	packagedBinary = "/usr/bin/reckon"
	configDir      = "/etc/reckon"
	stateDir       = "/var/lib/reckon"
	sysusersFile   = "/etc/sysusers.d/reckon.conf"

	unit         = "reckon.service"
	unitDir      = "/etc/systemd/system"
	packagedUnit = "/lib/systemd/system/" + unit
	// enableLink is the link that 'systemctl enable' would make.
	enableLink = unitDir + "/multi-user.target.wants/" + unit
)

// User is the user that the service runs as. The members of its group may read the history.
const User = "reckon"

// Node is the file system to install into.
type Node struct {
	// Root is "" for this machine. Otherwise it is the root folder of an image, in which nothing is started.
	Root string
	// Say tells the operator what is being done.
	Say func(format string, values ...any)
}

func (n Node) path(name string) string { return filepath.Join(cmp.Or(n.Root, "/"), name) }

func (n Node) isImage() bool { return n.Root != "" }

func (n Node) exists(name string) bool {
	_, err := os.Stat(n.path(name))
	return err == nil
}

// checkMayChange says why reckon may not be installed or removed here.
func (n Node) checkMayChange() error {
	switch {
	case n.exists(packagedUnit):
		return errors.New("a package has installed reckon here; upgrade or remove it with apt or dnf")
	case n.isImage():
		return nil
	case os.Geteuid() != 0:
		return errors.New("only root can change this node's services; use sudo")
	case !systemdIsRunning():
		return errors.New("systemd is not running here; " +
			"prepare an image with --root DIR, or run 'reckon daemon' some other way")
	}
	return nil
}

// Install installs or upgrades reckon. It keeps the configuration and the history. If it writes a new configuration,
// offline becomes the setting of that name.
func (n Node) Install(ctx context.Context, offline bool) error {
	if err := n.checkMayChange(); err != nil {
		return err
	}
	// The service must be able to read the files, whatever the operator's umask is.
	previousUmask := syscall.Umask(0o022)
	defer syscall.Umask(previousUmask)
	if err := errors.Join(n.writeBinary(), n.writeUnits(), n.writeConfig(offline)); err != nil {
		return err
	}

	if err := n.addUser(ctx); err != nil {
		if !n.isImage() {
			return fmt.Errorf("%w; create the system user and group %q, and run this again", err, User)
		}
		n.Say("The user %s is created at the first boot.", User)
	}
	if n.isImage() {
		n.Say("Installed in %s. The service starts when that is booted.", n.Root)
		return nil
	}

	if err := restartService(ctx); err != nil {
		return fmt.Errorf("%w; see 'journalctl -u reckon'", err)
	}
	n.Say("The service is enabled and running. Next: 'reckon app add' or 'reckon bundle import', then 'reckon doctor'.")
	return nil
}

func (n Node) writeFile(name string, mode fs.FileMode, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(n.path(name)), 0o755); err != nil {
		return err
	}
	return durable.Write(n.path(name), mode, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}

// writeBinary copies the running program.
func (n Node) writeBinary() error {
	name, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.Open(name)
	if err != nil {
		return err
	}
	defer program.Close()

	n.Say("Writing %s and its units", n.path(binary))
	return n.writeFile(binary, 0o755, program)
}

// writeUnits writes the units and the definition of the user, and enables the service.
func (n Node) writeUnits() error {
	if err := n.writeFile(sysusersFile, 0o644, strings.NewReader(embedded("reckon.sysusers"))); err != nil {
		return err
	}
	for _, name := range unitNames() {
		if err := n.writeFile(unitDir+"/"+name, 0o644, strings.NewReader(embedded(name))); err != nil {
			return err
		}
	}

	link := n.path(enableLink)
	if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
		return err
	}
	if err := os.RemoveAll(link); err != nil {
		return err
	}
	return os.Symlink(unitDir+"/"+unit, link)
}

// writeConfig creates the configuration and state folders, and writes the settings unless they exist.
func (n Node) writeConfig(offline bool) error {
	const file = configDir + "/" + config.SettingsFile
	if err := n.makeFolders(); err != nil {
		return err
	}

	_, err := os.Lstat(n.path(file))
	if err == nil {
		n.reportKeptSettings(n.path(file), offline)
		return nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	text := embedded(config.SettingsFile)
	if offline {
		text = strings.Replace(text, "#offline: false", "offline: true", 1)
	}
	n.Say("Writing %s", n.path(file))
	return n.writeFile(file, 0o644, strings.NewReader(text))
}

func (n Node) makeFolders() error {
	if err := os.MkdirAll(config.Folder(n.path(configDir)), 0o755); err != nil {
		return err
	}
	// Only the state folder itself is closed to other users.
	if err := os.MkdirAll(filepath.Dir(n.path(stateDir)), 0o755); err != nil {
		return err
	}
	return os.MkdirAll(n.path(stateDir), 0o750)
}

func (n Node) reportKeptSettings(file string, offline bool) {
	// The daemon reports any mistake in the settings.
	settings, _ := config.LoadSettings(n.path(configDir))
	if offline && !settings.Offline {
		n.Say("Keeping %s, in which you must set 'offline: true' yourself", file)
		return
	}
	n.Say("Keeping %s", file)
}
