package kubeconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/reckon-cd/reckon/engine/internal/durable"
)

// SharedDir holds copies of the kubeconfigs that only root may read. Only the service's user can read the copies.
const SharedDir = "/run/reckon-kubeconfig"

func sharedCopy(dir, file string) string {
	return filepath.Join(dir, url.PathEscape(strings.TrimPrefix(file, "/")))
}

// Share copies kubeconfigs into dir for a user, with the certificates and keys that they refer to inlined. An empty
// name stands for the kubeconfigs of all known distributions. If a kubeconfig no longer exists, its copy is removed.
func Share(chosen []string, dir string, uid int) error {
	// Several targets may use the same kubeconfig.
	var files []string
	for _, file := range slices.Compact(slices.Sorted(slices.Values(chosen))) {
		if file == "" {
			files = append(files, wellKnown...)
		} else {
			files = append(files, file)
		}
	}

	var errs []error
	for _, file := range files {
		errs = append(errs, shareFile(file, sharedCopy(dir, file), uid))
	}
	return errors.Join(errs...)
}

func shareFile(file, copyPath string, uid int) error {
	config, err := clientcmd.LoadFromFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return os.RemoveAll(copyPath)
	}
	if err != nil || len(config.Clusters) == 0 {
		return incomplete(file)
	}
	if err := api.FlattenConfig(config); err != nil {
		return incomplete(file)
	}
	text, err := clientcmd.Write(*config)
	if err != nil {
		return incomplete(file)
	}

	if old, err := os.ReadFile(copyPath); err == nil && bytes.Equal(old, text) {
		return nil
	}
	// The new copy replaces the old one only once the user can read it.
	staged := copyPath + ".new"
	if err := durable.WriteFile(staged, text, 0o400); err != nil {
		return err
	}
	if err := os.Chown(staged, uid, -1); err != nil {
		return errors.Join(err, os.Remove(staged))
	}
	return os.Rename(staged, copyPath)
}

// incomplete is the error for a kubeconfig that may be half written. Its old copy stays, and its next change causes
// another attempt. The parser's message is left out, because it may quote a credential.
func incomplete(file string) error {
	return fmt.Errorf("%s is not a whole kubeconfig; check it with 'kubectl config view --flatten'", file)
}

// readablePath returns the path of a file, or of its shared copy if only the copy can be read.
func readablePath(file string) (string, error) {
	opened, err := os.Open(file)
	if err == nil {
		return file, opened.Close()
	}
	if copied, copyErr := os.Open(sharedCopy(SharedDir, file)); copyErr == nil {
		return copied.Name(), copied.Close()
	}
	return file, err
}
