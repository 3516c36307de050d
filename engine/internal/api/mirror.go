package api

import (
	"errors"
	"strings"
)

// Mirror says that whatever has an address that starts with From is fetched from To, followed by the rest.
type Mirror struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Mirrors is the node's list of mirrors. The one with the longest fitting From is used.
type Mirrors []Mirror

// addressPrefix is the start of an address, taken apart and normalized.
type addressPrefix struct {
	// scheme is empty for a registry that was written without one, a folder, and the form user@host:path.
	scheme string
	// rest ends its host with a slash or a colon, so that it cannot fit, or lead to, a host with a longer name.
	rest string
}

func parsePrefix(text string) addressPrefix {
	text = strings.TrimSpace(text)
	scheme, rest, hasScheme := strings.Cut(text, "://")
	if !hasScheme {
		scheme, rest = "", text
	}
	if isSCPLike := !hasScheme && strings.Contains(rest, "@"); isSCPLike {
		return addressPrefix{rest: rest}
	}
	scheme = strings.ToLower(scheme)
	host, path, _ := strings.Cut(rest, "/")
	host = strings.TrimSuffix(strings.ToLower(host), ":"+defaultPorts[scheme])
	return addressPrefix{scheme: scheme, rest: host + "/" + path}
}

func (p addressPrefix) String() string {
	if p.scheme == "" {
		return p.rest
	}
	return p.scheme + "://" + p.rest
}

// isFolder reports whether what follows the prefix starts a new name.
func (p addressPrefix) isFolder() bool {
	return strings.HasSuffix(p.rest, "/") || strings.HasSuffix(p.rest, ":")
}

// mayBeRegistry reports whether the prefix can stand for a registry. People write those with or without a scheme.
func (p addressPrefix) mayBeRegistry() bool {
	return p.scheme != "ssh" && p.scheme != "file" && !strings.HasPrefix(p.rest, "/") && !strings.Contains(p.rest, "@")
}

// Rewrite returns the address from which a repository or a file is fetched. mirrored is false if that is u itself.
// An address in a registry stays one, and plainHTTP is set if the mirror was written with http://.
func (all Mirrors) Rewrite(u RepoURL) (to RepoURL, plainHTTP, mirrored bool) {
	address := u.String()
	switch {
	case u.Scheme == "oci":
		address = u.Host + u.Path
	case u.isHTTP():
		address = u.Scheme + "://" + u.Host + u.EscapedPath()
	}

	target, rest, found := all.longestFit(address, u.Scheme == "oci")
	// An address from git must not climb out of the mirror.
	if !found || dotSegment.MatchString("/"+rest) {
		return u, false, false
	}
	if u.Scheme == "oci" {
		plainHTTP = target.scheme == "http"
		target.scheme = "oci"
	}
	to, err := parseAddress(target.String() + rest)
	if err != nil {
		return u, false, false
	}
	if to.isHTTP() {
		to.query = u.query
	}
	return to, plainHTTP, true
}

// longestFit returns where the best mirror for an address leads, and what is left of the address after its From.
func (all Mirrors) longestFit(address string, inRegistry bool) (target addressPrefix, rest string, found bool) {
	longest := 0
	for _, m := range all {
		from, to := parsePrefix(m.From), parsePrefix(m.To)
		prefix := from.String()
		if inRegistry {
			if !from.mayBeRegistry() || !to.mayBeRegistry() {
				continue
			}
			prefix = from.rest
		}
		// With the slash, a prefix that ends in one also fits the folder itself.
		left, fits := strings.CutPrefix(address+"/", prefix)
		if !fits || len(prefix) <= longest {
			continue
		}
		if from.isFolder() && !to.isFolder() {
			to.rest += "/"
		}
		longest, target, rest, found = len(prefix), to, strings.TrimSuffix(left, "/"), true
	}
	return target, rest, found
}

// CheckMirrorPrefix says why a text cannot be the From or the To of a mirror.
func CheckMirrorPrefix(text string) error {
	const remedy = "write it like https://git.example.com/, git@git.example.com: or docker.io/"
	if strings.ContainsAny(strings.TrimSpace(text), "*? ") {
		return errors.New("is a plain prefix, which has no wildcard, query or space; " + remedy)
	}
	u, err := ParseChartURL(parsePrefix(text).String() + "name")
	switch {
	case strings.TrimSpace(text) == "" || err != nil:
		return errors.New("is not the start of an address; " + remedy)
	case u.HasCredentials():
		return errors.New("has a login in it; give that to 'reckon repo add'")
	}
	return nil
}
