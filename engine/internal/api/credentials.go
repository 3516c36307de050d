package api

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
)

// Access is all that is needed to reach one repository. It holds secrets.
type Access struct {
	Username, Password, BearerToken string
	SSHKey, KnownHosts              string
	ClientCert, ClientKey, CA       string
	Insecure, PlainHTTP             bool
	Proxy, NoProxy                  string
	// From is the place of the Secret that gave the credentials, if any.
	From string
}

// Authenticates reports whether there is a login of any kind.
func (a Access) Authenticates() bool {
	return a.Username != "" || a.Password != "" || a.BearerToken != "" || a.SSHKey != "" || a.ClientCert != ""
}

// Secrets lists the values that must not appear in a message.
func (a Access) Secrets() []string {
	// A user name with no password is a token.
	secret := cmp.Or(a.Password, a.Username)
	basicAuth := base64.StdEncoding.EncodeToString([]byte(a.Username + ":" + a.Password))
	return nonEmpty(secret, a.BearerToken, basicAuth)
}

// Credentials holds what the node's configuration says about repositories.
type Credentials struct {
	Repositories []Repository
	Templates    []CredentialTemplate
	// KnownHosts holds SSH host keys for every repository.
	KnownHosts string
	// Authorities holds CA certificates by host name.
	Authorities map[string]string
}

// Repository is the access to one repository.
type Repository struct {
	URL RepoURL
	// Name is what a chart may call the repository.
	Name   string
	Access Access
}

// CredentialTemplate is the access to every repository whose identity starts with Prefix.
type CredentialTemplate struct {
	Prefix string
	Access Access
}

// For returns the access to a repository. The login is the repository's own, else that of the template with the
// longest prefix, else that of the registry around it, else the one in the address.
func (c Credentials) For(u RepoURL) Access {
	return c.With(u, c.Own(u))
}

// Own returns the access that is defined for exactly this repository. From is empty if there is none.
func (c Credentials) Own(u RepoURL) Access {
	for _, r := range c.Repositories {
		if r.URL.Identity() == u.Identity() {
			return r.Access
		}
	}
	return Access{}
}

// Named returns the address of the repository that has a name.
func (c Credentials) Named(name string) (RepoURL, bool) {
	for _, r := range c.Repositories {
		if r.Name == name {
			return r.URL, true
		}
	}
	return RepoURL{}, false
}

// With returns what For would, if the repository's own access were own.
func (c Credentials) With(u RepoURL, own Access) Access {
	access := own
	if template := c.templateFor(u); template.Prefix != "" && !own.Authenticates() {
		access = inherit(own, template.Access)
	}
	for _, around := range c.registriesAround(u) {
		if !access.Authenticates() {
			access = inherit(access, around.Access)
		}
	}
	if !access.Authenticates() && u.HasCredentials() {
		access.Username, access.Password = u.User, u.password
	}
	access.KnownHosts = strings.TrimSpace(access.KnownHosts + "\n" + c.KnownHosts)
	access.CA = strings.TrimSpace(access.CA + "\n" + c.Authorities[u.Hostname()])
	return access
}

// templateFor returns the template with the longest prefix that fits. It is zero if none fits.
func (c Credentials) templateFor(u RepoURL) CredentialTemplate {
	var best CredentialTemplate
	for _, template := range c.Templates {
		// An identity ends its host with a slash, so a prefix never reaches another host.
		if len(template.Prefix) > len(best.Prefix) && strings.HasPrefix(u.Identity(), template.Prefix) {
			best = template
		}
	}
	return best
}

// registriesAround returns the registries that an address lies below, nearest first. Helm logs in to
// a whole registry, so Argo CD's Secret for a host serves every chart on it.
func (c Credentials) registriesAround(u RepoURL) []Repository {
	var around []Repository
	for _, r := range c.Repositories {
		prefix := strings.TrimSuffix(r.URL.Identity(), "/") + "/"
		if r.URL.Scheme == "oci" && u.Identity() != prefix && strings.HasPrefix(u.Identity(), prefix) {
			around = append(around, r)
		}
	}
	slices.SortStableFunc(around, func(a, b Repository) int { return len(b.URL.Path) - len(a.URL.Path) })
	return around
}

// inherit takes the login from a template, and keeps what the repository itself says about the connection.
func inherit(own, template Access) Access {
	access := template
	access.Insecure = own.Insecure || template.Insecure
	access.PlainHTTP = own.PlainHTTP || template.PlainHTTP
	access.Proxy = cmp.Or(own.Proxy, template.Proxy)
	access.NoProxy = cmp.Or(own.NoProxy, template.NoProxy)
	access.CA = own.CA + "\n" + template.CA
	access.KnownHosts = own.KnownHosts + "\n" + template.KnownHosts
	return access
}
