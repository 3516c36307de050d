package flux

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/store/model"
)

// Secrets holds the Secrets of conf.d that are not Argo CD's.
//
// A login goes only to the address of a source in conf.d that names its Secret. If a source from git could name one,
// whoever writes to git could have the login sent to a server of their own.
type Secrets map[model.ResourceKey]*secret

type secret struct {
	values map[string]string
	// place is where it is defined.
	place string
	// named is set once a source of conf.d has referred to it.
	named bool
}

// KeyOf returns the key by which Flux's objects refer to a ConfigMap or a Secret of conf.d.
func KeyOf(kind string, metadata decode.Metadata) model.ResourceKey {
	return model.ResourceKey{Kind: kind, Namespace: cmp.Or(metadata.Namespace, defaultNamespace), Name: metadata.Name}
}

// Add reads a Secret.
func (s Secrets) Add(d *decode.Decoder, written decode.KeyValues) {
	values := written.SecretValues(d)
	if identity := values["identity"]; identity != "" {
		if _, err := ssh.ParsePrivateKey([]byte(identity)); err != nil {
			const format = "is not a usable private key (%v); give the private half, with no passphrase"
			d.Errorf(written.Field("identity"), format, err)
		}
	}
	if _, has := values["githubAppID"]; has {
		d.Errorf(written.Field("githubAppID"), "this login is not supported; use a token or an SSH key")
	}
	if text, has := values[dockerConfigKey]; has && json.Unmarshal([]byte(text), &dockerConfig{}) != nil {
		d.Errorf(written.Field(dockerConfigKey), "is not JSON; make it with 'kubectl create secret docker-registry'")
	}
	s[KeyOf("Secret", written.Metadata)] = &secret{values: values, place: fmt.Sprintf("%s:%d", d.File, d.Line())}
}

// InUse reports whether a Secret has a purpose. Call it after Login.
func (s Secrets) InUse(key model.ResourceKey) bool {
	values := s[key].values
	return s[key].named || len(api.AgeKeysIn(values))+len(api.PublicKeysIn(values)) > 0
}

// AgeKeys returns the keys for SOPS in all the Secrets.
func (s Secrets) AgeKeys() (keys []string) {
	for _, key := range slices.SortedFunc(maps.Keys(s), model.ResourceKey.Compare) {
		keys = append(keys, api.AgeKeysIn(s[key].values)...)
	}
	return keys
}

// Login returns the access that the Secrets give to the server of an object of conf.d, if it names any of them.
func (s Secrets) Login(def *Definition) (_ api.Repository, found bool) {
	c := def.connection()
	var access api.Access
	read := func(ref localReference) map[string]string {
		named := s[def.id.beside("Secret", ref.Name)]
		if named == nil {
			return nil
		}
		named.named = true
		access.From = cmp.Or(access.From, named.place)
		return named.values
	}

	login, certificates, proxy := read(c.SecretRef), read(c.CertSecretRef), read(c.ProxySecretRef)
	addLogin(&access, login, c.URL.Host)
	addCertificates(&access, login)
	addCertificates(&access, certificates)
	access.Proxy = proxyAddress(proxy)
	return api.Repository{URL: c.URL, Access: access}, access.From != "" && def.Problems.Err() == nil
}

// connection is zero for an object that names no server.
func (def *Definition) connection() connection {
	switch {
	case def.git != nil:
		return def.git.connection
	case def.oci != nil:
		return def.oci.connection
	case def.helmRepository != nil:
		return def.helmRepository.connection
	case def.release != nil && def.release.Chart != nil:
		return def.release.Chart.Spec.connection
	}
	return connection{}
}

// oneLine drops the line break at the end of a value that was made with echo or a block scalar.
func oneLine(value string) string { return strings.TrimRight(value, "\r\n") }

func addLogin(access *api.Access, values map[string]string, host string) {
	access.Username, access.Password = oneLine(values["username"]), oneLine(values["password"])
	access.BearerToken = oneLine(values["bearerToken"])
	access.SSHKey, access.KnownHosts = values["identity"], values["known_hosts"]

	var docker dockerConfig
	if json.Unmarshal([]byte(values[dockerConfigKey]), &docker) == nil {
		access.Username, access.Password = docker.login(host)
	}
}

func addCertificates(access *api.Access, values map[string]string) {
	access.CA = cmp.Or(values["ca.crt"], values["caFile"], access.CA)
	access.ClientCert = cmp.Or(values["tls.crt"], values["certFile"], access.ClientCert)
	access.ClientKey = cmp.Or(values["tls.key"], values["keyFile"], access.ClientKey)
}

func proxyAddress(values map[string]string) string {
	address := oneLine(values["address"])
	parsed, err := url.Parse(address)
	if err != nil || values["username"] == "" {
		// An address that does not parse is refused when it is used.
		return address
	}
	parsed.User = url.UserPassword(oneLine(values["username"]), oneLine(values["password"]))
	return parsed.String()
}

const dockerConfigKey = ".dockerconfigjson"

type dockerConfig struct {
	Auths map[string]struct {
		Username, Password string
		// Auth is username:password. The decoder of JSON takes it out of base64.
		Auth []byte
	}
}

func (c dockerConfig) login(host string) (username, password string) {
	for _, server := range slices.Sorted(maps.Keys(c.Auths)) {
		name := strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://")
		name, _, _ = strings.Cut(name, "/")
		if name != host && "index."+host != name {
			continue
		}
		entry := c.Auths[server]
		username, password, _ = strings.Cut(string(entry.Auth), ":")
		return cmp.Or(entry.Username, username), cmp.Or(entry.Password, password)
	}
	return "", ""
}

// checkSecrets warns of a source that names a Secret, if the node has nothing for its server in that Secret's place.
// Of a source in conf.d it warns only the applications there, and not every one below them.
func (t *translation) checkSecrets(field string, source *Definition, c connection, ref api.SourceRef) {
	name := cmp.Or(c.SecretRef.Name, c.CertSecretRef.Name, c.ProxySecretRef.Name)
	credentials := t.catalog.credentials
	hasLogin := cmp.Or(credentials.For(c.URL).From, credentials.For(ref.RepoURL).From) != ""
	if name == "" || hasLogin || c.URL.Local() || source.parent == "" && t.def.parent != "" {
		return
	}
	remedy := "run 'reckon repo add " + c.URL.String() + "'"
	if source.parent == "" {
		remedy = "copy the Secret to conf.d, or " + remedy
	}
	const format = "the %s names the Secret %s, which is not read from the cluster; if the server needs a login, %s"
	t.d.Warnf(field, format, source.id, name, remedy)
}
