package daemon

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/images"
	"github.com/reckon-cd/reckon/engine/internal/source"
	"github.com/reckon-cd/reckon/store/model"
)

// registryServer serves the node's images. It outlives the manager, since pods
// must be able to start while the database is being migrated, or its disk is full.
type registryServer struct {
	store images.Store
	// sources reaches the site's mirrors. It is nil until a manager has been opened.
	sources atomic.Pointer[source.Sources]

	// server is nil unless it listens, on address.
	server  *http.Server
	address string
}

// listen moves the server to an address, or stops it if that is "". Calls must not overlap.
func (s *registryServer) listen(ctx context.Context, address string) error {
	if s.server != nil && s.address == address {
		return nil
	}
	s.stop()
	if address == "" {
		return nil
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("no image is served: %w; free that port, or change registry.listen in reckon.yaml", err)
	}

	server := &http.Server{
		Handler:           images.Registry{Store: s.store, Mirrors: s.mirrorOf},
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
	}
	// Serve returns only once the server has been closed.
	go func() { _ = server.Serve(listener) }()
	s.server, s.address = server, address
	return nil
}

// stop cuts off any pull in progress, which the runtime takes up again where it ended.
func (s *registryServer) stop() {
	if s.server != nil {
		_ = s.server.Close() // It fails only if the listener was closed already.
		s.server = nil
	}
}

func (s *registryServer) mirrorOf(repository string) images.Registries {
	if sources := s.sources.Load(); sources != nil && sources.HasImageMirror(repository) {
		return sources
	}
	return nil
}

// serveImages makes the registry listen where the settings say now, and reports whether it does.
func (d *daemon) serveImages(ctx context.Context) bool {
	settings, _ := d.manager.Settings()
	err := d.registry.listen(ctx, settings.Registry.Listen)
	d.registryTrouble.Report(ctx, err)
	if err != nil {
		d.manager.SetConditions(model.RegistryDown, err.Error())
		return false
	}
	d.manager.SetConditions(model.RegistryDown)
	return true
}

// keepServingImages follows the settings, and tries again while the address cannot be had.
func (d *daemon) keepServingImages(ctx context.Context) {
	for ctx.Err() == nil {
		_, replaced := d.manager.Settings()
		var retry <-chan time.Time
		if !d.serveImages(ctx) {
			retry = time.After(listenRetry)
		}
		select {
		case <-ctx.Done():
		case <-replaced:
		case <-retry:
		}
	}
}
