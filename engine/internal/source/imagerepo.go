package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/transport"
	oras "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/store/disk"
)

// dockerHubHosts are the names of Docker Hub. Images have the first, and a Secret may have any.
var dockerHubHosts = []string{"docker.io", "registry-1.docker.io", "index.docker.io"}

// UseDockerLogins lets images be pulled with the logins of Docker's configuration file, where no Secret has one.
// Call it before any other method.
func (s *Sources) UseDockerLogins() { s.dockerLogins = true }

// WithImageRepository calls use with an image's repository, such as docker.io/library/nginx, or with its mirror.
// It explains the error.
func (s *Sources) WithImageRepository(
	ctx context.Context, name string, use func(context.Context, *oras.Repository) error,
) error {
	from := s.imageOrigin(name)
	server, err := s.imageRegistry(from)
	if err == nil {
		err = s.translateImageError(ctx, server.callRepository(ctx, "", use), from)
	}
	if err == nil || disk.IsFull(err) {
		// The disk is the caller's, and need not be the state folder's.
		return err
	}
	return explain(err, from)
}

// HasImageMirror reports whether an image's repository is fetched from a mirror.
func (s *Sources) HasImageMirror(name string) bool {
	return s.imageOrigin(name).isMirror && !s.isOffline()
}

func (s *Sources) imageOrigin(name string) origin {
	host, path, _ := strings.Cut(name, "/")
	s.mu.Lock()
	defer s.mu.Unlock()

	from := s.redirectLocked(origin{url: api.FromURL(&url.URL{Scheme: "oci", Host: host, Path: path})})
	plainHTTP := from.access.PlainHTTP
	from.access = s.imageAccessLocked(from.url)
	from.access.PlainHTTP = from.access.PlainHTTP || plainHTTP
	return from
}

// imageAccessLocked finds the Secret for a repository of images, however that spells the registry.
func (s *Sources) imageAccessLocked(u api.RepoURL) api.Access {
	hosts := []string{u.Host}
	if slices.Contains(dockerHubHosts, u.Host) {
		hosts = dockerHubHosts
	}
	for _, host := range hosts {
		spellings := []*url.URL{
			{Scheme: "oci", Host: host, Path: u.Path}, {Scheme: "https", Host: host}, {Scheme: "http", Host: host},
		}
		for _, spelling := range spellings {
			if access := s.credentials.For(api.FromURL(spelling)); access.From != "" {
				return access
			}
		}
	}
	return s.credentials.For(u)
}

func (s *Sources) imageRegistry(from origin) (*registry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.offline {
		return nil, errOffline
	}
	key := remoteKey{address: from.url.Address(), access: from.access}
	if server := s.imageRegistries[key]; server != nil {
		return server, nil
	}

	// Any program on the node may ask for any image, so the bytes are counted by registry.
	counter := s.counterLocked(api.RepoURL{Scheme: from.url.Scheme, Host: from.url.Host})
	transport, err := newHTTPClient(from.url, from.access, counter)
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, transport.close)

	server := newRegistry(from, &http.Client{Transport: transport}, s.deadlines)
	server.client.Header = http.Header{"User-Agent": {"reckon"}}
	if hasLogin := from.access.Password != "" || from.access.BearerToken != ""; s.dockerLogins && !hasLogin {
		server.client.Credential = func(ctx context.Context, host string) (auth.Credential, error) {
			// A public image needs no login. If the registry refuses, translateImageError reports the error.
			login, _ := dockerLogin(ctx, host)
			return login, nil
		}
	}
	s.imageRegistries[key] = server
	return server, nil
}

// dockerLogin reads Docker's configuration file, and asks the credential helper that it names.
func dockerLogin(ctx context.Context, host string) (auth.Credential, error) {
	if os.Getenv("DOCKER_CONFIG") == "" && os.Getenv("HOME") == "" {
		return auth.EmptyCredential, nil
	}
	logins, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	login := auth.EmptyCredential
	if err == nil {
		login, err = credentials.Credential(logins)(ctx, host)
	}
	if err != nil {
		return login, explainedf("read Docker's login for %s: %w; correct Docker's config.json", host, err)
	}
	return login, nil
}

// translateImageError words the refusals of a registry for an image. Many registries answer a request for an image
// that does not exist as they do one without a login.
func (s *Sources) translateImageError(ctx context.Context, err error, from origin) error {
	refusal, isRefusal := errors.AsType[*errcode.ErrorResponse](err)
	if isRefusal && refusal.StatusCode == http.StatusTooManyRequests {
		return explainedf("the registry's limit on pulls is reached; wait, or run 'docker login %s'", from.url.Host)
	}
	err = translateRegistryError(err, "such image", "such image or tag")
	if err == nil || !errors.Is(err, transport.ErrAuthenticationRequired) {
		return err
	}
	if s.dockerLogins && from.access.From == "" {
		if _, err := dockerLogin(ctx, from.url.Host); err != nil {
			return err
		}
	}
	remedy := fmt.Sprintf("run 'docker login %s', or 'reckon repo add oci://%[1]s'", from.url.Host)
	if from.access.From != "" {
		remedy = "check the credentials at " + from.access.From
	}
	return explainedf("the registry refuses it, or has no such image; check the name, and %s", remedy)
}
