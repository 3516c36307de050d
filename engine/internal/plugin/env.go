package plugin

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
)

var notInVariable = regexp.MustCompile(`[^A-Z0-9_]`)

// Environment is what an application gives a plugin. All of its own comes under a
// prefix, so that git can set neither PATH nor a tool's variable. use may be nil.
func Environment(variables map[string]string, use *api.PluginUse) (env []string) {
	all := maps.Clone(variables)
	if use != nil {
		for _, entry := range use.Env {
			all["ARGOCD_ENV_"+entry.Name] = os.Expand(entry.Value, func(name string) string { return cmp.Or(variables[name], map[string]string{"$": "$"}[name]) })
		}
		parameters, _ := json.Marshal(use.Parameters) // They are plain values.
		all["ARGOCD_APP_PARAMETERS"] = string(parameters)
		set := func(value string, words ...string) {
			all["PARAM_"+notInVariable.ReplaceAllString(strings.ToUpper(strings.Join(words, "_")), "_")] = value
		}
		for _, p := range use.Parameters {
			if p.String != nil {
				set(*p.String, p.Name)
			}
			for i, item := range p.Array {
				set(item, p.Name, strconv.Itoa(i))
			}
			for _, key := range slices.Sorted(maps.Keys(p.Map)) {
				set(p.Map[key], p.Name, key)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		env = append(env, name+"="+all[name])
	}
	return env
}
