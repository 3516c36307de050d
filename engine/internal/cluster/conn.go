package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/netfault"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// callTimeout leaves room for an admission webhook's own 30 seconds.
	callTimeout = 40 * time.Second
	// maxInFlight bounds the load on the API server, in place of a rate limit.
	maxInFlight = 16
	// unlimitedQPS turns client-go's rate limit off.
	unlimitedQPS = -1
)

var namespaces = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}

// Ref locates an object.
type Ref struct {
	Key      model.ResourceKey
	Resource schema.GroupVersionResource
}

// Conn is a client for one kubeconfig. It is safe for concurrent use.
type Conn struct {
	kubeconfig kubeconfig.Found
	host       string
	// instance is the value of this installation's label.
	instance string

	client   *http.Client
	rest     *rest.RESTClient
	dynamic  dynamic.Interface
	metadata metadata.Interface
	// slots has one entry for each request in flight.
	slots chan struct{}

	// lifetime ends when the connection is replaced, and the watches end with it.
	lifetime context.Context //nolint:containedctx // It is the connection's lifetime, not a call's.
	cancel   context.CancelFunc

	ready        schedule.Shared[time.Time]
	images       schedule.Shared[Images]
	capabilities schedule.Shared[model.Capabilities]
	// cached needs no lock, since only refreshCapabilities uses it and those calls never overlap.
	cached cachedCapabilities

	mu         sync.Mutex
	discovered map[schema.GroupVersion]*schedule.Shared[kinds]
	listings   map[selection]*sharedListing
}

// newConn makes a client. transport is nil unless something takes the place of the network.
func newConn(k kubeconfig.Found, instance string, transport http.RoundTripper) (*Conn, error) {
	config, err := k.Load()
	if err != nil {
		return nil, err
	}
	config.QPS = unlimitedQPS
	config.UserAgent = manifest.Manager
	config.WarningHandlerWithContext = rest.NoWarnings{}
	config.Transport = transport
	config.Wrap(obeyThrottling)
	if address, err := url.Parse(config.Host); err == nil && api.IsLoopback(address.Hostname()) {
		// Compressing a list for a reader on the same machine only costs both of them time.
		config.DisableCompression = true
	}

	c := &Conn{
		kubeconfig: k,
		host:       config.Host,
		instance:   instance,
		slots:      make(chan struct{}, maxInFlight),
		discovered: map[schema.GroupVersion]*schedule.Shared[kinds]{},
		listings:   map[selection]*sharedListing{},
	}
	if err := c.makeClients(config); err != nil {
		return nil, fmt.Errorf("the kubeconfig %s is unusable: %w; check it with 'kubectl config view'", k, err)
	}
	c.lifetime, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// makeClients makes clients that all share one pool of connections.
func (c *Conn) makeClients(config *rest.Config) (err error) {
	c.client, err = rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	c.metadata, err = metadata.NewForConfigAndClient(config, c.client)
	if err != nil {
		return err
	}
	c.rest, err = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), c.client)
	if err != nil {
		return err
	}
	c.dynamic = dynamic.New(c.rest)
	return nil
}

// Server is the API server's address.
func (c *Conn) Server() string { return strings.TrimSuffix(c.host, "/") }

func (c *Conn) close() {
	c.cancel()
	utilnet.CloseIdleConnectionsFor(c.client.Transport)
}

// untilClosed returns a context that also ends when the connection is closed.
func (c *Conn) untilClosed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.lifetime, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// call makes one request under a deadline. An error from the server is returned as it is.
// One from the network is reworded so that it reads the same each time.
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

	_, fromServer := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil || fromServer:
		return result, err
	case ctx.Err() != nil:
		return result, context.Cause(ctx)
	default:
		return result, errors.New(netfault.Of(err).Text)
	}
}

func (c *Conn) objects(ref Ref) dynamic.ResourceInterface {
	return c.dynamic.Resource(ref.Resource).Namespace(ref.Key.Namespace)
}

// rawGet is for a response whose headers matter, which client-go does not pass on.
func (c *Conn) rawGet(ctx context.Context, path string, header http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.rest.Get().AbsPath(path).URL().String(), nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, header)
	return c.client.Do(req)
}

// send makes a request about one object, and parses the answer once. The dynamic client does so three times.
func (c *Conn) send(ctx context.Context, request *rest.Request, ref Ref) (*manifest.Object, error) {
	request.AbsPath(apiPath(ref.Resource.GroupVersion())).Resource(ref.Resource.Resource).Name(ref.Key.Name)
	if ref.Key.Namespace != "" {
		request.Namespace(ref.Key.Namespace)
	}
	request.SetHeader("Accept", "application/json")

	return call(ctx, c, func(ctx context.Context) (*manifest.Object, error) {
		data, err := responseBody(request.Do(ctx))
		if err != nil {
			return nil, err
		}
		o := &manifest.Object{}
		if err := kjson.Unmarshal(data, &o.Object); err != nil || o.GetName() == "" {
			return nil, errors.New("the answer is not a Kubernetes object")
		}
		return o, nil
	})
}

// responseBody is like Result.Raw, but its error has the server's own Status if it sent one.
func responseBody(result rest.Result) ([]byte, error) {
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}
