package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
)

// RepoURL is the address of a repository, with its credentials set apart so that printing it is always safe.
// The exported fields are normalized, for comparing. What a server is sent comes from Address.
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
	// rawHost and rawPath are the host and the escaped path as they were written, if normalizing has changed them.
	rawHost, rawPath string
	// query is that of a chart repository. It often holds a token.
	query string
}

var (
	scpLike      = regexp.MustCompile(`^(?:([^@/:]+)@)?(\[[^\]]+\]|[^@/:]+):([^/].*|/[^/].*)$`)
	defaultPorts = map[string]string{"https": "443", "http": "80", "ssh": "22", "oci": "443"}
	registry     = regexp.MustCompile(`^(localhost|[\w-]+(\.[\w-]+)+|[\w.-]+:\d+)(/[\w./-]*)?$`)
	dotSegment   = regexp.MustCompile(`/\.\.?(/|$)`)
)

// ErrNotAddress is the error for a text that has none of the forms of a repository's address.
var ErrNotAddress = errors.New("not a repository address; " + RepoForms)

// RepoForms is the remedy for an address that is wrong or missing.
const RepoForms = "write https://host/path, git@host:path, ssh://host/path, file:///path or an absolute path"

// ParseRepoURL reads the forms that git does, except for the plain git:// protocol.
func ParseRepoURL(text string) (RepoURL, error) {
	u, err := parseAddress(text)
	if u.HasQuery() {
		return RepoURL{}, ErrNotAddress
	}
	return u, err
}

func parseAddress(text string) (RepoURL, error) {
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
	if err != nil || parsed.Hostname() == "" || parsed.Fragment != "" {
		return RepoURL{}, ErrNotAddress
	}
	if parsed.Scheme == "git+ssh" || parsed.Scheme == "ssh+git" {
		parsed.Scheme = "ssh"
	}
	if defaultPorts[parsed.Scheme] == "" {
		return RepoURL{}, fmt.Errorf("the scheme %q is not supported; %s", parsed.Scheme, RepoForms)
	}

	u := FromURL(parsed)
	if u.HasQuery() && !u.isHTTP() {
		return RepoURL{}, ErrNotAddress
	}
	return u, nil
}

// FromURL converts an address with a host.
func FromURL(parsed *url.URL) RepoURL {
	u := RepoURL{
		Scheme: parsed.Scheme,
		Host:   strings.TrimSuffix(strings.ToLower(parsed.Host), ":"+defaultPorts[parsed.Scheme]),
		Path:   strings.TrimSuffix(path.Clean("/"+parsed.Path), "/"),
		User:   parsed.User.Username(),
		query:  parsed.RawQuery,
	}
	u.password, _ = parsed.User.Password()
	if u.Scheme != "ssh" && parsed.Host != u.Host {
		u.rawHost = parsed.Host
	}

	// Projects and Secrets are matched against Path, so a server must not get to resolve ".." in its own way.
	written := strings.TrimRight(parsed.EscapedPath(), "/")
	if u.isHTTP() && written != u.EscapedPath() && !dotSegment.MatchString(parsed.Path) {
		u.rawPath = written
	}
	return u
}

// ParseChartURL also reads a registry with no scheme, as Argo CD writes one, and an HTTP address with a query.
func ParseChartURL(text string) (RepoURL, error) {
	text = strings.TrimSpace(text)
	if !registry.MatchString(text) {
		return parseAddress(text)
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

// HasQuery reports whether the address has a query, which only a chart repository's may.
func (u RepoURL) HasQuery() bool { return u.query != "" }

func (u RepoURL) isHTTP() bool { return u.Scheme == "http" || u.Scheme == "https" }

// SameServer reports whether two addresses lead to the same port of the same host, by the same protocol.
// A registry speaks HTTP too.
func (u RepoURL) SameServer(other RepoURL) bool {
	sameProtocol := u.Scheme == other.Scheme ||
		u.isHTTP() && other.Scheme == "oci" ||
		u.Scheme == "oci" && other.isHTTP()
	return sameProtocol && u.Hostname() == other.Hostname() && u.port() == other.port()
}

func (u RepoURL) port() string {
	return cmp.Or((&url.URL{Host: u.Host}).Port(), defaultPorts[u.Scheme])
}

// WrittenHost is the host and the port as they were written.
func (u RepoURL) WrittenHost() string { return cmp.Or(u.rawHost, u.Host) }

// EscapedPath is the path of an HTTP address as it was written, without a slash at its end.
func (u RepoURL) EscapedPath() string {
	return cmp.Or(u.rawPath, (&url.URL{Path: u.Path}).EscapedPath())
}

// Address is the address as it was written, without a login. It is not safe to print, since it has the query.
func (u RepoURL) Address() string {
	if !u.isHTTP() && u.Scheme != "oci" {
		return u.String()
	}
	address := u.Scheme + "://" + u.WrittenHost() + u.EscapedPath()
	if u.HasQuery() {
		address += "?" + u.query
	}
	return address
}

// Hostname is the host without its port.
func (u RepoURL) Hostname() string { return (&url.URL{Host: u.Host}).Hostname() }

// String is the normalized address without credentials. Cached renders and bundles hold it, so it must not change.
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

// Join resolves a relative address, such as a submodule's.
func (u RepoURL) Join(relative string) RepoURL {
	if u.isHTTP() {
		u.rawPath = path.Join("/", strings.TrimSuffix(u.EscapedPath(), "/.git"), relative)
	}
	if u.Path == "" && u.Scheme != "ssh" {
		u.Path = "/"
	}
	u.Path = path.Join(strings.TrimSuffix(u.Path, "/.git"), relative)
	return u
}

// SplitName splits the address of a registry's repository before its last part.
func (u RepoURL) SplitName() (parent RepoURL, name string) {
	name = path.Base(u.Path)
	u.Path = strings.TrimSuffix(path.Dir(u.Path), "/")
	return u, name
}
