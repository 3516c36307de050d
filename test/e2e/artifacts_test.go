package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/registry"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

const fluxLayer = "application/vnd.cncf.flux.content.v1.tar+gzip"

// artifactRepo is one repository of a registry on loopback.
type artifactRepo struct {
	*site
	server *httptest.Server
	// name has the registry's address in front.
	name string
}

func (s *site) serveArtifacts(hasReferrersAPI bool) *artifactRepo {
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithReferrersSupport(hasReferrersAPI))
	server := s.serve(handler)
	return &artifactRepo{site: s, server: server, name: server.Listener.Addr().String() + "/site/shop"}
}

// push stores an artifact whose folder "web" has a ConfigMap with a value, and returns its digest.
func (r *artifactRepo) push(tag, mediaType, value string) string {
	r.Helper()
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	r.ok(archive.AddFS(fstest.MapFS{"web/a.yaml": {Data: []byte(configMap("a", value))}}))
	r.ok(archive.Close())
	r.ok(zipped.Close())

	ctx, repo := r.Context(), check.Must(remote.NewRepository(r.name))(r)
	repo.PlainHTTP = true
	layer := check.Must(oras.PushBytes(ctx, repo, mediaType, packed.Bytes()))(r)
	options := oras.PackManifestOptions{Layers: []oci.Descriptor{layer}}
	const configType = "application/vnd.cncf.flux.config.v1+json"
	manifest := check.Must(oras.PackManifest(ctx, repo, oras.PackManifestVersion1_0, configType, options))(r)
	r.ok(repo.Tag(ctx, manifest, tag))
	return manifest.Digest.String()
}

// cosign runs the real program, which is told to reach nothing but the registry.
func (r *artifactRepo) cosign(arguments ...string) {
	r.Helper()
	command := exec.CommandContext(r.Context(), check.Must(lab.Cosign.Find(r.Context()))(r)["cosign"], arguments...)
	command.Dir, command.Env = r.dir, []string{"COSIGN_PASSWORD=", "HOME=" + r.path("tools")}
	if o := r.runToEnd(command); o.status != 0 {
		r.Fatalf("cosign %s: %s", arguments, o.stderr)
	}
}

func (r *artifactRepo) sign(key, digest string, asBundle bool) {
	r.Helper()
	r.cosign("sign", "--yes", "--key", key+".key", "--allow-http-registry", "--use-signing-config=false",
		"--tlog-upload=false", fmt.Sprint("--new-bundle-format=", asBundle), r.name+"@"+digest)
}

// defineFromArtifact defines a Kustomization on an OCIRepository whose spec has more lines.
func (s *site) defineFromArtifact(r *artifactRepo, spec ...string) {
	source := s.fluxObject(
		"OCIRepository",
		"repo",
		append([]string{"url: oci://" + r.name, "insecure: true"}, spec...)...)
	web := strings.Replace(s.kustomization("web"), "GitRepository", "OCIRepository", 1)
	s.configure("conf.d/flux.yaml", documents(source, web))
}

func TestAnArtifactByTagRangeAndDigest(t *testing.T) {
	s := newSite(t)
	r := s.serveArtifacts(false)
	first := r.push("1.0.0", fluxLayer, "first")
	r.push("1.1.0_build.7", fluxLayer, "second")
	r.push("1.2.0-rc.1", fluxLayer, "candidate")
	r.push("latest", fluxLayer, "latest")

	for _, tt := range []struct{ ref, want string }{
		{"{}", "latest"},
		{"{tag: 1.0.0}", "first"},
		{"{tag: latest, semver: 1.x}", "second"},
		{`{semver: ">=1.0.0-0", semverFilter: "-rc"}`, "candidate"},
		{"{semver: 1.x, digest: '" + first + "'}", "first"},
	} {
		s.defineFromArtifact(r, "ref: "+tt.ref)
		s.run("daemon --once")
		s.has("configmaps/a", "data.value", tt.want)
	}
	check.Equal(t, "the revision", s.status(s.ks("web")).Revision, first)

	// A tag that moves is followed, and what was applied is healed with the registry gone.
	s.defineFromArtifact(r)
	r.push("latest", fluxLayer, "moved")
	s.run("daemon --once")
	r.server.Close()
	s.edit("configmaps/a", "data: {value: edited}")
	s.exits(1, "daemon --once")
	s.has("configmaps/a", "data.value", "moved")
	check.Equal(t, "with the registry gone", s.status(s.ks("web")).Sync, model.SyncUnknown)
}

func TestAnApplicationOnAnArtifact(t *testing.T) {
	s := newSite(t)
	r := s.serveArtifacts(false)
	r.push("stable", oci.MediaTypeImageLayerGzip, "stable")
	digest := r.push("1.4.0", fluxLayer, "numbered")
	s.configure("conf.d/registry.yaml", fmt.Sprintf(`{apiVersion: v1, kind: Secret,
  metadata: {name: registry, labels: {argocd.argoproj.io/secret-type: repository}},
  stringData: {type: oci, url: "oci://%s", insecureOCIForceHttp: "true"}}`, r.name))

	for _, tt := range []struct{ revision, want string }{
		{"1.*", "numbered"}, {"stable", "stable"}, {digest, "numbered"},
	} {
		source := fmt.Sprintf("source: {repoURL: oci://%s, targetRevision: %q, path: web}", r.name, tt.revision)
		s.define("web", source, "syncPolicy: "+automated)
		s.run("daemon --once")
		s.has("configmaps/a", "data.value", tt.want)
	}
	check.Equal(t, "the revision", s.status("web").Revision, digest)
}

func TestOnlyArtifactsThatCosignHasSignedAreApplied(t *testing.T) {
	formats := map[string]struct{ asBundle, hasReferrersAPI bool }{
		"a signature under a tag": {}, "a bundle under a tag": {asBundle: true}, "a referrer": {true, true},
	}
	for name, format := range formats {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			bundler := s.bundler()
			r := bundler.serveArtifacts(format.hasReferrersAPI)
			r.cosign("generate-key-pair", "--output-key-prefix", "release")
			r.cosign("generate-key-pair", "--output-key-prefix", "stranger")
			const keysFormat = "{apiVersion: v1, kind: Secret, metadata: {name: keys, namespace: %s}, " +
				"stringData: {a.pub: %q}}"
			s.configure("conf.d/keys.yaml", fmt.Sprintf(keysFormat, s.ns, s.read(bundler.path("release.pub"))))
			for _, node := range []*site{s, bundler} {
				node.defineFromArtifact(r, "verify: {provider: cosign, secretRef: {name: keys}}")
			}

			digest := r.push("latest", fluxLayer, "one")
			check.Contains(t, s.exits(1, "daemon --once").stdout, "sign")
			r.sign("stranger", digest, format.asBundle)
			check.Contains(t, s.exits(1, "daemon --once").stdout, "sign")
			s.absent("configmaps/a")
			r.sign("release", digest, format.asBundle)
			s.run("daemon --once")

			// The signatures travel in a bundle, and the node checks them itself.
			digest = r.push("latest", fluxLayer, "two")
			unsigned := bundler.bundle("unsigned.bundle")
			r.sign("release", digest, format.asBundle)
			signed := bundler.bundle("signed.bundle")
			r.server.Close()
			s.configure("reckon.yaml", offline)
			s.run("bundle import", unsigned)
			s.exits(1, "daemon --once")
			s.has("configmaps/a", "data.value", "one")
			s.run("bundle import", signed)
			s.run("daemon --once")
			s.has("configmaps/a", "data.value", "two")
		})
	}
}

func TestAGitRepositoryThatMustBeSigned(t *testing.T) {
	s := newSite(t)
	key := s.sshKey("release")
	s.commit("web/a.yaml", configMap("a", "1"))
	s.configure(
		"conf.d/flux.yaml",
		documents(s.gitRepository("verify: {secretRef: {name: keys}}"), s.kustomization("web")),
	)
	check.Contains(t, s.exits(1, "daemon --once").stdout, "Secret "+s.ns+"/keys is missing")
	s.create(
		"secrets",
		fmt.Sprintf("apiVersion: v1\nkind: Secret\n%sstringData: {a.sshpub: %q}", metadata("keys"), s.read(key.public)),
	)
	check.Contains(t, s.exits(1, "daemon --once").stdout, "sign it with a key in the Secret")

	s.runGit(append(key.git, "commit", "-q", "-S", "--allow-empty", "-m", "Release")...)
	s.run("daemon --once")
	s.present("configmaps/a")
}
