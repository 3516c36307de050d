package argocd

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

var (
	repositoryKeys = []string{
		"url", "type", "name", "project", "username", "password", "bearerToken", "sshPrivateKey", "sshKnownHosts",
		"tlsClientCertData", "tlsClientCertKey", "tlsCAData", "insecure", "insecureIgnoreHostKey", "proxy", "noProxy",
		"forceHttpBasicAuth", "depth", "enableOCI", "insecureOCIForceHttp",
	}
	// To ignore one of unsupportedLogins would leave the repository without the credentials that are meant for it.
	unsupportedLogins = []string{"githubAppPrivateKey", "gcpServiceAccountKey", "useAzureWorkloadIdentity"}
)

// addRepository reads a Secret of the type repository. One with a mistake is left out.
func addRepository(d *decode.Decoder, s decode.KeyValues, credentials *api.Credentials) {
	values := readRepositoryKeys(d, s)
	u := readRepositoryURL(d, s, values, strings.TrimSpace(values["url"]))
	access := readAccess(d, s, values)
	if d.Problems.Err() == nil {
		repository := api.Repository{URL: u, Name: values["name"], Access: access}
		credentials.Repositories = append(credentials.Repositories, repository)
	}
}

// addCredentialTemplate reads a Secret of the type repo-creds. One with a mistake is left out.
func addCredentialTemplate(d *decode.Decoder, s decode.KeyValues, credentials *api.Credentials) {
	values := readRepositoryKeys(d, s)
	address := strings.TrimSpace(values["url"])
	if !holdsCharts(values) && !strings.Contains(address, "/") {
		// A prefix such as git@host or git@host:team is not a whole address.
		address = "ssh://" + strings.Replace(address, ":", "/", 1)
	}
	prefix := readRepositoryURL(d, s, values, address).Identity()
	if strings.HasSuffix(address, "/") {
		// The slash keeps team/ from reaching teammate.
		prefix = strings.TrimSuffix(prefix, "/") + "/"
	}
	access := readAccess(d, s, values)
	if d.Problems.Err() == nil {
		credentials.Templates = append(credentials.Templates, api.CredentialTemplate{Prefix: prefix, Access: access})
	}
}

// readRepositoryKeys returns a Secret's values, and notes each key that reckon cannot follow.
func readRepositoryKeys(d *decode.Decoder, s decode.KeyValues) map[string]string {
	values := s.SecretValues(d)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		unset := values[key] == "" || values[key] == "false"
		switch {
		case unset, slices.Contains(repositoryKeys, key):
		case slices.Contains(unsupportedLogins, key):
			d.Errorf(s.Field(key), "this login is not supported; use a token or an SSH key")
		default:
			d.Warnf(s.Field(key), "is ignored; %s", suggest.Hint(key, repositoryKeys))
		}
	}
	if kind := repositoryType(values); kind != "git" && !holdsCharts(values) {
		d.Errorf(s.Field("type"), "%q is not known; choose from git, helm, oci", kind)
	}
	return values
}

func repositoryType(values map[string]string) string {
	return cmp.Or(strings.TrimSpace(values["type"]), "git")
}

func holdsCharts(values map[string]string) bool {
	kind := repositoryType(values)
	return kind == "helm" || kind == "oci" || values["enableOCI"] == "true"
}

func readRepositoryURL(d *decode.Decoder, s decode.KeyValues, values map[string]string, address string) api.RepoURL {
	parse := api.ParseRepoURL
	if holdsCharts(values) {
		parse = api.ParseChartURL
	}
	u, err := parse(address)
	if err != nil {
		d.Errorf(s.Field("url"), "%v", err)
	}
	return u
}

func readAccess(d *decode.Decoder, s decode.KeyValues, values map[string]string) api.Access {
	// A value made with echo or a block scalar ends in a newline that is no part of it.
	line := func(key string) string { return strings.TrimRight(values[key], "\r\n") }
	access := api.Access{
		Username:    line("username"),
		Password:    line("password"),
		BearerToken: line("bearerToken"),
		SSHKey:      values["sshPrivateKey"],
		KnownHosts:  values["sshKnownHosts"],
		ClientCert:  values["tlsClientCertData"],
		ClientKey:   values["tlsClientCertKey"],
		CA:          values["tlsCAData"],
		Insecure:    line("insecure") == "true" || line("insecureIgnoreHostKey") == "true",
		PlainHTTP:   line("insecureOCIForceHttp") == "true",
		Proxy:       line("proxy"),
		NoProxy:     line("noProxy"),
		From:        fmt.Sprintf("%s:%d", d.File, d.Line()),
	}
	if key, problem := CheckAccess(access); problem != "" {
		d.Errorf(s.Field(key), "%s", problem)
	}
	return access
}

// SecretData returns the keys of the repository Secret that would give an access.
func SecretData(a api.Access) map[string]string {
	values := map[string]string{
		"username":          a.Username,
		"password":          a.Password,
		"bearerToken":       a.BearerToken,
		"sshPrivateKey":     a.SSHKey,
		"sshKnownHosts":     a.KnownHosts,
		"tlsClientCertData": a.ClientCert,
		"tlsClientCertKey":  a.ClientKey,
		"tlsCAData":         a.CA,
		"proxy":             a.Proxy,
		"noProxy":           a.NoProxy,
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

// CheckAccess names the first key of a repository Secret whose value cannot be used, and says why.
func CheckAccess(a api.Access) (key, problem string) {
	if a.SSHKey != "" {
		if _, err := ssh.ParsePrivateKey([]byte(a.SSHKey)); err != nil {
			problem = fmt.Sprintf("is not a usable private key (%v); give the private half, with no passphrase", err)
			return "sshPrivateKey", problem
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
	if a.Proxy != "" {
		if proxy, err := url.Parse(a.Proxy); err != nil || proxy.Host == "" {
			return "proxy", "is not a URL; write it like http://proxy.example:3128"
		}
	}
	return "", ""
}

const notCertificate = "holds no certificate; give one in PEM form"

func isCertificate(pem string) bool { return x509.NewCertPool().AppendCertsFromPEM([]byte(pem)) }

// addAuthorities reads argocd-tls-certs-cm, which holds CA certificates by host name.
func addAuthorities(d *decode.Decoder, data map[string]string, credentials *api.Credentials) {
	if credentials.Authorities == nil {
		credentials.Authorities = map[string]string{}
	}
	for _, host := range slices.Sorted(maps.Keys(data)) {
		if !isCertificate(data[host]) {
			d.Errorf("data."+host, notCertificate)
			continue
		}
		credentials.Authorities[strings.ToLower(host)] += data[host] + "\n"
	}
}
