// Package cluster reads and writes one Kubernetes cluster.
//
// It keeps no copy of any object. Every call has a deadline, and a call that
// fails returns an error, never an empty answer.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
	"github.com/reckon-cd/reckon/engine/internal/netfault"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

const (
	heartbeatTimeout = 10 * time.Second
	// copyRequestInterval is the least time between two requests for a new copy of the kubeconfig.
	copyRequestInterval = 30 * time.Second
)

// ErrChanged means that a target's kubeconfig leads to another cluster than the one that it is bound to.
var ErrChanged = errors.New("the kubeconfig now leads to another cluster")

// Bindings remembers which cluster each target is.
type Bindings interface {
	ClusterUID(ctx context.Context, target string) (string, error)
	SetClusterUID(target, uid string) error
}

// Target is a cluster that applications are synced to. It is safe for concurrent use.
type Target struct {
	name     string
	instance string
	// copyRequestFile is watched by a systemd path unit, which has root copy the kubeconfig for reckon's user.
	copyRequestFile string
	transport       http.RoundTripper
	bindings        Bindings
	heartbeat       schedule.Shared[*Conn]
	watches         *watches

	mu     sync.Mutex
	source kubeconfig.Source
	conn   *Conn
	// locatedAt is when conn was last found to fit the kubeconfig.
	locatedAt time.Time
	// uid is the cluster that the target is bound to, once that has been read.
	uid string
}

// silenceClientGo stops client-go from logging the errors that it also returns.
var silenceClientGo = sync.OnceFunc(func() { klog.SetLogger(logr.Discard()) })

// NewTarget returns a target that has not connected yet. instance is the value of this installation's label.
func NewTarget(name, instance string, bindings Bindings) *Target {
	silenceClientGo()
	t := &Target{name: name, instance: instance, bindings: bindings}
	t.watches = newWatches(t)
	return t
}

// Unreachable returns a target with no name, for which every attempt to connect fails with a reason.
func Unreachable(reason string) *Target {
	t := NewTarget("", "", nil)
	t.source.Problem = reason
	return t
}

// SetTransport has requests go through something other than the network. Call it before the first request.
func (t *Target) SetTransport(transport http.RoundTripper) { t.transport = transport }

// SetKubeconfigRequest names the file to touch when a new copy of the kubeconfig is needed. Call it before the
// first request.
func (t *Target) SetKubeconfigRequest(path string) { t.copyRequestFile = path }

// Name is the target's name.
func (t *Target) Name() string { return t.name }

// UID identifies the cluster that the target is bound to, once it has connected.
func (t *Target) UID() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.uid
}

// SetKubeconfig says where the credentials are.
func (t *Target) SetKubeconfig(source kubeconfig.Source) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.source, t.locatedAt = source, time.Time{}
}

// Kubeconfig names the file that the target would connect with, and checks that it can be loaded.
func (t *Target) Kubeconfig() (string, error) {
	conn, err := t.currentConn(time.Now())
	if err != nil {
		return "", err
	}
	return conn.kubeconfig.String() + ", for " + conn.host, nil
}

// Close ends the watches and the connection for good.
func (t *Target) Close() {
	t.SetKubeconfig(kubeconfig.Source{Problem: "the target " + t.name + " is no longer defined; add it to conf.d"})
	t.watches.close()
	t.disconnect()
}

func (t *Target) disconnect() {
	t.mu.Lock()
	defer t.mu.Unlock()

	if t.conn != nil {
		t.conn.close()
		t.conn = nil
	}
}

// Connect returns a connection whose cluster has answered a heartbeat, and is the
// one that the target is bound to. Nothing can be written without one.
func (t *Target) Connect(ctx context.Context, since schedule.Since) (*Conn, error) {
	current, err := t.currentConn(since.Asked)
	if err != nil {
		t.requestKubeconfigCopy()
		return nil, err
	}

	conn, _, err := t.heartbeat.Get(ctx, since, t.sendHeartbeat)
	if err == nil && conn != current {
		// That heartbeat used an earlier kubeconfig.
		conn, _, err = t.heartbeat.Get(ctx, schedule.After(time.Now()), t.sendHeartbeat)
	}
	return conn, err
}

// currentConn returns the connection for the kubeconfig, and makes a new one if that has changed.
// A look at the file that was taken after asked will do, so the applications of one poll share it.
func (t *Target) currentConn(asked time.Time) (*Conn, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conn != nil && !asked.IsZero() && t.locatedAt.After(asked) {
		return t.conn, nil
	}

	now := time.Now()
	k, err := t.source.Locate()
	if err != nil {
		t.locatedAt = time.Time{}
		return nil, err
	}
	t.locatedAt = now
	if t.conn != nil && t.conn.kubeconfig.Stamp == k.Stamp {
		return t.conn, nil
	}

	if t.conn != nil {
		t.conn.close()
	}
	t.conn, err = newConn(k, t.instance, t.transport)
	return t.conn, err
}

func (t *Target) sendHeartbeat(ctx context.Context) (*Conn, error) {
	conn, uid, err := t.identify(ctx)
	if err != nil {
		return nil, err
	}
	conn.dropIdleListings()

	bound, err := t.bindIfNew(ctx, uid)
	if err != nil {
		return nil, err
	}
	if uid != bound {
		const format = "%w: kube-system at %s has the UID %s, not %s; nothing is written until %s is put right, " +
			"or 'reckon targets accept %s' accepts the new cluster"
		return nil, fmt.Errorf(format, ErrChanged, conn.host, uid, bound, conn.kubeconfig, t.name)
	}
	return conn, nil
}

// bindIfNew returns the UID that the target is bound to. A target that has never connected is bound to uid.
func (t *Target) bindIfNew(ctx context.Context, uid string) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.uid != "" {
		return t.uid, nil
	}

	bound, err := t.bindings.ClusterUID(ctx, t.name)
	if err != nil {
		return "", err
	}
	if bound == "" {
		if err := t.bindings.SetClusterUID(t.name, uid); err != nil {
			return "", err
		}
		bound = uid
	}
	t.uid = bound
	return bound, nil
}

// identify returns the current connection, and the UID of the cluster that answers on it.
func (t *Target) identify(ctx context.Context) (*Conn, string, error) {
	conn, err := t.currentConn(time.Now())
	if err != nil {
		return nil, "", err
	}
	uid, err := conn.clusterUID(ctx)
	if err == nil {
		return conn, uid, nil
	}

	// The kubeconfig may have been rewritten where only root can see it.
	t.requestKubeconfigCopy()
	cause := netfault.Of(err)
	remedy := cmp.Or(cause.Remedy, "check that it is running")
	switch {
	case apierrors.IsUnauthorized(err) || cause.Untrusted:
		// The files that the kubeconfig names may have been renewed, and a new connection reads them again.
		t.disconnect()
		remedy = "renew the kubeconfig " + conn.kubeconfig.String()
	case apierrors.IsForbidden(err):
		remedy = "let reckon get that namespace, by which it knows the cluster"
	}
	return nil, "", fmt.Errorf("reach the cluster at %s: %s; %s", conn.host, cause.Text, remedy)
}

// clusterUID reads the UID of kube-system, which lasts as long as its cluster.
func (c *Conn) clusterUID(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()

	// By default client-go would try a dropped connection ten times, and so hide the cause.
	request := c.rest.Get().AbsPath("/api/v1/namespaces", metav1.NamespaceSystem).MaxRetries(1)
	data, err := responseBody(request.Do(ctx))
	if err != nil {
		return "", err
	}

	var system metav1.PartialObjectMetadata
	if err := json.Unmarshal(data, &system); err != nil || system.UID == "" {
		return "", errors.New("what answers is no Kubernetes API server")
	}
	return string(system.UID), nil
}

// Accept binds the target to the cluster that its kubeconfig leads to, and
// reports whether that is another one than before.
func (t *Target) Accept(ctx context.Context) (changed bool, err error) {
	_, uid, err := t.identify(ctx)
	if err != nil {
		return false, err
	}
	before, err := t.bindings.ClusterUID(ctx, t.name)
	if err != nil || before == uid {
		return false, err
	}
	if err := t.bindings.SetClusterUID(t.name, uid); err != nil {
		return false, err
	}

	// What the connection has cached is about the other cluster.
	t.disconnect()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.uid = uid
	return true, nil
}

// requestKubeconfigCopy asks root for a new copy of the kubeconfig, if this node is set up to share one.
func (t *Target) requestKubeconfigCopy() {
	if t.copyRequestFile == "" {
		return
	}
	info, err := os.Stat(t.copyRequestFile)
	if err == nil && time.Since(info.ModTime()).Abs() <= copyRequestInterval {
		return
	}

	if _, err := os.Stat(kubeconfig.SharedDir); err == nil {
		// The caller is already returning the error that matters, and the next attempt asks again.
		_ = os.WriteFile(t.copyRequestFile, nil, 0o600)
	}
}
