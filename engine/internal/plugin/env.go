package plugin

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

// All that an Application sets gets one of these prefixes, so that git can set neither PATH nor a tool's variable.
const (
	envPrefix       = "ARGOCD_ENV_"
	parameterPrefix = "PARAM_"
)

var notInVariableName = regexp.MustCompile(`[^A-Z0-9_]`)

// Environment returns the build variables and what an Application gives its plugin, in order. use may be nil.
func Environment(variables map[string]string, use *api.PluginUse) []string {
	all := map[string]string{}
	maps.Copy(all, variables)
	if use != nil {
		for _, entry := range use.Env {
			all[envPrefix+entry.Name] = expand(entry.Value, variables)
		}
		addParameters(all, use.Parameters)
	}

	var env []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		env = append(env, name+"="+all[name])
	}
	return env
}

// expand replaces the build variables in text. Unknown ones vanish, and $$ is a dollar sign.
func expand(text string, variables map[string]string) string {
	return os.Expand(text, func(name string) string {
		if name == "$" {
			return name
		}
		return variables[name]
	})
}

// addParameters sets one variable with all parameters in JSON, and one for each value, as Argo CD does.
func addParameters(env map[string]string, parameters []api.PluginParameter) {
	encoded, _ := json.Marshal(parameters) // They are plain values.
	env["ARGOCD_APP_PARAMETERS"] = string(encoded)

	for _, p := range parameters {
		if p.String != nil {
			env[parameterVariable(p.Name)] = *p.String
		}
		for i, item := range p.Array {
			env[parameterVariable(p.Name+"_"+strconv.Itoa(i))] = item
		}
		for _, key := range slices.Sorted(maps.Keys(p.Map)) {
			env[parameterVariable(p.Name+"_"+key)] = p.Map[key]
		}
	}
}

func parameterVariable(name string) string {
	return parameterPrefix + notInVariableName.ReplaceAllString(strings.ToUpper(name), "_")
}

// baseEnvironment returns what every plugin of conf.d gets from the daemon: PATH, and what plugins.env lists.
func baseEnvironment(settings api.PluginSettings) []string {
	env := []string{"PATH=" + os.Getenv("PATH")}
	for _, entry := range settings.Env {
		value, isSet := os.LookupEnv(entry)
		switch {
		case isSet:
			env = append(env, entry+"="+value)
		case strings.Contains(entry, "="):
			env = append(env, entry)
		}
	}
	return env
}
