package shape

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

// RouteRefused says why a gateway has not accepted the current generation of an HTTPRoute. It returns "" if no
// gateway objects.
func RouteRefused(route *manifest.Object) string {
	for _, parent := range items(nested(route.Object, "status"), "parents") {
		for _, condition := range items(parent, "conditions") {
			observed, _ := condition["observedGeneration"].(int64)
			holds := condition["status"] == "True" && observed >= route.GetGeneration()
			if condition["type"] == "Accepted" && !holds {
				return fmt.Sprintf("the Gateway %v has not accepted it", nested(parent, "parentRef")["name"])
			}
		}
	}
	return ""
}

func httpRouteSpec(c *flagger.Canary, t model.Traffic, backends []backend) fields {
	s := c.Service
	filters := routeFilters(s)
	if t.Mirrored {
		mirror := fields{"backendRef": fields{"name": s.Name + canarySuffix, "port": s.Port}}
		if c.Analysis.MirrorWeight > 0 {
			mirror["percent"] = c.Analysis.MirrorWeight
		}
		filters = append(filters, mirrorFilter(mirror))
	}

	rules := []fields{routeRule(s, nil, backends, filters)}
	if t.Matched {
		// The requests that match go to the canary, and all others to the first backend.
		rules = []fields{
			routeRule(s, c.Analysis.Match, splitTraffic(c, allTraffic), filters),
			routeRule(s, nil, backends[:1], filters),
		}
	}
	return fields{"parentRefs": s.GatewayRefs, "hostnames": s.Hosts, "rules": rules}
}

func routeRule(s flagger.CanaryService, extra []flagger.RequestMatch, backends []backend, filters []fields) fields {
	var refs []fields
	for _, b := range backends {
		refs = append(refs, fields{"name": b.name, "port": s.Port, "weight": b.weight})
	}
	return omitEmpty(fields{
		"matches":     routeMatches(s.Match, extra),
		"backendRefs": refs,
		"filters":     filters,
		"timeouts":    omitEmpty(fields{"request": s.Timeout, "backendRequest": s.BackendTimeout}),
	})
}

// routeMatches pairs each of the service's matches with each of the analysis's.
func routeMatches(service, analysis []flagger.RequestMatch) []fields {
	var all []fields
	for _, base := range orMatchAll(service) {
		for _, extra := range orMatchAll(analysis) {
			all = append(all, omitEmpty(fields{
				"path":        pathMatch(base.URI),
				"method":      base.Method.Exact,
				"headers":     namedMatches(base.Headers, extra.Headers),
				"queryParams": namedMatches(base.QueryParams, extra.QueryParams),
			}))
		}
	}
	return all
}

// orMatchAll replaces an empty list by a single match that every request meets.
func orMatchAll(matches []flagger.RequestMatch) []flagger.RequestMatch {
	if len(matches) == 0 {
		return []flagger.RequestMatch{{}}
	}
	return matches
}

func pathMatch(uri flagger.TextMatch) fields {
	switch {
	case uri.Exact != "":
		return fields{"type": "Exact", "value": uri.Exact}
	case uri.Prefix == "" && uri.Pattern() != "":
		return fields{"type": "RegularExpression", "value": uri.Pattern()}
	}
	return fields{"type": "PathPrefix", "value": cmp.Or(uri.Prefix, "/")}
}

// namedMatches lists matches on headers or query parameters. If both maps have a name, extra wins.
func namedMatches(base, extra map[string]flagger.TextMatch) []fields {
	merged := map[string]flagger.TextMatch{}
	maps.Copy(merged, base)
	maps.Copy(merged, extra)

	var list []fields
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		if match := merged[name]; match.Exact != "" {
			list = append(list, fields{"name": name, "type": "Exact", "value": match.Exact})
		} else {
			list = append(list, fields{"name": name, "type": "RegularExpression", "value": match.Pattern()})
		}
	}
	return list
}

func routeFilters(s flagger.CanaryService) []fields {
	var filters []fields
	addUnlessEmpty := func(kind, field string, content fields) {
		content = omitEmpty(content)
		if len(content) > 0 {
			filters = append(filters, fields{"type": kind, field: content})
		}
	}

	addUnlessEmpty("RequestHeaderModifier", "requestHeaderModifier", headerModifier(s.Headers.Request))
	addUnlessEmpty("ResponseHeaderModifier", "responseHeaderModifier", headerModifier(s.Headers.Response))
	addUnlessEmpty("URLRewrite", "urlRewrite", fields{"hostname": s.Rewrite.Authority, "path": pathRewrite(s)})
	for _, mirror := range s.Mirror {
		filters = append(filters, mirrorFilter(mirror))
	}
	if cors := s.CORS; cors != nil {
		addUnlessEmpty("CORS", "cors", fields{
			"allowOrigins":     cors.AllowOrigin,
			"allowMethods":     cors.AllowMethods,
			"allowHeaders":     cors.AllowHeaders,
			"exposeHeaders":    cors.ExposeHeaders,
			"allowCredentials": cors.AllowCredentials,
			"maxAge":           int64(time.Duration(cors.MaxAge).Seconds()),
		})
	}
	return filters
}

func mirrorFilter(mirror any) fields { return fields{"type": "RequestMirror", "requestMirror": mirror} }

func pathRewrite(s flagger.CanaryService) fields {
	switch {
	case s.Rewrite.URI == "":
		return nil
	case s.Rewrite.Type == "ReplacePrefixMatch":
		return fields{"type": "ReplacePrefixMatch", "replacePrefixMatch": s.Rewrite.URI}
	}
	return fields{"type": "ReplaceFullPath", "replaceFullPath": s.Rewrite.URI}
}

func headerModifier(changes flagger.HeaderChanges) fields {
	return fields{"add": headerList(changes.Add), "set": headerList(changes.Set), "remove": changes.Remove}
}

func headerList(headers map[string]string) []fields {
	var list []fields
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		list = append(list, fields{"name": name, "value": headers[name]})
	}
	return list
}
