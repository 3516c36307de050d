package hosts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

const (
	ownHost     = "# reckon's registry\n[host.\"http://127.0.0.1:5050\"]\n  capabilities = [\"pull\", \"resolve\"]\n\n"
	ownEndpoint = `- "http://127.0.0.1:5050" # reckon's registry`
	k3sFile     = "etc/rancher/k3s/registries.yaml"
	microk8sDir = "var/snap/microk8s/current/args/certs.d/"
)

func configure(t *testing.T, root, address string) Plan {
	t.Helper()
	plan := check.Must(ForNode(root, address))(t)
	for _, edit := range plan.Edits {
		check.OK(t, edit.Apply())
	}
	return plan
}

func TestEachDistributionGetsItsFilesAndKeepsTheUsers(t *testing.T) {
	tests := map[string]struct {
		before, after lab.Files
		warning       string
	}{
		"a new k3s": {
			before: lab.Files{"etc/rancher/k3s/k3s.yaml": "x"},
			after:  lab.Files{k3sFile: "mirrors:\n  '*':\n    endpoint:\n      " + ownEndpoint + "\n"},
		},
		"k3s with only a comment": {
			before: lab.Files{k3sFile: "# Ask Kim first."},
			after: lab.Files{
				k3sFile: "# Ask Kim first.\nmirrors:\n  '*':\n    endpoint:\n      " + ownEndpoint + "\n",
			},
		},
		"RKE2 with mirrors and a login": {
			before: lab.Files{"etc/rancher/rke2/registries.yaml": "# ours\nmirrors:\n  docker.io:\n" +
				"    endpoint: [https://hub.site]\n  \"*\":\nconfigs:\n  hub.site: {auth: {password: 0123}}\n"},
			after: lab.Files{"etc/rancher/rke2/registries.yaml": "# ours\nmirrors:\n  docker.io:\n" +
				"    endpoint:\n      " +
				ownEndpoint + "\n      - https://hub.site\n  \"*\":\n    endpoint:\n      " + ownEndpoint +
				"\nconfigs:\n  hub.site: {auth: {password: 0123}}\n"},
		},
		"k3s that renames images": {
			before:  lab.Files{k3sFile: "mirrors: {docker.io: {rewrite: {'(.*)': 'hub/$1'}}}"},
			warning: "renames the images of docker.io",
		},
		"k3s that has not been restarted": {
			before:  lab.Files{"var/lib/rancher/k3s/agent/etc/containerd/config.toml": "x"},
			warning: "run 'systemctl restart k3s'",
		},
		"MicroK8s": {
			before: lab.Files{microk8sDir + "docker.io/hosts.toml": "server = 'https://b'\n\n# ours\n[host.'a']\n"},
			after: lab.Files{
				microk8sDir + "_default/hosts.toml":  ownHost,
				microk8sDir + "docker.io/hosts.toml": "server = 'https://b'\n\n" + ownHost + "# ours\n[host.'a']\n",
			},
		},
		"a new k0s": {
			before: lab.Files{"etc/k0s/containerd.toml": "version = 2"},
			after: lab.Files{
				"etc/k0s/certs.d/_default/hosts.toml": ownHost,
				"etc/k0s/containerd.d/reckon.toml": "# reckon's registry\nversion = 2\n\n" +
					"[plugins.\"io.containerd.grpc.v1.cri\".registry]\n  config_path = \"/etc/k0s/certs.d\"\n",
			},
		},
		"k0s with a folder of its own": {
			before: lab.Files{
				"etc/k0s/containerd.d/a.toml": "[plugins.'io.containerd.grpc.v1.cri'.registry]\nconfig_path = '/a'",
			},
			after: lab.Files{"a/_default/hosts.toml": ownHost},
		},
		"containerd 2": {
			before: lab.Files{
				"etc/containerd/config.toml": "version = 3\n" +
					"[plugins.'io.containerd.cri.v1.images'.registry]\nconfig_path = '/a:/b'",
				"a/_default/hosts.toml": "server = 'https://site'",
			},
			after: lab.Files{"a/_default/hosts.toml": "server = 'https://site'\n" + ownHost},
		},
		"containerd with an import, and a file saved on Windows": {
			before: lab.Files{
				"etc/containerd/config.toml":   "imports = ['conf.d/*.toml']",
				"etc/containerd/conf.d/a.toml": "[plugins.'io.containerd.grpc.v1.cri'.registry]\nconfig_path = '/a'",
				"a/_default/hosts.toml":        "\uFEFF[host.'b']\r\n",
			},
			after: lab.Files{"a/_default/hosts.toml": ownHost + "[host.'b']\r\n"},
		},
		"a registry with only a certificate": {
			before:  lab.Files{microk8sDir + "hub.site/ca.crt": "x"},
			warning: "hub.site has no hosts.toml",
		},
		"RKE2 after k3s, with its file elsewhere": {
			before: lab.Files{
				"etc/rancher/k3s/k3s.yaml": "x", "var/lib/rancher/rke2/bin": "x",
				"etc/rancher/rke2/config.yaml": "private-registry: /opt/r.yaml",
			},
			after: lab.Files{"opt/r.yaml": "mirrors:\n  '*':\n    endpoint:\n      " + ownEndpoint + "\n"},
		},
		"containerd 1 as it is installed": {
			before:  lab.Files{"etc/containerd/config.toml": "version = 2"},
			after:   lab.Files{"etc/containerd/certs.d/_default/hosts.toml": ownHost},
			warning: "set config_path",
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			check.OK(t, tt.before.Write(root))
			// Nothing is left of an address that was used before.
			configure(t, root, "127.0.0.1:4040")
			configure(t, root, "127.0.0.1:5050")
			for file, want := range tt.after {
				check.Equal(t, file, string(check.Must(os.ReadFile(filepath.Join(root, file)))(t)), want)
			}

			again := configure(t, root, "127.0.0.1:5050")
			check.Equal(t, "the edits of another run", again.Edits, nil)
			check.Equal(t, "whether it warns", len(again.Warnings) > 0, tt.warning != "")
			check.Contains(t, strings.Join(again.Warnings, "\n"), tt.warning)
		})
	}
}

func TestAFileThatCannotBeUnderstoodIsLeftAlone(t *testing.T) {
	tests := map[string]lab.Files{
		"registries.yaml: yaml": {k3sFile: "mirrors: {\n"},
		"line 1: cannot":        {k3sFile: "mirrors: {docker.io: {endpoint: https://a}}"},
		"merges other keys in":  {k3sFile: "mirrors: {a: &a {endpoint: [b]}, c: {<<: *a}}"},
		"a second document":     {k3sFile: "mirrors: {}\n---\nconfigs: {}"},
		"not as its first host": {microk8sDir + "a/hosts.toml": "[host.a]\n[host.'http://127.0.0.1:5050']"},
		"hosts.toml: toml":      {microk8sDir + "a/hosts.toml": "[host"},
		"--hosts-dir DIR":       {"etc/hostname": "a"},
	}
	for want, files := range tests {
		root := t.TempDir()
		check.OK(t, files.Write(root))
		_, err := ForNode(root, "127.0.0.1:5050")
		check.Fails(t, err, want)
	}
}

func TestAFileWithLoginsKeepsItsMode(t *testing.T) {
	root := t.TempDir()
	check.OK(t, lab.Files{k3sFile: "configs: {}"}.Write(root))
	file := filepath.Join(root, k3sFile)
	check.OK(t, os.Chmod(file, 0o640))
	configure(t, root, "127.0.0.1:5050")
	check.Equal(t, "the mode", check.Must(os.Stat(file))(t).Mode().Perm(), 0o640)
}
