package config

import (
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
)

// checkSite checks who the node is, and how it reaches its hub. A node with a hub and no name is given the host's.
func checkSite(d *decode.Decoder, s *api.Settings) {
	site := &s.Site
	if site.Name != "" {
		if err := api.CheckName(site.Name); err != nil {
			d.Errorf("site.name", "%v", err)
		}
	} else if s.Hub.URL != "" || s.Hub.TokenFile != "" {
		site.Name = nameOfHost(d)
	}

	for _, key := range slices.Sorted(maps.Keys(site.Labels)) {
		if err := api.CheckLabel(key, site.Labels[key]); err != nil {
			d.Errorf("site.labels."+key, "%v", err)
		}
	}
	if len(site.Labels) > api.MaxSiteLabels {
		d.Errorf("site.labels", "has over %d labels; remove some", api.MaxSiteLabels)
	}
	checkHubURL(d, s.Hub)
}

func nameOfHost(d *decode.Decoder) string {
	host, err := os.Hostname()
	name := strings.ReplaceAll(strings.ToLower(host), "_", "-")
	if err != nil || api.CheckName(name) != nil {
		d.Errorf("hub", "the host's name %q cannot name a site; set site.name", host)
	}
	return name
}

func checkHubURL(d *decode.Decoder, hub api.HubSettings) {
	if hub.URL == "" {
		return
	}
	address, err := url.Parse(hub.URL)
	switch {
	case err != nil || api.HTTPHost(hub.URL) == "" || address.RawQuery != "" || address.Fragment != "":
		d.Errorf("hub.url", "is not an address; write it like https://hub.example.com:8443")
	case address.Scheme == "http" && !api.IsLoopback(address.Hostname()) && !hub.PlainHTTP:
		d.Errorf("hub.url", "would send reports unencrypted; use https, or set hub.plainHTTP to true")
	}
}

// labelDefaultTarget puts the site's labels on the default target. The labels of its own definition win.
func (o *Objects) labelDefaultTarget() {
	if len(o.siteLabels) == 0 {
		return
	}
	home := o.Targets.Get(api.DefaultTarget)
	labels := maps.Clone(o.siteLabels)
	maps.Copy(labels, home.Labels)
	home.Labels = labels
}
