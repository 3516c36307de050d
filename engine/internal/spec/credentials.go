package spec

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
)

// SecretTypeLabel marks the Secrets that configure Argo CD.
const SecretTypeLabel = "argocd.argoproj.io/secret-type" //nolint:gosec // A label's name.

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

// Credentials holds what conf.d says about repositories.
type Credentials struct {
	repositories []repository
	knownHosts   string
	authorities  map[string]string
}

type repository struct {
	url  RepoURL
	name string
	// prefix is what an identity must start with, for a repo-creds Secret.
	prefix string
	access Access
}

// For returns the access for a repository: from its own Secret, else from the
// longest repo-creds prefix, else from the address itself.
func (c Credentials) For(u RepoURL) Access {
	return c.With(u, c.Own(u))
}

// Own returns what a repository's own Secret holds. From is empty if it has none.
func (c Credentials) Own(u RepoURL) Access {
	for _, r := range c.repositories {
		if r.prefix == "" && r.url.Identity() == u.Identity() {
			return r.access
		}
	}
	return Access{}
}

// Named returns the repository whose Secret has a name, by which a chart may ask for it.
func (c Credentials) Named(name string) (RepoURL, bool) {
	for _, r := range c.repositories {
		if r.prefix == "" && r.name == name {
			return r.url, true
		}
	}
	return RepoURL{}, false
}

// With is what For would return if the repository's own Secret held own.
func (c Credentials) With(u RepoURL, own Access) Access {
	var inherited Access
	longest := 0
	for _, r := range c.repositories {
		// An identity ends its host with a slash, so a prefix never reaches another host.
		if len(r.prefix) > longest && strings.HasPrefix(u.Identity(), r.prefix) {
			inherited, longest = r.access, len(r.prefix)
		}
	}
	a := own
	if !own.authenticates() && longest > 0 {
		a = inherited
		a.Insecure, a.PlainHTTP = own.Insecure || inherited.Insecure, own.PlainHTTP || inherited.PlainHTTP
		a.Proxy, a.NoProxy = cmp.Or(own.Proxy, inherited.Proxy), cmp.Or(own.NoProxy, inherited.NoProxy)
		a.CA, a.KnownHosts = own.CA+"\n"+inherited.CA, own.KnownHosts+"\n"+inherited.KnownHosts
	}
	if !a.authenticates() && u.HasCredentials() {
		a.Username, a.Password = u.User, u.password
	}
	a.KnownHosts = strings.TrimSpace(a.KnownHosts + "\n" + c.knownHosts)
	a.CA = strings.TrimSpace(a.CA + "\n" + c.authorities[u.Hostname()])
	return a
}

func (a Access) authenticates() bool {
	return a.Username != "" || a.Password != "" || a.BearerToken != "" || a.SSHKey != "" || a.ClientCert != ""
}

// Secrets lists the values that must not appear in a message.
func (a Access) Secrets() []string {
	secret := cmp.Or(a.Password, a.Username)
	return nonEmpty([]string{secret, a.BearerToken, base64.StdEncoding.EncodeToString([]byte(a.Username + ":" + a.Password))})
}

// keyValues is a Secret or a ConfigMap.
type keyValues struct {
	open
	Metadata   Metadata          `json:"metadata"`
	Data       map[string]string `json:"data"`
	StringData map[string]string `json:"stringData"`
}

// secretValues merges data and stringData, and says which field holds each key.
func (s keyValues) secretValues(d *decoder) (values map[string]string, field func(string) string) {
	values = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(s.Data)) {
		plain, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(s.Data[key]), ""))
		if err != nil {
			d.errorf("data."+key, "is not base64; encode it, or move it under stringData")
		}
		values[key] = string(plain)
	}
	maps.Copy(values, s.StringData)
	return values, func(key string) string {
		if _, ok := s.Data[key]; ok {
			return "data." + key
		}
		return "stringData." + key
	}
}

var (
	repositoryKeys = []string{
		"url", "type", "name", "project", "username", "password", "bearerToken", "sshPrivateKey", "sshKnownHosts",
		"tlsClientCertData", "tlsClientCertKey", "tlsCAData", "insecure", "insecureIgnoreHostKey", "proxy", "noProxy",
		"forceHttpBasicAuth", "depth", "enableOCI", "insecureOCIForceHttp",
	}
	// unsupportedLogins would leave the repository without the credentials meant for it.
	unsupportedLogins = []string{"githubAppPrivateKey", "gcpServiceAccountKey", "useAzureWorkloadIdentity"}
)

func (c *Credentials) addSecret(d *decoder, s keyValues, prefix bool) {
	values, field := s.secretValues(d)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch {
		case values[key] == "" || values[key] == "false" || slices.Contains(repositoryKeys, key):
		case slices.Contains(unsupportedLogins, key):
			d.errorf(field(key), "this login is not supported; use a token or an SSH key")
		default:
			d.warnf(field(key), "is ignored; %s", hint(key, repositoryKeys))
		}
	}
	address, parse := strings.TrimSpace(values["url"]), ParseRepoURL
	switch kind := cmp.Or(strings.TrimSpace(values["type"]), "git"); {
	case kind == "helm" || kind == "oci" || values["enableOCI"] == "true":
		parse = ParseChartURL
	case kind != "git":
		d.errorf(field("type"), "%q is not known; choose from git, helm, oci", kind)
	case prefix && !strings.Contains(address, "/"):
		address = "ssh://" + strings.Replace(address, ":", "/", 1)
	}
	u, err := parse(address)
	if err != nil {
		d.errorf(field("url"), "%v", err)
	}
	access := accessFrom(values)
	access.From = d.file + ":" + strconv.Itoa(d.lines[""])
	if key, problem := access.Check(); problem != "" {
		d.errorf(field(key), "%s", problem)
	}
	r := repository{url: u, name: values["name"], access: access}
	if prefix {
		if r.prefix = u.Identity(); strings.HasSuffix(address, "/") {
			r.prefix = strings.TrimSuffix(r.prefix, "/") + "/"
		}
	}
	if d.problems.Err() == nil {
		c.repositories = append(c.repositories, r)
	}
}

func accessFrom(values map[string]string) Access {
	// A value made with echo or a block scalar ends in a newline that is no part of it.
	line := func(key string) string { return strings.TrimRight(values[key], "\r\n") }
	return Access{
		Username: line("username"), Password: line("password"), BearerToken: line("bearerToken"),
		SSHKey: values["sshPrivateKey"], KnownHosts: values["sshKnownHosts"],
		ClientCert: values["tlsClientCertData"], ClientKey: values["tlsClientCertKey"], CA: values["tlsCAData"],
		Insecure:  line("insecure") == "true" || line("insecureIgnoreHostKey") == "true",
		PlainHTTP: line("insecureOCIForceHttp") == "true",
		Proxy:     line("proxy"), NoProxy: line("noProxy"),
	}
}

// Values is the inverse of accessFrom: the keys of a repository Secret.
func (a Access) Values() map[string]string {
	values := map[string]string{
		"username": a.Username, "password": a.Password, "bearerToken": a.BearerToken,
		"sshPrivateKey": a.SSHKey, "sshKnownHosts": a.KnownHosts, "tlsClientCertData": a.ClientCert,
		"tlsClientCertKey": a.ClientKey, "tlsCAData": a.CA, "proxy": a.Proxy, "noProxy": a.NoProxy,
	}
	if a.Insecure {
		values["insecure"] = "true"
	}
	if a.PlainHTTP {
		values["insecureOCIForceHttp"] = "true"
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values
}

// Check names the first Secret key whose value is unusable, and says why.
func (a Access) Check() (key, problem string) {
	if a.SSHKey != "" {
		if _, err := ssh.ParsePrivateKey([]byte(a.SSHKey)); err != nil {
			return "sshPrivateKey", "is not a usable private key (" + err.Error() + "); give the private half, with no passphrase"
		}
	}
	if a.ClientCert != "" || a.ClientKey != "" {
		if _, err := tls.X509KeyPair([]byte(a.ClientCert), []byte(a.ClientKey)); err != nil {
			return "tlsClientCertData", "does not make a pair with tlsClientCertKey; give both in PEM form"
		}
	}
	if a.CA != "" && !isCertificate(a.CA) {
		return "tlsCAData", notCertificate
	}
	if proxy, err := url.Parse(a.Proxy); a.Proxy != "" && (err != nil || proxy.Host == "") {
		return "proxy", "is not a URL; write it like http://proxy.example:3128"
	}
	return "", ""
}

const notCertificate = "holds no certificate; give one in PEM form"

func isCertificate(pem string) bool { return x509.NewCertPool().AppendCertsFromPEM([]byte(pem)) }

func (c *Credentials) addAuthorities(d *decoder, data map[string]string) {
	if c.authorities == nil {
		c.authorities = map[string]string{}
	}
	for _, host := range slices.Sorted(maps.Keys(data)) {
		if isCertificate(data[host]) {
			c.authorities[strings.ToLower(host)] += data[host] + "\n"
		} else {
			d.errorf("data."+host, notCertificate)
		}
	}
}
