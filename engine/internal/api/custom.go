package api

import (
	"slices"
	"strings"
)

// Custom holds the node's own rules for rendering, comparing and judging health. They apply to every application.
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

// HealthOf returns the script for a kind, or nil. An exact name wins over a glob.
func (c Custom) HealthOf(group, kind string) *HealthScript {
	name := strings.TrimPrefix(group+"/"+kind, "/")
	i := slices.IndexFunc(c.Health, func(s HealthScript) bool { return s.Pattern == name })
	if i < 0 {
		i = slices.IndexFunc(c.Health, func(s HealthScript) bool { return matchGlob(s.Pattern, name) })
	}
	if i < 0 {
		return nil
	}
	return &c.Health[i]
}
