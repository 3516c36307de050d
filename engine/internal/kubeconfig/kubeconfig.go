// Package kubeconfig finds and reads the credentials of a cluster.
package kubeconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// wellKnown is where k3s, RKE2, k0s, MicroK8s and MicroShift keep their kubeconfig.
var wellKnown = []string{
	"/etc/rancher/k3s/k3s.yaml",
	"/etc/rancher/rke2/rke2.yaml",
	"/var/lib/k0s/pki/admin.conf",
	"/var/snap/microk8s/current/credentials/client.config",
	"/var/lib/microshift/resources/kubeadmin/kubeconfig",
}

// Source says where a cluster's credentials are. With nothing set they are looked for.
type Source struct {
	File, Context string
	// Inline is a kubeconfig's content, which holds secrets, and File then where that was written.
	Inline string
	// Problem is why there are none.
	Problem string
}

// Found is a list of files, and a stamp that changes when one of them does.
type Found struct {
	source Source
	files  []string
	Stamp  string
}

// Locate finds the kubeconfig. It runs on each connection, since a distribution
// writes the file only once it has started, and again when certificates rotate.
func (s Source) Locate() (k Found, err error) {
	switch {
	case s.Problem != "":
		return k, errors.New(s.Problem)
	case s.Inline != "":
		k.files = []string{s.File}
	default:
		k, err = locate(s.File)
	}
	k.source, k.Stamp = s, fmt.Sprintln(k.Stamp, s.Context, s.Inline)
	return k, err
}

// Server is the address that the kubeconfig leads to, or "" if that cannot be told.
func (s Source) Server() string {
	if k, err := s.Locate(); err == nil {
		if config, err := k.Load(); err == nil {
			return strings.TrimSuffix(config.Host, "/")
		}
	}
	return ""
}

func locate(chosen string) (Found, error) {
	if chosen != "" {
		// If neither can be read, loading says why.
		file, _ := readable(chosen)
		return stamped([]string{file})
	}
	if list := os.Getenv("KUBECONFIG"); list != "" {
		return stamped(filepath.SplitList(list))
	}
	candidates := wellKnown
	if home, err := os.UserHomeDir(); err == nil {
		candidates = append(candidates[:len(candidates):len(candidates)], filepath.Join(home, ".kube", "config"))
	}
	return firstReadable(candidates)
}

func firstReadable(candidates []string) (Found, error) {
	refusal := errors.New("no kubeconfig was found; start the cluster, or name one with --kubeconfig or in reckon.yaml")
	for _, candidate := range candidates {
		file, err := readable(candidate)
		if err == nil {
			return stamped([]string{file})
		}
		if _, exists := os.Lstat(candidate); exists == nil {
			refusal = unreadableKubeconfig(candidate, err)
		}
	}
	return Found{}, refusal
}

func stamped(files []string) (k Found, err error) {
	for _, file := range files {
		info, statErr := os.Stat(file)
		if statErr != nil {
			err = unreadableKubeconfig(file, statErr)
			continue
		}
		k.files = append(k.files, file)
		k.Stamp += fmt.Sprintln(file, info.Size(), info.ModTime().UnixNano())
	}
	if len(k.files) > 0 {
		return k, nil
	}
	return k, err
}

func unreadableKubeconfig(file string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the kubeconfig %s does not exist; check the path, or start the cluster that writes it", file)
	}
	return fmt.Errorf("the kubeconfig %s cannot be read; let reckon's user read it, or run reckon as one who can", file)
}

func (k Found) String() string { return strings.Join(k.files, ":") }

func (k Found) read() (*api.Config, error) {
	if k.source.Inline != "" {
		return clientcmd.Load([]byte(k.source.Inline))
	}
	return (&clientcmd.ClientConfigLoadingRules{Precedence: k.files}).Load()
}

// Load reads the kubeconfig.
func (k Found) Load() (*rest.Config, error) {
	loaded, err := k.read()
	if errors.Is(err, fs.ErrPermission) {
		return nil, unreadableKubeconfig(k.String(), err)
	} else if err != nil {
		// The parser's message may quote a credential.
		return nil, fmt.Errorf("%s is not a kubeconfig; check it with 'kubectl config view'", k)
	}
	if name := k.source.Context; name != "" && loaded.Contexts[name] == nil {
		return nil, fmt.Errorf("the kubeconfig %s has no context %q; %s", k, name, suggest.Hint(name, slices.Collect(maps.Keys(loaded.Contexts))))
	}
	config, err := clientcmd.NewDefaultClientConfig(*loaded, &clientcmd.ConfigOverrides{CurrentContext: k.source.Context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("the kubeconfig %s names no cluster; set its current-context", k)
	} else if err != nil {
		return nil, fmt.Errorf("the kubeconfig %s is unusable: %w; check it with 'kubectl config view'", k, err)
	}
	return config, nil
}
