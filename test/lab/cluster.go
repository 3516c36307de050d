// Package lab starts real parts on loopback for tests and the demo: a Kubernetes
// control plane, and git servers that speak HTTP and SSH.
//
// There is no kubelet. A stand-in does what a node would: see node.go.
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

// users is how many identities a cluster has ready, of each sort.
const users = 256

const controllers = "deployment,replicaset,statefulset,daemonset,job,cronjob,disruption,namespace,garbagecollector," +
	"serviceaccount,clusterrole-aggregation,pvc-protection,pv-protection"

const auditPolicy = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy",
"omitStages": ["ResponseStarted", "ResponseComplete", "Panic"], "rules": [{"level": "Metadata", "userGroups": ["audited"]}]}`

// Cluster is a running control plane. Its own requests are not audited.
type Cluster struct {
	// Address is the API server's host and port.
	Address string
	// Kubeconfig is an administrator's.
	Kubeconfig string

	island    *Island
	dir       string
	secret    string
	programs  map[string]string
	processes []*exec.Cmd
	rest      *rest.RESTClient
	dynamic   dynamic.Interface
	nextUser  atomic.Int64
	audit     audit
	stopNode  context.CancelFunc
	node      sync.WaitGroup
}

// StartCluster starts etcd and an API server with their files in dir. With
// running set it adds the controllers and the stand-in for a node.
func StartCluster(ctx context.Context, dir string, running bool) (*Cluster, error) {
	return (*Island)(nil).StartCluster(ctx, dir, running)
}

// StartCluster starts one in the island's network.
func (i *Island) StartCluster(ctx context.Context, dir string, running bool) (_ *Cluster, err error) {
	c := &Cluster{island: i, dir: dir, secret: rand.Text(), stopNode: func() {}}
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()
	c.programs = map[string]string{}
	for _, kit := range []Kit{Etcd, Kubernetes} {
		found, err := kit.Find(ctx)
		if err != nil {
			return nil, err
		}
		maps.Copy(c.programs, found)
	}
	addresses, err := FreeAddresses(ctx, 3)
	if err != nil {
		return nil, err
	}
	c.Address, c.Kubeconfig, c.audit.path = addresses[0], c.path("admin.kubeconfig"), c.path("audit.log")
	if err := c.writeFiles(); err != nil {
		return nil, err
	}
	if err := c.startStorageAndAPI(ctx, "http://"+addresses[1], "http://"+addresses[2]); err != nil || !running {
		return c, err
	}
	err = c.start("kube-controller-manager", "--kubeconfig="+c.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=1000", "--controllers="+controllers)
	if err != nil {
		return nil, err
	}
	return c, c.startNode(ctx)
}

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
	fmt.Fprintf(&tokens, "%s,admin,admin,system:masters\n", c.token("admin"))
	for i := range users {
		fmt.Fprintf(&tokens, "%s,user-%d,user-%[2]d,\"system:masters,audited\"\n", c.token(fmt.Sprint("user-", i)), i)
		fmt.Fprintf(&tokens, "%s,limited-%d,limited-%[2]d,audited\n", c.token(fmt.Sprint("limited-", i)), i)
	}
	cert, key, err := NewCertificate()
	if err != nil {
		return err
	}
	err = os.MkdirAll(c.dir, 0o750)
	for name, content := range map[string]string{"tokens.csv": tokens.String(), "audit.json": auditPolicy, "cert.pem": cert, "key.pem": key} {
		err = errors.Join(err, os.WriteFile(c.path(name), []byte(content), 0o600))
	}
	return errors.Join(err, User{c, "admin"}.WriteKubeconfig(c.Kubeconfig, c.Address))
}

func (c *Cluster) token(user string) string { return c.secret + "-" + user }

func (c *Cluster) startStorageAndAPI(ctx context.Context, etcd, peer string) error {
	err := c.start("etcd", "--data-dir="+c.path("etcd"), "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer, "--unsafe-no-fsync")
	if err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(c.Address)
	err = c.start("kube-apiserver", "--etcd-servers="+etcd, "--secure-port="+port,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file="+c.path("cert.pem"), "--tls-private-key-file="+c.path("key.pem"),
		"--token-auth-file="+c.path("tokens.csv"), "--authorization-mode=RBAC", "--allow-privileged",
		"--service-cluster-ip-range=10.43.0.0/16", "--disable-admission-plugins=ServiceAccount",
		"--service-account-issuer=https://lab.invalid", "--service-account-key-file="+c.path("cert.pem"),
		"--service-account-signing-key-file="+c.path("key.pem"),
		"--audit-policy-file="+c.path("audit.json"), "--audit-log-path="+c.audit.path, "--audit-log-maxsize=4096")
	if err != nil {
		return err
	}
	config := &rest.Config{
		Host: "https://" + c.Address, BearerToken: c.token("admin"), QPS: -1, Dial: c.island.Dial,
		TLSClientConfig: rest.TLSClientConfig{CAFile: c.path("cert.pem")}, WarningHandlerWithContext: rest.NoWarnings{},
	}
	if c.rest, err = rest.UnversionedRESTClientFor(dynamic.ConfigFor(config)); err != nil {
		return err
	}
	c.dynamic = dynamic.New(c.rest)
	err = Until(ctx, 2*time.Minute, func() error {
		return errors.Join(c.rest.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(),
			c.rest.Get().AbsPath("/api/v1/namespaces/default").MaxRetries(0).Do(ctx).Error())
	})
	if err != nil {
		return fmt.Errorf("start the API server (its log is in %s): %w", c.dir, err)
	}
	return nil
}

func (c *Cluster) start(name string, arguments ...string) error {
	log, err := os.Create(c.path(name + ".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	command := &exec.Cmd{Path: c.programs[name], Args: append([]string{name}, arguments...), Stdout: log, Stderr: log, SysProcAttr: Tethered()}
	if err := c.island.Do(command.Start); err != nil {
		return err
	}
	c.processes = append(c.processes, command)
	return nil
}

// Stop ends the control plane.
func (c *Cluster) Stop() {
	c.stopNode()
	c.node.Wait()
	for _, process := range c.processes {
		_ = process.Process.Kill()
		_ = process.Wait()
	}
	c.processes = nil
}

// Until calls check until it returns nil, or returns its last error when the time is up.
func Until(ctx context.Context, limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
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
