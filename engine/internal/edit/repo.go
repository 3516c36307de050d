package edit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config"
	"github.com/reckon-cd/reckon/engine/internal/config/argocd"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/source"
)

// Repo describes the access to a repository. The fields that end in File name files.
type Repo struct {
	URL, Username, Proxy string
	// Helm is set for a chart repository or a registry.
	Helm                                          bool
	TokenFile, SSHKeyFile, KnownHostsFile, CAFile string
}

type secretFile struct {
	APIVersion string            `yaml:"apiVersion"`
	Kind       string            `yaml:"kind"`
	Metadata   metadata          `yaml:"metadata"`
	StringData map[string]string `yaml:"stringData"`
}

// AddRepo tests the access to a repository, writes its Secret, and returns the file. Only the file's owner can read
// it. A setting from an earlier call stays, unless r gives it again.
func AddRepo(ctx context.Context, dir string, r Repo) (string, error) {
	u, err := r.parseURL()
	if err != nil {
		return "", err
	}
	isHelm := r.Helm || u.Scheme == "oci"
	file := filepath.Join(config.Folder(dir), secretName(u)+".yaml")

	credentials := config.Load(dir).Credentials
	access := credentials.Own(u)
	if access.From != "" && !strings.HasPrefix(access.From, file+":") {
		return "", fmt.Errorf("%s already has a Secret, at %s; edit or remove that one", u, access.From)
	}
	if err := r.applyTo(&access, u); err != nil {
		return "", err
	}

	access, err = probe(ctx, credentials, u, access, isHelm)
	if err != nil {
		return "", fmt.Errorf("%w; nothing was written", err)
	}
	return file, writeDocument(file, secretDocument(u, access, isHelm), 0o600)
}

// parseURL reads the address. With Helm set, an address with no scheme is that of a registry.
func (r Repo) parseURL() (api.RepoURL, error) {
	u, err := parseRepo(r.URL)
	if r.Helm || u.Scheme == "oci" {
		if registry, _ := api.ParseChartURL(r.URL); registry.Scheme == "oci" {
			return registry, nil
		}
	}
	return u, err
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// secretName ends in a hash, because two repositories may have the same base name.
func secretName(u api.RepoURL) string {
	base := strings.ToLower(path.Base(u.Identity()))
	base = strings.Trim(notInName.ReplaceAllString(base, "-"), "-")
	sum := sha256.Sum256([]byte(u.Identity()))
	return fmt.Sprintf("repo-%.40s-%x", base, sum[:3])
}

func secretDocument(u api.RepoURL, access api.Access, isHelm bool) secretFile {
	data := argocd.SecretData(access)
	data["url"] = u.Address()
	data["type"] = "git"
	if isHelm {
		data["type"] = "helm"
	}
	return secretFile{
		APIVersion: "v1",
		Kind:       "Secret",
		Metadata:   metadata{Name: secretName(u), Labels: map[string]string{argocd.SecretTypeLabel: "repository"}},
		StringData: data,
	}
}

// flagOfKey maps a key of the Secret to the flag that sets it.
var flagOfKey = map[string]string{"sshPrivateKey": "--ssh-key-file", "tlsCAData": "--ca-file", "proxy": "--proxy"}

// applyTo changes the settings that the operator has given, and checks the result.
func (r Repo) applyTo(a *api.Access, u api.RepoURL) error {
	if err := r.checkFlagsFit(u); err != nil {
		return err
	}
	err := errors.Join(
		readFlagFile("--token-file", r.TokenFile, &a.Password),
		readFlagFile("--ssh-key-file", r.SSHKeyFile, &a.SSHKey),
		readFlagFile("--known-hosts", r.KnownHostsFile, &a.KnownHosts),
		readFlagFile("--ca-file", r.CAFile, &a.CA),
	)
	if err != nil {
		return err
	}

	if r.TokenFile != "" {
		a.BearerToken = ""
	}
	a.Username = cmp.Or(r.Username, a.Username)
	a.Proxy = cmp.Or(r.Proxy, a.Proxy)
	a.From = "the command line"
	if u.Scheme == "ssh" && a.KnownHosts == "" {
		// The daemon runs as another user, and would not find the operator's known_hosts file.
		a.KnownHosts = source.OwnHostKeys(u)
	}

	if key, problem := argocd.CheckAccess(*a); problem != "" {
		return fmt.Errorf("%s: %s", cmp.Or(flagOfKey[key], key), problem)
	}
	return nil
}

func (r Repo) checkFlagsFit(u api.RepoURL) error {
	switch isSSH := u.Scheme == "ssh"; {
	case isSSH && (r.TokenFile != "" || r.CAFile != ""):
		return errors.New("--token-file and --ca-file are for HTTPS; " +
			"an SSH address takes --ssh-key-file and --known-hosts")
	case !isSSH && (r.SSHKeyFile != "" || r.KnownHostsFile != ""):
		return errors.New("--ssh-key-file and --known-hosts are for SSH; " +
			"write the address as git@host:path or ssh://host/path")
	}
	return nil
}

// readFlagFile sets a value to the content of the file that a flag names. It does nothing if the flag was not given.
func readFlagFile(flag, file string, value *string) error {
	if file == "" {
		return nil
	}
	text, err := readText(file)
	if err != nil {
		return fmt.Errorf("%s: %w; check the file", flag, err)
	}
	*value = text
	return nil
}

func readText(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	if data, err = manifest.Text(data); err != nil {
		return "", err
	}
	text := strings.TrimSpace(strings.ReplaceAll(string(data), "\r\n", "\n"))
	if text == "" {
		return "", fmt.Errorf("%s is empty", file)
	}
	return text, nil
}

// probe connects to the repository, and returns the access that worked. Most servers take a token as a password, but
// some take it only as a bearer token.
func probe(
	ctx context.Context, credentials api.Credentials, u api.RepoURL, access api.Access, isHelm bool,
) (api.Access, error) {
	scratch, err := os.MkdirTemp("", "reckon-probe-")
	if err != nil {
		return access, err
	}
	defer os.RemoveAll(scratch)
	sources := source.New(scratch, source.DefaultDeadlines)
	defer sources.Close()

	try := sources.Probe
	if isHelm {
		try = sources.ProbeCharts
	}
	err = try(ctx, u, credentials.With(u, access))
	onlyToken := access.Password != "" && access.Username == ""
	if !errors.Is(err, source.ErrRefused) || !onlyToken {
		return access, err
	}

	bearer := access
	bearer.BearerToken = access.Password
	bearer.Password = ""
	if bearerErr := try(ctx, u, credentials.With(u, bearer)); bearerErr != nil {
		return access, err
	}
	return bearer, nil
}
