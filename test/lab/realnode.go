package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"sync"
)

// NodeAddress is a real node's address on the bridge of its pods. Pods can reach a server that listens there.
const NodeAddress = "10.88.0.1"

// kubeletConfig turns off all that needs cgroups, iptables or a share of the host's disk, and shortens the periods
// that tests wait for. The kubelet asks for no credentials, since only the node's own network can reach it.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://%s
volumePluginDir: /var/lib/kubelet/volume-plugins
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}

cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
evictionHard: {nodefs.available: "0%%"}
imageGCHighThresholdPercent: 100

syncFrequency: 1s
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 10s}
`

// RealNode is a one-node cluster whose pods really run. It has a kubelet, containerd, the scheduler and every
// controller, in a network namespace with no way out. It has no kube-proxy and no DNS, so a Service is reached
// through the API server's proxy. Pods get no cgroups, so their resource limits are not enforced.
type RealNode struct {
	*Cluster
	// Socket is the path of containerd's socket.
	Socket string
	// HostsDir is containerd's folder of registry mirrors. It reads REGISTRY/hosts.toml there at each pull.
	HostsDir string

	sandbox *sandbox
	// importing is held for an import, because two at once would both try to unpack the layer that they share.
	importing sync.Mutex
}

// StartRealNode starts a node with its logs and other files in dir, and returns once pods can be scheduled.
// The path of dir must be short enough for a socket. Without root or one of the programs it returns ErrMissing.
func StartRealNode(ctx context.Context, dir string) (*RealNode, error) {
	if err := checkDebianPrograms(); err != nil {
		return nil, err
	}
	netns, err := NewNetNamespace()
	if err != nil {
		return nil, err
	}
	cluster, err := netns.StartCluster(ctx, dir, false)
	if err != nil {
		return nil, err
	}

	n := &RealNode{Cluster: cluster, Socket: cluster.path("containerd.sock"), HostsDir: cluster.path("hosts")}
	if err := n.startParts(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start a node (its logs are in %s): %w", dir, err), n.Stop())
	}
	return n, nil
}

// checkDebianPrograms returns ErrMissing, and the package to install, if the machine lacks a program of the node.
func checkDebianPrograms() error {
	packages := map[string]string{
		"busybox":                       "busybox-static",
		"containerd":                    "containerd",
		"crun":                          "crun",
		"ctr":                           "containerd",
		"ip":                            "iproute2",
		"nsenter":                       "util-linux",
		filepath.Join(cniDir, "bridge"): "containernetworking-plugins",
	}
	var errs []error
	for program, name := range packages {
		if _, err := exec.LookPath(program); err != nil {
			errs = append(errs, fmt.Errorf("%w: install Debian's %s: %w", ErrMissing, name, err))
		}
	}
	return errors.Join(errs...)
}

func (n *RealNode) startParts(ctx context.Context) error {
	found, err := KubeletAndScheduler.Find(ctx)
	if err != nil {
		return err
	}
	maps.Copy(n.programs, found)

	n.sandbox, err = newSandbox(ctx, n.netns, n.path("sysctl"))
	if err != nil {
		return err
	}
	if err := n.startControllersAndScheduler(); err != nil {
		return err
	}
	if err := n.startContainerd(ctx); err != nil {
		return err
	}
	if err := n.startKubelet(ctx); err != nil {
		return err
	}
	return n.awaitSchedulable(ctx)
}

func (n *RealNode) startControllersAndScheduler() error {
	common := []string{"--kubeconfig=" + n.Kubeconfig, "--secure-port=0", "--leader-elect=false"}
	if err := n.start("kube-scheduler", common...); err != nil {
		return err
	}
	return n.start("kube-controller-manager", append(common,
		"--kube-api-qps=500", "--kube-api-burst=1000",
		// A node that has become ready loses its taint only when the controller next looks at it.
		"--node-monitor-period=500ms",
		// The controller manager creates this folder, which by default is in the host's /usr.
		"--flex-volume-plugin-dir="+n.path("volume-plugins"),
	)...)
}

func (n *RealNode) startKubelet(ctx context.Context) error {
	config := n.path("kubelet.yaml")
	if err := writeFile(config, fmt.Sprintf(kubeletConfig, n.Socket)); err != nil {
		return err
	}
	return n.startInSandbox(ctx, n.programs["kubelet"], "--config="+config, "--kubeconfig="+n.Kubeconfig,
		"--hostname-override=lab", "--node-ip="+NodeAddress)
}

// startInSandbox starts a program that runs until the node stops.
func (n *RealNode) startInSandbox(ctx context.Context, line ...string) error {
	return n.launch(filepath.Base(line[0]), n.sandbox.command(context.WithoutCancel(ctx), line...))
}

func (n *RealNode) awaitSchedulable(ctx context.Context) error {
	return Until(ctx, startLimit, func() error {
		node, err := n.Get(ctx, "/api/v1/nodes/lab")
		switch {
		case err != nil:
			return err
		case node == nil:
			return errors.New("the kubelet has not registered its node")
		case node.Text("spec.taints") != "":
			return fmt.Errorf("the node has the taints %s", node.Text("spec.taints"))
		default:
			return nil
		}
	})
}

// Stop ends the pods, the node and the control plane.
func (n *RealNode) Stop() (err error) {
	if n.sandbox != nil {
		err = n.sandbox.close()
	}
	n.Cluster.Stop()
	n.netns.Close()
	return err
}
