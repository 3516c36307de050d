package shape

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
)

func httpRoute(c *flagger.Canary, t model.Traffic, backends []backend) fields {
	s := c.Service
	rule := func(extra []flagger.RequestMatch, backends []backend, filters []fields) fields {
		var refs []fields
		for _, b := range backends {
			refs = append(refs, fields{"name": b.name, "port": s.Port, "weight": b.weight})
		}
		return present(fields{
			"matches": routeMatches(s.Match, extra), "backendRefs": refs, "filters": filters,
			"timeouts": present(fields{"request": s.Timeout, "backendRequest": s.BackendTimeout}),
		})
	}
	filters := routeFilters(s)
	if t.Mirrored {
		mirror := fields{"backendRef": fields{"name": s.Name + "-canary", "port": s.Port}}
		if c.Analysis.MirrorWeight > 0 {
			mirror["percent"] = c.Analysis.MirrorWeight
		}
		filters = append(filters, fields{"type": "RequestMirror", "requestMirror": mirror})
	}
	rules := []fields{rule(nil, backends, filters)}
	if t.Matched {
		rules = []fields{rule(c.Analysis.Match, []backend{{s.Name + suffix, 0}, {s.Name + "-canary", 100}}, filters), rule(nil, backends[:1], filters)}
	}
	return fields{"parentRefs": s.GatewayRefs, "hostnames": s.Hosts, "rules": rules}
}

// present drops the fields that have no value.
func present(all fields) fields {
	maps.DeleteFunc(all, func(_ string, value any) bool {
		v := reflect.ValueOf(value)
		return v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
	})
	return all
}

// routeMatches pairs each of the service's matches with each of the analysis's.
func routeMatches(own, extra []flagger.RequestMatch) (all []fields) {
	orAny := func(matches []flagger.RequestMatch) []flagger.RequestMatch {
		return append(matches, make([]flagger.RequestMatch, 1-min(len(matches), 1))...)
	}
	named := func(sets ...map[string]flagger.TextMatch) (list []fields) {
		merged := map[string]flagger.TextMatch{}
		for _, set := range sets {
			maps.Copy(merged, set)
		}
		for _, name := range slices.Sorted(maps.Keys(merged)) {
			kind := map[bool]string{true: "Exact", false: "RegularExpression"}[merged[name].Exact != ""]
			list = append(list, fields{"name": name, "type": kind, "value": cmp.Or(merged[name].Exact, merged[name].Pattern())})
		}
		return list
	}
	for _, m := range orAny(own) {
		path := fields{"type": "PathPrefix", "value": cmp.Or(m.URI.Prefix, "/")}
		if m.URI.Exact != "" {
			path = fields{"type": "Exact", "value": m.URI.Exact}
		} else if m.URI.Prefix == "" && m.URI.Pattern() != "" {
			path = fields{"type": "RegularExpression", "value": m.URI.Pattern()}
		}
		for _, e := range orAny(extra) {
			all = append(all, present(fields{"path": path, "method": m.Method.Exact, "headers": named(m.Headers, e.Headers), "queryParams": named(m.QueryParams, e.QueryParams)}))
		}
	}
	return all
}

func routeFilters(s flagger.CanaryService) (filters []fields) {
	add := func(kind, field string, content fields) {
		if len(present(content)) > 0 {
			filters = append(filters, fields{"type": kind, field: content})
		}
	}
	pairs := func(headers map[string]string) (list []fields) {
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			list = append(list, fields{"name": name, "value": headers[name]})
		}
		return list
	}
	changes := func(h flagger.HeaderChanges) fields {
		return fields{"add": pairs(h.Add), "set": pairs(h.Set), "remove": h.Remove}
	}
	add("RequestHeaderModifier", "requestHeaderModifier", changes(s.Headers.Request))
	add("ResponseHeaderModifier", "responseHeaderModifier", changes(s.Headers.Response))
	rewrite := fields{"hostname": s.Rewrite.Authority}
	if s.Rewrite.URI != "" && s.Rewrite.Type == "ReplacePrefixMatch" {
		rewrite["path"] = fields{"type": "ReplacePrefixMatch", "replacePrefixMatch": s.Rewrite.URI}
	} else if s.Rewrite.URI != "" {
		rewrite["path"] = fields{"type": "ReplaceFullPath", "replaceFullPath": s.Rewrite.URI}
	}
	add("URLRewrite", "urlRewrite", rewrite)
	for _, mirror := range s.Mirror {
		filters = append(filters, fields{"type": "RequestMirror", "requestMirror": mirror})
	}
	if cors := s.CORS; cors != nil {
		add("CORS", "cors", fields{
			"allowOrigins": cors.AllowOrigin, "allowMethods": cors.AllowMethods, "allowHeaders": cors.AllowHeaders, "exposeHeaders": cors.ExposeHeaders,
			"allowCredentials": cors.AllowCredentials, "maxAge": int64(time.Duration(cors.MaxAge).Seconds()),
		})
	}
	return filters
}
