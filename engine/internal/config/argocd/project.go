package argocd

import (
	"cmp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
)

type projectSpec struct {
	SourceRepos                []string      `json:"sourceRepos"`
	Destinations               []destination `json:"destinations"`
	ClusterResourceWhitelist   []kindRule    `json:"clusterResourceWhitelist"`
	ClusterResourceBlacklist   []kindRule    `json:"clusterResourceBlacklist"`
	NamespaceResourceWhitelist []kindRule    `json:"namespaceResourceWhitelist"`
	NamespaceResourceBlacklist []kindRule    `json:"namespaceResourceBlacklist"`
	SyncWindows                []syncWindow  `json:"syncWindows"`

	Description       string    `json:"description"`
	SourceNamespaces  []string  `json:"sourceNamespaces"`
	Roles             yaml.Node `json:"roles"`
	OrphanedResources yaml.Node `json:"orphanedResources"`

	SignatureKeys   decode.Unsupported `json:"signatureKeys"`
	SourceIntegrity decode.Unsupported `json:"sourceIntegrity"`
	ServiceAccounts decode.Unsupported `json:"destinationServiceAccounts"`
	OnlyOwnClusters decode.Unsupported `json:"permitOnlyProjectScopedClusters"`
}

type kindRule struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`
}

type syncWindow struct {
	Kind         string   `json:"kind"`
	Schedule     string   `json:"schedule"`
	Duration     string   `json:"duration"`
	TimeZone     string   `json:"timeZone"`
	ManualSync   bool     `json:"manualSync"`
	SyncOverrun  bool     `json:"syncOverrun"`
	Applications []string `json:"applications"`
	Namespaces   []string `json:"namespaces"`
	Clusters     []string `json:"clusters"`
	AndOperator  bool     `json:"andOperator"`
	Description  string   `json:"description"`
}

// AddProject translates an AppProject, and adds it to projects.
func AddProject(d *decode.Decoder, doc decode.Document, projects api.Projects) {
	var written struct {
		decode.Open
		Spec projectSpec `json:"spec"`
	}
	d.Decode(doc.Node, &written)
	spec, name := written.Spec, doc.Metadata.Name
	if projects[name] != nil {
		d.Errorf("metadata.name", "the project %s is defined twice; remove one", name)
	}
	for _, field := range []string{"spec.roles", "spec.orphanedResources"} {
		if d.Has(field) {
			d.Warnf(field, "is ignored; reckon has no users, and looks only at its own objects")
		}
	}
	project := &api.Project{
		Name:            name,
		Repos:           spec.SourceRepos,
		ClusterKinds:    kindRules(spec.ClusterResourceWhitelist, spec.ClusterResourceBlacklist),
		NamespacedKinds: kindRules(spec.NamespaceResourceWhitelist, spec.NamespaceResourceBlacklist),
	}
	for _, rule := range spec.Destinations {
		project.Destinations = append(project.Destinations, api.DestinationRule(rule))
	}
	if errs := d.Problems.Of(api.Error); len(errs) > 0 {
		project.Broken = errs[len(errs)-1].String()
	}
	// The windows come last, since a mistake in one blocks syncs but does not break the project.
	for i, window := range spec.SyncWindows {
		project.Windows = append(project.Windows, readWindow(d, decode.Item("spec.syncWindows", i), window))
	}
	projects[name] = project
}

func kindRules(whitelist, blacklist []kindRule) api.KindRules {
	var rules api.KindRules
	if whitelist != nil {
		// An empty list allows nothing, which a missing one may not mean.
		rules.Allow = []api.KindRule{}
	}
	for _, rule := range whitelist {
		rules.Allow = append(rules.Allow, api.KindRule(rule))
	}
	for _, rule := range blacklist {
		rules.Deny = append(rules.Deny, api.KindRule(rule))
	}
	return rules
}

func readWindow(d *decode.Decoder, field string, written syncWindow) api.Window {
	zone := cmp.Or(written.TimeZone, "UTC")
	if _, err := time.LoadLocation(zone); err != nil {
		d.Warnf(field+".timeZone", "%q is not a time zone, so UTC is used; write one like Europe/Oslo", zone)
		zone = "UTC"
	}
	problemsBefore := len(d.Problems)
	opens, valid := parseTimeOfDay(written.Schedule, zone)
	if !valid {
		d.Errorf(field+".schedule",
			`%q is not a time of day; write five cron fields, such as "0 22 * * *"`, written.Schedule)
	}
	length, err := api.ParseDuration(written.Duration)
	if err != nil {
		d.Errorf(field+".duration", "%v", err)
	}
	if written.Kind != "allow" && written.Kind != "deny" {
		d.Errorf(field+".kind", "%q is not known; write allow or deny", written.Kind)
	}
	window := api.Window{
		Deny:         written.Kind == "deny",
		Opens:        opens,
		Schedule:     written.Schedule,
		Length:       length,
		ManualSync:   written.ManualSync,
		SyncOverrun:  written.SyncOverrun,
		Applications: written.Applications,
		Namespaces:   written.Namespaces,
		Clusters:     written.Clusters,
		MatchAll:     written.AndOperator,
	}
	if len(d.Problems) > problemsBefore {
		window.Broken = d.Problems[problemsBefore].String()
	}
	return window
}

// parseTimeOfDay reads a cron expression in a time zone. An interval such as "@every 1h" names no time of day.
func parseTimeOfDay(text, zone string) (opens schedule.Schedule, valid bool) {
	if _, err := schedule.Parse(text); err != nil || strings.HasPrefix(text, "@every") {
		return schedule.Schedule{}, false
	}
	opens, err := schedule.Parse("CRON_TZ=" + zone + " " + text)
	return opens, err == nil
}
