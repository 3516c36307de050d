package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
)

// Uninstall removes the service and the binary. With purge it also removes the configuration and the history. It
// changes nothing in the cluster, and keeps the service's user.
func (n Node) Uninstall(ctx context.Context, purge bool) error {
	if err := n.checkMayChange(); err != nil {
		return err
	}
	if _, err := os.Stat(n.path("/")); err != nil {
		return fmt.Errorf("--root: %w; name the image's folder", err)
	}

	if !n.isImage() && n.exists(unitDir+"/"+unit) {
		if err := systemctl(ctx, "stop", unit, "reckon-*"); err != nil {
			return err
		}
	}
	if err := n.removeFiles(purge); err != nil {
		return err
	}
	if !n.isImage() {
		if err := systemctl(ctx, "daemon-reload"); err != nil {
			return err
		}
	}

	if purge {
		n.Say("Removed reckon with its configuration and history. What it deployed stays in the cluster.")
	} else {
		n.Say("Removed reckon. %s and %s stay; --purge would remove them.", n.path(configDir), n.path(stateDir))
	}
	return nil
}

// removeFiles removes as much as it can, even after an error.
func (n Node) removeFiles(purge bool) error {
	sidecarLinks, err := fs.Glob(os.DirFS(n.path(unitDir)), "*.wants/reckon-plugin@*")
	if err != nil {
		return err
	}
	names := []string{enableLink, sysusersFile, binary, kubeconfig.SharedDir}
	for _, name := range slices.Concat(unitNames(), sidecarLinks) {
		names = append(names, unitDir+"/"+name)
	}
	if purge {
		names = append(names, configDir, stateDir)
	}

	var errs []error
	for _, name := range names {
		errs = append(errs, os.RemoveAll(n.path(name)))
	}
	return errors.Join(errs...)
}
