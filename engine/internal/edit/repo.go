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

// AddRepo tests the access to a repository, then writes its Secret and returns
// the file, which only its owner can read. What an earlier call wrote stays
// unless it is given again.
func AddRepo(ctx context.Context, dir string, r Repo) (string, error) {
	u, err := parseRepo(r.URL)
	if registry, _ := api.ParseChartURL(r.URL); registry.Scheme == "oci" && (r.Helm || err == nil && u.Scheme == "oci") {
		u, err, r.Helm = registry, nil, true
	}
	if err != nil {
		return "", err
	}
	name := secretName(u)
	file := filepath.Join(config.Folder(dir), name+".yaml")
	credentials := config.Load(dir, nil).Credentials
	own := credentials.Own(u)
	if own.From != "" && !strings.HasPrefix(own.From, file+":") {
		return "", fmt.Errorf("%s already has a Secret, at %s; edit or remove that one", u, own.From)
	}
	if own, err = r.layOver(own, u); err != nil {
		return "", err
	}
	if own, err = probe(ctx, credentials, u, own, r.Helm); err != nil {
		return "", fmt.Errorf("%w; nothing was written", err)
	}
	doc := secretFile{"v1", "Secret", metadata{name, map[string]string{argocd.SecretTypeLabel: "repository"}}, argocd.SecretData(own)}
	doc.StringData["type"], doc.StringData["url"] = "git", u.String()
	if r.Helm {
		doc.StringData["type"] = "helm"
	}
	return file, write(file, doc, 0o600)
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func secretName(u api.RepoURL) string {
	base := strings.Trim(notInName.ReplaceAllString(strings.ToLower(path.Base(u.Identity())), "-"), "-")
	sum := sha256.Sum256([]byte(u.Identity()))
	return fmt.Sprintf("repo-%.40s-%x", base, sum[:3])
}

func (r Repo) layOver(a api.Access, u api.RepoURL) (api.Access, error) {
	if ssh := u.Scheme == "ssh"; ssh && r.TokenFile+r.CAFile != "" {
		return a, errors.New("--token-file and --ca-file are for HTTPS; an SSH address takes --ssh-key-file and --known-hosts")
	} else if !ssh && r.SSHKeyFile+r.KnownHostsFile != "" {
		return a, errors.New("--ssh-key-file and --known-hosts are for SSH; write the address as git@host:path or ssh://host/path")
	}
	var errs []error
	read := func(flag, file string, into *string) {
		if file == "" {
			return
		}
		data, err := os.ReadFile(file)
		if err == nil {
			data, err = manifest.Text(data)
		}
		if *into = strings.TrimSpace(strings.ReplaceAll(string(data), "\r\n", "\n")); err == nil && *into == "" {
			err = fmt.Errorf("%s is empty", file)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w; check the file", flag, err))
		}
	}
	read("--token-file", r.TokenFile, &a.Password)
	read("--ssh-key-file", r.SSHKeyFile, &a.SSHKey)
	read("--known-hosts", r.KnownHostsFile, &a.KnownHosts)
	read("--ca-file", r.CAFile, &a.CA)
	if r.TokenFile != "" {
		a.BearerToken = ""
	}
	a.Username, a.Proxy, a.From = cmp.Or(r.Username, a.Username), cmp.Or(r.Proxy, a.Proxy), "the command line"
	if u.Scheme == "ssh" && a.KnownHosts == "" {
		// The daemon runs as another user, and would not find this one's file.
		a.KnownHosts = source.OwnHostKeys(u)
	}
	flags := map[string]string{"sshPrivateKey": "--ssh-key-file", "tlsCAData": "--ca-file", "proxy": "--proxy"}
	if key, problem := argocd.CheckAccess(a); problem != "" && len(errs) == 0 {
		errs = append(errs, fmt.Errorf("%s: %s", cmp.Or(flags[key], key), problem))
	}
	return a, errors.Join(errs...)
}

// probe returns the access that worked. Most servers take a token as a password;
// some only as a bearer token.
func probe(ctx context.Context, credentials api.Credentials, u api.RepoURL, own api.Access, charts bool) (api.Access, error) {
	scratch, err := os.MkdirTemp("", "reckon-probe-")
	if err != nil {
		return own, err
	}
	defer os.RemoveAll(scratch)
	sources := source.New(scratch, source.DefaultDeadlines)
	defer sources.Close()
	try := sources.Probe
	if charts {
		try = sources.ProbeCharts
	}
	err = try(ctx, u, credentials.With(u, own))
	if errors.Is(err, source.ErrRefused) && own.Password != "" && own.Username == "" {
		bearer := own
		bearer.BearerToken, bearer.Password = own.Password, ""
		if try(ctx, u, credentials.With(u, bearer)) == nil {
			return bearer, nil
		}
	}
	return own, err
}
