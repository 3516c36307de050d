package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// wellKnown is where k3s, RKE2, k0s, MicroK8s and MicroShift keep their kubeconfig.
var wellKnown = []string{
	"/etc/rancher/k3s/k3s.yaml",
	"/etc/rancher/rke2/rke2.yaml",
	"/var/lib/k0s/pki/admin.conf",
	"/var/snap/microk8s/current/credentials/client.config",
	"/var/lib/microshift/resources/kubeadmin/kubeconfig",
}

// kubeconfig is a list of files, and a mark that changes when one of them does.
type kubeconfig struct {
	files []string
	stamp string
}

// locate finds the kubeconfig. It runs on each connection, since a distribution
// writes the file only once it has started, and again when certificates rotate.
func locate(chosen string) (kubeconfig, error) {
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

func firstReadable(candidates []string) (kubeconfig, error) {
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
	return kubeconfig{}, refusal
}

func stamped(files []string) (k kubeconfig, err error) {
	for _, file := range files {
		info, statErr := os.Stat(file)
		if statErr != nil {
			err = unreadableKubeconfig(file, statErr)
			continue
		}
		k.files = append(k.files, file)
		k.stamp += fmt.Sprintln(file, info.Size(), info.ModTime().UnixNano())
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

func (k kubeconfig) String() string { return strings.Join(k.files, ":") }

func (k kubeconfig) load() (*rest.Config, error) {
	loaded, err := (&clientcmd.ClientConfigLoadingRules{Precedence: k.files}).Load()
	if errors.Is(err, fs.ErrPermission) {
		return nil, unreadableKubeconfig(k.String(), err)
	} else if err != nil {
		// The parser's message may quote a credential.
		return nil, fmt.Errorf("%s is not a kubeconfig; check it with 'kubectl config view'", k)
	}
	config, err := clientcmd.NewDefaultClientConfig(*loaded, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("the kubeconfig %s names no cluster; set its current-context", k)
	} else if err != nil {
		return nil, fmt.Errorf("the kubeconfig %s is unusable: %w; check it with 'kubectl config view'", k, err)
	}
	return config, nil
}
