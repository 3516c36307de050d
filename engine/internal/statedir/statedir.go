// Package statedir knows the state folder's layout, and who holds it.
package statedir

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/durable"
	"github.com/reckon-cd/reckon/store"
)

// Dir is a state folder.
type Dir string

// Database is the path of the history.
func (d Dir) Database() string { return filepath.Join(string(d), store.FileName) }

// Socket is the path of the control socket.
func (d Dir) Socket() string { return filepath.Join(string(d), "reckon.sock") }

// Private is a path in the folder that only the owner may open.
func (d Dir) Private(name string) string { return filepath.Join(string(d), "private", name) }

// Backup is the path of the database's automatic backup.
func (d Dir) Backup() string { return d.Private("backup.db") }

// ManifestCache is the folder of the manifest cache.
func (d Dir) ManifestCache() string { return d.Private("renders") }

// Key is the path of the node's key.
func (d Dir) Key() string { return d.Private("key") }

// SiteKey is the path of the key with which the node signs its reports to a hub.
func (d Dir) SiteKey() string { return d.Private("site.key") }

// HubError is the path of the file that says why the last report to the hub failed.
func (d Dir) HubError() string { return d.Private("hub-error") }

// Logs is the folder of the logs of failed containers.
func (d Dir) Logs() string { return d.Private("logs") }

// Scratch is a folder on the same disk, for what a crash may leave behind.
func (d Dir) Scratch() string { return d.Private("scratch") }

// KubeconfigRequest is the path of the file by which the service asks root for a copy of the kubeconfig.
func (d Dir) KubeconfigRequest() string { return filepath.Join(string(d), "kubeconfig.wanted") }

// Images is the folder of the images that bundles have brought.
func (d Dir) Images() string { return d.Private("images") }

// DroppedApps is the path of the Applications that a bundle in the drop folder has brought.
// Like conf.d, it is not private, since 'reckon render' and 'reckon validate' read it.
func (d Dir) DroppedApps() string { return filepath.Join(string(d), "bundle.yaml") }

// HostsDirNote is the path of the file that says which folder 'reckon registry configure --hosts-dir' was given.
func (d Dir) HostsDirNote() string { return filepath.Join(string(d), "registry-hosts-dir") }

// temporaryFiles match the files that a crash can leave half written.
var temporaryFiles = []string{
	"private/.reckon-backup-*",
	".tmp-*",
	"private/.tmp-*",
	"private/*/.tmp-*",
	"private/*/*/.tmp-*",
	"private/mirrors/*/objects/pack/tmp_*",
}

// scratchLifetime is how long a file may stay in the scratch folder. A newer one may belong to a running command.
const scratchLifetime = time.Hour

// Sweep removes half-written files, and the old contents of the scratch folder. It ignores errors, since a file that
// stays does no harm and is tried again by the next call.
func (d Dir) Sweep() {
	for _, pattern := range temporaryFiles {
		names, _ := fs.Glob(os.DirFS(string(d)), pattern)
		for _, name := range names {
			_ = os.Remove(filepath.Join(string(d), name))
		}
	}

	entries, _ := os.ReadDir(d.Scratch())
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			continue
		}
		if entry.IsDir() || time.Since(info.ModTime()).Abs() > scratchLifetime {
			_ = os.RemoveAll(filepath.Join(d.Scratch(), entry.Name()))
		}
	}
}

func (d Dir) makeFolders() error {
	if err := os.MkdirAll(string(d), 0o750); err != nil {
		return err
	}
	for _, dir := range []string{d.Private(""), d.ManifestCache(), d.Scratch()} {
		if err := durable.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	return os.Chmod(d.Private(""), 0o700)
}
