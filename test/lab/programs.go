package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// ErrMissing means that a test lacks a program or a privilege that it needs, and cannot get it.
var ErrMissing = errors.New("a program is missing")

// A Kit is a set of programs, and the ways to get them.
type Kit struct {
	// name is the folder in the cache. It changes with the versions.
	name     string
	programs []string
	// conda lists the conda-forge packages that hold the programs.
	conda []string
	// build makes the programs with Go alone, if that can be done.
	build func(ctx context.Context, bin string) error
	// pinned means that the machine's own copies are never used, because the tests depend on the version.
	pinned bool
}

// Etcd is always built from its Go module. With an etcd older than 3.5.13, the API server
// serves no list from its watch cache, which hides how it answers when that cache cannot start.
var Etcd = Kit{
	name:     "etcd-1",
	programs: []string{"etcd"},
	pinned:   true,
	build: func(ctx context.Context, bin string) error {
		return buildProgram(ctx, bin, "etcd", "go.etcd.io/etcd/server/v3")
	},
}

// Kubernetes is the API server and the controller manager.
var Kubernetes = Kit{
	name:     "kubernetes-1",
	programs: []string{"kube-apiserver", "kube-controller-manager"},
	conda:    []string{"kubernetes-server=1.34.3"},
	build: func(ctx context.Context, bin string) error {
		return errors.Join(
			buildProgram(ctx, bin, "kube-apiserver", "k8s.io/kubernetes/cmd/kube-apiserver"),
			buildProgram(ctx, bin, "kube-controller-manager", "k8s.io/kubernetes/cmd/kube-controller-manager"),
		)
	},
}

// KubeletAndScheduler are the further programs of Kubernetes that a RealNode needs.
var KubeletAndScheduler = Kit{
	name:     "kubelet-1",
	programs: []string{"kubelet", "kube-scheduler"},
	conda:    Kubernetes.conda,
	build: func(ctx context.Context, bin string) error {
		return errors.Join(
			buildProgram(ctx, bin, "kubelet", "k8s.io/kubernetes/cmd/kubelet"),
			buildProgram(ctx, bin, "kube-scheduler", "k8s.io/kubernetes/cmd/kube-scheduler"),
		)
	},
}

// Kubectl is the real client.
var Kubectl = Kit{
	name:     "kubectl-1",
	programs: []string{"kubectl"},
	conda:    []string{"kubernetes-client=1.34.3"},
	build: func(ctx context.Context, bin string) error {
		return buildProgram(ctx, bin, "kubectl", "k8s.io/kubernetes/cmd/kubectl")
	},
}

// Renderers are the programs whose output reckon's must equal.
var Renderers = Kit{
	name:     "renderers-1",
	programs: []string{"helm", "kustomize"},
	conda:    []string{"kubernetes-helm=4.2.0", "kustomize=5.8.1"},
}

// Prometheus is the real server.
var Prometheus = Kit{name: "prometheus-1", programs: []string{"prometheus"}, conda: []string{"prometheus=2.34.0"}}

// Vault is the real server.
var Vault = Kit{name: "vault-1", programs: []string{"vault"}, conda: []string{"vault=2.0.1"}}

// Cosign is the real program. It writes both formats of signature.
var Cosign = Kit{name: "cosign-1", programs: []string{"cosign"}, conda: []string{"cosign=3.0.4"}}

// Flux is a small program around Flux's own library, which builds a Kustomization as Flux does.
var Flux = Kit{
	name:     "flux-1",
	programs: []string{"fluxbuild"},
	pinned:   true,
	build: func(ctx context.Context, bin string) error {
		command := exec.CommandContext(ctx, "go", "build", "-o", filepath.Join(bin, "fluxbuild"), ".")
		command.Dir = filepath.Join(Root(), "test", "lab", "fluxbuild")
		command.Env = append(os.Environ(), "CGO_ENABLED=0")
		return run(command)
	},
}

// SOPS is the real program.
var SOPS = Kit{
	name:     "sops-1",
	programs: []string{"sops"},
	conda:    []string{"go-sops=3.13.1"},
	build: func(ctx context.Context, bin string) error {
		command := exec.CommandContext(ctx, "go", "install", "github.com/getsops/sops/v3/cmd/sops@v3.13.3")
		command.Env = append(os.Environ(), "GOBIN="+bin, "CGO_ENABLED=0")
		return run(command)
	},
}

// Find returns the path of each program. Unless the kit is pinned, it first looks in RECKON_LAB_BIN
// and on PATH. It then looks in its cache, which it fills from conda-forge if the machine has
// micromamba or conda, and otherwise from source.
func (k Kit) Find(ctx context.Context) (map[string]string, error) {
	if !k.pinned {
		dirs := append([]string{os.Getenv("RECKON_LAB_BIN")}, filepath.SplitList(os.Getenv("PATH"))...)
		if found := k.lookIn(dirs...); found != nil {
			return found, nil
		}
	}

	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cache, "reckon-lab", k.name)
	// Test packages start side by side, and only one of them may install.
	unlock, err := lock(dir + ".lock")
	if err != nil {
		return nil, err
	}
	defer unlock()

	bin := filepath.Join(dir, "bin")
	complete := filepath.Join(dir, "complete")
	if _, err := os.Stat(complete); err == nil {
		if found := k.lookIn(bin); found != nil {
			return found, nil
		}
	}

	if err := k.install(ctx, dir); err != nil {
		if k.pinned {
			return nil, fmt.Errorf("build %s: %w", k, err)
		}
		return nil, fmt.Errorf("%w: put %s in RECKON_LAB_BIN or on PATH: %w", ErrMissing, k, err)
	}
	found := k.lookIn(bin)
	if found == nil {
		return nil, fmt.Errorf("install %s: the programs did not appear in %s", k, bin)
	}
	return found, os.WriteFile(complete, nil, 0o600)
}

// String lists the kit's programs.
func (k Kit) String() string { return strings.Join(k.programs, ", ") }

// lookIn returns the path of each program in the first folder that has it, or nil if one is missing.
func (k Kit) lookIn(dirs ...string) map[string]string {
	found := map[string]string{}
	for _, program := range k.programs {
		i := slices.IndexFunc(dirs, func(dir string) bool {
			_, err := exec.LookPath(filepath.Join(dir, program))
			return filepath.IsAbs(dir) && err == nil
		})
		if i < 0 {
			return nil
		}
		found[program] = filepath.Join(dirs[i], program)
	}
	return found
}

func lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() { _ = file.Close() }, nil
}

func (k Kit) install(ctx context.Context, dir string) error {
	if k.conda != nil {
		err := k.installFromConda(ctx, dir)
		if err == nil || k.build == nil {
			return err
		}
	}
	fmt.Fprintf(os.Stderr, "lab: building %s from source into %s; this takes some minutes, once\n", k, dir)
	return k.build(ctx, filepath.Join(dir, "bin"))
}

func (k Kit) installFromConda(ctx context.Context, dir string) error {
	err := errors.New("neither micromamba nor conda is on PATH")
	for _, installer := range []string{"micromamba", "conda"} {
		if _, err := exec.LookPath(installer); err != nil {
			continue
		}

		fmt.Fprintf(os.Stderr, "lab: installing %s into %s\n", strings.Join(k.conda, " and "), dir)
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		arguments := []string{"create", "-y", "-q", "-p", dir, "--override-channels", "-c", "conda-forge"}
		err = run(exec.CommandContext(ctx, installer, append(arguments, k.conda...)...))
		if err == nil {
			return nil
		}
	}
	return err
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}

// sourceVersion is the version of k8s.io/kubernetes in controlplane/go.mod. It is linked
// into the programs, which would otherwise report v0.0.0.
const sourceVersion = "v1.37.2"

func buildProgram(ctx context.Context, bin, name, pkg string) error {
	parts := strings.Split(strings.TrimPrefix(sourceVersion, "v"), ".")
	stamp := fmt.Sprintf("-s -w -X %[1]s.gitVersion=%s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s",
		"k8s.io/component-base/version", sourceVersion, parts[0], parts[1])
	command := exec.CommandContext(ctx, "go", "build", "-ldflags", stamp, "-o", filepath.Join(bin, name), pkg)
	command.Dir = filepath.Join(Root(), "test", "lab", "controlplane")
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	return run(command)
}

// ModuleFile reads a file of a Go module, given as path@version, that the project does not depend on.
func ModuleFile(ctx context.Context, module, name string) ([]byte, error) {
	command := exec.CommandContext(ctx, "go", "mod", "download", "-json", module)
	command.Dir = os.TempDir()
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: download %s: %w", ErrMissing, module, err)
	}

	var downloaded struct{ Dir string }
	if err := json.Unmarshal(output, &downloaded); err != nil {
		return nil, fmt.Errorf("read the output of %s: %w", command, err)
	}
	return os.ReadFile(filepath.Join(downloaded.Dir, name))
}

// Root is the top folder of the project's source.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Dir(filepath.Dir(filepath.Dir(file)))
}
