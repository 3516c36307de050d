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

// SharedDir holds a copy of each kubeconfig that only root may read, for the service's user alone.
const SharedDir = "/run/reckon-kubeconfig"

func sharedCopy(dir, file string) string {
	return filepath.Join(dir, url.PathEscape(strings.TrimPrefix(file, "/")))
}

// Share copies kubeconfigs into dir for a user, with the files that they name
// inlined. "" stands for the distribution's. One that has gone loses its copy.
func Share(chosen []string, dir string, uid int) (err error) {
	files := slices.Clone(chosen)
	if i := slices.Index(files, ""); i >= 0 {
		files = slices.Replace(files, i, i+1, wellKnown...)
	}
	for _, file := range files {
		target := sharedCopy(dir, file)
		config, loadErr := clientcmd.LoadFromFile(file)
		if errors.Is(loadErr, fs.ErrNotExist) {
			err = errors.Join(err, os.RemoveAll(target))
			continue
		}
		var text []byte
		if loadErr == nil {
			if loadErr = api.FlattenConfig(config); loadErr == nil {
				text, loadErr = clientcmd.Write(*config)
			}
		}
		// It may be half written; its next change brings another try. The parser's message may quote a credential.
		if loadErr != nil || len(config.Clusters) == 0 {
			err = errors.Join(err, fmt.Errorf("%s is not a whole kubeconfig; check it with 'kubectl config view --flatten'", file))
		} else if old, _ := os.ReadFile(target); !bytes.Equal(old, text) {
			staged := target + ".new"
			err = errors.Join(err, durable.WriteFile(staged, text, 0o400), os.Chown(staged, uid, -1), os.Rename(staged, target))
		}
	}
	return err
}

// readable returns a file, or its shared copy if only that can be read.
func readable(file string) (string, error) {
	opened, err := os.Open(file)
	if err == nil {
		return file, opened.Close()
	}
	if copied, copyErr := os.Open(sharedCopy(SharedDir, file)); copyErr == nil {
		return copied.Name(), copied.Close()
	}
	return file, err
}
