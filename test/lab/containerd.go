package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// cniDir is where Debian keeps the CNI plugins.
const cniDir = "/usr/lib/cni"

// pauseImage holds the namespaces of each pod.
const pauseImage = "lab.invalid/pause:1"

// containerdConfig takes the node's folder. Images and containers stay in their default folders, which are in memory.
const containerdConfig = `version = 2

[grpc]
address = "%[1]s/containerd.sock"

[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd/opt"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + pauseImage + `"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "%[1]s/hosts"

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "` + cniDir + `"
conf_dir = "%[1]s/cni"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "%[1]s/crun"}
`

// crunWrapper passes a flag for which containerd has no setting. runc has no such flag, and always makes cgroups.
const crunWrapper = `#!/bin/sh
exec crun --cgroup-manager=disabled "$@"
`

// podNetwork puts each pod on the node's bridge, with no route beyond it.
const podNetwork = `{
  "cniVersion": "0.4.0",
  "name": "pods",
  "plugins": [{
    "type": "bridge",
    "bridge": "pods",
    "ipam": {"type": "host-local", "subnet": "10.88.0.0/16", "gateway": "` + NodeAddress + `"}
  }]
}`

func (n *RealNode) startContainerd(ctx context.Context) error {
	if err := n.writeContainerdFiles(); err != nil {
		return err
	}
	// The kubelet needs the node's address before there is a pod for which the CNI plugin would make the bridge.
	err := n.sandbox.run(ctx,
		[]string{"ip", "link", "add", "pods", "up", "type", "bridge"},
		[]string{"ip", "address", "add", NodeAddress + "/16", "dev", "pods"})
	if err != nil {
		return err
	}
	if err := n.startInSandbox(ctx, "containerd", "--config="+n.path("containerd.toml")); err != nil {
		return err
	}

	err = Until(ctx, startLimit, func() error {
		_, err := os.Stat(n.Socket)
		return err
	})
	if err != nil {
		return err
	}
	pause, err := BuildImage(pauseImage, []string{"sleep", "365d"}, nil)
	if err != nil {
		return err
	}
	return n.LoadImage(ctx, pause)
}

func (n *RealNode) writeContainerdFiles() error {
	files := Files{
		"containerd.toml":   fmt.Sprintf(containerdConfig, n.dir),
		"cni/pods.conflist": podNetwork,
		"crun":              crunWrapper,
	}
	if err := files.Write(n.dir); err != nil {
		return err
	}
	if err := os.Chmod(n.path("crun"), 0o755); err != nil {
		return err
	}
	return os.Mkdir(n.HostsDir, 0o755)
}

// LoadImage imports an image into containerd, where the kubelet finds it without a pull.
func (n *RealNode) LoadImage(ctx context.Context, image *Image) error {
	archive, err := image.Archive()
	if err != nil {
		return err
	}
	n.importing.Lock()
	defer n.importing.Unlock()
	_, err = n.ctr(ctx, archive, "images", "import", "-")
	return err
}

// Ctr runs containerd's client on the kubelet's images and containers, and returns what it printed.
func (n *RealNode) Ctr(ctx context.Context, arguments ...string) (string, error) {
	return n.ctr(ctx, nil, arguments...)
}

func (n *RealNode) ctr(ctx context.Context, input []byte, arguments ...string) (string, error) {
	var stdout, stderr strings.Builder
	command := exec.CommandContext(ctx, "ctr", "--address", n.Socket, "--namespace", "k8s.io")
	command.Args = append(command.Args, arguments...)
	command.Stdin = bytes.NewReader(input)
	command.Stdout, command.Stderr = &stdout, &stderr
	command.SysProcAttr = KillWithParent()

	// ctr makes the requests of a pull itself, so it too must be in the node's network.
	if err := n.netns.Do(command.Start); err != nil {
		return "", err
	}
	if err := command.Wait(); err != nil {
		return "", fmt.Errorf("ctr %s: %w: %s", strings.Join(arguments, " "), err, &stderr)
	}
	return stdout.String(), nil
}
