package flux

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
)

// This file has the fields of the sources, and what can be checked of each by itself.

// connection has the fields that say how a server is reached.
type connection struct {
	URL            api.RepoURL    `json:"url"`
	SecretRef      localReference `json:"secretRef"`
	CertSecretRef  localReference `json:"certSecretRef"`
	ProxySecretRef localReference `json:"proxySecretRef"`
	Provider       string         `json:"provider"`
	Suspend        bool           `json:"suspend"`
	timing

	ServiceAccountName decode.Unsupported `json:"serviceAccountName"`
	AccessFrom         decode.Ignored     `json:"accessFrom"`
}

// timing is read only to check it. The node's schedules and deadlines take its place.
type timing struct {
	Interval api.Duration `json:"interval"`
	Timeout  api.Duration `json:"timeout"`
}

func (c connection) check(d *decode.Decoder, spec, example string, schemes ...string) {
	field := spec + ".url"
	switch {
	case d.Failed(field):
	case c.URL.Scheme == "":
		d.Errorf(field, "is missing; write one like %s", example)
	case c.URL.Bare() || !slices.Contains(schemes, c.URL.Scheme):
		d.Errorf(field, "is not an address for this kind of source; write one like %s", example)
	case c.URL.HasCredentials():
		d.Warnf(field, "holds credentials, which others can read here; give them to 'reckon repo add' instead")
	}
	if c.Provider != "" && c.Provider != "generic" {
		const format = "the login of %s is not supported; remove it, and give a token to 'reckon repo add'"
		d.Errorf(spec+".provider", format, c.Provider)
	}
}

type gitSpec struct {
	connection
	Ref struct {
		Branch string `json:"branch"`
		Tag    string `json:"tag"`
		SemVer string `json:"semver"`
		Name   string `json:"name"`
		Commit string `json:"commit"`
	} `json:"ref"`
	Verify *struct {
		Mode      string         `json:"mode"`
		SecretRef localReference `json:"secretRef"`
	} `json:"verify"`
	Ignore            string   `json:"ignore"`
	RecurseSubmodules bool     `json:"recurseSubmodules"`
	SparseCheckout    []string `json:"sparseCheckout"`
	Include           []struct {
		Repository localReference `json:"repository"`
		FromPath   string         `json:"fromPath"`
		ToPath     string         `json:"toPath"`
	} `json:"include"`

	GitImplementation decode.Ignored `json:"gitImplementation"`
}

func (s *gitSpec) check(d *decode.Decoder) {
	s.connection.check(d, "spec", "https://host/path or ssh://git@host/path", "https", "http", "ssh", "file")
	checkRange(d, "spec.ref.semver", s.Ref.SemVer)
	if s.Verify != nil {
		d.CheckChoice("spec.verify.mode", s.Verify.Mode, "HEAD", "head", "Tag", "TagAndHEAD")
		require(d, "spec.verify.secretRef.name", s.Verify.SecretRef.Name, "name the Secret with the public keys")
	}
	for i, include := range s.Include {
		field := decode.Item("spec.include", i) + ".repository.name"
		require(d, field, include.Repository.Name, "name a GitRepository")
	}
}

// targetRevision returns the strongest of the ref's fields.
func (s *gitSpec) targetRevision() string {
	switch ref := s.Ref; {
	case ref.Commit != "":
		return ref.Commit
	case ref.Name != "":
		return ref.Name
	case ref.SemVer != "":
		return asRange(ref.SemVer)
	case ref.Tag != "":
		return "refs/tags/" + ref.Tag
	}
	return "refs/heads/" + cmp.Or(s.Ref.Branch, "master")
}

// asRange keeps a range that is a single version from being taken for the name of a branch or a tag.
func asRange(text string) string {
	if _, err := semver.NewVersion(text); err == nil {
		return "=" + text
	}
	return text
}

func checkRange(d *decode.Decoder, field, text string) {
	if _, err := semver.NewConstraint(text); err != nil && text != "" {
		d.Errorf(field, `%q is not a range of versions; write one like "1.x" or ">=1.2.0 <2.0.0"`, text)
	}
}

type ociSpec struct {
	connection
	Ref struct {
		Digest       string `json:"digest"`
		SemVer       string `json:"semver"`
		SemVerFilter string `json:"semverFilter"`
		Tag          string `json:"tag"`
	} `json:"ref"`
	LayerSelector struct {
		MediaType string `json:"mediaType"`
		Operation string `json:"operation"`
	} `json:"layerSelector"`
	Verify   *cosignVerification `json:"verify"`
	Ignore   string              `json:"ignore"`
	Insecure bool                `json:"insecure"`
}

func (s *ociSpec) check(d *decode.Decoder, spec string) {
	s.connection.check(d, spec, "oci://host/path", "oci")
	if s.URL.Scheme == "oci" && (s.URL.Path == "" || strings.ContainsAny(s.URL.Path, ":@")) {
		d.Errorf(spec+".url", "must name a repository and no tag; write oci://host/path, and put the tag in ref")
	}
	checkRange(d, spec+".ref.semver", s.Ref.SemVer)
	if _, err := regexp.Compile(s.Ref.SemVerFilter); err != nil {
		d.Errorf(spec+".ref.semverFilter", "%v; write a regular expression", err)
	}
	if _, err := digest.Parse(s.Ref.Digest); err != nil && s.Ref.Digest != "" {
		d.Errorf(spec+".ref.digest", "is not a digest; write sha256: and 64 hexadecimal digits")
	}
	d.CheckChoice(spec+".layerSelector.operation", s.LayerSelector.Operation, "extract", "copy")
	s.Verify.check(d, spec+".verify")
}

type cosignVerification struct {
	Provider  string         `json:"provider"`
	SecretRef localReference `json:"secretRef"`

	MatchOIDCIdentity    decode.Unsupported `json:"matchOIDCIdentity"`
	TrustedRootSecretRef decode.Unsupported `json:"trustedRootSecretRef"`
}

// check accepts a nil v.
func (v *cosignVerification) check(d *decode.Decoder, field string) {
	switch {
	case v == nil:
	case v.Provider != "" && v.Provider != "cosign":
		d.Errorf(field+".provider", "%q is not supported; sign with a cosign key", v.Provider)
	case v.SecretRef.Name == "":
		d.Errorf(field, "is keyless, which is not supported; sign with a key, and name its Secret in secretRef")
	}
}

type helmRepositorySpec struct {
	connection
	Type            string `json:"type"`
	PassCredentials bool   `json:"passCredentials"`
	Insecure        bool   `json:"insecure"`
}

func (s *helmRepositorySpec) check(d *decode.Decoder) {
	d.CheckChoice("spec.type", s.Type, "default", "oci")
	if s.Type == "oci" {
		s.connection.check(d, "spec", "oci://host/path", "oci")
	} else {
		s.connection.check(d, "spec", "https://host/path, or set 'type: oci'", "https", "http")
	}
}

// chartFields are those that a HelmChart shares with the chart of a HelmRelease.
type chartFields struct {
	Chart                    string    `json:"chart"`
	Version                  string    `json:"version"`
	SourceRef                reference `json:"sourceRef"`
	ReconcileStrategy        string    `json:"reconcileStrategy"`
	ValuesFiles              []string  `json:"valuesFiles"`
	IgnoreMissingValuesFiles bool      `json:"ignoreMissingValuesFiles"`
	// ValuesFile is of the beta versions.
	ValuesFile string `json:"valuesFile"`
}

type chartSpec struct {
	chartFields
	timing
	Verify  *cosignVerification `json:"verify"`
	Suspend bool                `json:"suspend"`

	AccessFrom decode.Ignored `json:"accessFrom"`
}

func (c chartFields) check(d *decode.Decoder, spec string, verify *cosignVerification) {
	require(d, spec+".chart", c.Chart, "give the chart's name, or its path in git")
	require(d, spec+".sourceRef.name", c.SourceRef.Name, "name a HelmRepository or a GitRepository")
	d.CheckChoice(spec+".reconcileStrategy", c.ReconcileStrategy, "ChartVersion", "Revision")
	if c.SourceRef.Kind == helmRepositoryKind {
		checkRange(d, spec+".version", c.Version)
	}
	verify.check(d, spec+".verify")
}
