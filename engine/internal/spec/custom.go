package spec

import (
	"maps"
	"path"
	"slices"
	"strings"

	kyaml "sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/script"
)

// Custom is what reckon takes from argocd-cm.
type Custom struct {
	Health []HealthScript
	Ignore []Ignore
	// LoadAnywhere lets a kustomization read files outside its own folder.
	LoadAnywhere bool
}

// HealthScript is Lua for the kinds that fit a pattern such as plant.example/Valve.
type HealthScript struct {
	Pattern, Lua string
	OpenLibs     bool
}

// HealthOf returns the script for a kind, or nil. An exact name beats a glob.
func (c Custom) HealthOf(group, kind string) *HealthScript {
	name := strings.TrimPrefix(group+"/"+kind, "/")
	i := slices.IndexFunc(c.Health, func(s HealthScript) bool { return s.Pattern == name })
	if i < 0 {
		i = slices.IndexFunc(c.Health, func(s HealthScript) bool { return matches(s.Pattern, name) })
	}
	if i < 0 {
		return nil
	}
	return &c.Health[i]
}

const customizations = "resource.customizations"

func (c *Custom) add(d *decoder, data map[string]string) {
	var ignored []string
	for _, key := range slices.Sorted(maps.Keys(data)) {
		what, subject, _ := strings.Cut(strings.TrimPrefix(key, customizations+"."), ".")
		pattern, field := strings.Replace(subject, "_", "/", 1), "data."+key
		switch {
		case key == "kustomize.buildOptions":
			c.LoadAnywhere = strings.Contains(data[key], "LoadRestrictionsNone")
		case key == customizations:
		case !strings.HasPrefix(key, customizations+"."):
			ignored = append(ignored, key)
		case what == "health":
			c.addHealth(d, field, HealthScript{pattern, data[key], data[customizations+".useOpenLibs."+subject] == "true"})
		case what == "ignoreDifferences":
			c.addIgnore(d, field, pattern, data[key])
		case what != "useOpenLibs":
			ignored = append(ignored, key)
		}
	}
	c.addMap(d, data[customizations])
	if len(ignored) > 0 {
		d.warnf("data", "reckon ignores these keys of argocd-cm: %s", strings.Join(ignored, ", "))
	}
}

func (c *Custom) addMap(d *decoder, text string) {
	const field = "data." + customizations
	var byKind map[string]struct {
		Lua      string `json:"health.lua"`
		OpenLibs bool   `json:"health.lua.useOpenLibs"`
		Ignore   string `json:"ignoreDifferences"`
	}
	if err := kyaml.Unmarshal([]byte(text), &byKind); err != nil {
		d.errorf(field, "is not a map of group/Kind to health.lua: %v; check its indentation", err)
	}
	for _, pattern := range slices.Sorted(maps.Keys(byKind)) {
		entry := byKind[pattern]
		if entry.Lua != "" {
			c.addHealth(d, field, HealthScript{pattern, entry.Lua, entry.OpenLibs})
		}
		if entry.Ignore != "" {
			c.addIgnore(d, field, pattern, entry.Ignore)
		}
	}
}

// addHealth keeps a script that does not compile too, so that its kind is Unknown and not taken for Healthy.
func (c *Custom) addHealth(d *decoder, field string, s HealthScript) {
	if err := script.CheckLua(s.Lua); err != nil {
		d.errorf(field, "the script for %s does not compile: %v; correct it", s.Pattern, err)
	}
	c.Health = append(c.Health, s)
}

func (c *Custom) addIgnore(d *decoder, field, pattern, text string) {
	var rule Ignore
	if err := kyaml.UnmarshalStrict([]byte(text), &rule); err != nil {
		d.errorf(field, "%v; give jsonPointers, jqPathExpressions or managedFieldsManagers", err)
	}
	if pattern == "all" {
		pattern = "*/*"
	}
	rule.Group, rule.Kind = path.Split(pattern)
	rule.Group = strings.TrimSuffix(rule.Group, "/")
	rule.check(d, field)
	c.Ignore = append(c.Ignore, rule)
}
