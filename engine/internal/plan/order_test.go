package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestWaves(t *testing.T) {
	create := func(kind string, wave int) Object { return Object{Key: key(kind, kind), Wave: wave, Absent: true} }
	prune := func(kind string, wave int) Extra { return Extra{Key: key(kind, kind), Wave: wave} }
	unchanged := Object{Key: key("StatefulSet", "db"), Wave: -1, Adopted: true}
	definition := create("CustomResourceDefinition", 5)
	definition.Defines.Kind = "Valve"
	inNewNamespace := model.ResourceKey{Kind: "Job", Namespace: "Namespace", Name: "before"}

	tests := map[string]struct {
		objects []Object
		prune   []Extra
		hooks   []Hook
		want    string
	}{
		"kinds go in order, after the prunes, which go in reverse": {
			objects: []Object{create("Valve", 0), create("Deployment", 0), create("ConfigMap", 0)},
			prune:   []Extra{prune("Secret", 0), prune("Service", 0)},
			want:    "prune:Service prune:Secret create:ConfigMap create:Deployment create:Valve",
		},
		"each wave but the last is waited for": {
			objects: []Object{create("Pod", 2), create("Job", 1)},
			want:    "create:Job wait create:Pod",
		},
		"an unchanged object gates its wave": {
			objects: []Object{unchanged, create("Pod", 0)},
			want:    "wait create:Pod",
		},
		"an adoption waits for nothing": {
			objects: []Object{unchanged, {Key: key("Pod", "Pod")}},
			want:    "adopt:Pod",
		},
		"prune waves are mirrored": {
			prune: []Extra{prune("A", 0), prune("B", 1), prune("C", 5)},
			want:  "prune:C wait prune:B wait prune:A",
		},
		"PruneLast follows all": {
			objects: []Object{create("Pod", 3)},
			prune:   []Extra{{Key: key("A", "A"), Last: true}},
			want:    "create:Pod wait prune:A",
		},
		"hooks are waited for, even last": {
			objects: []Object{create("Pod", -9)},
			hooks: []Hook{
				{Key: key("Job", "after"), Stage: model.PostSync, Wave: -1},
				{Key: key("Job", "before"), Stage: model.PreSync, Wave: 9},
			},
			want: "hook:before wait create:Pod wait hook:after wait",
		},
		"a namespace and a definition go with their first user": {
			objects: []Object{create("Namespace", 5), definition, create("Valve", 1)},
			hooks:   []Hook{{Key: inNewNamespace, Stage: model.PreSync}},
			want:    "create:Namespace hook:before wait create:CustomResourceDefinition create:Valve",
		},
	}
	for name, tt := range tests {
		var got []string
		steps := Steps(tt.objects, tt.prune, tt.hooks)
		for _, wave := range Waves(steps, tt.objects) {
			for _, i := range slices.Concat(wave.Tiers...) {
				got = append(got, describe(Decision{Steps: steps[i : i+1]}))
			}
			if wave.Gated {
				got = append(got, "wait")
			}
		}
		check.Equal(t, name, strings.Join(got, " "), tt.want)
	}
}
