// Package lab starts real parts on loopback for tests and the demo: a Kubernetes
// control plane, and git servers that speak HTTP and SSH.
//
// A Cluster has no kubelet. A fake node sets the statuses that a real one would: see node.go.
// A RealNode is slower to start, and its pods really run: see realnode.go.
package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// userCount is how many administrators a cluster has tokens for, and how many limited users.
const userCount = 2048

const controllers = "deployment,replicaset,statefulset,daemonset,job,cronjob,disruption,namespace," +
	"garbagecollector,serviceaccount,clusterrole-aggregation,pvc-protection,pv-protection"

const auditPolicy = `{
  "apiVersion": "audit.k8s.io/v1",
  "kind": "Policy",
  "omitStages": ["ResponseStarted", "ResponseComplete", "Panic"],
  "rules": [{"level": "Metadata", "userGroups": ["audited"]}]
}`

// startLimit bounds the start of an API server on a busy machine.
const startLimit = 2 * time.Minute

// Cluster is a running control plane. Its own requests are not audited.
type Cluster struct {
	// Address is the API server's host and port.
	Address string
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string

	netns   *NetNamespace
	dir     string
	secret  string
	etcdURL string
	// programs holds the path of each program, and processes each one that runs, by name.
	programs  map[string]string
	processes map[string]*exec.Cmd
	rest      *rest.RESTClient
	dynamic   dynamic.Interface
	nextUser  atomic.Int64
	audit     auditLog
	stopNode  context.CancelFunc
	node      sync.WaitGroup
}

// StartCluster starts etcd and an API server with their files in dir. If withControllers
// is set, it adds the controller manager and the fake node.
func StartCluster(ctx context.Context, dir string, withControllers bool) (*Cluster, error) {
	return (*NetNamespace)(nil).StartCluster(ctx, dir, withControllers)
}

// StartCluster starts a cluster in the network namespace.
func (n *NetNamespace) StartCluster(ctx context.Context, dir string, withControllers bool) (*Cluster, error) {
	c := &Cluster{
		netns:     n,
		dir:       dir,
		secret:    rand.Text(),
		programs:  map[string]string{},
		processes: map[string]*exec.Cmd{},
		stopNode:  func() {},
	}
	if err := c.startControlPlane(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	if !withControllers {
		return c, nil
	}
	if err := c.startControllers(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) startControlPlane(ctx context.Context) error {
	for _, kit := range []Kit{Etcd, Kubernetes} {
		found, err := kit.Find(ctx)
		if err != nil {
			return err
		}
		maps.Copy(c.programs, found)
	}

	addresses, err := FreeAddresses(ctx, 3)
	if err != nil {
		return err
	}
	c.Address = addresses[0]
	c.etcdURL = "http://" + addresses[1]
	c.Kubeconfig = c.path("admin.kubeconfig")
	c.audit.path = c.path("audit.log")

	if err := c.writeFiles(); err != nil {
		return err
	}
	if err := c.makeClients(); err != nil {
		return err
	}
	if err := c.startEtcd("http://" + addresses[2]); err != nil {
		return err
	}
	if err := c.startAPIServer(); err != nil {
		return err
	}
	return c.AwaitReady(ctx)
}

func (c *Cluster) startControllers(ctx context.Context) error {
	err := c.start("kube-controller-manager",
		"--kubeconfig="+c.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=1000", "--controllers="+controllers)
	if err != nil {
		return err
	}
	return c.startNode(ctx)
}

// NetNamespace returns the network that the cluster is in, which is nil for the host's.
func (c *Cluster) NetNamespace() *NetNamespace { return c.netns }

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

// FreeAddresses returns addresses on loopback that nothing listens on.
func FreeAddresses(ctx context.Context, n int) (addresses []string, err error) {
	for range n {
		listener, err := listen(ctx)
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

func listen(ctx context.Context) (net.Listener, error) {
	return (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0")
}

func (c *Cluster) writeFiles() error {
	var tokens strings.Builder
	addUser := func(name, groups string) {
		fmt.Fprintf(&tokens, "%s,%s,%s,%q\n", c.token(name), name, name, groups)
	}
	addUser("admin", "system:masters")
	for i := range userCount {
		addUser(fmt.Sprint("user-", i), "system:masters,audited")
		addUser(fmt.Sprint("limited-", i), "audited")
	}
	cert, key, err := NewCertificate()
	if err != nil {
		return err
	}

	if err := os.MkdirAll(c.dir, 0o750); err != nil {
		return err
	}
	files := Files{"tokens.csv": tokens.String(), "audit.json": auditPolicy, "cert.pem": cert, "key.pem": key}
	for name, content := range files {
		if err := os.WriteFile(c.path(name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return User{cluster: c, Name: "admin"}.WriteKubeconfig(c.Kubeconfig, c.Address)
}

func (c *Cluster) token(user string) string { return c.secret + "-" + user }

func (c *Cluster) makeClients() (err error) {
	config := &rest.Config{
		Host:                      "https://" + c.Address,
		BearerToken:               c.token("admin"),
		QPS:                       -1,
		Dial:                      c.netns.Dial,
		TLSClientConfig:           rest.TLSClientConfig{CAFile: c.path("cert.pem")},
		WarningHandlerWithContext: rest.NoWarnings{},
	}
	c.rest, err = rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return err
	}
	c.dynamic = dynamic.New(c.rest)
	return nil
}

func (c *Cluster) startEtcd(peerURL string) error {
	return c.start("etcd", "--data-dir="+c.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+c.etcdURL, "--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)
}

func (c *Cluster) startAPIServer() error {
	_, port, err := net.SplitHostPort(c.Address)
	if err != nil {
		return err
	}
	return c.start("kube-apiserver", "--etcd-servers="+c.etcdURL, "--secure-port="+port,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file="+c.path("cert.pem"), "--tls-private-key-file="+c.path("key.pem"),
		"--token-auth-file="+c.path("tokens.csv"), "--authorization-mode=RBAC", "--allow-privileged",
		"--service-cluster-ip-range=10.43.0.0/16", "--disable-admission-plugins=ServiceAccount",
		"--service-account-issuer=https://lab.invalid", "--service-account-key-file="+c.path("cert.pem"),
		"--service-account-signing-key-file="+c.path("key.pem"), "--kubelet-preferred-address-types=InternalIP",
		"--audit-policy-file="+c.path("audit.json"), "--audit-log-path="+c.audit.path, "--audit-log-maxsize=4096")
}

// AwaitReady returns once the API server has finished starting.
func (c *Cluster) AwaitReady(ctx context.Context) error {
	get := func(path string) error { return c.rest.Get().AbsPath(path).MaxRetries(0).Do(ctx).Error() }
	err := Until(ctx, startLimit, func() error {
		return errors.Join(get("/readyz"), get("/api/v1/namespaces/default"))
	})
	if err != nil {
		return fmt.Errorf("start the API server (its log is in %s): %w", c.dir, err)
	}
	return nil
}

// RestartAPIServer kills the API server and starts it again, as a boot of the node does.
// It returns as soon as the port is open, which is before the server is ready.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.kill("kube-apiserver")
	if err := c.startAPIServer(); err != nil {
		return err
	}
	return Until(ctx, startLimit, func() error {
		conn, err := c.netns.Dial(ctx, "tcp", c.Address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func (c *Cluster) start(name string, arguments ...string) error {
	return c.launch(name, &exec.Cmd{Path: c.programs[name], Args: append([]string{name}, arguments...)})
}

// launch starts a process that writes to a log of its own, and runs until the cluster stops.
func (c *Cluster) launch(name string, command *exec.Cmd) error {
	log, err := os.Create(c.path(name + ".log"))
	if err != nil {
		return err
	}
	defer log.Close()

	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = KillWithParent()
	if err := c.netns.Do(command.Start); err != nil {
		return err
	}
	c.processes[name] = command
	return nil
}

func (c *Cluster) kill(name string) {
	// Kill fails only for a process that has ended, and Wait reports the signal.
	_ = c.processes[name].Process.Kill()
	_ = c.processes[name].Wait()
	delete(c.processes, name)
}

// Stop ends the control plane.
func (c *Cluster) Stop() {
	c.stopNode()
	c.node.Wait()
	for name := range c.processes {
		c.kill(name)
	}
}

// Until calls check until it returns nil, or returns its last error when the time is up.
func Until(ctx context.Context, limit time.Duration, check func() error) error {
	const firstPause, longestPause = 10 * time.Millisecond, 250 * time.Millisecond
	deadline := time.Now().Add(limit)
	for pause := firstPause; ; pause = min(pause*3/2, longestPause) {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s: %w", limit, err)
		}
		select {
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}
