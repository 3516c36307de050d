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

// Source says where a cluster's credentials are. If no field is set, they are looked for in the usual places.
type Source struct {
	File, Context string
	// Inline is the content of a kubeconfig, which holds secrets. If it is set, File is where it was defined.
	Inline string
	// Problem says why there are no credentials.
	Problem string
}

// Found is a kubeconfig that has been located. It may consist of several files.
type Found struct {
	source Source
	files  []string
	// Stamp changes when the source or one of the files does.
	Stamp string
}

// Locate finds the kubeconfig. It must be called for each connection, because a distribution writes the file only
// once it has started, and writes it again when certificates rotate.
func (s Source) Locate() (Found, error) {
	if s.Problem != "" {
		return Found{}, errors.New(s.Problem)
	}
	k, err := s.findFiles()
	k.source = s
	k.Stamp = fmt.Sprintln(k.Stamp, s.Context, s.Inline)
	return k, err
}

// Server returns the address that the kubeconfig leads to. It returns "" if the kubeconfig cannot be loaded, which is
// reported when reckon connects to the cluster.
func (s Source) Server() string {
	k, err := s.Locate()
	if err != nil {
		return ""
	}
	config, err := k.Load()
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(config.Host, "/")
}

func (s Source) findFiles() (Found, error) {
	if s.Inline != "" {
		return Found{files: []string{s.File}}, nil
	}
	if s.File != "" {
		// If neither the file nor its shared copy can be read, statFiles or Load says why.
		file, _ := readablePath(s.File)
		return statFiles(file)
	}
	if list := os.Getenv("KUBECONFIG"); list != "" {
		return statFiles(filepath.SplitList(list)...)
	}

	candidates := slices.Clone(wellKnown)
	if home, err := os.UserHomeDir(); err == nil {
		candidates = append(candidates, filepath.Join(home, ".kube", "config"))
	}
	return firstReadable(candidates)
}

func firstReadable(candidates []string) (Found, error) {
	failure := errors.New("no kubeconfig was found; start the cluster, or name one with --kubeconfig or in reckon.yaml")
	for _, candidate := range candidates {
		file, err := readablePath(candidate)
		if err == nil {
			return statFiles(file)
		}
		// A file that exists but cannot be read makes a more useful error.
		if _, statErr := os.Lstat(candidate); statErr == nil {
			failure = unreadable(candidate, err)
		}
	}
	return Found{}, failure
}

// statFiles keeps the files that exist, as kubectl does with $KUBECONFIG. It fails if none does.
func statFiles(files ...string) (Found, error) {
	var k Found
	var failure error
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil {
			failure = unreadable(file, err)
			continue
		}
		k.files = append(k.files, file)
		k.Stamp += fmt.Sprintln(file, info.Size(), info.ModTime().UnixNano())
	}
	if len(k.files) == 0 {
		return Found{}, failure
	}
	return k, nil
}

func unreadable(file string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the kubeconfig %s does not exist; check the path, or start the cluster that writes it", file)
	}
	return fmt.Errorf("the kubeconfig %s cannot be read; let reckon's user read it, or run reckon as one who can", file)
}

func (k Found) String() string { return strings.Join(k.files, ":") }

func (k Found) parse() (*api.Config, error) {
	if k.source.Inline != "" {
		return clientcmd.Load([]byte(k.source.Inline))
	}
	rules := clientcmd.ClientConfigLoadingRules{Precedence: k.files}
	return rules.Load()
}

// Load reads the kubeconfig.
func (k Found) Load() (*rest.Config, error) {
	parsed, err := k.parse()
	if errors.Is(err, fs.ErrPermission) {
		return nil, unreadable(k.String(), err)
	}
	if err != nil {
		// The parser's message is left out, because it may quote a credential.
		return nil, fmt.Errorf("%s is not a kubeconfig; check it with 'kubectl config view'", k)
	}

	name := k.source.Context
	if name != "" && parsed.Contexts[name] == nil {
		hint := suggest.Hint(name, slices.Collect(maps.Keys(parsed.Contexts)))
		return nil, fmt.Errorf("the kubeconfig %s has no context %q; %s", k, name, hint)
	}

	config, err := clientcmd.NewDefaultClientConfig(*parsed, &clientcmd.ConfigOverrides{CurrentContext: name}).
		ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("the kubeconfig %s names no cluster; set its current-context", k)
	}
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig %s is unusable: %w; check it with 'kubectl config view'", k, err)
	}
	return config, nil
}
