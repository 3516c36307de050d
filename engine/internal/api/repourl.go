package api

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
)

// RepoURL is the address of a git repository, with its credentials set apart so
// that printing it is always safe.
type RepoURL struct {
	// Scheme is https, http, ssh, file or oci.
	Scheme string
	// Host includes a port unless that is the default one.
	Host string
	// Path has no leading slash for an scp-style address, and is then relative
	// to the user's home.
	Path           string
	User, password string
	// bare is set for a registry that was written with no scheme.
	bare bool
}

var (
	scpLike      = regexp.MustCompile(`^(?:([^@/:]+)@)?(\[[^\]]+\]|[^@/:]+):([^/].*|/[^/].*)$`)
	defaultPorts = map[string]string{"https": ":443", "http": ":80", "ssh": ":22", "oci": ":443"}
	registry     = regexp.MustCompile(`^(localhost|[\w-]+(\.[\w-]+)+|[\w.-]+:\d+)(/[\w./-]*)?$`)
)

// ErrNotAddress is the error for a text that has none of the forms of a repository's address.
var ErrNotAddress = errors.New("not a repository address; " + RepoForms)

// RepoForms is the remedy for an address that is wrong or missing.
const RepoForms = "write https://host/path, git@host:path, ssh://host/path, file:///path or an absolute path"

// ParseRepoURL reads the forms that git does, except for the plain git:// protocol.
func ParseRepoURL(text string) (RepoURL, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "/") {
		return RepoURL{Scheme: "file", Path: path.Clean(text)}, nil
	}
	if rest, ok := strings.CutPrefix(text, "file://"); ok {
		return parseFileURL(rest)
	}
	if !strings.Contains(text, "://") {
		if match := scpLike.FindStringSubmatch(text); match != nil && !strings.Contains(match[3], "@") {
			return RepoURL{Scheme: "ssh", User: match[1], Host: strings.ToLower(match[2]), Path: match[3]}, nil
		}
		return RepoURL{}, ErrNotAddress
	}
	// The parser's errors quote the address, which may hold a token.
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || parsed.RawQuery != "" || parsed.Fragment != "" {
		return RepoURL{}, ErrNotAddress
	}
	port, known := defaultPorts[parsed.Scheme]
	if !known {
		return RepoURL{}, fmt.Errorf("the scheme %q is not supported; %s", parsed.Scheme, RepoForms)
	}
	password, _ := parsed.User.Password()
	return RepoURL{
		Scheme: parsed.Scheme, Host: strings.TrimSuffix(strings.ToLower(parsed.Host), port),
		Path: strings.TrimSuffix(path.Clean("/"+parsed.Path), "/"), User: parsed.User.Username(), password: password,
	}, nil
}

// ParseChartURL also reads a registry with no scheme, as Argo CD writes one.
func ParseChartURL(text string) (RepoURL, error) {
	text = strings.TrimSpace(text)
	if !registry.MatchString(text) {
		return ParseRepoURL(text)
	}
	u, err := ParseRepoURL("oci://" + text)
	u.bare = true
	return u, err
}

func parseFileURL(rest string) (RepoURL, error) {
	rest = strings.TrimPrefix(rest, "localhost")
	if !strings.HasPrefix(rest, "/") {
		return RepoURL{}, errors.New("a file URL needs an absolute path, and so three slashes; write file:///srv/repo")
	}
	if unescaped, err := url.PathUnescape(rest); err == nil {
		rest = unescaped
	}
	return RepoURL{Scheme: "file", Path: path.Clean(rest)}, nil
}

// UnmarshalText lets a configuration hold a RepoURL.
func (u *RepoURL) UnmarshalText(text []byte) (err error) {
	*u, err = ParseChartURL(string(text))
	return err
}

// MarshalText writes String.
func (u RepoURL) MarshalText() ([]byte, error) { return []byte(u.String()), nil }

// Local reports whether the repository is a folder on this node.
func (u RepoURL) Local() bool { return u.Scheme == "file" }

// Bare reports whether the address was written with no scheme, which only a registry of charts may be.
func (u RepoURL) Bare() bool { return u.bare }

// HasCredentials reports whether the address was written with a secret in it.
// Over HTTP that includes a lone user name, which is often a token.
func (u RepoURL) HasCredentials() bool { return u.password != "" || u.User != "" && u.Scheme != "ssh" }

// Hostname is the host without its port.
func (u RepoURL) Hostname() string { return (&url.URL{Host: u.Host}).Hostname() }

// String is the address without credentials.
func (u RepoURL) String() string {
	user := ""
	if u.Scheme == "ssh" && u.User != "" {
		user = u.User + "@"
	}
	switch {
	case u.Scheme == "" || u.Local():
		return u.Path
	case u.Scheme == "ssh" && !strings.HasPrefix(u.Path, "/"):
		return user + u.Host + ":" + u.Path
	default:
		return u.Scheme + "://" + user + u.Host + (&url.URL{Path: u.Path}).EscapedPath()
	}
}

// Identity is the same for the spellings that Argo CD treats as one repository.
func (u RepoURL) Identity() string {
	if u.Local() {
		return u.Path
	}
	name := strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git")
	return strings.ToLower(u.Scheme + "://" + u.Host + "/" + name)
}

// Join resolves a submodule's relative address.
func (u RepoURL) Join(relative string) RepoURL {
	u.Path = path.Join(strings.TrimSuffix(u.Path, "/.git"), relative)
	return u
}
