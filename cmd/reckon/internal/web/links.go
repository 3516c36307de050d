package web

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/store/model"
)

// address joins an escaped path and some parameters, after applying changes that come as name, value, name, value.
// An empty value takes its parameter away.
func address(path string, query url.Values, changes ...string) string {
	changed := url.Values{}
	maps.Copy(changed, query)
	for pair := range slices.Chunk(changes, 2) {
		changed.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(changed, func(_ string, values []string) bool { return values[0] == "" })

	// A path that began with two slashes would lead to another host.
	path = "/" + strings.TrimLeft(path, "/")
	if len(changed) == 0 {
		return path
	}
	// A colon needs no escape here, and times are easier to read with it.
	return path + "?" + strings.ReplaceAll(changed.Encode(), "%3A", ":")
}

// link returns the address of another page at the same moment. It escapes each part of the path.
func (v *pageView) link(parts ...string) string { return v.linkTo(parts) }

// linkTo is link with parameters, which come as name, value, name, value.
func (v *pageView) linkTo(parts []string, params ...string) string {
	escaped := make([]string, len(parts))
	for i, part := range parts {
		escaped[i] = url.PathEscape(part)
	}
	query := url.Values{}
	if v.Pinned {
		query.Set("at", v.At.String())
	}
	return address(strings.Join(escaped, "/"), query, params...)
}

// linkWith returns the address of this page with some parameters changed. It leads to the start of a long list.
func (v *pageView) linkWith(changes ...string) string {
	return address(v.path, v.query, append([]string{"page", ""}, changes...)...)
}

func (v *pageView) appLink(name string) string {
	if v.appAddress == nil {
		return ""
	}
	return v.appAddress(name)
}

func (v *pageView) objectLink(key model.ResourceKey) string {
	if v.objectAddress == nil {
		return ""
	}
	return v.objectAddress(key)
}

// otherParams returns the parameters that a form must carry along in order to change only the named ones.
func (v *pageView) otherParams(names ...string) map[string]string {
	others := map[string]string{}
	for name := range v.query {
		if name != "page" && !slices.Contains(names, name) {
			others[name] = v.query.Get(name)
		}
	}
	return others
}

// menuItem returns a link to another page, which is marked if it is this one.
func (v *pageView) menuItem(text string, parts ...string) menuItem {
	link := v.link(parts...)
	path, _, _ := strings.Cut(link, "?")
	return menuItem{Text: text, Link: link, Current: path == v.path}
}

// choice returns a link that gives one parameter of this page a value.
func (v *pageView) choice(text, name, value string) menuItem {
	return menuItem{Text: text, Link: v.linkWith(name, value), Current: v.param(name) == value}
}

// command completes a command that a page suggests.
func (v *pageView) command(line string) string {
	if strings.HasPrefix(line, "reckon ") {
		return line + v.commandSuffix
	}
	return line
}
