package lab

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/bcrypt"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
)

// The one login that a Registry accepts.
const (
	RegistryUser     = "courier"
	RegistryPassword = "open-sesame"
)

// registryConfig takes the registry's folder and its address.
const registryConfig = `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %[1]s/data}}
http: {addr: %[2]q}
auth: {htpasswd: {realm: lab, path: %[1]s/htpasswd}}
`

// Registry is Debian's docker-registry on loopback. It speaks plain HTTP, and asks for a login.
type Registry struct {
	Address string
	process *exec.Cmd
}

// StartRegistry starts a registry that keeps its files in dir.
func StartRegistry(ctx context.Context, dir string) (*Registry, error) {
	program, err := exec.LookPath("docker-registry")
	if err != nil {
		return nil, fmt.Errorf("%w: install Debian's docker-registry: %w", ErrMissing, err)
	}
	addresses, err := FreeAddresses(ctx, 1)
	if err != nil {
		return nil, err
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(RegistryPassword), bcrypt.MinCost)
	if err != nil {
		return nil, err
	}
	r := &Registry{Address: addresses[0]}
	files := Files{
		"config.yml": fmt.Sprintf(registryConfig, dir, r.Address),
		"htpasswd":   RegistryUser + ":" + string(hash),
	}
	if err := files.Write(dir); err != nil {
		return nil, err
	}

	r.process = exec.CommandContext(context.WithoutCancel(ctx), program, "serve", filepath.Join(dir, "config.yml"))
	r.process.SysProcAttr = KillWithParent()
	if err := r.process.Start(); err != nil {
		return nil, err
	}
	whole := remote.Registry{RepositoryOptions: remote.RepositoryOptions{Client: r.client(), PlainHTTP: true}}
	whole.Reference.Registry = r.Address
	if err := Until(ctx, startLimit, func() error { return whole.Ping(ctx) }); err != nil {
		r.Stop()
		return nil, fmt.Errorf("start docker-registry: %w", err)
	}
	return r, nil
}

// Stop ends the registry. It may be called twice.
func (r *Registry) Stop() {
	// Both fail only if it has ended already.
	_ = r.process.Process.Kill()
	_ = r.process.Wait()
}

func (r *Registry) client() *auth.Client {
	login := auth.Credential{Username: RegistryUser, Password: RegistryPassword}
	return &auth.Client{Credential: auth.StaticCredential(r.Address, login), Cache: auth.NewCache()}
}

// Repository returns a client for a repository, such as "shop/till".
func (r *Registry) Repository(name string) *remote.Repository {
	repo := &remote.Repository{Client: r.client(), PlainHTTP: true}
	repo.Reference.Registry, repo.Reference.Repository = r.Address, name
	return repo
}

// DockerConfig is the content of Docker's config.json after a login to some addresses.
func DockerConfig(addresses ...string) string {
	login := base64.StdEncoding.EncodeToString([]byte(RegistryUser + ":" + RegistryPassword))
	var entries []string
	for _, address := range addresses {
		entries = append(entries, fmt.Sprintf(`%q: {"auth": %q}`, address, login))
	}
	return `{"auths": {` + strings.Join(entries, ", ") + `}}`
}

// Push stores images under a name such as "shop/till:1", and describes what that then leads to: the manifest of one
// image, or an index of several.
func (r *Registry) Push(ctx context.Context, name string, images ...*Image) (oci.Descriptor, error) {
	repository, tag, _ := strings.Cut(name, ":")
	repo := r.Repository(repository)
	index := oci.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageIndex}
	for _, image := range images {
		if err := pushImage(ctx, repo, image); err != nil {
			return oci.Descriptor{}, err
		}
		entry := image.Manifest
		entry.Platform = &oci.Platform{OS: "linux", Architecture: image.Architecture}
		index.Manifests = append(index.Manifests, entry)
	}
	if len(images) == 1 {
		return images[0].Manifest, repo.Tag(ctx, images[0].Manifest, tag)
	}

	// The indentation would be lost by any tool that wrote the index again, and the digest with it.
	text, err := json.MarshalIndent(index, "", "   ")
	if err != nil {
		return oci.Descriptor{}, err
	}
	described := content.NewDescriptorFromBytes(index.MediaType, text)
	return described, repo.PushReference(ctx, described, bytes.NewReader(text), tag)
}

func pushImage(ctx context.Context, repo *remote.Repository, image *Image) error {
	for sum, blob := range image.Blobs {
		if sum == image.Manifest.Digest {
			continue
		}
		if err := repo.Blobs().Push(ctx, content.NewDescriptorFromBytes("", blob), bytes.NewReader(blob)); err != nil {
			return err
		}
	}
	return repo.Manifests().Push(ctx, image.Manifest, bytes.NewReader(image.Blobs[image.Manifest.Digest]))
}
