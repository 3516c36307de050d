package argocd

import (
	"maps"
	"path"
	"slices"
	"strings"

	kyaml "sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/script"
)

// customizationsKey holds the rules for all kinds in one map. It also starts the keys that hold one rule each, as
// in resource.customizations.health.plant.example_Valve.
const customizationsKey = "resource.customizations"

// addCustomizations reads the keys of argocd-cm.
func addCustomizations(d *decode.Decoder, data map[string]string, custom *api.Custom) {
	var ignored []string
	for _, key := range slices.Sorted(maps.Keys(data)) {
		field, value := "data."+key, data[key]
		rest, isRule := strings.CutPrefix(key, customizationsKey+".")
		ruleType, groupKind, _ := strings.Cut(rest, ".")
		pattern := strings.Replace(groupKind, "_", "/", 1)
		switch {
		case key == "kustomize.buildOptions":
			custom.LoadAnywhere = strings.Contains(value, "LoadRestrictionsNone")
		case isRule && ruleType == "health":
			openLibs := data[customizationsKey+".useOpenLibs."+groupKind] == "true"
			addHealthScript(d, field, api.HealthScript{Pattern: pattern, Lua: value, OpenLibs: openLibs}, custom)
		case isRule && ruleType == "ignoreDifferences":
			addIgnoreRule(d, field, pattern, value, custom)
		case isRule && ruleType == "useOpenLibs", key == customizationsKey:
			// The first is read with its script, and the second below.
		default:
			ignored = append(ignored, key)
		}
	}
	addCustomizationMap(d, data[customizationsKey], custom)
	if len(ignored) > 0 {
		d.Warnf("data", "reckon ignores these keys of argocd-cm: %s", strings.Join(ignored, ", "))
	}
}

func addCustomizationMap(d *decode.Decoder, text string, custom *api.Custom) {
	const field = "data." + customizationsKey
	var byKind map[string]struct {
		Lua      string `json:"health.lua"`
		OpenLibs bool   `json:"health.lua.useOpenLibs"`
		Ignore   string `json:"ignoreDifferences"`
	}
	if err := kyaml.Unmarshal([]byte(text), &byKind); err != nil {
		d.Errorf(field, "is not a map of group/Kind to health.lua: %v; check its indentation", err)
	}
	for _, pattern := range slices.Sorted(maps.Keys(byKind)) {
		entry := byKind[pattern]
		if entry.Lua != "" {
			health := api.HealthScript{Pattern: pattern, Lua: entry.Lua, OpenLibs: entry.OpenLibs}
			addHealthScript(d, field, health, custom)
		}
		if entry.Ignore != "" {
			addIgnoreRule(d, field, pattern, entry.Ignore, custom)
		}
	}
}

// addHealthScript keeps even a script that does not compile, so that its kind is Unknown and not taken for Healthy.
func addHealthScript(d *decode.Decoder, field string, health api.HealthScript, custom *api.Custom) {
	if err := script.CheckLua(health.Lua); err != nil {
		d.Errorf(field, "the script for %s does not compile: %v; correct it", health.Pattern, err)
	}
	custom.Health = append(custom.Health, health)
}

func addIgnoreRule(d *decode.Decoder, field, pattern, text string, custom *api.Custom) {
	var rule api.Ignore
	if err := kyaml.UnmarshalStrict([]byte(text), &rule); err != nil {
		d.Errorf(field, "%v; give jsonPointers, jqPathExpressions or managedFieldsManagers", err)
	}
	if pattern == "all" {
		pattern = "*/*"
	}
	group, kind := path.Split(pattern)
	rule.Group, rule.Kind = strings.TrimSuffix(group, "/"), kind
	checkIgnore(d, field, rule)
	custom.Ignore = append(custom.Ignore, rule)
}
