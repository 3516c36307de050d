package api

import (
	"net/url"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestAnAddressIsSentAsWrittenAndPrintedAsBefore(t *testing.T) {
	tests := []struct{ text, address, printed string }{
		{"https://Git.example:443/a%2Fb//c/", "https://Git.example:443/a%2Fb//c", "https://git.example/a/b/c"},
		{"https://site:pin@x.example/a?sig=pin", "https://x.example/a?sig=pin", "https://x.example/a"},
		{"https://x.example/other%2F..%2Fown", "https://x.example/own", "https://x.example/own"},
		{"x.example:443/team", "oci://x.example:443/team", "oci://x.example/team"},
		{"git+ssh://git@x.example:22/a", "ssh://git@x.example/a", "ssh://git@x.example/a"},
	}
	for _, tt := range tests {
		u := check.Must(ParseChartURL(tt.text))(t)
		check.Equal(t, tt.text, []string{u.Address(), u.String()}, []string{tt.address, tt.printed})
	}

	_, err := ParseRepoURL("https://git.example/a?token=pin")
	check.Fails(t, err, "not a repository address")
	parent := check.Must(ParseRepoURL("https://git.example/a%2Fb/site"))(t)
	check.Equal(t, "a submodule", parent.Join("../my%20base").Address(), "https://git.example/a%2Fb/my%20base")
}

func TestSameServer(t *testing.T) {
	repo := check.Must(ParseChartURL("https://x.example/charts"))(t)
	for other, want := range map[string]bool{
		"https://X.example:443/a": true,
		"oci://x.example/a":       true,
		"https://x.example:8443":  false,
		"http://x.example:443":    false,
		"https://a.x.example":     false,
	} {
		check.Equal(t, other, repo.SameServer(check.Must(ParseChartURL(other))(t)), want)
	}
}

func TestARegistrysSecretServesThePathsBelowIt(t *testing.T) {
	var c Credentials
	for address, password := range map[string]string{
		"r.example": "host", "r.example/team": "team", "r.example/team/open": "", "https://git.example": "git",
	} {
		u := check.Must(ParseChartURL(address))(t)
		c.Repositories = append(c.Repositories, Repository{URL: u, Access: Access{Password: password}})
	}
	for address, want := range map[string]string{
		"oci://r.example/priv":         "host",
		"oci://r.example/team/a":       "team",
		"oci://r.example/team/open/db": "team",
		"oci://r.example/teammate":     "host",
		"oci://r.example.org/priv":     "",
		"oci://r.example:5000/priv":    "",
		"https://r.example/priv":       "",
		"https://git.example/priv":     "",
	} {
		check.Equal(t, address, c.For(check.Must(ParseChartURL(address))(t)).Password, want)
	}
}

func TestAnAllowedPortNeedNotBeWrittenIfItIsTheDefault(t *testing.T) {
	s := Settings{AllowHosts: []string{"x.example:443"}}
	for address, want := range map[string]bool{"https://x.example/a": true, "http://x.example/a": false} {
		check.Equal(t, address, s.Allows(check.Must(url.Parse(address))(t)), want)
	}
}
