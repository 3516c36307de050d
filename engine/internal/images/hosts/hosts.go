// Package hosts points a node's container runtime at reckon's registry, and tells whether that has been done.
//
// All supported runtimes are containerd, which reads the mirrors of a registry from a file hosts.toml.
// Each distribution has its own way to that file. Whatever the user has written there is kept.
package hosts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// mark is the comment by which reckon knows its own entry, so that it can replace that when the address changes.
const mark = "# reckon's registry"

// ErrNoRuntime means that none of the known distributions is installed.
var ErrNoRuntime = errors.New("no k3s, RKE2, k0s, MicroK8s or containerd was found; " +
	"name containerd's config_path with 'reckon registry configure --hosts-dir DIR'")

// Plan is what must change on a node for its runtime to pull from an address first.
type Plan struct {
	// Runtime is the distribution's name.
	Runtime string
	// IsGuess is set if only containerd's files were found, which does not show that the cluster uses that containerd.
	IsGuess bool
	// Edits is empty if the files are right already.
	Edits []Edit
	// Restart is the command that makes the edits count, or "" if they count at once.
	Restart string
	// Warnings lists what only the operator can mend. Each ends in its remedy.
	Warnings []string
}

// Edit is the new content of a file.
type Edit struct {
	File    string
	Content []byte
	// Mode is for a file that does not exist yet.
	Mode fs.FileMode
}

// ForDir plans for a containerd whose config_path is dir. address is the registry's host and port.
func ForDir(dir, address string) (Plan, error) {
	return planHostsDir("containerd", dir, endpoint(address))
}

func endpoint(address string) string { return "http://" + address }

// ForNode plans for the distribution that is installed under root.
func ForNode(root, address string) (Plan, error) {
	n := node{root: root, endpoint: endpoint(address)}
	switch {
	// A distribution that has been uninstalled may have left its folder in /etc.
	case n.has("/var/lib/rancher/k3s"), n.has("/etc/rancher/k3s") && !n.has("/var/lib/rancher/rke2"):
		return n.planRancher("k3s", "k3s", "systemctl restart k3s")
	case n.has("/var/lib/rancher/rke2", "/etc/rancher/rke2"):
		return n.planRancher("RKE2", "rke2", "systemctl restart rke2-server")
	case n.has("/var/lib/k0s", "/etc/k0s"):
		return n.planK0s()
	case n.has("/var/snap/microk8s/current"):
		return planHostsDir("MicroK8s", n.path("/var/snap/microk8s/current/args/certs.d"), n.endpoint)
	case n.has("/etc/containerd"):
		return n.planContainerd()
	}
	return Plan{}, ErrNoRuntime
}

type node struct{ root, endpoint string }

func (n node) path(name string) string { return filepath.Join(n.root, name) }

// has also counts a path that may not be examined, since reading it then gives the error.
func (n node) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Stat(n.path(name))
		return !errors.Is(err, fs.ErrNotExist)
	})
}

// readIfPresent returns nothing for a file that does not exist.
func readIfPresent(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, withSudoHint(err)
}

func withSudoHint(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; use sudo", err)
	}
	return err
}

// Apply writes the file. One that exists keeps its mode, since it may hold logins, and stays a link if it is one.
func (e Edit) Apply() error {
	file, mode := e.File, e.Mode
	if target, err := filepath.EvalSymlinks(file); err == nil {
		info, err := os.Stat(target)
		if err != nil {
			return withSudoHint(err)
		}
		file, mode = target, info.Mode().Perm()
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return withSudoHint(err)
	}
	return withSudoHint(durable.WriteFile(file, e.Content, mode))
}
