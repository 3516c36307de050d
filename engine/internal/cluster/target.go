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

const heartbeatTimeout = 10 * time.Second

// ErrChanged means that a target's kubeconfig now leads to another cluster.
var ErrChanged = errors.New("the kubeconfig now leads to another cluster")

// Bindings remembers which cluster each target is.
type Bindings interface {
	ClusterUID(ctx context.Context, target string) (string, error)
	SetClusterUID(target, uid string) error
}

// Target is a cluster that applications are synced to. It is safe for concurrent use.
type Target struct {
	name, instance, doorbell string
	transport                http.RoundTripper
	bindings                 Bindings
	heartbeat                schedule.Shared[*Conn]
	watches                  *watches

	mu     sync.Mutex
	source kubeconfig.Source
	conn   *Conn
	// uid is the cluster that the target is bound to, once that has been read.
	uid string
}

// client-go logs by itself what it also returns.
var silenceLibrary = sync.OnceFunc(func() { klog.SetLogger(logr.Discard()) })

// NewTarget returns a target that has not connected yet. instance is the value
// of this installation's label.
func NewTarget(name, instance string, bindings Bindings) *Target {
	silenceLibrary()
	t := &Target{name: name, instance: instance, bindings: bindings}
	t.watches = newWatches(t)
	return t
}

// Nowhere returns a target with no name that never connects, for a reason.
func Nowhere(why string) *Target {
	t := NewTarget("", "", nil)
	t.source.Problem = why
	return t
}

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
	t.source = source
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

// Connect returns a connection whose cluster has answered, and is the one that
// the target is bound to. Nothing can be written without one.
func (t *Target) Connect(ctx context.Context, since schedule.Since) (*Conn, error) {
	current, err := t.current()
	if err != nil {
		t.askForCopy()
		return nil, err
	}
	conn, _, err := t.heartbeat.Get(ctx, since, t.beat)
	if err == nil && conn != current {
		// That heartbeat was over an earlier kubeconfig.
		conn, _, err = t.heartbeat.Get(ctx, schedule.After(time.Now()), t.beat)
	}
	return conn, err
}

// current returns the connection for the kubeconfig as it is now.
func (t *Target) current() (*Conn, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k, err := t.source.Locate()
	if err != nil {
		return nil, err
	}
	if t.conn != nil && t.conn.kubeconfig.Stamp == k.Stamp {
		return t.conn, nil
	}
	if t.conn != nil {
		t.conn.close()
	}
	t.conn, err = newConn(k, t.instance, t.transport)
	return t.conn, err
}

func (t *Target) beat(ctx context.Context) (*Conn, error) {
	conn, uid, err := t.identify(ctx)
	if err != nil {
		return nil, err
	}
	conn.dropIdleListings()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.uid == "" {
		bound, err := t.bindings.ClusterUID(ctx, t.name)
		if err == nil && bound == "" {
			bound, err = uid, t.bindings.SetClusterUID(t.name, uid)
		}
		if err != nil {
			return nil, err
		}
		t.uid = bound
	}
	if uid != t.uid {
		return nil, fmt.Errorf("%w: kube-system at %s has the UID %s, not %s; nothing is written until %s is put right, "+
			"or 'reckon targets accept %s' accepts the new cluster", ErrChanged, conn.host, uid, t.uid, conn.kubeconfig, t.name)
	}
	return conn, nil
}

// identify reads the UID of kube-system, which lasts as long as its cluster.
func (t *Target) identify(ctx context.Context) (*Conn, string, error) {
	conn, err := t.current()
	if err != nil {
		return nil, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	// The library would try a dropped connection ten times, and so hide the cause.
	var system metav1.PartialObjectMetadata
	result := conn.rest.Get().AbsPath("/api/v1/namespaces", metav1.NamespaceSystem).MaxRetries(1).Do(ctx)
	if err = result.Error(); err == nil {
		data, _ := result.Raw()
		if json.Unmarshal(data, &system) != nil || system.UID == "" {
			err = errors.New("what answers is no Kubernetes API server")
		}
	}
	if err == nil {
		return conn, string(system.UID), nil
	}
	// The kubeconfig may have been rewritten where only root can see it.
	t.askForCopy()
	cause := netfault.Of(err)
	switch {
	case apierrors.IsUnauthorized(err) || cause.Untrusted:
		// The files that the kubeconfig names may have been renewed.
		t.disconnect()
		cause.Remedy = "renew the kubeconfig " + conn.kubeconfig.String()
	case apierrors.IsForbidden(err):
		cause.Remedy = "let reckon get that namespace, by which it knows the cluster"
	}
	return nil, "", fmt.Errorf("reach the cluster at %s: %s; %s", conn.host, cause.Text, cmp.Or(cause.Remedy, "check that it is running"))
}

// Accept binds the target to the cluster that its kubeconfig leads to now, and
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
	t.disconnect()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.uid = uid
	return true, nil
}

// askForCopy touches the file that has root share the kubeconfig again, at most twice a minute.
func (t *Target) askForCopy() {
	if info, err := os.Stat(t.doorbell); t.doorbell != "" && (err != nil || time.Since(info.ModTime()).Abs() > 30*time.Second) {
		if _, err := os.Stat(kubeconfig.SharedDir); err == nil {
			_ = os.WriteFile(t.doorbell, nil, 0o600)
		}
	}
}

// SetTransport has requests go through something other than the network. It must be called before the first.
func (t *Target) SetTransport(transport http.RoundTripper) { t.transport = transport }

// SetDoorbell names the file that a systemd path unit watches.
func (t *Target) SetDoorbell(path string) { t.doorbell = path }
