package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/netfault"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// callTimeout leaves room for an admission webhook's own 30 seconds.
	callTimeout = 40 * time.Second
	// inFlight bounds the load on the API server, in place of a rate.
	inFlight = 16
)

var namespaces = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}

// Ref locates an object.
type Ref struct {
	Key      model.ResourceKey
	Resource schema.GroupVersionResource
}

// Conn is a client for one kubeconfig. It is safe for concurrent use.
type Conn struct {
	kubeconfig     kubeconfig.Found
	host, instance string
	client         *http.Client
	rest           *rest.RESTClient
	dynamic        dynamic.Interface
	metadata       metadata.Interface
	slots          chan struct{}
	// open ends when the connection is replaced, and with it the watches.
	open   context.Context //nolint:containedctx // It is the connection's lifetime, not a call's.
	cancel context.CancelFunc

	ready        schedule.Shared[time.Time]
	capabilities schedule.Shared[model.Capabilities]
	// Only the shared call of capabilities uses cached.
	cached cachedCapabilities

	mu       sync.Mutex
	versions map[schema.GroupVersion]*schedule.Shared[kinds]
	listings map[selection]*sharedListing
}

// newConn makes a client. transport is nil unless something takes the place of the network.
func newConn(k kubeconfig.Found, instance string, transport http.RoundTripper) (*Conn, error) {
	config, err := k.Load()
	if err != nil {
		return nil, err
	}
	config.QPS, config.UserAgent, config.WarningHandlerWithContext = -1, manifest.Manager, rest.NoWarnings{}
	config.Transport = transport
	config.Wrap(obeyThrottling)
	c := &Conn{
		kubeconfig: k, host: config.Host, instance: instance, slots: make(chan struct{}, inFlight),
		versions: map[schema.GroupVersion]*schedule.Shared[kinds]{}, listings: map[selection]*sharedListing{},
	}
	if c.client, err = rest.HTTPClientFor(config); err == nil {
		c.metadata, err = metadata.NewForConfigAndClient(config, c.client)
	}
	if err == nil {
		c.rest, err = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), c.client)
	}
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig %s is unusable: %w; check it with 'kubectl config view'", k, err)
	}
	c.dynamic = dynamic.New(c.rest)
	c.open, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// Server is the API server's address.
func (c *Conn) Server() string { return strings.TrimSuffix(c.host, "/") }

func (c *Conn) close() {
	c.cancel()
	utilnet.CloseIdleConnectionsFor(c.client.Transport)
}

// call makes one request. An error from the server stays as it is; one from the
// network gets steady words.
func call[T any](ctx context.Context, c *Conn, request func(context.Context) (T, error)) (T, error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		var zero T
		return zero, context.Cause(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	result, err := request(limited)
	if _, answered := errors.AsType[*apierrors.StatusError](err); err == nil || answered {
		return result, err
	}
	return result, cmp.Or(context.Cause(ctx), errors.New(netfault.Of(err).Text))
}

func (c *Conn) objects(ref Ref) dynamic.ResourceInterface {
	return c.dynamic.Resource(ref.Resource).Namespace(ref.Key.Namespace)
}

// send makes a request about one object, and parses the answer once. The dynamic client does so three times.
func (c *Conn) send(ctx context.Context, request *rest.Request, ref Ref) (*manifest.Object, error) {
	if request.AbsPath(apiPath(ref.Resource.GroupVersion())).Resource(ref.Resource.Resource).Name(ref.Key.Name); ref.Key.Namespace != "" {
		request.Namespace(ref.Key.Namespace)
	}
	return call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		result := request.SetHeader("Accept", "application/json").Do(ctx)
		if err := result.Error(); err != nil {
			return nil, err
		}
		data, _ := result.Raw()
		o := &manifest.Object{}
		if kjson.Unmarshal(data, &o.Object) != nil || o.GetName() == "" {
			return nil, errors.New("the answer is not a Kubernetes object")
		}
		return o, nil
	})
}

// Get reads an object in full. It returns nil if there is none.
func (c *Conn) Get(ctx context.Context, ref Ref) (*manifest.Object, error) {
	live, err := c.send(ctx, c.rest.Get(), ref)
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return nil, nil
	} else if err != nil {
		c.doubtDiscovery(ref.Resource, err)
		return nil, fmt.Errorf("read %s: %w", ref.Key, err)
	}
	return live, nil
}

// Find reads the live object that a desired one stands for, or returns nil if there
// is none. namespace is for an object of a namespaced kind that names none.
func (c *Conn) Find(ctx context.Context, desired *manifest.Object, namespace string) (*manifest.Object, error) {
	gvk := desired.GroupVersionKind()
	kind, err := c.Kind(ctx, gvk, time.Now())
	if err != nil || !kind.Served() || desired.GetName() == "" {
		return nil, err
	}
	key := model.ResourceKey{Group: gvk.Group, Kind: gvk.Kind, Name: desired.GetName()}
	if kind.Namespaced {
		key.Namespace = cmp.Or(desired.GetNamespace(), namespace)
	}
	return c.Get(ctx, Ref{Key: key, Resource: kind.Resource})
}

// VersionOf identifies the state of a live object, which may be nil.
func VersionOf(live *manifest.Object) model.LiveVersion {
	if live == nil {
		return model.LiveVersion{}
	}
	return versionOf(live)
}

func versionOf(o metav1.Object) model.LiveVersion {
	return model.LiveVersion{UID: string(o.GetUID()), ResourceVersion: o.GetResourceVersion()}
}

// MarkedFor names the application for which this installation marked a live object.
func (c *Conn) MarkedFor(live *manifest.Object) string {
	if live.GetLabels()[manifest.InstanceLabel] != c.instance {
		return ""
	}
	return manifest.Annotation(live, manifest.AppAnnotation)
}
